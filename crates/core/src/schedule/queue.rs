//! The one queue, and the share of each partition that its ApplicationMasters may hold. Without
//! that limit AMs could fill the cluster and then all wait for containers for ever.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, Resource, Time};

use super::lines::Turn;
use crate::Core;
use crate::app::{App, AppState};
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{PartitionKey, UserKey};

pub const QUEUE: &str = "root.default";

#[derive(Default)]
pub(crate) struct Queue {
    pub shares: BTreeMap<PartitionKey, MasterShare>,
    pub submitted: u64,
    pub finished: u64,
    pub failed: u64,
    pub killed: u64,
}

/// An application holds its AM's size from admission to its end, so a retry keeps its place.
#[derive(Default)]
pub(crate) struct MasterShare {
    pub holders: BTreeSet<AppId>,
    pub held: Resource,
    pub waiting: BTreeSet<Turn>,
}

impl Queue {
    pub fn accepts(name: &str) -> bool {
        ["", "default", QUEUE].contains(&name)
    }

    pub fn keeps_waiting(&self, app: &App) -> bool {
        app.master.is_some_and(|(_, partition)| {
            self.shares.get(&partition).is_some_and(|share| share.waiting.contains(&app.turn()))
        })
    }

    /// Returns whether it was waiting for admission.
    pub fn withdraw(&mut self, app: &App) -> bool {
        let share = app.master.and_then(|(_, partition)| self.shares.get_mut(&partition));
        share.is_some_and(|share| share.waiting.remove(&app.turn()))
    }

    pub fn enqueue(&mut self, app: &App) {
        if let Some((_, partition)) = app.master {
            self.shares.entry(partition).or_default().waiting.insert(app.turn());
        }
    }

    pub fn on_end(&mut self, app: &App) {
        self.withdraw(app);
        if let Some((size, partition)) = app.master
            && let Some(share) = self.shares.get_mut(&partition)
            && share.holders.remove(&app.id())
        {
            share.held -= size;
        }
        match app.state() {
            AppState::Failed => self.failed += 1,
            AppState::Killed => self.killed += 1,
            AppState::Accepted | AppState::Running | AppState::Finished => self.finished += 1,
        }
    }
}

#[derive(Debug, Default)]
pub struct QueueReport {
    pub capacity: Resource,
    pub used: Resource,
    pub containers: usize,
    pub pending: Resource,
    pub pending_containers: u64,
    pub submitted_apps: u64,
    pub pending_apps: u64,
    pub running_apps: u64,
    pub finished_apps: u64,
    pub failed_apps: u64,
    pub killed_apps: u64,
    /// Those with something pending.
    pub active_users: usize,
}

impl Core {
    pub(crate) fn master_limit(&self, partition: PartitionKey) -> Resource {
        let capacity = self.cluster.partitions[partition].capacity;
        // The tolerance keeps 0.1 of 10,240 MB from rounding up to the next container.
        let share = |amount: f64| (amount * self.settings.master_share - 1e-6).ceil();
        let (memory, vcores) = (share(capacity.memory_mb as f64), share(capacity.vcores.into()));
        self.settings.sizes.round_up(Resource::new(memory as u64, vcores as u32))
    }

    /// Lets waiting applications ask for their AM, in turn. One always may, however large.
    pub(crate) fn admit_masters(&mut self, now: Time) {
        let waiting = self.queue.shares.iter().filter(|(_, share)| !share.waiting.is_empty());
        for partition in waiting.map(|(&partition, _)| partition).collect::<Vec<_>>() {
            let limit = self.master_limit(partition);
            while let Some(share) = self.queue.shares.get_mut(&partition)
                && let Some(&Turn { app, .. }) = share.waiting.first()
                && let Some((size, _)) = self.apps.get(&app).and_then(|app| app.master)
                && (share.holders.is_empty() || self.settings.sizes.fits(share.held + size, limit))
            {
                share.waiting.pop_first();
                share.holders.insert(app);
                share.held += size;
                self.ask_for_master(app, now);
            }
        }
    }

    /// Sizes are those of the default partition, as in Hadoop's queue reports.
    pub fn queue_report(&self) -> QueueReport {
        let partition = &self.cluster.partitions[DEFAULT_PARTITION];
        let mut report = QueueReport {
            capacity: partition.capacity,
            submitted_apps: self.queue.submitted,
            finished_apps: self.queue.finished,
            failed_apps: self.queue.failed,
            killed_apps: self.queue.killed,
            ..QueueReport::default()
        };
        for node in self.cluster.nodes().filter(|node| node.partition == DEFAULT_PARTITION) {
            report.used += node.used;
            report.containers += node.containers.len();
        }
        let mut active_users = BTreeSet::<UserKey>::new();
        for app in self.live_apps() {
            match app.state() {
                AppState::Accepted => report.pending_apps += 1,
                _ => report.running_apps += 1,
            }
            let asks = app.work.asks.values().filter(|ask| ask.partition == DEFAULT_PARTITION);
            for ask in asks.filter(|ask| ask.wanted() > 0) {
                report.pending += ask.size.times(ask.wanted());
                report.pending_containers += u64::from(ask.wanted());
                active_users.insert(app.user);
            }
        }
        QueueReport { active_users: active_users.len(), ..report }
    }
}
