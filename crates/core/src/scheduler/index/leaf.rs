//! The requests of one leaf queue in one partition.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{QueueKey, Resource, UserKey};

use super::line::{Line, Lines, RequestOrder};
use super::{Group, Size};
use crate::model::queues::Limits;

#[derive(Default)]
pub struct Leaf {
    pub ready: Line,
    pub groups: BTreeMap<Group, Lines>,
    /// The users who were found over their limit, by how much they hold for their weight. All have
    /// the same limit for that, so the first is the next to come under it.
    over_limit: BTreeSet<(u64, UserKey)>,
    held_by: BTreeMap<UserKey, u64>,
}

impl Leaf {
    pub(super) fn is_empty(&self) -> bool {
        self.ready.0.is_empty() && self.groups.is_empty()
    }

    /// With no group, it changes the requests that are ready.
    pub(super) fn edit<T>(
        &mut self,
        group: Option<Group>,
        user: UserKey,
        change: impl FnOnce(&mut Line) -> T,
    ) -> T {
        let Some(group) = group else { return change(&mut self.ready) };
        let steps_aside = group.blocker.heeds_limits() && self.is_set_aside(user);
        let lines = self.groups.entry(group).or_default();
        let result = lines.edit(user, steps_aside, change);
        if lines.by_user.is_empty() {
            self.groups.remove(&group);
        }
        result
    }

    #[inline]
    pub fn is_set_aside(&self, user: UserKey) -> bool {
        self.held_by.contains_key(&user)
    }

    /// Takes a user's requests out of the order, or with `None` puts them back.
    pub(super) fn set_aside(&mut self, user: UserKey, held: Option<u64>) {
        let before = match held {
            Some(held) => self.held_by.insert(user, held),
            None => self.held_by.remove(&user),
        };
        before.inspect(|&before| _ = self.over_limit.remove(&(before, user)));
        self.over_limit.extend(held.map(|held| (held, user)));
        if before.is_some() != held.is_some() {
            for (group, lines) in &mut self.groups {
                if group.blocker.heeds_limits() && lines.by_user.contains_key(&user) {
                    lines.edit(user, held.is_some(), |_| {});
                }
            }
        }
    }

    /// Puts back the users who have come under their limit, or with no `limits` all of them.
    pub(super) fn readmit_users(&mut self, queue: QueueKey, limits: Option<&Limits<'_>>) {
        while let Some(&(_, user)) = self.over_limit.first()
            && limits.is_none_or(|limits| !limits.is_over_user_limit(queue, user))
        {
            self.set_aside(user, None);
        }
    }

    /// The sizes that are wanted by users within their limit, and that no node has room for.
    pub fn sizes_without_room(&self) -> impl Iterator<Item = Resource> {
        let groups = self.groups.iter();
        let waiting =
            groups.filter(|(group, lines)| group.blocker.heeds_limits() && lines.first().is_some());
        waiting.map(|(group, _)| group.size.into())
    }

    /// The first large request, which later ones must leave room for under the queue's maximum.
    pub fn keeper(&self) -> Keeper {
        let keeping = self.groups.iter().filter(|(group, _)| group.keeps_maximum);
        Keeper(keeping.filter_map(|(group, lines)| Some((lines.first()?, group.size))).min())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Keeper(Option<(RequestOrder, Size)>);

impl Keeper {
    /// What a request must leave free.
    #[inline]
    pub fn keeps_from(self, order: RequestOrder) -> Resource {
        self.0.filter(|&(keeper, _)| keeper < order).map_or(Resource::ZERO, |(_, size)| size.into())
    }
}
