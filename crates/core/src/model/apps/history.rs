//! An application's latest containers to end, which is where to look for logs.

use std::collections::VecDeque;
use std::time::Duration;

use raddle_health::Outcome;
use raddle_types::{ExitStatus, NodeKey, Time};

/// How many failed containers are kept, and how many others.
const KEPT: usize = 64;

#[derive(Debug)]
pub struct EndedContainer {
    /// The attempt's and the container's numbers. With the application's id they make its id.
    pub attempt: i32,
    pub number: i64,
    pub node: NodeKey,
    pub status: ExitStatus,
    pub created: Time,
    pub ended: Time,
}

/// Failures are kept apart, so that no number of successes crowds them out.
#[derive(Debug, Default)]
pub struct History {
    failed: VecDeque<EndedContainer>,
    others: VecDeque<EndedContainer>,
    pub forgotten: u64,
}

impl History {
    pub fn iter(&self) -> impl Iterator<Item = &EndedContainer> {
        self.failed.iter().chain(&self.others)
    }

    pub(super) fn add(&mut self, container: EndedContainer) {
        let kept = if is_failure(container.status) { &mut self.failed } else { &mut self.others };
        if kept.len() == KEPT {
            kept.pop_front();
            self.forgotten += 1;
        }
        kept.push_back(container);
    }
}

/// Whether a user would call this exit a failure, whoever was at fault.
pub fn is_failure(status: ExitStatus) -> bool {
    Outcome::of(status, Duration::ZERO).is_failure()
        || matches!(status, ExitStatus::OVER_PHYSICAL_MEMORY | ExitStatus::OVER_VIRTUAL_MEMORY)
}
