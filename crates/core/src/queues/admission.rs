//! When an application may start. Without these limits, AMs could fill a queue and then all wait
//! for containers for ever.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, Resource, Time};

use crate::Core;
use crate::app::App;
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{PartitionKey, QueueKey};
use crate::schedule::lines::Turn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    MasterShare,
    UserMasterShare,
    ParallelApps(QueueKey),
    UserParallelApps,
}

impl App {
    /// An unmanaged AM takes no room.
    pub(crate) fn master_claim(&self) -> (Resource, PartitionKey) {
        self.master.unwrap_or((Resource::ZERO, DEFAULT_PARTITION))
    }
}

impl Core {
    /// The first limit that admitting the application would pass. A queue's first AM, and a
    /// user's first, may be larger than their share.
    pub(crate) fn gate(&self, app: &App) -> Option<Gate> {
        let (size, partition) = app.master_claim();
        let (leaf, book) = (&self.queues[app.queue], self.queues[app.queue].book(partition));
        let passes = |held: Resource, limit: &dyn Fn() -> Resource| {
            app.master.is_some()
                && held != Resource::ZERO
                && !self.settings.sizes.fits(held + size, limit())
        };
        let is_crowded = |key: &&QueueKey| {
            self.queues[**key].admitted >= self.queues[**key].settings.max_parallel_apps
        };
        if let Some(&queue) = leaf.lineage.iter().rfind(is_crowded) {
            Some(Gate::ParallelApps(queue))
        } else if self.queues.admitted.get(&app.user).copied().unwrap_or(0)
            >= self.user_parallel_apps(app)
        {
            Some(Gate::UserParallelApps)
        } else if passes(book.masters_hold, &|| self.master_limit(app.queue, partition)) {
            Some(Gate::MasterShare)
        } else if passes(book.user(app.user).masters_hold, &|| {
            self.user_master_limit(app.queue, partition)
        }) {
            Some(Gate::UserMasterShare)
        } else {
            None
        }
    }

    pub(crate) fn user_parallel_apps(&self, app: &App) -> usize {
        let (default, own) = &self.settings.queues.user_parallel_apps;
        *own.get(&*app.submission.owner.user).unwrap_or(default)
    }

    /// Admits applications in turn. One that its own user's limits hold back delays no other
    /// user; one that is too large for the queue's share is not overtaken by smaller ones.
    pub(crate) fn admit(&mut self, now: Time) {
        if !std::mem::take(&mut self.queues.may_admit) {
            return;
        }
        for leaf in self.queues.with_waiting.clone() {
            while let Some(id) = self.next_to_admit(leaf) {
                self.let_in(id, now);
            }
        }
        self.queues.may_admit = false;
    }

    /// Admits an application, whatever the limits say.
    pub(crate) fn let_in(&mut self, id: AppId, now: Time) {
        if self.apps.get(&id).is_none_or(|app| app.work.admitted) {
            return;
        }
        self.leave_queue(id);
        if let Some(app) = self.apps.get_mut(&id) {
            app.work.admitted = true;
        }
        self.enter_queue(id);
        self.ask_for_master(id, now);
        self.wake_app(id);
    }

    fn next_to_admit(&self, leaf: QueueKey) -> Option<AppId> {
        let mut heads: Vec<&Turn> =
            self.queues[leaf].waiting.values().filter_map(|line| line.first()).collect();
        heads.sort_unstable();
        let mut full = Vec::new();
        for app in heads.into_iter().filter_map(|turn| self.apps.get(&turn.app)) {
            let partition = app.master.map(|(_, partition)| partition);
            match self.gate(app) {
                None if !full.contains(&partition) => return Some(app.id()),
                Some(Gate::MasterShare) => full.push(partition),
                _ => {}
            }
        }
        None
    }

    /// Puts a live application on its queue's books, as waiting or as admitted.
    pub(crate) fn enter_queue(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        let (queues, (size, partition)) = (&mut self.queues, app.master_claim());
        queues.may_admit = true;
        queues[app.queue].apps.entry(app.user).or_default().insert(id);
        if !app.work.admitted {
            // An unmanaged AM must not stand behind its user's managed ones, which need room.
            let line = queues[app.queue]
                .waiting
                .entry((app.user, app.master.map(|(_, partition)| partition)));
            line.or_default().insert(Turn::by_age(app));
            queues.with_waiting.insert(app.queue);
            return;
        }
        *queues.admitted.entry(app.user).or_default() += 1;
        queues.up_from(app.queue, |queue| queue.admitted += 1);
        let book = queues[app.queue].book_mut(partition);
        book.masters.extend(app.master.map(|_| id));
        book.masters_hold += size;
        book.change_user(app.user, |user| user.masters_hold += size);
    }

    /// Undoes [`Self::enter_queue`]. Call it before changing anything that it reads.
    pub(crate) fn leave_queue(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        let (queues, (size, partition)) = (&mut self.queues, app.master_claim());
        queues.may_admit = true;
        remove_from(&mut queues[app.queue].apps, app.user, &id);
        if !app.work.admitted {
            let line = (app.user, app.master.map(|(_, partition)| partition));
            remove_from(&mut queues[app.queue].waiting, line, &Turn::by_age(app));
            if queues[app.queue].waiting.is_empty() {
                queues.with_waiting.remove(&app.queue);
            }
            return;
        }
        *queues.admitted.entry(app.user).or_default() -= 1;
        queues.up_from(app.queue, |queue| queue.admitted -= 1);
        let book = queues[app.queue].book_mut(partition);
        book.masters.remove(&id);
        book.masters_hold -= size;
        book.change_user(app.user, |user| user.masters_hold -= size);
    }
}

fn remove_from<K: Ord, V: Ord>(sets: &mut BTreeMap<K, BTreeSet<V>>, key: K, value: &V) {
    if sets.get_mut(&key).is_some_and(|set| set.remove(value) && set.is_empty()) {
        sets.remove(&key);
    }
}
