//! The Capacity Scheduler's queue tree, with running totals of what each queue holds and wants.

mod capacities;
mod limits;
mod usage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use raddle_types::{AppId, PartitionKey, QueueKey, QueueSettings, QueueTree, Resource, UserKey};
use raddle_view::{AppLimits, QueueCounters};

pub use self::limits::{Limits, Rank};
pub use self::usage::{PendingContainers, Total, Usage};
use super::apps::{AmNeeds, App, Phase};
use super::cluster::Cluster;
use crate::collections::Table;

/// An application's place in its queue. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppOrder {
    priority: Reverse<i32>,
    held_mb: u64,
    pub app: AppId,
}

impl AppOrder {
    /// Higher priority first, then first come, first served.
    #[inline]
    pub fn fifo(app: &App) -> Self {
        Self { priority: Reverse(app.priority), held_mb: 0, app: app.id() }
    }

    /// The application that holds the least memory first.
    pub fn fair(app: &App) -> Self {
        Self { priority: Reverse(0), held_mb: app.usage.held.memory_mb, app: app.id() }
    }
}

pub struct Queue {
    pub settings: QueueSettings,
    /// From the root down to itself.
    pub lineage: Vec<QueueKey>,
    pub children: Vec<QueueKey>,
    /// False once a refresh has removed it. Ended applications still name it.
    pub exists: bool,
    /// A leaf's live applications, by user.
    pub apps: BTreeMap<UserKey, BTreeSet<AppId>>,
    /// A leaf's applications that wait for activation, by user and by their AM's partition. An
    /// unmanaged AM has none, so it never stands behind AMs that need room.
    pub pending_apps: BTreeMap<(UserKey, Option<PartitionKey>), BTreeSet<AppOrder>>,
    /// How many applications are activated, here and in the queues below.
    pub activated: usize,
    /// For a leaf only.
    pub counters: QueueCounters,
    /// By partition. It grows when a partition is first used.
    usage: Vec<Usage>,
}

impl Queue {
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    #[inline]
    pub fn usage(&self, partition: PartitionKey) -> &Usage {
        static UNUSED: Usage = Usage::NONE;
        self.usage.get(partition.index()).unwrap_or(&UNUSED)
    }

    #[inline]
    fn usage_mut(&mut self, partition: PartitionKey) -> &mut Usage {
        if partition.index() >= self.usage.len() {
            self.usage.resize_with(partition.index() + 1, || Usage::NONE);
        }
        &mut self.usage[partition.index()]
    }

    /// The label for a request that has none: its application's, or else this queue's default.
    pub fn label_for<'a>(&'a self, app_label: Option<&'a str>) -> &'a str {
        app_label.or(self.settings.default_label.as_deref()).unwrap_or_default()
    }

    /// How many live applications a leaf takes, if the whole cluster takes `in_cluster`.
    pub fn app_limits(&self, in_cluster: usize) -> AppLimits {
        let part_of = |count: usize, part: f64| (count as f64 * part + 1e-6) as usize;
        let best_part =
            self.usage.iter().map(|usage| usage.absolute.guaranteed).fold(0.0, f64::max);
        let by_capacity = if best_part > 0.0 { part_of(in_cluster, best_part) } else { in_cluster };
        let total = self.settings.max_apps.unwrap_or(by_capacity);
        let per_user = match self.settings.user_limit_factor {
            Some(factor) => part_of(total, self.settings.user_share * factor),
            None => total,
        };
        AppLimits { total, per_user }
    }
}

#[derive(Default)]
pub struct Queues {
    table: Table<QueueKey, Queue>,
    /// How many activated applications each user has, over all queues.
    activated: BTreeMap<UserKey, usize>,
    /// The leaves that have an application which waits for activation.
    with_pending_apps: BTreeSet<QueueKey>,
    /// The revision of the cluster that the capacities were computed for.
    computed_for: u64,
}

impl Index<QueueKey> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, key: QueueKey) -> &Queue {
        &self.table[key]
    }
}

impl Queues {
    /// Parents come before their children.
    pub fn keys(&self) -> impl Iterator<Item = QueueKey> + use<> {
        (0..self.table.len()).map(QueueKey::from)
    }

    /// By full path, or by last name if only one queue has it.
    pub fn find(&self, name: &str) -> Option<QueueKey> {
        self.table.find(name).filter(|&key| self[key].exists).or_else(|| {
            let mut named = self.named(name);
            named.next().filter(|_| named.next().is_none())
        })
    }

    pub fn find_leaf(&self, name: &str) -> Option<QueueKey> {
        self.find(name).filter(|&key| self[key].is_leaf())
    }

    /// All the queues that have this last name.
    pub fn named(&self, name: &str) -> impl Iterator<Item = QueueKey> {
        self.keys().filter(move |&key| self[key].exists && self[key].settings.name() == name)
    }

    /// From the root down to the queue itself.
    pub fn lineage(&self, key: QueueKey) -> impl DoubleEndedIterator<Item = &Queue> {
        self[key].lineage.iter().map(|&key| &self[key])
    }

    /// The queue itself and all below it, including any that a refresh has removed.
    pub fn subtree(&self, top: QueueKey) -> impl Iterator<Item = &Queue> {
        self.table.iter().map(|(_, queue)| queue).filter(move |queue| queue.lineage.contains(&top))
    }

    pub fn activated_of(&self, user: UserKey) -> usize {
        self.activated.get(&user).copied().unwrap_or(0)
    }

    pub fn with_pending_apps(&self) -> &BTreeSet<QueueKey> {
        &self.with_pending_apps
    }

    /// Counts a reserved container, or with `false` stops counting it.
    pub fn count_reservation(
        &mut self,
        leaf: QueueKey,
        partition: PartitionKey,
        size: Resource,
        is_made: bool,
    ) {
        self.up_from(leaf, partition, |usage| match is_made {
            true => usage.reserved.add(size, 1),
            false => usage.reserved.remove(size, 1),
        });
    }

    /// Adds, changes and removes queues. Keys, and what each queue holds, stay.
    pub(super) fn configure(&mut self, tree: &QueueTree, cluster: &Cluster) {
        for key in self.keys() {
            (self.table[key].exists, self.table[key].children) = (false, Vec::new());
        }
        for settings in &tree.queues {
            let key = self.table.find_or_add(&settings.path, |_| Queue {
                settings: settings.clone(),
                lineage: Vec::new(),
                children: Vec::new(),
                exists: true,
                apps: BTreeMap::new(),
                pending_apps: BTreeMap::new(),
                activated: 0,
                counters: QueueCounters::default(),
                usage: Vec::new(),
            });
            let mut lineage = vec![key];
            if let Some(parent) = settings.parent_path().and_then(|path| self.table.find(path)) {
                self.table[parent].children.push(key);
                lineage.splice(0..0, self[parent].lineage.clone());
            }
            let queue = &mut self.table[key];
            (queue.settings, queue.lineage, queue.exists) = (settings.clone(), lineage, true);
        }
        self.recompute(cluster);
    }

    pub(super) fn counters_mut(&mut self, leaf: QueueKey) -> &mut QueueCounters {
        &mut self.table[leaf].counters
    }

    /// Lists a live application in its queue, as pending or as activated.
    pub(super) fn enter(&mut self, app: &App) {
        let AmNeeds { size, partition } = app.am_claim();
        let leaf = &mut self.table[app.queue];
        leaf.apps.entry(app.user).or_default().insert(app.id());
        if app.phase == Phase::Pending {
            leaf.pending_apps.entry(pending_key(app)).or_default().insert(AppOrder::fifo(app));
            self.with_pending_apps.insert(app.queue);
            // Autoscalers read the pending totals, and as in Hadoop must see these AMs in them.
            let ams = app.am.is_some().into();
            return self.up_from(app.queue, partition, |usage| usage.pending.add(size, ams));
        }
        let usage = leaf.usage_mut(partition);
        usage.ams.extend(app.am.map(|_| app.id()));
        usage.am_used += size;
        usage.change_user(app.user, |user| user.am_used += size);
        *self.activated.entry(app.user).or_default() += 1;
        self.each_from(app.queue, |queue| queue.activated += 1);
    }

    /// Undoes [`Self::enter`], for an application that has not changed since.
    pub(super) fn leave(&mut self, app: &App) {
        let AmNeeds { size, partition } = app.am_claim();
        let leaf = &mut self.table[app.queue];
        remove_from(&mut leaf.apps, app.user, &app.id());
        if app.phase == Phase::Pending {
            remove_from(&mut leaf.pending_apps, pending_key(app), &AppOrder::fifo(app));
            if leaf.pending_apps.is_empty() {
                self.with_pending_apps.remove(&app.queue);
            }
            let ams = app.am.is_some().into();
            return self.up_from(app.queue, partition, |usage| usage.pending.remove(size, ams));
        }
        let usage = leaf.usage_mut(partition);
        usage.ams.remove(&app.id());
        usage.am_used -= size;
        usage.change_user(app.user, |user| user.am_used -= size);
        match self.activated_of(app.user) {
            1 => self.activated.remove(&app.user),
            count => self.activated.insert(app.user, count - 1),
        };
        self.each_from(app.queue, |queue| queue.activated -= 1);
    }

    pub(super) fn charge(
        &mut self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
        size: Resource,
    ) {
        self.table[leaf].usage_mut(partition).change_user(user, |user| user.used += size);
        self.up_from(leaf, partition, |usage| {
            (usage.used, usage.containers) = (usage.used + size, usage.containers + 1);
        });
    }

    pub(super) fn discharge(
        &mut self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
        size: Resource,
    ) {
        self.table[leaf].usage_mut(partition).change_user(user, |user| user.used -= size);
        self.up_from(leaf, partition, |usage| {
            (usage.used, usage.containers) = (usage.used - size, usage.containers - 1);
        });
    }

    /// Updates the pending totals for a request that has changed.
    pub(super) fn replace_pending(
        &mut self,
        leaf: QueueKey,
        user: UserKey,
        old: PendingContainers,
        new: PendingContainers,
    ) {
        if old.count > 0 && new.count > 0 && (old.partition, old.size) == (new.partition, new.size)
        {
            return match new.count.cmp(&old.count) {
                std::cmp::Ordering::Equal => {}
                std::cmp::Ordering::Less => self.up_from(leaf, new.partition, |usage| {
                    usage.pending.remove(new.size, old.count - new.count);
                }),
                std::cmp::Ordering::Greater => self.up_from(leaf, new.partition, |usage| {
                    usage.pending.add(new.size, new.count - old.count);
                }),
            };
        }
        if old.count > 0 {
            self.table[leaf].usage_mut(old.partition).change_user(user, |user| user.requests -= 1);
            self.up_from(leaf, old.partition, |usage| usage.pending.remove(old.size, old.count));
        }
        if new.count > 0 {
            self.table[leaf].usage_mut(new.partition).change_user(user, |user| user.requests += 1);
            self.up_from(leaf, new.partition, |usage| usage.pending.add(new.size, new.count));
        }
    }

    /// Changes the usage of a leaf and of each queue above it.
    #[inline]
    fn up_from(&mut self, leaf: QueueKey, partition: PartitionKey, change: impl Fn(&mut Usage)) {
        self.each_from(leaf, |queue| change(queue.usage_mut(partition)));
    }

    #[inline]
    fn each_from(&mut self, leaf: QueueKey, change: impl Fn(&mut Queue)) {
        for depth in 0..self[leaf].lineage.len() {
            let key = self[leaf].lineage[depth];
            change(&mut self.table[key]);
        }
    }
}

fn pending_key(app: &App) -> (UserKey, Option<PartitionKey>) {
    (app.user, app.am.map(|am| am.partition))
}

fn remove_from<K: Ord, V: Ord>(sets: &mut BTreeMap<K, BTreeSet<V>>, key: K, value: &V) {
    let set = sets.get_mut(&key).filter(|set| set.contains(value));
    let set = set.expect("an application leaves the lists that it entered");
    set.remove(value);
    if set.is_empty() {
        sets.remove(&key);
    }
}
