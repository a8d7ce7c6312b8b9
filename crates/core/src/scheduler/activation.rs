//! When an application may start. Without these limits, AMs could fill a queue and then all wait
//! for containers for ever.

use raddle_types::{AppId, QueueKey, Resource, Time};

use crate::model::Model;
use crate::model::apps::{AmNeeds, App};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    AmShare,
    UserAmShare,
    /// The `max-parallel-apps` of this queue, the application's own or one above.
    ParallelApps(QueueKey),
    UserParallelApps,
}

/// The first limit that activating an application would pass. A queue's first AM, and a user's
/// first, may be larger than their share.
pub fn limit_in_the_way(model: &Model, app: &App) -> Option<Limit> {
    let (AmNeeds { size, partition }, queues) = (app.am_claim(), &model.queues);
    let (usage, limits) = (queues[app.queue].usage(partition), model.limits(partition));
    let would_pass = |used: Resource, limit: &dyn Fn() -> Resource| {
        app.am.is_some()
            && used != Resource::ZERO
            && !model.settings.sizes.fits(used + size, limit())
    };
    let is_full =
        |key: &&QueueKey| queues[**key].activated >= queues[**key].settings.max_parallel_apps;
    if let Some(&queue) = queues[app.queue].lineage.iter().rfind(is_full) {
        Some(Limit::ParallelApps(queue))
    } else if queues.activated_of(app.user) >= user_parallel_apps(model, app) {
        Some(Limit::UserParallelApps)
    } else if would_pass(usage.am_used, &|| limits.am_limit(app.queue)) {
        Some(Limit::AmShare)
    } else if would_pass(usage.user(app.user).am_used, &|| limits.user_am_limit(app.queue)) {
        Some(Limit::UserAmShare)
    } else {
        None
    }
}

pub fn user_parallel_apps(model: &Model, app: &App) -> usize {
    let (default, by_user) = &model.settings.queues.user_parallel_apps;
    *by_user.get(&*app.submission.owner.user).unwrap_or(default)
}

pub fn activate_pending_apps(model: &mut Model, now: Time) {
    for leaf in model.queues.with_pending_apps().clone() {
        while let Some(id) = next_to_activate(model, leaf) {
            model.activate(id, now);
        }
    }
}

/// An application that its own user's limits hold back delays no other user. One that is too large
/// for the queue's AM share is not overtaken by smaller ones.
fn next_to_activate(model: &Model, leaf: QueueKey) -> Option<AppId> {
    let lists = model.queues[leaf].pending_apps.values();
    let mut firsts: Vec<_> = lists.filter_map(|apps| apps.first()).collect();
    firsts.sort_unstable();
    let mut full_partitions = Vec::new();
    for app in firsts.into_iter().map(|order| &model.apps[order.app]) {
        let partition = app.am.map(|am| am.partition);
        match limit_in_the_way(model, app) {
            None if !full_partitions.contains(&partition) => return Some(app.id()),
            Some(Limit::AmShare) => full_partitions.push(partition),
            _ => {}
        }
    }
    None
}
