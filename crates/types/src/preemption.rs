//! The settings of preemption. The defaults are Hadoop's.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preemption {
    /// From an AM's warning to the kill.
    pub wait: Duration,
    /// How long an application that found no victims waits before it looks again.
    pub interval: Duration,
    /// The part of a partition that may be chosen in one interval. `None` is no limit.
    pub most_per_interval: Option<f64>,
    /// A queue is safe until it is over its guarantee by this part of it.
    pub dead_zone: f64,
    /// Victims are only logged.
    pub observe_only: bool,
    pub within_queue: Option<IntraQueuePreemption>,
}

impl Default for Preemption {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(15),
            interval: Duration::from_secs(3),
            most_per_interval: None,
            dead_zone: 0.1,
            observe_only: false,
            within_queue: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntraQueuePreemption {
    /// The part of its guarantee that a queue must hold.
    pub from: f64,
    /// The part of its guarantee that may be claimed at a time.
    pub most_at_once: f64,
    /// Whether a higher priority may take another user below the user limit.
    pub priority_first: bool,
}

impl Default for IntraQueuePreemption {
    fn default() -> Self {
        Self { from: 0.5, most_at_once: 0.2, priority_first: false }
    }
}
