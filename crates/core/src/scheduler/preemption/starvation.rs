//! Who may preempt under the Fair Scheduler: a queue that has been under its minimum for its timeout,
//! and an application that has been under its threshold of its fair share for the other timeout.

use raddle_types::{AppId, Ordering, PartitionKey, QueueKey, Resource, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::Model;
use crate::model::apps::App;

/// The Fair Scheduler has no labels.
const ALL: PartitionKey = PartitionKey::DEFAULT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Starving {
    Queue(QueueKey),
    App(AppId),
}

#[derive(Debug, Default)]
pub struct Starvation {
    since: FxHashMap<Starving, Time>,
    /// Those whose time is up.
    due: FxHashSet<Starving>,
}

impl Starvation {
    pub fn is_due(&self, who: Starving) -> bool {
        self.due.contains(&who)
    }

    pub fn is_anyone_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn update(&mut self, model: &Model, now: Time) {
        let (before, limits) = (std::mem::take(self).since, model.limits(ALL));
        for leaf in model.queues.keys() {
            let (queue, usage) = (&model.queues[leaf], model.queues[leaf].usage(ALL));
            let Some(fair) = queue.settings.fair.filter(|_| usage.active_users > 0) else {
                continue;
            };
            let mut note = |who, timeout| {
                let since =
                    *self.since.entry(who).or_insert(before.get(&who).copied().unwrap_or(now));
                self.due.extend((now - since >= timeout).then_some(who));
            };
            let is_under = |held, level| {
                limits.fraction(limits.shared(leaf, held))
                    < limits.fraction(limits.shared(leaf, level))
            };
            if let Some(timeout) =
                fair.min_share_timeout.filter(|_| is_under(usage.used, fair.minimum))
            {
                note(Starving::Queue(leaf), timeout);
            }
            let Some(timeout) = fair.fair_share_timeout else { continue };
            let shares = AppShares::in_leaf(model, leaf);
            for app in queue.apps.values().flatten().map(|&id| &model.apps[id]) {
                let level = shares.of(app).scaled(fair.threshold);
                if is_under(app.usage.held, level) && app.unmet_requests().next().is_some() {
                    note(Starving::App(app.id()), timeout);
                }
            }
        }
    }
}

/// As in Hadoop, a leaf's applications have equal parts of its fair share, whatever they ask for,
/// except that under `fifo` the oldest has it all.
pub struct AppShares {
    each: Resource,
    only_for: Option<AppId>,
}

impl AppShares {
    pub fn in_leaf(model: &Model, leaf: QueueKey) -> Self {
        let (queue, share) = (&model.queues[leaf], model.queues[leaf].usage(ALL).guaranteed);
        match queue.settings.ordering {
            Ordering::Fifo => Self { each: share, only_for: queue.oldest_app() },
            _ => Self { each: share.scaled(1.0 / queue.activated.max(1) as f64), only_for: None },
        }
    }

    pub fn of(&self, app: &App) -> Resource {
        if self.only_for.is_none_or(|id| id == app.id()) { self.each } else { Resource::ZERO }
    }
}

/// Whether enough of the cluster is in use for the Fair Scheduler to preempt.
pub fn is_busy_enough(model: &Model) -> bool {
    let used = model.limits(ALL).fraction(model.queues[QueueKey::ROOT].usage(ALL).used);
    model.settings.queues.fair.as_ref().is_none_or(|fair| used > fair.preempts_above)
}
