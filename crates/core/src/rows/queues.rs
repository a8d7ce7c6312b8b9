use std::collections::BTreeSet;
use std::sync::Arc;

use raddle_types::{AppId, Resource};

use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{PartitionKey, UserKey};
use crate::queues::Tally;
use crate::{Core, PartitionReport, QueueKey, QueueSettings, QueueState};

#[derive(Debug)]
pub struct QueueRow {
    pub settings: QueueSettings,
    pub state: QueueState,
    /// Their paths.
    pub children: Vec<String>,
    /// The default partition first, then each that the queue may use or is using.
    pub partitions: Vec<PartitionReport>,
    pub tally: Tally,
    pub pending_apps: usize,
    pub running_apps: usize,
    /// Those that it has let start, whether or not their AM runs yet.
    pub admitted_apps: usize,
    /// Those with something pending.
    pub active_users: usize,
    pub active_apps: usize,
    /// `None` for a parent.
    pub leaf: Option<LeafRow>,
}

#[derive(Debug)]
pub struct LeafRow {
    /// One for each of the queue's `partitions`.
    pub masters: Vec<MasterBook>,
    /// The most that one user may hold of the default partition.
    pub user_limit: Resource,
    pub users: Vec<UserRow>,
    /// How many live applications it takes, in all and from one user.
    pub app_limits: (usize, usize),
}

/// What a leaf's AMs hold in a partition, and may hold.
#[derive(Clone, Copy, Debug)]
pub struct MasterBook {
    pub held: Resource,
    pub limit: Resource,
    pub user_limit: Resource,
}

#[derive(Debug)]
pub struct UserRow {
    pub name: Arc<str>,
    pub admitted_apps: usize,
    pub waiting_apps: usize,
    pub has_asks: bool,
    /// All that it holds, and what its AMs hold, in each of the queue's `partitions`.
    pub held: Vec<(Resource, Resource)>,
}

/// The running nodes of one label.
#[derive(Clone, Debug)]
pub struct PartitionRow {
    /// Empty for the default partition, which comes first.
    pub label: Arc<str>,
    pub exclusive: bool,
    pub nodes: usize,
    pub capacity: Resource,
    pub free: Resource,
}

impl Core {
    pub fn queue_row(&self, key: QueueKey) -> QueueRow {
        let (queue, report) = (&self.queues[key], self.queue_report(key));
        let path = |&child: &QueueKey| self.queues[child].settings.path.clone();
        QueueRow {
            settings: queue.settings.clone(),
            state: report.state,
            children: queue.children.iter().map(path).collect(),
            tally: report.tally,
            pending_apps: report.pending_apps,
            running_apps: report.running_apps,
            admitted_apps: queue.admitted,
            active_users: report.active_users,
            active_apps: report.active_apps,
            leaf: queue.is_leaf().then(|| self.leaf_row(key, &report.partitions)),
            partitions: report.partitions,
        }
    }

    fn leaf_row(&self, key: QueueKey, shares: &[PartitionReport]) -> LeafRow {
        let queue = &self.queues[key];
        let partitions: Vec<_> =
            shares.iter().filter_map(|share| self.cluster.partition_named(&share.label)).collect();
        let masters = |&partition: &PartitionKey| MasterBook {
            held: queue.book(partition).masters_hold,
            limit: self.master_limit(key, partition),
            user_limit: self.user_master_limit(key, partition),
        };
        let user = |(&user, apps): (&UserKey, &BTreeSet<AppId>)| {
            let books = || partitions.iter().map(|&partition| queue.book(partition).user(user));
            let lines = queue.waiting.range((user, None)..);
            let own = lines.take_while(|((owner, _), _)| *owner == user);
            let waiting_apps = own.map(|(_, line)| line.len()).sum();
            UserRow {
                name: self.users[user].clone(),
                admitted_apps: apps.len().saturating_sub(waiting_apps),
                waiting_apps,
                has_asks: books().any(|book| book.asks > 0),
                held: books().map(|book| (book.used, book.masters_hold)).collect(),
            }
        };
        LeafRow {
            masters: partitions.iter().map(masters).collect(),
            app_limits: self.app_limits(key),
            user_limit: self.user_limit(key, DEFAULT_PARTITION),
            users: queue.apps.iter().filter(|(_, apps)| !apps.is_empty()).map(user).collect(),
        }
    }

    pub fn partition_rows(&self) -> Vec<PartitionRow> {
        let existing = self.cluster.partitions.iter().filter(|(_, partition)| partition.exists);
        existing
            .map(|(_, partition)| PartitionRow {
                label: partition.label.clone(),
                exclusive: !partition.shared,
                nodes: partition.nodes.count_ones(..),
                capacity: partition.capacity,
                free: partition.free,
            })
            .collect()
    }
}
