//! The probes that are under way.

use std::collections::BTreeMap;

use raddle_types::{ContainerId, NodeId, Time};

/// Probes' application numbers start far above any that a client is given.
const FIRST_NUMBER: i32 = 2_000_000_000;
const NUMBERS: i32 = 100_000_000;

#[derive(Default)]
pub struct Probes {
    pub running: BTreeMap<ContainerId, RunningProbe>,
    started: i32,
}

/// Its node goes by name, since it may be forgotten while it runs.
pub struct RunningProbe {
    pub node: NodeId,
    pub started: Time,
}

impl Probes {
    pub fn next_number(&mut self) -> i32 {
        self.started = (self.started + 1) % NUMBERS;
        FIRST_NUMBER + self.started
    }
}
