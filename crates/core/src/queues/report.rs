//! A queue as clients and operators are told of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use raddle_types::Resource;

use super::settings::{Guarantee, QueueSettings};
use super::{ROOT, Tally};
use crate::Core;
use crate::app::{App, AppState};
use crate::keys::{PartitionKey, QueueKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueState {
    Running,
    /// Stopped, with applications still in it.
    Draining,
    Stopped,
}

pub struct QueueReport<'a> {
    pub settings: &'a QueueSettings,
    pub state: QueueState,
    pub children: &'a [QueueKey],
    /// The default partition first, then each that the queue may use or is using.
    pub partitions: Vec<PartitionReport>,
    pub tally: Tally,
    pub pending_apps: usize,
    pub running_apps: usize,
    /// Those with something pending.
    pub active_users: usize,
    pub active_apps: usize,
}

#[derive(Debug, Default)]
pub struct PartitionReport {
    pub label: Arc<str>,
    pub guaranteed: Resource,
    pub ceiling: Resource,
    /// The two above as parts of the partition, and as parts of the parent's.
    pub absolute_parts: (f64, f64),
    pub relative_parts: (f64, f64),
    pub weight: Option<f64>,
    pub master_share: f64,
    pub used: Resource,
    /// Its use as a part of its guarantee.
    pub served: f64,
    /// And as a part of the partition.
    pub used_part: f64,
    pub available: Resource,
    pub containers: usize,
    pub pending: Resource,
    pub pending_containers: u64,
    pub reserved: Resource,
    pub reserved_containers: usize,
}

impl Core {
    /// By full path, or by last name if only one queue has it.
    pub fn queue_named(&self, name: &str) -> Option<QueueKey> {
        self.queues.find(name)
    }

    /// Each parent just before its children.
    pub fn queue_keys(&self) -> Vec<QueueKey> {
        let (mut listed, mut next) = (Vec::new(), vec![ROOT]);
        while let Some(key) = next.pop() {
            listed.push(key);
            next.extend(self.queues[key].children.iter().rev());
        }
        listed
    }

    pub fn queue_settings(&self, key: QueueKey) -> &QueueSettings {
        &self.queues[key].settings
    }

    /// Whether an application is in a queue, or in one below it.
    pub fn is_in(&self, app: &App, queue: QueueKey) -> bool {
        self.queues[app.queue].lineage.contains(&queue)
    }

    /// What an application holds, as a part of its queue's guarantee and of its partition.
    pub fn usage_parts(&self, app: &App) -> (f64, f64) {
        let partition = self.home_partition(app);
        let (held, guaranteed) = (
            self.part_of(partition, app.held()),
            self.queues[app.queue].book(partition).guaranteed_part,
        );
        (if guaranteed > 0.0 { held / guaranteed } else { 0.0 }, held)
    }

    pub fn queue_report(&self, key: QueueKey) -> QueueReport<'_> {
        let queue = &self.queues[key];
        let below: Vec<_> = self
            .queues
            .keys()
            .map(|key| &self.queues[key])
            .filter(|queue| queue.lineage.contains(&key))
            .collect();
        let ids = below.iter().flat_map(|queue| queue.apps.values().flatten());
        let apps: Vec<_> = ids.filter_map(|id| self.apps.get(id)).map(Box::as_ref).collect();
        let sum = |count: fn(&Tally) -> u64| below.iter().map(|queue| count(&queue.tally)).sum();
        let pending_apps = apps.iter().filter(|app| app.state() == AppState::Accepted).count();
        let active = apps.iter().filter(|app| app.work.asks.values().any(|ask| ask.wanted() > 0));
        let partitions = self.cluster.partitions.iter().filter(|&(key, partition)| {
            partition.exists
                && (queue.settings.may_use(&partition.label) || queue.book(key).containers > 0)
        });
        QueueReport {
            settings: &queue.settings,
            state: match (
                self.queues.lineage(key).any(|queue| queue.settings.stopped),
                apps.is_empty(),
            ) {
                (false, _) => QueueState::Running,
                (true, false) => QueueState::Draining,
                (true, true) => QueueState::Stopped,
            },
            children: &queue.children,
            partitions: partitions
                .map(|(partition, _)| self.partition_report(key, partition, &apps))
                .collect(),
            tally: Tally {
                submitted: sum(|tally| tally.submitted),
                finished: sum(|tally| tally.finished),
                failed: sum(|tally| tally.failed),
                killed: sum(|tally| tally.killed),
                allocated: sum(|tally| tally.allocated),
                released: sum(|tally| tally.released),
            },
            pending_apps,
            running_apps: apps.len() - pending_apps,
            active_apps: active.clone().count(),
            active_users: active.map(|app| app.user).collect::<BTreeSet<_>>().len(),
        }
    }

    fn partition_report(
        &self,
        key: QueueKey,
        partition: PartitionKey,
        apps: &[&App],
    ) -> PartitionReport {
        let (queue, label) = (&self.queues[key], self.cluster.partitions[partition].label.clone());
        let book = queue.book(partition);
        let parent =
            self.queues.lineage(key).rev().nth(1).map_or(book, |parent| parent.book(partition));
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let mut report = PartitionReport {
            guaranteed: book.guaranteed,
            ceiling: book.ceiling,
            absolute_parts: (book.guaranteed_part, book.ceiling_part),
            relative_parts: (
                ratio(book.guaranteed_part, parent.guaranteed_part),
                ratio(book.ceiling_part, parent.ceiling_part),
            ),
            weight: match queue.settings.share(&label).guarantee {
                Guarantee::Weight(weight) => Some(weight),
                Guarantee::Part(_) | Guarantee::Absolute(_) => None,
            },
            master_share: self.master_share(key, partition),
            used: book.used,
            served: ratio(
                self.part_of(partition, book.used),
                self.part_of(partition, book.guaranteed),
            ),
            used_part: self.part_of(partition, book.used),
            available: book.guaranteed - book.used,
            containers: book.containers,
            label,
            ..PartitionReport::default()
        };
        for ask in apps
            .iter()
            .flat_map(|app| app.work.asks.values())
            .filter(|ask| ask.partition == partition)
        {
            report.pending += ask.size.times(ask.wanted());
            report.pending_containers += u64::from(ask.wanted());
            if ask.reserved.is_some() {
                report.reserved += ask.size;
                report.reserved_containers += 1;
            }
        }
        // Autoscalers read these, and as in Hadoop must see the AMs that wait for their share.
        for (size, _) in
            apps.iter().filter_map(|app| app.unasked_master()).filter(|am| am.1 == partition)
        {
            report.pending += size;
            report.pending_containers += 1;
        }
        report
    }
}
