//! Queues and partitions.

use std::collections::BTreeSet;

use raddle_types::{AppId, AppState, Guarantee, PartitionKey, QueueKey, UserKey};
use raddle_view::{
    AmUsage, Capacities, LeafRow, PartitionRow, QueueCounters, QueuePartitionRow, QueueRow,
    QueueState, UserRow,
};

use super::View;

impl<'a> View<'a> {
    /// By full path, or by last name if only one queue has it.
    pub fn queue_named(self, name: &str) -> Option<QueueKey> {
        self.model.queues.find(name)
    }

    pub fn queue_path(self, key: QueueKey) -> &'a str {
        &self.model.queues[key].settings.path
    }

    /// A queue and `depth` levels of those below it, each parent just before its children.
    pub fn queue_keys(self, top: QueueKey, depth: usize) -> Vec<QueueKey> {
        let (mut listed, mut next) = (Vec::new(), vec![(top, depth)]);
        while let Some((key, depth)) = next.pop() {
            listed.push(key);
            if depth > 0 {
                next.extend(
                    self.model.queues[key].children.iter().rev().map(|&child| (child, depth - 1)),
                );
            }
        }
        listed
    }

    pub fn queue(self, key: QueueKey) -> QueueRow {
        let (queues, queue) = (&self.model.queues, &self.model.queues[key]);
        let (mut counters, mut apps) = (QueueCounters::default(), Vec::new());
        for below in queues.subtree(key).map(|key| &queues[key]) {
            counters += below.counters;
            apps.extend(below.apps.values().flatten().map(|&id| &self.model.apps[id]));
        }
        let pending_apps = apps.iter().filter(|app| app.state() == AppState::Accepted).count();
        let active =
            Vec::from_iter(apps.iter().filter(|app| app.unmet_requests().next().is_some()));
        QueueRow {
            settings: queue.settings.clone(),
            state: match (queues.lineage(key).any(|queue| queue.settings.stopped), apps.is_empty())
            {
                (false, _) => QueueState::Running,
                (true, false) => QueueState::Draining,
                (true, true) => QueueState::Stopped,
            },
            children: queue.children.iter().map(|&child| self.queue_path(child).into()).collect(),
            partitions: self.queue_partitions(key),
            counters,
            pending_apps,
            running_apps: apps.len() - pending_apps,
            activated_apps: queue.activated,
            active_users: active.iter().map(|app| app.user).collect::<BTreeSet<_>>().len(),
            active_apps: active.len(),
            leaf: queue.is_leaf().then(|| self.leaf(key)),
        }
    }

    /// The default partition, and each that the queue may use or is using.
    fn partitions_of(self, key: QueueKey) -> impl Iterator<Item = PartitionKey> {
        let queue = &self.model.queues[key];
        let existing =
            self.model.cluster.partitions().iter().filter(|(_, partition)| partition.exists);
        existing
            .filter(|&(key, partition)| {
                queue.settings.may_use(&partition.label) || queue.usage(key).containers > 0
            })
            .map(|(key, _)| key)
    }

    /// These are running totals, so the cost does not depend on how much the queue holds.
    pub fn queue_partitions(self, key: QueueKey) -> Vec<QueuePartitionRow> {
        let (model, queue) = (self.model, &self.model.queues[key]);
        let parent = model.queues.lineage(key).rev().nth(1).unwrap_or(queue);
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let row = |partition| {
            let (usage, limits) = (queue.usage(partition), model.limits(partition));
            let (label, of_parent) =
                (model.cluster[partition].label.clone(), parent.usage(partition).absolute);
            let whole = model.cluster[partition].capacity;
            QueuePartitionRow {
                guaranteed: usage.guaranteed,
                steady: usage.steady,
                maximum: usage.maximum,
                own_maximum: queue
                    .settings
                    .fair
                    .map_or(usage.maximum, |it| it.maximum_in(whole).min_each(whole)),
                absolute: usage.absolute,
                relative: Capacities {
                    guaranteed: ratio(usage.absolute.guaranteed, of_parent.guaranteed),
                    maximum: ratio(usage.absolute.maximum, of_parent.maximum),
                },
                weight: match queue.settings.share(&label).guarantee {
                    Guarantee::Weight(weight) => Some(weight),
                    Guarantee::Part(_) | Guarantee::Absolute(_) => {
                        queue.settings.fair.map(|it| it.weight)
                    }
                },
                am_share: limits.am_share(key),
                used: usage.used,
                used_capacity: ratio(
                    limits.fraction(limits.shared(key, usage.used)),
                    limits.fraction(usage.guaranteed),
                ),
                absolute_used_capacity: limits.fraction(usage.used),
                available: usage.guaranteed - usage.used,
                containers: usage.containers,
                pending: usage.pending.resource(),
                pending_containers: usage.pending.containers,
                reserved: usage.reserved.resource(),
                reserved_containers: usage.reserved.containers as usize,
                starved_for: self.now
                    - self.scheduler.preemptor.starved_since(partition, key).unwrap_or(self.now),
                label,
            }
        };
        self.partitions_of(key).map(row).collect()
    }

    fn leaf(self, key: QueueKey) -> LeafRow {
        let (model, queue) = (self.model, &self.model.queues[key]);
        let ams = |partition| AmUsage {
            held: queue.usage(partition).am_used,
            limit: model.limits(partition).am_limit(key),
            user_limit: model.limits(partition).user_am_limit(key, 1.0),
        };
        let user = |(&user, apps): (&UserKey, &BTreeSet<AppId>)| {
            let usage = Vec::from_iter(
                self.partitions_of(key).map(|partition| queue.usage(partition).user(user)),
            );
            let pending = queue
                .pending_apps
                .range((user, None)..)
                .take_while(|((owner, _), _)| *owner == user);
            let waiting_apps = pending.map(|(_, apps)| apps.len()).sum();
            UserRow {
                name: model.users()[user].clone(),
                activated_apps: apps.len() - waiting_apps,
                waiting_apps,
                weight: queue.weight_of(user),
                has_requests: usage.iter().any(|usage| usage.requests > 0),
                usage,
            }
        };
        LeafRow {
            ams: self.partitions_of(key).map(ams).collect(),
            user_limit: model.limits(PartitionKey::DEFAULT).user_limit(key),
            users: queue.apps.iter().map(user).collect(),
            app_limits: queue.app_limits(model.settings.queues.max_apps),
        }
    }

    pub fn partitions(self) -> Vec<PartitionRow> {
        let all = self.model.cluster.partitions().iter().map(|(_, partition)| partition);
        all.filter(|partition| partition.exists)
            .map(|partition| PartitionRow {
                label: partition.label.clone(),
                exclusive: !partition.shared,
                nodes: partition.nodes.count_ones(..),
                capacity: partition.capacity,
                free: partition.free,
            })
            .collect()
    }

    /// How many containers were allocated in the last whole second.
    pub fn allocated_last_second(self) -> u64 {
        self.model.allocations.allocated_last_second(self.now)
    }
}
