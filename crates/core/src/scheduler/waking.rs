//! What each change in the model means for the requests that are blocked.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use raddle_types::{AppId, HostKey, NodeKey, NodeState, Ordering, PartitionKey, RequestKey, Time};

use super::index::{Blocker, Group, Place, Position, Slot};
use super::tree::Tree;
use super::{Budget, LOOKS_PER_TRY, Scheduler, partition_for};
use crate::model::Model;
use crate::model::apps::{App, Blocked};
use crate::model::changes::Change;
use crate::model::queues::AppOrder;

/// Alarms ring in batches, with a run of the scheduler in between.
const ALARMS_AT_ONCE: usize = 1024;
/// When a host gets worse, it may have been the last one that was worth waiting for. That is likely
/// only in a small cluster, so this many requests check it. Any others do when their patience ends.
const AVOIDING_AT_ONCE: usize = 64;
/// For each filed request, this long passes before requests that missed an offer are woken again.
const PAUSE_PER_REQUEST: Duration = Duration::from_micros(50);
/// A change in an application with more requests than this wakes them only at the next sweep. One
/// that kept changing would otherwise keep the scheduler from every other.
const MANY_REQUESTS: usize = 64;

/// Which of an application's blocked requests are to be woken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Which {
    All,
    /// Those that depend on which hosts the application accepts.
    Choosy,
    In(Blocker),
}

impl Which {
    fn covers(self, group: Option<Group>) -> bool {
        match (self, group) {
            (Self::All, _) => true,
            (_, None) => false,
            (Self::Choosy, Some(group)) => group.blocker != Blocker::Room || group.may_borrow,
            (Self::In(meant), Some(group)) => group.blocker == meant,
        }
    }
}

enum Sleepers {
    One(AppId, RequestKey),
    /// From this key on.
    OfApp(AppId, Which, RequestKey),
}

/// The waking that is left for the next run, since it may be much.
#[derive(Default)]
pub struct Waking {
    sleepers: VecDeque<Sleepers>,
    /// Each joins the `sleepers` once those are done.
    apps: BTreeSet<(AppId, Which)>,
    apps_for_sweep: BTreeSet<(AppId, Which)>,
    everything: bool,
    nodes_changed: bool,
    capacities_changed: bool,
    room_grew: bool,
    a_host_got_worse: bool,
    missed_offers_from: Time,
}

impl Scheduler {
    /// Takes in the model's latest changes. Its cost follows their number, and not the backlog.
    #[inline]
    pub fn catch_up(&mut self, model: &mut Model) {
        let openings = model.health.take_openings();
        self.waking.a_host_got_worse |= openings.a_host_got_worse;
        for host in openings.hosts {
            self.offer_host(model, host);
        }
        while let Some(moved) = model.allocations.take_tag_move() {
            let watching = self.watchers.take_watching(&moved).into_iter();
            self.waking.sleepers.extend(watching.map(|(id, key)| Sleepers::One(id, key)));
        }
        while let Some(change) = model.take_change() {
            match change {
                Change::Request(id, key) => {
                    self.preemptor.plans.note_request(model, id, key);
                    self.wake(model, id, key);
                }
                Change::App(id) => {
                    self.activation.note_app(model.apps[id].queue, !model.apps.is_live(id));
                    self.note_app(model, id, Which::All);
                }
                Change::Preferences(id) => self.note_app(model, id, Which::Choosy),
                Change::HostRegained(host) => self.offer_host(model, host),
                Change::HostDoubted(id) => self.wake_avoiding(id),
                Change::Usage(id, partition) => self.note_usage(model, id, partition),
                Change::Room(node) => {
                    self.waking.room_grew = true;
                    self.preemptor.plans.note_node(node);
                    self.offer(model, node);
                }
                Change::Silent(node) => {
                    self.preemptor.plans.note_node(node);
                    self.revoke(model, node);
                }
                Change::Node(node) => self.note_node(model, node),
                Change::Capacities => self.waking.capacities_changed = true,
                Change::Everything => self.waking.everything = true,
            }
        }
    }

    fn note_usage(&mut self, model: &Model, id: AppId, partition: PartitionKey) {
        let app = &model.apps[id];
        let leaf = (partition, app.queue);
        self.index.note_change(leaf);
        if self.index.leaf(leaf).is_some_and(|leaf| leaf.is_set_aside(app.user)) {
            self.index.set_aside(model, leaf, app.user);
        }
        if matches!(model.queues[app.queue].settings.ordering, Ordering::Fair | Ordering::Drf)
            && self.index.place(id).is_some_and(|place| place.queue == app.queue)
        {
            self.index.move_app(id, place_of(model, app));
        }
        self.activation.note_limits(model, app.queue);
    }

    /// A node has come, gone, or changed its size, its rack or its attributes.
    fn note_node(&mut self, model: &mut Model, key: NodeKey) {
        self.revoke(model, key);
        self.preemptor.plans.note_node(key);
        let node = &model.cluster[key];
        self.waking.capacities_changed = true;
        self.waking.nodes_changed |= node.state == NodeState::Running;
        self.waking.a_host_got_worse |= node.state != NodeState::Running;
        let [of_host, of_rack] = self.watchers.watching(node);
        let only_lacks_room = |&(id, key): &(AppId, RequestKey)| {
            model
                .apps
                .find_request(id, key)
                .is_none_or(|it| it.wait.reason == Some(Blocked::NoRoom))
        };
        let concerned =
            of_host.into_iter().chain(of_rack.into_iter().filter(|it| !only_lacks_room(it)));
        self.waking.sleepers.extend(concerned.map(|(id, key)| Sleepers::One(id, key)));
        self.offer(model, key);
    }

    fn offer_host(&mut self, model: &Model, host: HostKey) {
        model.cluster[host].nodes.iter().for_each(|&node| self.offer(model, node));
    }

    /// Tells the blocked requests that a node has more room for them than it had.
    #[inline]
    pub(super) fn offer(&mut self, model: &Model, key: NodeKey) {
        let (node, sizes) = (&model.cluster[key], &model.settings.sizes);
        if node.state != NodeState::Running || !sizes.fits(sizes.minimum, node.free()) {
            return self.offers.withdraw(key);
        }
        let is_reserved = self.reservations.holder(key).is_some();
        if is_reserved {
            self.note_reserved_room(node);
        }
        self.offers.offer(key, is_reserved);
        self.watchers.note_room(node);
    }

    pub fn ring_alarms(&mut self, model: &mut Model, now: Time) {
        self.preemptor.plans.ring_alarms(now);
        for _ in 0..ALARMS_AT_ONCE {
            let Some((_, id, key)) = self.index.next_alarm().filter(|&(at, ..)| at <= now) else {
                break;
            };
            self.wake(model, id, key);
        }
    }

    /// Whoever was far down the line when offers were withdrawn gets a try now, but so seldom that a
    /// node which nobody wants costs little.
    pub(super) fn make_up_for_withdrawn_offers(&mut self, now: Time) {
        if now >= self.waking.missed_offers_from && std::mem::take(&mut self.offers.were_cut_short)
        {
            let requests = u32::try_from(self.index.len()).unwrap_or(u32::MAX);
            self.waking.missed_offers_from = now + PAUSE_PER_REQUEST * requests;
            self.wake_all_in(Blocker::NewRoom);
            let borrowers = self.index.apps_in(|group| group.may_borrow).into_iter();
            self.waking.apps.extend(borrowers.map(|id| (id, Which::All)));
        }
    }

    pub(super) fn wake_large_apps(&mut self) {
        self.waking.apps.append(&mut self.waking.apps_for_sweep);
    }

    fn wake_all_in(&mut self, blocker: Blocker) {
        let apps = self.index.apps_in(|group| group.blocker == blocker).into_iter();
        self.waking.apps.extend(apps.map(|id| (id, Which::In(blocker))));
    }

    fn wake_avoiding(&mut self, id: AppId) {
        let own = self.avoiding.range((id, RequestKey::LEAST)..=(id, RequestKey::GREATEST));
        // Its requests differ little, and a task may fail at any moment.
        self.waking
            .sleepers
            .extend(own.take(AVOIDING_AT_ONCE / 16).map(|&(id, key)| Sleepers::One(id, key)));
    }

    fn note_app(&mut self, model: &mut Model, id: AppId, which: Which) {
        if self.index.place(id).is_none() {
            return;
        }
        let app = &model.apps[id];
        let is_void = |&key: &NodeKey| {
            let node = &model.cluster[key];
            self.reservations.holder(key).is_some_and(|it| it.leaf() != (node.partition, app.queue))
                || app.preferences.has_blacklisted(&node.id.host, &model.cluster[node.rack].name)
        };
        let void = Vec::from_iter(self.reservations.of_app(id).filter(is_void));
        self.index.move_app(id, place_of(model, app));
        void.into_iter().for_each(|node| self.revoke(model, node));
        if self.index.slots_of(id).any(|slot| which.covers(slot.group)) {
            let Waking { apps, apps_for_sweep, .. } = &mut self.waking;
            let is_large = model.apps[id].requests.len() > MANY_REQUESTS;
            if is_large { apps_for_sweep } else { apps }.insert((id, which));
        }
    }

    /// Does some of the waking that was left. Returns false if there was none.
    #[inline]
    pub(super) fn wake_some(&mut self, model: &mut Model, budget: &mut Budget) -> bool {
        if std::mem::take(&mut self.waking.everything) {
            self.waking.capacities_changed = true;
            self.waking.sleepers.clear();
            self.preemptor.abandon_round();
            for id in model.apps.live_ids().clone() {
                self.note_app(model, id, Which::All);
                budget.spend(LOOKS_PER_TRY / 4);
            }
            self.wake_large_apps();
        }
        if std::mem::take(&mut self.waking.capacities_changed) {
            self.tree = Tree::default();
            self.index.note_change_everywhere();
            self.activation.forget_all(model);
        }
        if std::mem::take(&mut self.waking.room_grew) {
            self.activation.note_room(model);
        }
        if std::mem::take(&mut self.waking.nodes_changed) {
            self.wake_all_in(Blocker::Node);
        }
        if std::mem::take(&mut self.waking.a_host_got_worse) {
            let first = self.avoiding.iter().take(AVOIDING_AT_ONCE);
            self.waking.sleepers.extend(first.map(|&(id, key)| Sleepers::One(id, key)));
        }
        let Waking { sleepers, apps, .. } = &mut self.waking;
        let next_app =
            || apps.pop_first().map(|(id, which)| Sleepers::OfApp(id, which, RequestKey::LEAST));
        let Some(sleepers) = sleepers.pop_front().or_else(next_app) else { return false };
        budget.spend(LOOKS_PER_TRY / 2);
        match sleepers {
            Sleepers::One(id, key) => self.wake(model, id, key),
            Sleepers::OfApp(id, which, from) => {
                let requests =
                    model.apps.find(id).into_iter().flat_map(|app| app.requests.range(from..));
                let mut keys = requests.map(|(&key, _)| key);
                let (key, next) = (keys.next(), keys.next());
                self.waking.sleepers.extend(next.map(|next| Sleepers::OfApp(id, which, next)));
                let is_meant = |&key: &RequestKey| {
                    self.index.slot(id, key).is_some_and(|it| which.covers(it.group))
                };
                if let Some(key) = key.filter(is_meant) {
                    self.wake(model, id, key);
                }
            }
        }
        true
    }

    pub(super) fn wake_each(
        &mut self,
        model: &mut Model,
        requests: Vec<Position>,
        budget: &mut Budget,
    ) {
        budget.spend(LOOKS_PER_TRY);
        requests
            .into_iter()
            .for_each(|Position { order, .. }| self.wake(model, order.app(), order.key));
    }

    /// Files a request as ready, or takes it out of the index if it is gone or wants nothing.
    pub(super) fn wake(&mut self, model: &mut Model, id: AppId, key: RequestKey) {
        let (from, to) = (self.index.slot(id, key), ready_slot(model, id, key));
        self.trim_reservations(model, id, key);
        // As after most grants: it is still ready, and in the same place.
        if from == to {
            return;
        }
        let app = &model.apps[id];
        self.index.file(place_of(model, app), key, to, None);
        match to {
            Some(to) => _ = model.apps.channel_mut(id).session.partitions.insert(to.partition),
            // The queue may have one active user fewer, which raises each user's AM limit.
            None => self.activation.note_limits(model, app.queue),
        }
        if let Some(Slot { partition, group: Some(_) }) = from {
            self.avoiding.remove(&(id, key));
            self.stop_awaiting_locality(id, partition, key);
        }
    }

    pub(super) fn first_awaiting_locality(
        &self,
        id: AppId,
        partition: PartitionKey,
    ) -> Option<RequestKey> {
        let from = (id, partition, RequestKey::LEAST);
        let &(app, found, key) = self.awaiting_locality.range(from..).next()?;
        ((app, found) == (id, partition)).then_some(key)
    }

    /// If it was the last of its priority to wait, the requests that it outranked are woken.
    pub(super) fn stop_awaiting_locality(
        &mut self,
        id: AppId,
        partition: PartitionKey,
        key: RequestKey,
    ) {
        let was_last = self.awaiting_locality.remove(&(id, partition, key))
            && self
                .first_awaiting_locality(id, partition)
                .is_none_or(|next| next.priority > key.priority);
        let outranked = Which::In(Blocker::Other);
        if was_last && self.index.slots_of(id).any(|slot| outranked.covers(slot.group)) {
            self.waking.sleepers.push_back(Sleepers::OfApp(id, outranked, key));
        }
    }
}

#[inline]
pub(super) fn place_of(model: &Model, app: &App) -> Place {
    let order = match model.queues[app.queue].settings.ordering {
        Ordering::Fair => AppOrder::fair(app, app.usage.held.memory_mb),
        Ordering::Drf => AppOrder::fair(
            app,
            model.limits(PartitionKey::DEFAULT).fraction(app.usage.held).to_bits(),
        ),
        Ordering::Fifo | Ordering::Priority => AppOrder::fifo(app),
    };
    Place { queue: app.queue, user: app.user, order }
}

/// Where a request belongs when it is ready to be tried. `None` if it is gone or wants nothing.
/// If the request now belongs in another partition, this also moves its pending totals there.
#[inline]
fn ready_slot(model: &mut Model, id: AppId, key: RequestKey) -> Option<Slot> {
    let app = model.apps.find(id)?;
    let request = app.requests.get(&key)?;
    let partition = partition_for(model, request, app.queue);
    let (wants_more, since) = (request.wanted() > 0, request.since);
    if partition != request.partition {
        model.edit_request(id, key, since, |request| request.partition = partition);
    }
    wants_more.then_some(Slot { partition, group: None })
}
