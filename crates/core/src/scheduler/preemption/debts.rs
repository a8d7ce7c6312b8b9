//! Which leaves hold more than their guarantee, and which wait for theirs. It is taken afresh twice a
//! second, whether or not preemption is on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use raddle_types::{AppId, PartitionKey, QueueKey, Time};

use crate::model::Model;
use crate::scheduler::index::{LeafKey, RequestIndex};

/// Finding a debtor's largest application takes a look at them all, so it is done for only a few.
const WITH_APPS: usize = 4;

#[derive(Clone, Copy)]
pub struct Debtor {
    pub leaf: QueueKey,
    pub largest_app: Option<AppId>,
}

#[derive(Default)]
pub struct Debts {
    /// The one that is furthest over comes first.
    debtors: BTreeMap<PartitionKey, Vec<Debtor>>,
    /// The leaves that want room within their guarantee, and since when.
    starved: BTreeMap<LeafKey, Time>,
}

impl Debts {
    pub fn debtors(&self, partition: PartitionKey) -> &[Debtor] {
        self.debtors.get(&partition).map_or(&[], Vec::as_slice)
    }

    pub fn starved_since(&self, leaf: LeafKey) -> Option<Time> {
        self.starved.get(&leaf).copied()
    }

    pub fn update(&mut self, model: &Model, index: &RequestIndex, now: Time) {
        let before = std::mem::take(self).starved;
        for (partition, _) in model.cluster.partitions().iter() {
            let (limits, mut over) = (model.limits(partition), Vec::new());
            for leaf in model.queues.keys().filter(|&key| !model.queues[key].apps.is_empty()) {
                let (usage, key) = (model.queues[leaf].usage(partition), (partition, leaf));
                if !limits.is_within_guarantee(leaf, usage.used) {
                    let excess =
                        limits.fraction(limits.shared(leaf, usage.used) - usage.guaranteed);
                    over.push((Reverse(excess.to_bits()), leaf));
                } else if index.leaf(key).is_some_and(|filed| {
                    filed
                        .sizes_without_room()
                        .filter(|&it| limits.fits(it, limits.room_under_own_maximum(leaf)))
                        .any(|it| limits.is_within_guarantee(leaf, usage.used + it))
                }) {
                    self.starved.insert(key, before.get(&key).copied().unwrap_or(now));
                }
            }
            over.sort_unstable();
            let debtor = |(place, (_, leaf)): (usize, (_, QueueKey))| {
                let apps = model.queues[leaf].apps.values().flatten().copied();
                let held = |&id: &AppId| model.apps[id].usage.held.memory_mb;
                Debtor {
                    leaf,
                    largest_app: (place < WITH_APPS).then(|| apps.max_by_key(held)).flatten(),
                }
            };
            self.debtors.insert(partition, over.into_iter().enumerate().map(debtor).collect());
        }
    }
}
