//! The settings that only the Fair Scheduler has.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{MAX_EXTRA_RESOURCES, Resource};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FairScheduler {
    pub has_file: bool,
    /// Nothing is preempted unless more than this part of the cluster is in use.
    pub preempts_above: f64,
    /// The elements that limit users' running applications, by user, and the one for all others.
    pub user_limit_names: BTreeMap<String, String>,
    pub default_user_limit_name: String,
}

/// A queue's claim on the cluster. It stands in for the Capacity Scheduler's shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FairQueue {
    pub weight: f64,
    pub minimum: Resource,
    pub maximum: FairMaximum,
    /// How long the queue must be under its minimum before it preempts. `None` is for ever.
    pub min_share_timeout: Option<Duration>,
    /// The same for an application that is under `threshold` of its fair share.
    pub fair_share_timeout: Option<Duration>,
    pub threshold: f64,
    pub ams_are_preemptable: bool,
}

impl Default for FairQueue {
    fn default() -> Self {
        Self {
            weight: 1.0,
            minimum: Resource::ZERO,
            maximum: FairMaximum::Absolute(Resource::UNLIMITED),
            min_share_timeout: None,
            fair_share_timeout: None,
            threshold: 0.5,
            ams_are_preemptable: true,
        }
    }
}

impl FairQueue {
    /// As in Hadoop, it is never less than the minimum.
    pub fn maximum_in(&self, cluster: Resource) -> Resource {
        let maximum = match self.maximum {
            FairMaximum::Absolute(amount) => amount,
            FairMaximum::Parts(parts) => {
                let amounts = cluster.amounts();
                let part_of = |at: usize| (amounts[at] as f64 * parts[at] + 1e-6) as u64;
                Resource::from_amounts(std::array::from_fn(part_of))
            }
        };
        maximum.max_each(self.minimum)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FairMaximum {
    Absolute(Resource),
    /// Of the cluster, in the order of [`Resource::amounts`].
    Parts([f64; 2 + MAX_EXTRA_RESOURCES]),
}
