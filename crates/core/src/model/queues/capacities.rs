//! Works out each queue's guarantee and maximum from the size of each partition.

use raddle_types::{Guarantee, MaxCapacity, PartitionKey, QueueKey, Resource};
use raddle_view::Capacities;

use super::{Queues, Usage};
use crate::model::cluster::{Cluster, Partition};

impl Queues {
    /// Brings the capacities up to date with the cluster. With many queues that is costly, so it
    /// is done once before scheduling and not for each node that comes or goes.
    #[inline]
    pub fn follow(&mut self, cluster: &Cluster) {
        if self.computed_for != cluster.revision() {
            self.recompute(cluster);
        }
    }

    pub(super) fn recompute(&mut self, cluster: &Cluster) {
        self.computed_for = cluster.revision();
        for (key, partition) in cluster.partitions().iter() {
            let root = self.table[QueueKey::ROOT].usage_mut(key);
            (root.guaranteed, root.maximum) = (partition.capacity, partition.capacity);
            root.absolute = Capacities { guaranteed: 1.0, maximum: 1.0 };
            for parent in self.keys() {
                self.divide(parent, key, partition);
            }
        }
    }

    /// Divides a parent's guarantee and maximum among its children.
    fn divide(&mut self, parent: QueueKey, key: PartitionKey, partition: &Partition) {
        let Partition { label, capacity, .. } = partition;
        let children = self[parent].children.clone();
        let (mut weights, mut absolutes) = (0.0, Resource::ZERO);
        for &child in &children {
            match self[child].settings.share(label).guarantee {
                Guarantee::Part(_) => {}
                Guarantee::Weight(weight) => weights += weight,
                Guarantee::Absolute(amount) => absolutes += amount,
            }
        }
        let &Usage { guaranteed, maximum, absolute, .. } = self[parent].usage(key);
        let with_fraction =
            |amount: Resource| (amount, amount.memory_mb as f64 / capacity.memory_mb.max(1) as f64);
        let of_guarantee = |part: f64| (guaranteed.scaled(part), absolute.guaranteed * part);
        for child in children {
            let share = self[child].settings.share(label);
            let usage = self.table[child].usage_mut(key);
            (usage.maximum, usage.absolute.maximum) = match share.maximum {
                MaxCapacity::Part(part) => (maximum.scaled(part), absolute.maximum * part),
                MaxCapacity::Absolute(amount) => with_fraction(amount.min_each(maximum)),
            };
            (usage.guaranteed, usage.absolute.guaranteed) = match share.guarantee {
                Guarantee::Part(part) => of_guarantee(part),
                Guarantee::Weight(weight) if weights > 0.0 => of_guarantee(weight / weights),
                Guarantee::Weight(_) => of_guarantee(0.0),
                Guarantee::Absolute(amount) => {
                    let claimed = amount.zip(guaranteed.min_each(absolutes), u64::saturating_mul);
                    with_fraction(claimed.zip(absolutes, |claimed, all| claimed / all.max(1)))
                }
            };
        }
    }
}
