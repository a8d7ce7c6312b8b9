//! Turns pending requests into containers.
//!
//! Hadoop's scheduler looks for work when a node heartbeats. This one runs when something changes.
//! Every request that wants a container is filed in the [`RequestIndex`], either as ready or under
//! whatever blocked its last try. The scheduler learns from the model's [`Change`]s which blocked
//! requests are worth another try, and grants one container at a time, since each grant can change
//! which queue is next.
//!
//! To *wake* a blocked request is to file it as ready again. A node that gains room is *offered*:
//! the requests that wait for room and would fit there get a try. Each offer begins a new *round*,
//! and a blocked request is tried at most once in a round.

mod activation;
pub mod census;
mod constraints;
mod decide;
pub mod explain;
mod filter;
mod index;
mod order;
mod reservations;
mod search;
mod watchers;

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{
    AppId, ContainerId, NodeKey, NodeState, Ordering, PartitionKey, QueueKey, RequestKey, Resource,
    Time,
};

use self::filter::Concern;
pub use self::filter::{Filter, partition_for};
use self::index::{Blocker, GroupKey, Position, RequestIndex, RequestOrder};
use self::order::Rounds;
use self::reservations::{Reservations, reservation_window};
use self::search::{Pick, Search};
use self::watchers::Watchers;
use crate::api::Shape;
use crate::model::Model;
use crate::model::allocations::{Container, Stage};
use crate::model::apps::Blocked;
use crate::model::changes::Change;
use crate::model::queues::AppOrder;

/// A failed try with a blacklist may scan every node, so it costs one more try for this many nodes.
const NODES_PER_TRY: usize = 64;

/// How many more tries the scheduler may make, so that a large request delays no heartbeat for long.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(1024)
    }
}

/// Why [`Scheduler::run`] returned.
#[must_use]
pub enum Pause {
    /// Nothing more can be placed until something changes.
    Idle,
    OutOfBudget,
    /// The caller must launch this AM before it runs the scheduler again. `reason` says why it is
    /// on that host, if there is more to say than that the host had room.
    AmPlaced {
        container: ContainerId,
        reason: Option<String>,
    },
}

pub struct Scheduler {
    index: RequestIndex,
    rounds: Rounds,
    reservations: Reservations,
    watchers: Watchers,
    /// The requests that wait for locality. While one does, its application's lower priorities must
    /// not take the room that it may yet settle for. Hadoop's `RegularContainerAllocator` skips the
    /// application likewise.
    awaiting_locality: BTreeSet<(AppId, PartitionKey, RequestKey)>,
    /// For each leaf, the last request that waited out avoided hosts and got a good one, and when.
    last_good_host: BTreeMap<(PartitionKey, QueueKey), (RequestOrder, Time)>,
    /// Where the next search for room starts, so that work spreads over equal nodes.
    next_node: NodeKey,
    /// Every blocked request is due another try.
    wake_all: bool,
    /// Something has happened that could let a pending application start.
    may_activate: bool,
}

impl Scheduler {
    pub fn new() -> Self {
        Self {
            index: RequestIndex::default(),
            rounds: Rounds::default(),
            reservations: Reservations::default(),
            watchers: Watchers::default(),
            awaiting_locality: BTreeSet::new(),
            last_good_host: BTreeMap::new(),
            next_node: NodeKey(0),
            wake_all: false,
            may_activate: false,
        }
    }

    /// Activates applications and grants containers for as long as it can.
    pub fn run(&mut self, model: &mut Model, budget: &mut Budget, now: Time) -> Pause {
        model.queues.follow(&model.cluster);
        self.catch_up(model);
        if model.cluster.hold.is_some() {
            return Pause::Idle;
        }
        if std::mem::take(&mut self.wake_all) {
            for id in model.apps.live_ids().clone() {
                self.wake_app(model, id);
            }
        }
        while budget.0 > 0 {
            self.catch_up(model);
            if self.may_activate {
                activation::activate_pending_apps(model, now);
                self.catch_up(model);
                self.may_activate = false;
            }
            while let Some((id, key)) = self.watchers.next_with_room_nearby(model) {
                self.wake(model, id, key);
            }
            let Some(position) = self.rounds.next(&mut self.index, &self.reservations, model)
            else {
                return Pause::Idle;
            };
            budget.0 -= 1;
            if let Some(pause) = self.try_request(model, position, budget, now) {
                return pause;
            }
        }
        Pause::OutOfBudget
    }

    /// Files as ready the requests that the model's latest changes may have unblocked.
    #[inline]
    pub fn catch_up(&mut self, model: &mut Model) {
        let openings = model.health.take_openings();
        self.wake_all |= openings.anywhere;
        for host in openings.hosts {
            model.cluster[host].nodes.iter().for_each(|&node| self.offer(model, node));
        }
        while let Some(moved) = model.allocations.take_tag_move() {
            for (id, key) in self.watchers.take_watching(&moved) {
                self.wake(model, id, key);
            }
        }
        while let Some(change) = model.take_change() {
            match change {
                Change::Request(id, key) => self.wake(model, id, key),
                Change::App(id) => {
                    self.may_activate = true;
                    self.wake_app(model, id);
                }
                Change::Usage(id) => {
                    if model.queues[model.apps[id].queue].settings.ordering == Ordering::Fair {
                        self.wake_app(model, id);
                    }
                }
                Change::Room(node) => {
                    // The AM share follows what other queues leave free.
                    self.may_activate = true;
                    self.offer(model, node);
                }
                Change::Silent(node) => {
                    if let Some(holder) = self.reservations.holder(node) {
                        self.wake(model, holder.order.app(), holder.order.key);
                    }
                }
                Change::Everything => (self.wake_all, self.may_activate) = (true, true),
            }
        }
    }

    /// When the next blocked request is due another try, even if nothing changes.
    pub fn next_alarm(&self) -> Option<Time> {
        self.index.next_alarm().map(|(at, ..)| at)
    }

    pub fn ring_alarms(&mut self, model: &mut Model, now: Time) {
        while let Some((_, id, key)) = self.index.next_alarm().filter(|&(at, ..)| at <= now) {
            self.wake(model, id, key);
        }
    }

    /// The housekeeping that is due every half second.
    pub fn sweep(&mut self, model: &mut Model, now: Time) {
        self.catch_up(model);
        self.watchers.drop_stale(model);
        // A reservation blocks only the queues that rank behind its holder's. Ranks change with
        // usage, so the reserved nodes are offered again.
        for node in Vec::from_iter(self.reservations.nodes()) {
            self.offer(model, node);
        }
        self.forget_departed(model, now);
    }

    /// The scheduler keeps nodes' keys too, so the model frees them only through this.
    pub fn forget_departed(&mut self, model: &mut Model, now: Time) {
        for node in model.forget_departed(self.reservations.nodes(), now).iter() {
            self.rounds.withdraw(node);
        }
    }

    pub fn reserved_node(&self, id: AppId, key: RequestKey) -> Option<NodeKey> {
        self.reservations.node_of(id, key)
    }

    /// Tells the blocked requests that a node has more room for them than it had.
    fn offer(&mut self, model: &Model, key: NodeKey) {
        let node = &model.cluster[key];
        self.watchers.note_room(node);
        if node.state == NodeState::Running {
            self.rounds.offer(node, model.cluster[node.partition].shared);
        } else {
            // The queue of a container that ended there may have come under its limit.
            self.rounds.revisit(node.partition);
        }
    }

    fn wake_app(&mut self, model: &mut Model, id: AppId) {
        for key in Vec::from_iter(model.apps[id].requests.keys().copied()) {
            self.wake(model, id, key);
        }
    }

    /// Files a request as ready, or takes it out of the index if it is gone or wants nothing.
    fn wake(&mut self, model: &mut Model, id: AppId, key: RequestKey) {
        let to = ready_position(model, id, key);
        let from = self.index.position(id, key);
        // As after most grants: it is still ready, and in the same place.
        if from == to && to.is_some() {
            return;
        }
        match to {
            Some(to) => _ = model.apps.channel_mut(id).session.partitions.insert(to.partition),
            // The queue may have one active user fewer, which raises each user's AM limit.
            None => self.may_activate = true,
        }
        self.index.refile(from, to);
        if let Some(from) = from {
            self.reserve(model, from, None);
            self.stop_awaiting_locality(model, from);
        }
    }

    fn first_awaiting_locality(&self, id: AppId, partition: PartitionKey) -> Option<RequestKey> {
        let least = RequestKey { priority: i32::MIN, request_id: i64::MIN };
        let &(app, found, key) = self.awaiting_locality.range((id, partition, least)..).next()?;
        ((app, found) == (id, partition)).then_some(key)
    }

    /// If it was the last of its priority to wait, the requests that it outranked are woken.
    fn stop_awaiting_locality(
        &mut self,
        model: &mut Model,
        Position { partition, order, .. }: Position,
    ) {
        let (id, key) = (order.app(), order.key);
        let was_last = self.awaiting_locality.remove(&(id, partition, key))
            && self
                .first_awaiting_locality(id, partition)
                .is_none_or(|next| next.priority > key.priority);
        if was_last {
            let behind = model.apps[id].requests.range(key..);
            let outranked = behind.filter(|(_, each)| each.wait.reason == Some(Blocked::Outranked));
            for key in Vec::from_iter(outranked.map(|(&key, _)| key)) {
                self.wake(model, id, key);
            }
        }
    }

    /// Moves a request's reservation to a node, or with `None` drops it.
    fn reserve(&mut self, model: &mut Model, position: Position, node: Option<NodeKey>) {
        if let Some(freed) = self.reservations.set(model, position, node) {
            self.offer(model, freed);
        }
    }

    /// Grants one container, or files the request under what blocks it.
    fn try_request(
        &mut self,
        model: &mut Model,
        position: Position,
        budget: &mut Budget,
        now: Time,
    ) -> Option<Pause> {
        let Position { partition, queue, order, .. } = position;
        let app = &model.apps[order.app()];
        let request = &app.requests[&order.key];
        let mut avoiding_since = request.wait.avoiding_since.unwrap_or(now);
        // If an earlier request in this queue just got a good host by waiting, this one's wait restarts.
        if let Some(&(ahead, at)) = self.last_good_host.get(&(partition, queue))
            && ahead < order
        {
            avoiding_since = avoiding_since.max(at);
        }
        let search = Search::new(self, Filter::new(model, app, request, now), position);
        match decide::decide(search, avoiding_since + model.settings.avoidance_wait) {
            Ok(pick) => {
                if request.wait.avoiding_since.is_some() && pick.concern < Concern::Avoided {
                    self.last_good_host.insert((partition, queue), (order, now));
                }
                self.grant(model, order, pick, now)
            }
            Err(reason) => {
                if !app.preferences.blacklist.is_empty() {
                    budget.0 = budget.0.saturating_sub(model.cluster.serving() / NODES_PER_TRY);
                }
                self.block(model, position, reason, avoiding_since, now);
                None
            }
        }
    }

    fn grant(
        &mut self,
        model: &mut Model,
        order: RequestOrder,
        pick: Pick,
        now: Time,
    ) -> Option<Pause> {
        let (app_id, key) = (order.app(), order.key);
        let app = &model.apps[app_id];
        let (is_am, attempt) = (app.awaits_am(), app.run.current().id);
        let reason = if is_am { explain::am_placement(model, app, pick, now) } else { None };

        let node = &model.cluster[pick.node];
        let (host_key, host, rack) =
            (node.host, node.id.host.clone(), model.cluster[node.rack].name.clone());
        let (size, tags) = model.edit_request(app_id, key, now, |request| {
            request.charge(pick.locality, &host, &rack);
            request.wait.blocked_since = None;
            request.wait.avoiding_since.take_if(|_| pick.concern < Concern::Avoided);
            (request.size, request.placement.as_ref().map(|placement| placement.tags.clone()))
        });

        let channel = model.apps.channel_mut(app_id);
        channel.session.last_container += 1;
        let id = attempt.container(channel.session.last_container).in_epoch(model.epoch);
        let stage = if is_am {
            Stage::Delivered(now)
        } else {
            channel.undelivered.push(id);
            Stage::Granted(pick.locality)
        };
        let container =
            Container::new(channel.share(Shape { size, key }), now, pick.node, is_am, stage);
        model.add_container(id, container, tags, now);

        if pick.concern == Concern::Trial {
            model.health.start_trial(host_key, id);
        }
        self.next_node = NodeKey(pick.node.0 + 1);
        let sizes = &model.settings.sizes;
        if !sizes.fits(sizes.minimum, model.cluster[pick.node].free()) {
            self.rounds.withdraw(pick.node);
        }
        is_am.then_some(Pause::AmPlaced { container: id, reason })
    }

    /// Files a request under what blocks it, and arranges for it to be tried again.
    fn block(
        &mut self,
        model: &mut Model,
        position: Position,
        reason: Blocked,
        avoiding_since: Time,
        now: Time,
    ) {
        let Position { partition, queue, order, .. } = position;
        let app = &model.apps[order.app()];
        let (request, sizes) = (&app.requests[&order.key], &model.settings.sizes);
        let blocked_since = request.wait.blocked_since.unwrap_or(now);
        let (may_reserve, window_changes) = reservation_window(blocked_since, now);
        // Nothing is smaller than the minimum, so nothing can slip past a request of that size.
        let can_starve = !sizes.fits(request.size, sizes.minimum);
        let group = |blocker| GroupKey::new(blocker, request.size, app.may_borrow(request));

        let mut node = None;
        let blocker = match reason {
            Blocked::NoRoom | Blocked::Avoiding { .. } => {
                if can_starve
                    && may_reserve
                    && self.index.would_lead(position, group(Blocker::Room))
                {
                    let filter = Filter::new(model, app, request, now);
                    node = Search::new(self, filter, position).node_to_reserve();
                }
                Blocker::Room
            }
            Blocked::Locality { partition: there, locality, .. } if there == partition => {
                self.watchers.watch_places(&model.cluster, order, request, locality);
                Blocker::Nearby
            }
            Blocked::Locality { .. } => Blocker::Room,
            Blocked::MaxCapacity(capped) => {
                let own_am = if app.awaits_am() { request.size } else { Resource::ZERO };
                let other_ams = model.queues[queue].usage(partition).am_used - own_am;
                let most = model.queues[capped].usage(partition).maximum - other_ams;
                Blocker::MaxCapacity {
                    reserves: can_starve && may_reserve && sizes.fits(request.size, most),
                }
            }
            Blocked::UserLimit => Blocker::UserLimit(app.user),
            Blocked::NoNode | Blocked::NotActivated | Blocked::Outranked => Blocker::Other,
        };

        let reserves = node.is_some() || blocker == Blocker::MaxCapacity { reserves: true };
        let window_alarm = (reserves || (can_starve && !may_reserve)).then_some(window_changes);
        let constraint_alarm = request.placement.as_ref().and_then(|placement| {
            self.watchers.watch_tags(order, &placement.rule);
            constraints::next_try(placement, now)
        });
        let alarm = [reason.until(), window_alarm, constraint_alarm].into_iter().flatten().min();
        self.index.refile(
            Some(position),
            Some(Position { group: Some(group(blocker)), alarm, ..position }),
        );
        self.reserve(model, position, node);

        let wait = model.apps.wait_mut(order.app(), order.key);
        (wait.reason, wait.blocked_since) = (Some(reason), Some(blocked_since));
        if let Blocked::Avoiding { .. } = reason {
            wait.avoiding_since = Some(avoiding_since);
        }
        match reason {
            Blocked::Locality { .. } => {
                _ = self.awaiting_locality.insert((order.app(), partition, order.key))
            }
            _ => self.stop_awaiting_locality(model, position),
        }
    }

    /// Panics unless exactly the requests that want a container are filed, each where it belongs.
    pub fn check_invariants(&self, model: &Model) {
        let (mut filed, mut awaiting_locality) = (0, BTreeSet::new());
        for app in model.apps.iter() {
            for (key, request) in app.unmet_requests() {
                let position = self.index.position(app.id(), key).expect("it is filed");
                assert!(self.index.holds(position), "{}: {key:?} is misfiled", app.id());
                assert_eq!((position.queue, position.partition), (app.queue, request.partition));
                if position.group.is_some()
                    && matches!(request.wait.reason, Some(Blocked::Locality { .. }))
                {
                    awaiting_locality.insert((app.id(), position.partition, key));
                }
                filed += 1;
            }
        }
        assert_eq!(filed, self.index.len(), "a request is filed and wants nothing");
        assert_eq!(awaiting_locality, self.awaiting_locality);
        self.reservations.check_invariants(model, &self.index);
    }
}

/// Where a request belongs when it is ready to be tried. `None` if it is gone or wants nothing.
/// If the request now belongs in another partition, this also moves its pending totals there.
#[inline]
fn ready_position(model: &mut Model, id: AppId, key: RequestKey) -> Option<Position> {
    let app = model.apps.find(id)?;
    let request = app.requests.get(&key)?;
    let (queue, partition) = (app.queue, partition_for(model, request, app.queue));
    let app_order = match model.queues[queue].settings.ordering {
        Ordering::Fair => AppOrder::fair(app),
        Ordering::Fifo | Ordering::Priority => AppOrder::fifo(app),
    };
    let (wants_more, since) = (request.wanted() > 0, request.since);
    if partition != request.partition {
        model.edit_request(id, key, since, |request| request.partition = partition);
    }
    let order = RequestOrder { app_order, key };
    wants_more.then_some(Position { partition, queue, order, group: None, alarm: None })
}
