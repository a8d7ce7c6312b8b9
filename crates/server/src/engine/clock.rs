//! The time that the core is given.

use std::time::{Duration, SystemTime};

use raddle_types::Time;
use tokio::time::Instant;

/// Wall time as it was at the start, advanced steadily, so that setting the clock expires no one.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Time,
    pub at: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: SystemTime::now().into(), at: Instant::now() }
    }

    pub fn now(self) -> Time {
        self.started + self.at.elapsed()
    }

    /// How far the wall clock has since been set ahead, or the machine slept, in milliseconds.
    /// Whole seconds, so that asking twice gives the same answer.
    pub fn skew(self) -> i64 {
        (Time::from(SystemTime::now()).0 - self.now().0) / 1000 * 1000
    }

    pub fn instant(self, time: Time) -> Instant {
        self.at + (time - self.started) + Duration::from_millis(1)
    }
}
