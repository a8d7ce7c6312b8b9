//! What queues and users will hold once the planned preemptions are done.

use raddle_types::{AppId, PartitionKey, QueueKey, Resource, UserKey};
use rustc_hash::FxHashMap;

use super::starvation::Starvation;
use crate::model::Model;
use crate::model::apps::App;

/// What a container counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub partition: PartitionKey,
    pub leaf: QueueKey,
    pub user: UserKey,
    pub app: AppId,
}

impl Account {
    pub fn of(app: &App, partition: PartitionKey) -> Self {
        Self { partition, leaf: app.queue, user: app.user, app: app.id() }
    }

    fn of_user(self) -> (PartitionKey, QueueKey, UserKey) {
        (self.partition, self.leaf, self.user)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Planned {
    pub gains: Resource,
    pub losses: Resource,
    /// The part of the losses that holds AMs.
    pub lost_ams: Resource,
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub starvation: Starvation,
    queues: FxHashMap<(PartitionKey, QueueKey), Planned>,
    users: FxHashMap<(PartitionKey, QueueKey, UserKey), Planned>,
    apps: FxHashMap<AppId, Planned>,
}

impl Ledger {
    /// A parent's includes those of the queues below it.
    pub fn planned(&self, partition: PartitionKey, queue: QueueKey) -> Planned {
        self.queues.get(&(partition, queue)).copied().unwrap_or_default()
    }

    pub fn queue_holds(&self, model: &Model, partition: PartitionKey, queue: QueueKey) -> Resource {
        let planned = self.planned(partition, queue);
        model.queues[queue].usage(partition).used + planned.gains - planned.losses
    }

    pub fn user_holds(&self, model: &Model, account: Account) -> Resource {
        let planned = self.users.get(&account.of_user()).copied().unwrap_or_default();
        let used = model.queues[account.leaf].usage(account.partition).user(account.user).used;
        used + planned.gains - planned.losses
    }

    pub fn app_holds(&self, app: &App) -> Resource {
        let planned = self.apps.get(&app.id()).copied().unwrap_or_default();
        app.usage.held + planned.gains - planned.losses
    }

    pub fn has_the_entries_of(&self, other: &Self) -> bool {
        (&self.queues, &self.users, &self.apps) == (&other.queues, &other.users, &other.apps)
    }

    pub fn enter(&mut self, model: &Model, account: Account, entry: Planned) {
        self.change(model, account, entry, |total, part| total + part);
    }

    pub fn cancel(&mut self, model: &Model, account: Account, entry: Planned) {
        self.change(model, account, entry, |total, part| total - part);
    }

    fn change(
        &mut self,
        model: &Model,
        account: Account,
        entry: Planned,
        combine: impl Fn(Resource, Resource) -> Resource,
    ) {
        let is_left_empty = |total: &mut Planned| {
            total.gains = combine(total.gains, entry.gains);
            total.losses = combine(total.losses, entry.losses);
            total.lost_ams = combine(total.lost_ams, entry.lost_ams);
            *total == Planned::default()
        };
        if is_left_empty(self.users.entry(account.of_user()).or_default()) {
            self.users.remove(&account.of_user());
        }
        if is_left_empty(self.apps.entry(account.app).or_default()) {
            self.apps.remove(&account.app);
        }
        for &queue in &model.queues[account.leaf].lineage {
            if is_left_empty(self.queues.entry((account.partition, queue)).or_default()) {
                self.queues.remove(&(account.partition, queue));
            }
        }
    }
}
