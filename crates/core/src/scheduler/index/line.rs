//! Requests in the order in which their queue serves them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use raddle_types::{AppId, RequestKey, UserKey};

use crate::model::queues::AppOrder;

/// A request's place in its leaf queue. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestOrder {
    pub app_order: AppOrder,
    pub key: RequestKey,
}

impl RequestOrder {
    pub fn app(self) -> AppId {
        self.app_order.app
    }
}

/// An application's requests stay together, so that they change their place in one step.
#[derive(Default)]
pub struct Line(pub(super) BTreeMap<AppOrder, BTreeSet<RequestKey>>);

impl Line {
    #[inline]
    pub fn first(&self) -> Option<RequestOrder> {
        let (&app_order, keys) = self.0.first_key_value()?;
        Some(RequestOrder { app_order, key: *keys.first()? })
    }

    fn first_after(&self, tried: Option<RequestOrder>) -> Option<RequestOrder> {
        let Some(tried) = tried else { return self.first() };
        self.0.range(tried.app_order..).find_map(|(&app_order, keys)| {
            let from = if app_order == tried.app_order { Excluded(tried.key) } else { Unbounded };
            Some(RequestOrder { app_order, key: *keys.range((from, Unbounded)).next()? })
        })
    }

    pub(super) fn contains(&self, order: RequestOrder) -> bool {
        self.0.get(&order.app_order).is_some_and(|keys| keys.contains(&order.key))
    }

    pub(super) fn len(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }
}

/// A line for each user, so that a user at the limit steps aside in one step too.
#[derive(Default)]
pub struct Lines {
    pub(super) by_user: BTreeMap<UserKey, Line>,
    /// The first request of each user who has not stepped aside.
    heads: BTreeSet<(RequestOrder, UserKey)>,
}

impl Lines {
    #[inline]
    pub fn first(&self) -> Option<RequestOrder> {
        self.heads.first().map(|&(order, _)| order)
    }

    pub fn heads(&self) -> impl Iterator<Item = (RequestOrder, UserKey)> {
        self.heads.iter().copied()
    }

    pub fn first_after(&self, tried: Option<RequestOrder>) -> Option<RequestOrder> {
        let mut best = None;
        for &(head, user) in &self.heads {
            let is_untried = tried.is_none_or(|tried| head > tried);
            let next = if is_untried { Some(head) } else { self.by_user[&user].first_after(tried) };
            best = best.into_iter().chain(next).min();
            if is_untried {
                break;
            }
        }
        best
    }

    /// Even of the users who have stepped aside.
    pub fn first_of_anyone_after(&self, tried: Option<RequestOrder>) -> Option<RequestOrder> {
        self.by_user.values().filter_map(|line| line.first_after(tried)).min()
    }

    pub(super) fn edit<T>(
        &mut self,
        user: UserKey,
        steps_aside: bool,
        change: impl FnOnce(&mut Line) -> T,
    ) -> T {
        let line = self.by_user.entry(user).or_default();
        if let Some(head) = line.first() {
            self.heads.remove(&(head, user));
        }
        let result = change(line);
        match line.first() {
            None => _ = self.by_user.remove(&user),
            Some(_) if steps_aside => {}
            Some(head) => _ = self.heads.insert((head, user)),
        }
        result
    }
}
