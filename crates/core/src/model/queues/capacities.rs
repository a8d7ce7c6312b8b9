//! Works out each queue's guarantee and maximum from the size of each partition.

use raddle_types::{CreationKind, Guarantee, MaxCapacity, PartitionKey, QueueKey, Resource};
use raddle_view::Capacities;

use super::{Queues, Usage};
use crate::model::cluster::{Cluster, Partition};

/// With more queues than this, shares follow the queues that come, go or fall idle only at each sweep.
const FEW_QUEUES: usize = 200;

impl Queues {
    /// Brings the capacities up to date. With many queues that is costly, so it is done once before
    /// scheduling and not for each node that comes or goes. Returns whether the queues were the cause.
    #[inline]
    pub(in crate::model) fn follow(&mut self, cluster: &Cluster, is_sweep: bool) -> bool {
        let is_due = self.are_shares_stale && (is_sweep || self.names() <= FEW_QUEUES);
        if is_due || self.computed_for != cluster.revision() {
            let were_stale = self.are_shares_stale;
            self.recompute(cluster);
            return were_stale;
        }
        false
    }

    pub(super) fn recompute(&mut self, cluster: &Cluster) {
        (self.computed_for, self.are_shares_stale) = (cluster.revision(), false);
        let parents = self.subtree(QueueKey::ROOT).filter(|&key| !self[key].children.is_empty());
        let parents = Vec::from_iter(parents);
        for (key, partition) in cluster.partitions().iter() {
            let (root, whole) = (&mut self.table[QueueKey::ROOT], partition.capacity);
            let fair = root.settings.fair;
            let root = root.usage_mut(key);
            (root.guaranteed, root.steady) = (whole, whole);
            root.maximum = fair.map_or(whole, |fair| fair.maximum_in(whole).min_each(whole));
            root.absolute = Capacities { guaranteed: 1.0, maximum: 1.0 };
            for &parent in &parents {
                for at in 0..self[parent].children.len() {
                    self.set_maximum(parent, self[parent].children[at], key, partition);
                }
                match fair {
                    Some(_) => self.divide_fairly(parent, key, whole),
                    None => self.divide(parent, key, partition),
                }
            }
        }
    }

    /// Gives a new queue its maximum. It has no guarantee until the shares are next worked out.
    pub(super) fn admit(&mut self, parent: QueueKey, child: QueueKey, cluster: &Cluster) {
        for (key, partition) in cluster.partitions().iter() {
            self.set_maximum(parent, child, key, partition);
        }
        self.are_shares_stale = true;
    }

    fn set_maximum(
        &mut self,
        parent: QueueKey,
        child: QueueKey,
        key: PartitionKey,
        partition: &Partition,
    ) {
        let (&Usage { maximum, absolute, .. }, whole) =
            (self[parent].usage(key), partition.capacity);
        let own = match &self[child].settings.fair {
            Some(fair) => MaxCapacity::Absolute(fair.maximum_in(whole)),
            None => self[child].settings.share(&partition.label).maximum,
        };
        let usage = self.table[child].usage_mut(key);
        (usage.maximum, usage.absolute.maximum) = match own {
            MaxCapacity::Part(part) => (maximum.scaled(part), absolute.maximum * part),
            MaxCapacity::Absolute(amount) => with_part(amount.min_each(maximum), whole),
        };
    }

    /// Divides a parent's guarantee among its children.
    fn divide(&mut self, parent: QueueKey, key: PartitionKey, partition: &Partition) {
        let claims = self.claims(parent, key, &partition.label);
        let (mut weights, mut absolutes) = (0.0, Resource::ZERO);
        for &(_, claim) in &claims {
            match claim {
                Guarantee::Part(_) => {}
                Guarantee::Weight(weight) => weights += weight,
                Guarantee::Absolute(amount) => absolutes += amount,
            }
        }
        let &Usage { guaranteed, absolute, .. } = self[parent].usage(key);
        let of_guarantee = |part: f64| (guaranteed.scaled(part), absolute.guaranteed * part);
        for (child, claim) in claims {
            let usage = self.table[child].usage_mut(key);
            (usage.guaranteed, usage.absolute.guaranteed) = match claim {
                Guarantee::Part(part) => of_guarantee(part),
                Guarantee::Weight(weight) if weights > 0.0 => of_guarantee(weight / weights),
                Guarantee::Weight(_) => of_guarantee(0.0),
                Guarantee::Absolute(amount) => {
                    let claimed = amount.zip(guaranteed.min_each(absolutes), u64::saturating_mul);
                    with_part(claimed.zip(absolutes, |it, all| it / all.max(1)), partition.capacity)
                }
            };
        }
    }

    /// A leaf of the legacy kind claims all of its guarantee or nothing. Those that have theirs keep
    /// it, and the others follow by their oldest application.
    fn claims(
        &self,
        parent: QueueKey,
        key: PartitionKey,
        label: &str,
    ) -> Vec<(QueueKey, Guarantee)> {
        let claim = |&child: &QueueKey| (child, self[child].settings.share(label).guarantee);
        let mut claims = Vec::from_iter(self[parent].children.iter().map(claim));
        if self[parent].settings.creation.as_ref().is_some_and(|it| it.kind == CreationKind::Legacy)
        {
            claims.sort_by_cached_key(|&(child, _)| {
                (self[child].usage(key).absolute.guaranteed == 0.0, self[child].oldest_app())
            });
            let (mut parts, mut absolutes) = (0.0, Resource::ZERO);
            for (child, claim) in &mut claims {
                match *claim {
                    _ if self[*child].live == 0 => *claim = Guarantee::Part(0.0),
                    Guarantee::Part(part) if parts + part <= 1.0 + 1e-6 => parts += part,
                    Guarantee::Absolute(amount)
                        if (absolutes + amount).memory_mb
                            <= self[parent].usage(key).guaranteed.memory_mb =>
                    {
                        absolutes += amount;
                    }
                    _ => *claim = Guarantee::Part(0.0),
                }
            }
        }
        claims
    }
}

/// An amount, and the part of the whole's memory that it is.
pub(super) fn with_part(amount: Resource, whole: Resource) -> (Resource, f64) {
    (amount, amount.memory_mb as f64 / whole.memory_mb.max(1) as f64)
}
