//! When an application may start. Without these limits, AMs could fill a queue and then all wait
//! for containers for ever.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use raddle_types::{AppId, PartitionKey, QueueKey, Resource, Time};
use rustc_hash::FxHashMap;

use crate::model::Model;
use crate::model::apps::{AmNeeds, App};

const FEW_LEAVES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    AmShare,
    UserAmShare,
    /// The `max-parallel-apps` of this queue, the application's own or one above.
    ParallelApps(QueueKey),
    UserParallelApps,
}

/// The first limit that activating an application would pass. A queue's first AM, and a user's
/// first, may be larger than their share, but as in Hadoop not under the Fair Scheduler.
pub fn limit_in_the_way(model: &Model, app: &App) -> Option<Limit> {
    let (AmNeeds { size, partition }, queues) = (app.am_claim(), &model.queues);
    let (usage, limits) = (queues[app.queue].usage(partition), model.limits(partition));
    let would_pass = |used: Resource, limit: &dyn Fn() -> Resource| {
        app.am.is_some()
            && (used != Resource::ZERO || model.settings.queues.fair.is_some())
            && !model.settings.sizes.fits(used + size, limit())
    };
    let user_am_limit = || limits.user_am_limit(app.queue, queues[app.queue].weight_of(app.user));
    let is_full = |key: &&QueueKey| queues[**key].runs_its_most();
    if let Some(&queue) = queues[app.queue].lineage.iter().rfind(is_full) {
        Some(Limit::ParallelApps(queue))
    } else if queues.activated_of(app.user) >= user_parallel_apps(model, app) {
        Some(Limit::UserParallelApps)
    } else if would_pass(usage.am_used, &|| limits.am_limit(app.queue)) {
        Some(Limit::AmShare)
    } else if would_pass(usage.user(app.user).am_used, &user_am_limit) {
        Some(Limit::UserAmShare)
    } else {
        None
    }
}

pub fn user_parallel_apps(model: &Model, app: &App) -> usize {
    let (default, by_user) = &model.settings.queues.user_parallel_apps;
    *by_user.get(&*app.submission.owner.user).unwrap_or(default)
}

/// Which leaves may have an application that can start.
#[derive(Default)]
pub struct Activation {
    due: BTreeSet<QueueKey>,
    /// The leaves where none could, each with the AM limits at the time. Until an application comes
    /// or goes there, only a higher limit can change that.
    stuck: FxHashMap<QueueKey, Vec<(PartitionKey, [Resource; 2])>>,
    /// Those of them that the end of an application in another leaf may help.
    await_others: BTreeSet<QueueKey>,
}

impl Activation {
    /// An application has entered a leaf, left it, or changed its place there.
    pub fn note_app(&mut self, leaf: QueueKey, has_ended: bool) {
        let others =
            if has_ended { std::mem::take(&mut self.await_others) } else { BTreeSet::new() };
        for leaf in others.into_iter().chain([leaf]) {
            self.stuck.remove(&leaf);
            self.due.insert(leaf);
        }
    }

    /// What a leaf holds, or who is active there, has changed.
    #[inline]
    pub fn note_limits(&mut self, model: &Model, leaf: QueueKey) {
        if !model.queues[leaf].pending_apps.is_empty() {
            self.due.insert(leaf);
        }
    }

    /// Every AM share follows what the cluster has free. Unless few leaves have applications waiting,
    /// that is left to the next sweep.
    pub fn note_room(&mut self, model: &Model) {
        if model.queues.with_pending_apps().len() <= FEW_LEAVES {
            self.note_all_limits(model);
        }
    }

    pub fn note_all_limits(&mut self, model: &Model) {
        self.due.extend(model.queues.with_pending_apps());
    }

    pub fn forget_all(&mut self, model: &Model) {
        self.stuck.clear();
        self.note_all_limits(model);
    }

    /// Starts one application, or finds that a leaf has none to start. Returns how many applications
    /// it looked at, or `None` if no leaf was due.
    #[inline]
    pub fn step(&mut self, model: &mut Model, now: Time) -> Option<usize> {
        let leaf = self.due.pop_first()?;
        let limits_in = |partition| {
            let limits = model.limits(partition);
            [limits.am_limit(leaf), limits.user_am_limit(leaf, 1.0)]
        };
        let has_not_risen = |&(partition, before): &(PartitionKey, [Resource; 2])| {
            limits_in(partition).into_iter().zip(before).all(|(now, before)| now.fits_in(before))
        };
        if self.stuck.get(&leaf).is_some_and(|limits| limits.iter().all(has_not_risen)) {
            return Some(0);
        }
        let lists = &model.queues[leaf].pending_apps;
        let looked_at = lists.len();
        match self.next_to_activate(model, leaf) {
            Some(id) => model.activate(id, now),
            None if lists.is_empty() => _ = self.stuck.remove(&leaf),
            None => {
                let partitions =
                    BTreeSet::from_iter(lists.keys().filter_map(|&(_, partition)| partition));
                self.stuck
                    .insert(leaf, partitions.into_iter().map(|it| (it, limits_in(it))).collect());
            }
        }
        Some(looked_at)
    }

    /// An application that its own user's limits hold back delays no other user. One that is too
    /// large for the queue's AM share is not overtaken by smaller ones.
    fn next_to_activate(&mut self, model: &Model, leaf: QueueKey) -> Option<AppId> {
        let lists = model.queues[leaf].pending_apps.iter();
        let firsts =
            lists.filter_map(|(&(_, partition), apps)| Some((Reverse(*apps.first()?), partition)));
        let mut firsts = BinaryHeap::from_iter(firsts);
        while let Some((Reverse(order), partition)) = firsts.pop() {
            match limit_in_the_way(model, &model.apps[order.app]) {
                None => return Some(order.app),
                Some(Limit::AmShare) => firsts.retain(|&(_, other)| other != partition),
                Some(Limit::UserAmShare) => {}
                Some(Limit::UserParallelApps) => _ = self.await_others.insert(leaf),
                Some(Limit::ParallelApps(full)) => {
                    self.await_others.extend((full != leaf).then_some(leaf));
                    return None;
                }
            }
        }
        None
    }
}
