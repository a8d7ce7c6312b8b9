//! How requests for containers are named and sized.

use crate::Resource;

/// The resource name of a request that accepts any host.
pub const ANYWHERE: &str = "*";

/// Hadoop's `SchedulerRequestKey`. It names a request within its application, and the least is
/// served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestKey {
    pub priority: i32,
    pub request_id: i64,
}

impl RequestKey {
    /// The key of the request for an ApplicationMaster's own container.
    pub const AM: Self = Self { priority: 0, request_id: -1 };
    /// The bounds for a range of keys.
    pub const LEAST: Self = Self { priority: i32::MIN, request_id: i64::MIN };
    pub const GREATEST: Self = Self { priority: i32::MAX, request_id: i64::MAX };
}

/// How containers are sized and counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// Neither amount is zero.
    pub minimum: Resource,
    pub maximum: Resource,
    /// The Fair Scheduler rounds sizes up to this, and not to the minimum. Neither amount is zero.
    pub increment: Option<Resource>,
    /// Hadoop's DominantResourceCalculator. Without it only memory limits a node.
    pub count_vcores: bool,
}

impl Sizes {
    #[inline]
    pub fn fits(&self, size: Resource, room: Resource) -> bool {
        if self.count_vcores { size.fits_in(room) } else { size.memory_mb <= room.memory_mb }
    }

    /// Rounds up to whole steps. Like DefaultResourceCalculator, counting only memory grants one
    /// vcore whatever was asked.
    pub fn round_up(&self, asked: Resource) -> Resource {
        let (asked, step) = (asked.max_each(self.minimum), self.increment.unwrap_or(self.minimum));
        let size = asked.zip(step, |asked, step| {
            if step > 0 { asked.div_ceil(step).saturating_mul(step) } else { asked }
        });
        Resource { vcores: if self.count_vcores { size.vcores } else { 1 }, ..size }
    }
}
