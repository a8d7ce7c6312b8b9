//! The allocation tags and the placement constraint of a scheduling request.

use std::time::Duration;

use raddle_types::{PartitionKey, Time};

use crate::api::{Constraint, Tags};

#[derive(Debug)]
pub struct Placement {
    pub tags: Tags,
    pub rule: Constraint,
    /// Where the parts of the rule that name no partition apply.
    pub own_partition: PartitionKey,
    /// All the partitions in which the rule can be met. The request is pending in the first.
    pub partitions: Vec<PartitionKey>,
    /// When the request began to wait.
    pub since: Time,
    /// How many nodes there were then, which turns a delay in heartbeats into a time.
    pub nodes: u32,
    /// The ages at which the rule accepts more, in order and from zero.
    pub stages: Vec<Duration>,
}

impl Placement {
    /// When the rule next accepts more.
    pub fn widens(&self, now: Time) -> Option<Time> {
        self.stages.iter().map(|&age| self.since + age).find(|&at| at > now)
    }
}
