//! How much the ResourceManager takes from its callers.

use raddle_core::RequestLimits;

use crate::Reader;

const MOST: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub frame_bytes: usize,
    /// On each port.
    pub connections: usize,
    /// Submissions received and not yet answered.
    pub submission_backlog: usize,
}

impl Limits {
    pub(super) fn read(reader: &mut Reader<'_>) -> Self {
        // Hadoop's default of 0 means no limit. Ours is over three times the largest clusters.
        let connections = reader.int_in("ipc.server.max.connections", 0..=MOST).filter(|&n| n > 0);
        Self {
            frame_bytes: reader.int_in("ipc.maximum.data.length", 1..=MOST).unwrap_or(128 << 20),
            connections: connections.unwrap_or(65_536),
            submission_backlog: own(reader, "submission-backlog").unwrap_or(32_768),
        }
    }
}

pub(super) fn request_limits(reader: &mut Reader<'_>, default: RequestLimits) -> RequestLimits {
    RequestLimits {
        requests: own(reader, "ask-rows").unwrap_or(default.requests),
        blacklist: own(reader, "blacklist").unwrap_or(default.blacklist),
    }
}

fn own(reader: &mut Reader<'_>, name: &str) -> Option<usize> {
    reader.int_in(&format!("raddle.limits.{name}"), 1..=MOST)
}
