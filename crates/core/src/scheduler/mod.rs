//! Turns pending requests into containers.
//!
//! Hadoop's scheduler looks for work when a node heartbeats. This one runs when something changes.
//! Every request that wants a container is filed in the [`RequestIndex`], either as ready or under
//! whatever blocked its last try. The scheduler learns from the model's [`Change`]s which blocked
//! requests are worth another try, and grants one container at a time, since each grant can change
//! which queue is next.
//!
//! To *wake* a blocked request is to file it as ready again. Most are never woken: the [`Tree`] finds
//! the first one that could use the room there is. A node that gains room is also *offered* to the
//! requests that had turned the room down, or that could reserve it.

mod activation;
mod blocking;
pub mod census;
mod constraints;
mod decide;
pub mod explain;
mod filter;
mod index;
mod offers;
mod preemption;
mod reservations;
mod reserving;
mod search;
mod survey;
mod tree;
mod waking;
mod watchers;

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, ContainerId, NodeKey, PartitionKey, RequestKey, Time};

use self::activation::Activation;
use self::filter::Concern;
pub use self::filter::{Filter, partition_for};
use self::index::{LeafKey, Position, RequestIndex, RequestOrder};
use self::offers::{Offers, Step};
use self::preemption::Preemptor;
use self::reservations::Reservations;
use self::search::{Pick, Search};
use self::survey::Books;
use self::tree::Tree;
use self::waking::Waking;
use self::watchers::Watchers;
use crate::api::Shape;
use crate::model::Model;
use crate::model::allocations::{Container, Stage};
use crate::model::apps::{Blocked, Locality};

/// Looking at this many nodes, hosts or applications costs as much as a try.
const LOOKS_PER_TRY: usize = 32;

/// How many more tries the scheduler may make, so that no backlog delays a heartbeat for long. All its
/// other work is charged here too.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(1024 * LOOKS_PER_TRY)
    }
}

impl Budget {
    fn spend(&mut self, looks: usize) {
        self.0 = self.0.saturating_sub(looks);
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
    /// The caller must end these containers, each of which makes room for the application beside it.
    Preempt(Vec<(ContainerId, AppId)>),
}

#[derive(Default)]
pub struct Scheduler {
    index: RequestIndex,
    tree: Tree,
    offers: Offers,
    reservations: Reservations,
    pub preemptor: Preemptor,
    watchers: Watchers,
    waking: Waking,
    activation: Activation,
    /// The requests that wait for locality. While one does, its application's lower priorities must
    /// not take the room that it may yet settle for. Hadoop's `RegularContainerAllocator` skips the
    /// application likewise.
    awaiting_locality: BTreeSet<(AppId, PartitionKey, RequestKey)>,
    /// The requests that pass over avoided hosts because a better one could free up.
    avoiding: BTreeSet<(AppId, RequestKey)>,
    /// For each leaf, the last request that waited out avoided hosts and got a good one, and when.
    last_good_host: BTreeMap<LeafKey, (RequestOrder, Time)>,
    /// Where the next search for room starts, so that work spreads over equal nodes.
    next_node: u32,
    is_behind: bool,
}

impl Scheduler {
    /// Activates applications and grants containers for as long as it can.
    pub fn run(&mut self, model: &mut Model, budget: &mut Budget, now: Time) -> Pause {
        model.follow_cluster();
        self.is_behind = false;
        while budget.0 > 0 {
            self.catch_up(model);
            if model.cluster.hold.is_some() {
                return Pause::Idle;
            }
            // First, so that nothing else takes what a kill has freed under a queue's maximum.
            if let Some(node) = self.preemptor.plans.take_changed() {
                match self.review_plan(model, node, budget, now) {
                    Some(pause) => return pause,
                    None => continue,
                }
            }
            // Nothing is granted while a request that should be ahead may still be asleep.
            if self.wake_some(model, budget) {
                continue;
            }
            if let Some(looked_at) = self.activation.step(model, now) {
                budget.spend(LOOKS_PER_TRY / 8 + looked_at);
                continue;
            }
            let books = Books { model, index: &self.index, reservations: &self.reservations };
            if let Some(watchers) = self.watchers.next_for_new_room(books) {
                self.wake_each(model, watchers, budget);
                continue;
            }
            while let Some(leaf) = self.index.take_changed_leaf(model) {
                self.tree.refile(model, leaf, self.books(model).needs(leaf));
                self.offers.stir();
                budget.spend(LOOKS_PER_TRY / 4);
            }
            let books = Books { model, index: &self.index, reservations: &self.reservations };
            match self.offers.next(books, &self.tree) {
                Step::Try(position) => {
                    if let Some(pause) = self.try_request(model, position, budget, now) {
                        return pause;
                    }
                }
                Step::Again => budget.spend(LOOKS_PER_TRY / 2),
                Step::Done => match self.watchers.next_for_room_left(books) {
                    Some(watchers) => self.wake_each(model, watchers, budget),
                    None if self.preemptor.step(model, budget, now) => {}
                    None => return Pause::Idle,
                },
            }
        }
        self.is_behind = true;
        Pause::OutOfBudget
    }

    /// Whether the last run stopped with work left.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    #[inline]
    fn books<'a>(&'a self, model: &'a Model) -> Books<'a> {
        Books { model, index: &self.index, reservations: &self.reservations }
    }

    fn search<'a>(&'a self, model: &'a Model, position: Position, now: Time) -> Search<'a> {
        let app = &model.apps[position.order.app()];
        let filter = Filter::new(model, app, &app.requests[&position.order.key], now);
        Search::new(self, filter, position)
    }

    /// When the next blocked request is due another try, even if nothing changes.
    pub fn next_alarm(&self) -> Option<Time> {
        let of_requests = self.index.next_alarm().map(|(at, ..)| at);
        of_requests.into_iter().chain(self.preemptor.plans.next_alarm()).min()
    }

    /// The housekeeping that is due every half second.
    pub fn sweep(&mut self, model: &mut Model, now: Time) {
        self.catch_up(model);
        self.watchers.drop_stale(Books {
            model,
            index: &self.index,
            reservations: &self.reservations,
        });
        self.activation.note_all_limits(model);
        self.review_reservations(model, now);
        self.make_up_for_withdrawn_offers(now);
        self.wake_large_apps();
        self.forget_departed(model, now);
        self.preemptor.sweep(model, &self.index, now);
    }

    /// The scheduler keeps nodes' keys too, so the model frees them only through this.
    pub fn forget_departed(&mut self, model: &mut Model, now: Time) {
        let reserved = self.reservations.nodes().ones().map(NodeKey::from);
        let forgotten = model.forget_departed(reserved.chain(self.preemptor.plans.nodes()), now);
        if !forgotten.is_empty() {
            self.preemptor.abandon_round();
        }
        for node in forgotten.iter() {
            self.offers.forget(node);
            self.watchers.forget(node);
        }
    }

    pub fn reserved_nodes(&self, id: AppId, key: RequestKey) -> &BTreeSet<NodeKey> {
        self.reservations.of(id, key)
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
        let search = self.search(model, position, now);
        let Filter { app, request, .. } = search.filter;
        let mut avoiding_since = request.wait.avoiding_since.unwrap_or(now);
        // If an earlier request in this queue just got a good host by waiting, this one's wait restarts.
        if let Some(&(ahead, at)) = self.last_good_host.get(&(partition, queue))
            && ahead < order
        {
            avoiding_since = avoiding_since.max(at);
        }
        budget.spend(LOOKS_PER_TRY + request.hosts.len());
        match decide::decide(search, avoiding_since + model.settings.avoidance_wait) {
            Ok(pick) => {
                if request.wait.avoiding_since.is_some() && pick.concern < Concern::Avoided {
                    self.last_good_host.insert((partition, queue), (order, now));
                }
                self.grant(model, order, pick, now)
            }
            Err(reason) => {
                let is_choosy =
                    request.placement.is_some() || !app.preferences.blacklist.is_empty();
                if request.anywhere.relax && (is_choosy || reason == Blocked::NoNode) {
                    budget.spend(model.cluster.serving() / 2);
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
        let (host, rack) = (node.host, node.rack);
        let (size, tags) = model.edit_request(app_id, key, now, |request| {
            request.charge(pick.locality, host, rack);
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
            model.health.start_trial(host, id);
        }
        self.next_node = pick.node.0 + 1;
        if pick.locality != Locality::Anywhere {
            self.watchers.note_local_grant(pick.node);
        }
        match self.reservations.holder(pick.node) {
            Some(held) if (held.app, held.key) == (app_id, key) => self.release(model, pick.node),
            Some(_) => self.note_reserved_room(&model.cluster[pick.node]),
            None => {}
        }
        let sizes = &model.settings.sizes;
        if !sizes.fits(sizes.minimum, model.cluster[pick.node].free()) {
            self.offers.withdraw(pick.node);
        }
        is_am.then_some(Pause::AmPlaced { container: id, reason })
    }

    /// Panics unless exactly the requests that want a container are filed, each where it belongs.
    pub fn check_invariants(&self, model: &Model) {
        let (mut filed, mut awaiting_locality) = (0, BTreeSet::new());
        for app in model.apps.iter() {
            for (key, request) in app.unmet_requests() {
                let position = self.index.position(app.id(), key).expect("it is filed");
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
        self.index.check_invariants();
        self.preemptor.plans.check_invariants(model);
        self.reservations.check_invariants(model, &self.index);
    }
}
