//! Where the requests that want a container are filed, by partition and leaf queue.
//!
//! A request is either ready to be tried, or in a [`Group`] of requests that have the same size and
//! wait for the same thing. A group costs nothing until that thing changes.

mod leaf;
mod line;

use std::collections::BTreeSet;

use raddle_types::{
    AppId, MAX_EXTRA_RESOURCES, PartitionKey, QueueKey, RequestKey, Resource, Time, UserKey,
};
use rustc_hash::FxHashMap;

pub use self::leaf::{Keeper, Leaf};
use self::line::Line;
pub use self::line::{Lines, RequestOrder};
use crate::model::Model;
use crate::model::queues::AppOrder;

pub type LeafKey = (PartitionKey, QueueKey);

/// What a blocked request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// Room on any node that is not reserved, while its queue and its user are within their limits.
    Room,
    /// The same, but on a host that not everyone avoids.
    GoodRoom,
    /// It has turned down the room that there is, so only a node that gains room is worth a try.
    NewRoom,
    /// A node that it accepts.
    Node,
    /// Room on its own hosts or racks. The [watchers](super::watchers) wake it.
    Nearby,
    /// A change in its own application.
    Other,
}

impl Blocker {
    /// Such requests are passed over while a limit is in their way. They miss nothing by that, since
    /// what they wait for can be looked up at any time.
    pub fn heeds_limits(self) -> bool {
        matches!(self, Self::Room | Self::GoodRoom)
    }
}

/// A [`Resource`] that can be sorted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size([u64; 2 + MAX_EXTRA_RESOURCES]);

impl From<Resource> for Size {
    fn from(resource: Resource) -> Self {
        Self(resource.amounts())
    }
}

impl From<Size> for Resource {
    fn from(size: Size) -> Self {
        Self::from_amounts(size.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub blocker: Blocker,
    pub size: Size,
    pub may_borrow: bool,
    /// Whether it could use another reservation.
    pub reserves: bool,
    /// Whether later requests must leave it the room under its queue's maximum.
    pub keeps_maximum: bool,
}

/// Where one request is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub partition: PartitionKey,
    pub queue: QueueKey,
    pub order: RequestOrder,
    /// `None` when it is ready.
    pub group: Option<Group>,
}

/// The part of a [`Position`] that is not the same for all requests of an application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub partition: PartitionKey,
    pub group: Option<Group>,
}

impl Slot {
    /// No offer of room can concern the others, so their leaves do not list them.
    fn is_in_leaf(self) -> bool {
        self.group.is_none_or(|group| !matches!(group.blocker, Blocker::Nearby | Blocker::Other))
    }
}

/// The part of a [`Position`] that all requests of an application share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub queue: QueueKey,
    pub user: UserKey,
    pub order: AppOrder,
}

struct FiledApp {
    place: Place,
    /// How many of its requests are in each slot.
    slots: Vec<(Slot, usize)>,
}

#[derive(Default)]
pub struct RequestIndex {
    /// Each with the time when it becomes ready even if nothing changes.
    requests: FxHashMap<(AppId, RequestKey), (Slot, Option<Time>)>,
    apps: FxHashMap<AppId, FiledApp>,
    leaves: FxHashMap<LeafKey, Leaf>,
    alarms: BTreeSet<(Time, AppId, RequestKey)>,
    /// The leaves that have changed since [`Self::take_changed_leaf`].
    changed: BTreeSet<LeafKey>,
}

impl RequestIndex {
    #[inline]
    pub fn slot(&self, id: AppId, key: RequestKey) -> Option<Slot> {
        self.requests.get(&(id, key)).map(|&(slot, _)| slot)
    }

    pub fn position(&self, id: AppId, key: RequestKey) -> Option<Position> {
        let (Slot { partition, group }, place) = (self.slot(id, key)?, self.place(id)?);
        let order = RequestOrder { app_order: place.order, key };
        Some(Position { partition, queue: place.queue, order, group })
    }

    #[inline]
    pub fn place(&self, id: AppId) -> Option<Place> {
        self.apps.get(&id).map(|app| app.place)
    }

    pub fn slots_of(&self, id: AppId) -> impl Iterator<Item = Slot> {
        self.apps.get(&id).into_iter().flat_map(|app| &app.slots).map(|&(slot, _)| slot)
    }

    #[inline]
    pub fn leaf(&self, key: LeafKey) -> Option<&Leaf> {
        self.leaves.get(&key)
    }

    /// The applications that have a request in one of some groups, among the groups of leaves.
    pub fn apps_in(&self, is_meant: impl Fn(Group) -> bool) -> BTreeSet<AppId> {
        let groups = self.leaves.values().flat_map(|leaf| &leaf.groups);
        let lines = groups.filter(|(group, _)| is_meant(**group)).map(|(_, lines)| lines);
        let apps = lines.flat_map(|lines| lines.by_user.values()).flat_map(|line| line.0.keys());
        apps.map(|order| order.app).collect()
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn next_alarm(&self) -> Option<(Time, AppId, RequestKey)> {
        self.alarms.first().copied()
    }

    #[inline]
    pub fn note_change(&mut self, leaf: LeafKey) {
        self.changed.insert(leaf);
    }

    /// For when every limit and every queue's rank may have moved.
    pub fn note_change_everywhere(&mut self) {
        for (&key, leaf) in &mut self.leaves {
            leaf.readmit_users(key.1, None);
            self.changed.insert(key);
        }
    }

    #[inline]
    pub fn take_changed_leaf(&mut self, model: &Model) -> Option<LeafKey> {
        let key @ (partition, queue) = self.changed.pop_first()?;
        if let Some(leaf) = self.leaves.get_mut(&key) {
            leaf.readmit_users(queue, Some(&model.limits(partition)));
        }
        Some(key)
    }

    /// Call when a user is found over the limit, and whenever what such a user holds has changed.
    pub fn set_aside(&mut self, model: &Model, key @ (partition, queue): LeafKey, user: UserKey) {
        let limits = model.limits(partition);
        let held = limits.fraction(model.queues[queue].usage(partition).user(user).used)
            / model.queues[queue].weight_of(user);
        let is_over = limits.is_over_user_limit(queue, user);
        let leaf = self.leaves.get_mut(&key).expect(MISFILED);
        leaf.set_aside(user, is_over.then_some(held.to_bits()));
        self.changed.insert(key);
    }

    /// Moves all the requests of an application to its new place.
    pub fn move_app(&mut self, id: AppId, to: Place) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| app.place != to) else { return };
        let from = std::mem::replace(&mut app.place, to);
        for (slot, _) in app.slots.clone().into_iter().filter(|(slot, _)| slot.is_in_leaf()) {
            let keys = self.edit(from, slot, |line| line.0.remove(&from.order)).expect(MISFILED);
            self.edit(to, slot, |line| line.0.insert(to.order, keys));
        }
    }

    /// Files a request, or with no slot takes it out. `place` counts only for an application that has
    /// no request filed yet.
    pub fn file(&mut self, place: Place, key: RequestKey, to: Option<Slot>, alarm: Option<Time>) {
        let id = place.order.app;
        let before = match to {
            Some(to) => self.requests.insert((id, key), (to, alarm)),
            None => self.requests.remove(&(id, key)),
        };
        if let Some((_, Some(at))) = before {
            self.alarms.remove(&(at, id, key));
        }
        self.alarms.extend(alarm.map(|at| (at, id, key)));
        let from = before.map(|(slot, _)| slot);
        if from == to {
            return;
        }

        let app = self.apps.entry(id).or_insert_with(|| FiledApp { place, slots: Vec::new() });
        let place = app.place;
        if let Some(to) = to {
            match app.slots.iter_mut().find(|(slot, _)| *slot == to) {
                Some((_, count)) => *count += 1,
                None => app.slots.push((to, 1)),
            }
        }
        app.slots.retain_mut(|(slot, count)| {
            *count -= usize::from(Some(*slot) == from);
            *count > 0
        });
        if app.slots.is_empty() {
            self.apps.remove(&id);
        }
        // Any request counts in its user's limit, so its leaf has changed even if it is not listed.
        self.changed.extend([from, to].into_iter().flatten().map(|it| (it.partition, place.queue)));
        if let Some(to) = to.filter(|to| to.is_in_leaf()) {
            self.edit(place, to, |line| line.0.entry(place.order).or_default().insert(key));
        }
        if let Some(from) = from.filter(|from| from.is_in_leaf()) {
            self.edit(place, from, |line| {
                let keys = line.0.get_mut(&place.order).expect(MISFILED);
                assert!(keys.remove(&key), "{MISFILED}");
                if keys.is_empty() {
                    line.0.remove(&place.order);
                }
            });
        }
    }

    fn edit<T>(&mut self, place: Place, slot: Slot, change: impl FnOnce(&mut Line) -> T) -> T {
        let key = (slot.partition, place.queue);
        self.changed.insert(key);
        let leaf = self.leaves.entry(key).or_default();
        let result = leaf.edit(slot.group, place.user, change);
        if leaf.is_empty() {
            self.leaves.remove(&key);
        }
        result
    }

    /// Panics unless the leaves list exactly the requests that belong in them.
    pub fn check_invariants(&self) {
        let mut listed = 0;
        for (&(id, key), &(slot, _)) in self.requests.iter().filter(|(_, it)| it.0.is_in_leaf()) {
            let place = self.apps[&id].place;
            let leaf = &self.leaves[&(slot.partition, place.queue)];
            let line = slot.group.map_or(&leaf.ready, |it| &leaf.groups[&it].by_user[&place.user]);
            assert!(line.contains(RequestOrder { app_order: place.order, key }), "{MISFILED}");
            listed += 1;
        }
        let lines = self.leaves.values().flat_map(|leaf| {
            leaf.groups.values().flat_map(|lines| lines.by_user.values()).chain([&leaf.ready])
        });
        assert_eq!(lines.map(Line::len).sum::<usize>(), listed, "{MISFILED}");
    }
}

const MISFILED: &str = "a request is filed where its position says";
