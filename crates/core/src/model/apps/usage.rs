//! What an application holds now, and has held over time.

use std::time::Duration;

use raddle_types::{Resource, Time};
use raddle_view::Preempted;

#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceMillis {
    pub memory_mb: u128,
    pub vcores: u128,
}

impl ResourceMillis {
    fn plus(self, size: Resource, span: Duration) -> Self {
        Self {
            memory_mb: self.memory_mb + span.as_millis() * u128::from(size.memory_mb),
            vcores: self.vcores + span.as_millis() * u128::from(size.vcores),
        }
    }
}

#[derive(Default)]
pub struct Usage {
    pub held: Resource,
    /// How many containers it has had since the ResourceManager started.
    pub containers: u64,
    pub preempted: Preempted,
    /// When the total was last stored.
    pub saved: Time,
    /// When `held` last changed. `total` counts up to then.
    changed: Time,
    total: ResourceMillis,
}

impl Usage {
    pub fn restored(total: ResourceMillis, preempted: Preempted, saved: Time) -> Self {
        Self { preempted, saved, changed: saved, total, ..Self::default() }
    }

    /// Counts the time for which a recovered container ran since the total was stored.
    pub fn catch_up(&mut self, size: Resource, created: Time, now: Time) {
        self.total = self.total.plus(size, now - created.max(self.saved));
    }

    pub fn total(&self, now: Time) -> ResourceMillis {
        self.total.plus(self.held, now - self.changed)
    }

    pub fn hold(&mut self, held: Resource, now: Time) {
        (self.total, self.held, self.changed) = (self.total(now), held, now);
    }
}
