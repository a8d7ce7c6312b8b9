//! What the audit and application-summary logs record, gathered only if someone reads it.

use std::collections::VecDeque;
use std::sync::Arc;

use raddle_types::{AppId, ContainerId, Time};

use crate::rows::AppRow;
use crate::{Container, Core, Detail};

pub enum LedgerEntry {
    Ended(Box<AppRow>),
    Container {
        /// Otherwise it was released.
        allocated: bool,
        id: ContainerId,
        size: raddle_types::Resource,
        user: Arc<str>,
        queue: String,
        label: Arc<str>,
    },
}

#[derive(Default)]
pub(crate) struct Ledger {
    is_open: bool,
    has_containers: bool,
    entries: VecDeque<LedgerEntry>,
    /// The last two seconds in which containers were allocated, each with how many.
    recent: [(i64, u64); 2],
}

impl Core {
    /// From now on, drain [`poll_ledger`](Self::poll_ledger) along with the effects.
    pub fn open_ledger(&mut self, with_containers: bool) {
        (self.ledger.is_open, self.ledger.has_containers) = (true, with_containers);
    }

    pub fn poll_ledger(&mut self) -> Option<LedgerEntry> {
        self.ledger.entries.pop_front()
    }

    /// In the last whole second.
    pub fn allocated_last_second(&self, now: Time) -> u64 {
        let last = self.ledger.recent.iter().find(|&&(second, _)| second == now.0 / 1000 - 1);
        last.map_or(0, |&(_, count)| count)
    }

    pub(crate) fn enter_end(&mut self, id: AppId, now: Time) {
        if let Some(app) = self.apps.get(&id).filter(|_| self.ledger.is_open) {
            let row = self.app_row(app, Detail::Brief, now);
            self.ledger.entries.push_back(LedgerEntry::Ended(Box::new(row)));
        }
    }

    pub(crate) fn enter_container(&mut self, id: ContainerId, held: &Container, allocated: bool) {
        if allocated {
            let (second, [before, latest]) = (held.created.0 / 1000, &mut self.ledger.recent);
            if second > latest.0 {
                *before = std::mem::replace(latest, (second, 0));
            }
            latest.1 += u64::from(second == latest.0);
        }
        if self.ledger.has_containers
            && let Some(app) = self.apps.get(&id.app())
        {
            self.ledger.entries.push_back(LedgerEntry::Container {
                allocated,
                id,
                size: held.shape.size,
                user: app.submission.owner.user.clone(),
                queue: self.queues[app.queue].settings.name().into(),
                label: self.cluster.partitions[self.cluster[held.node].partition].label.clone(),
            });
        }
    }
}
