//! Chooses the node for one container within one partition, or says why there is none.

use std::cell::LazyCell;
use std::time::Duration;

use raddle_health::Badness;
use raddle_types::{NodeKey, Resource, Time};

use super::Scheduler;
use super::constraints::Check;
use super::filter::{Concern, Filter, NO_NODES};
use super::index::Position;
use crate::model::apps::{Blocked, Locality, PendingRequest, Wanted};
use crate::model::cluster::{Node, Presence};

/// The search stops once it has compared this many nodes that nothing speaks against.
const SAMPLE: usize = 8;
/// A node that has been silent for less may only be collecting garbage, and is worth waiting for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const CLOSEST_FIRST: [Locality; 3] = [Locality::Host, Locality::Rack, Locality::Anywhere];

/// The placement policy: the node with the least rank wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    concern: Concern,
    /// Many applications' evidence outweighs this one's, so this comes before its own failures.
    has_bad_standing: bool,
    am_failures: u32,
    task_failures: u32,
    badness: Badness,
    /// For a retry, a host that is known to work beats one about which nothing is known.
    unproven: bool,
    /// See [`Search::tie_break`].
    tie_break: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Pick {
    pub node: NodeKey,
    pub locality: Locality,
    pub concern: Concern,
}

/// How many containers are requested on hosts, and on racks, that could serve them.
#[derive(Clone, Copy)]
struct Satisfiable {
    on_hosts: u64,
    on_racks: u64,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub scheduler: &'a Scheduler,
    pub filter: Filter<'a>,
    /// Where the request is filed, which decides whose reservations bind it.
    pub position: Position,
}

impl<'a> Search<'a> {
    pub fn new(scheduler: &'a Scheduler, filter: Filter<'a>, position: Position) -> Self {
        Self { scheduler, filter, position }
    }

    /// `patience_ends` is when an avoided host becomes acceptable.
    pub fn pick(&self, patience_ends: Time) -> Result<Pick, Blocked> {
        let filter = &self.filter;
        let satisfiable = LazyCell::new(|| self.satisfiable());
        let mut too_far = None;
        let mut fallback: Option<(Rank, Pick)> = None;
        for locality in CLOSEST_FIRST {
            let closed_until = LazyCell::new(|| self.closed_until(locality, &satisfiable));
            let Some((rank, node)) = self.best(locality, || closed_until.is_some()) else {
                continue;
            };
            let pick = Pick { node, locality, concern: rank.concern };
            if let Some(until) = *closed_until {
                too_far = too_far.or(Some(Blocked::Locality {
                    until,
                    locality,
                    partition: filter.partition,
                }));
            } else if rank.concern <= Concern::None {
                return Ok(pick);
            } else if fallback.is_none_or(|(best, _)| rank < best) {
                fallback = Some((rank, pick));
            }
        }
        match (too_far, fallback) {
            (Some(blocked), _) => Err(blocked),
            (None, None) if filter.has_node(|_| true) => Err(Blocked::NoRoom),
            (None, None) => Err(Blocked::NoNode),
            (None, Some((_, pick)))
                if pick.concern == Concern::Avoided
                    && filter.now < patience_ends
                    && self.better_may_free_up() =>
            {
                Err(Blocked::Avoiding { until: patience_ends })
            }
            (None, Some((_, pick))) => Ok(pick),
        }
    }

    /// Whether a host that is not avoided could take the container once other containers end.
    fn better_may_free_up(&self) -> bool {
        let mut filter = self.filter;
        filter.constraint =
            filter.constraint.map(|check| Check { ignores_upper_bounds: true, ..check });
        filter.has_node(|node| {
            let may_be_alive = node.presence == Presence::Here
                || filter.now - node.link.last_heard < LONGEST_PAUSE;
            may_be_alive
                && (filter.concern(node.host) < Concern::Avoided || filter.awaits_probe(node.host))
        })
    }

    /// If `any_will_do`, it only matters whether there is a node.
    fn best(&self, locality: Locality, any_will_do: impl Fn() -> bool) -> Option<(Rank, NodeKey)> {
        let Filter { model, request, .. } = self.filter;
        // With a container to come for each host that is named, their order does not matter.
        let all_are_served =
            locality == Locality::Host && request.hosts.len() <= request.wanted() as usize;
        let (sample, mut flawless) = (if all_are_served { 1 } else { SAMPLE }, 0);
        let mut best: Option<(Rank, NodeKey)> = None;
        self.any_with(request.size, locality, |node| {
            if !model.settings.sizes.fits(request.size, node.free()) || self.is_reserved(node) {
                return false;
            }
            let rank = self.rank(node);
            if best.is_none_or(|(best, _)| rank < best) {
                best = Some((rank, node.key));
            }
            flawless += usize::from(rank.concern <= Concern::None && !rank.unproven);
            flawless == sample || any_will_do()
        });
        best
    }

    /// Goes through the usable nodes that may have `room`, until `ends` returns true. Reserved ones
    /// come last, and only a few of them, since each is offered by itself to the requests that may
    /// have it.
    #[inline]
    fn any_with(
        &self,
        room: Resource,
        locality: Locality,
        mut ends: impl FnMut(&'a Node) -> bool,
    ) -> bool {
        let (filter, scheduler) = (&self.filter, self.scheduler);
        let (cluster, reserved) = (&filter.model.cluster, scheduler.reservations.nodes());
        let start = NodeKey(scheduler.next_node);
        let accepts = |node: &&Node| {
            let is_close_enough = match locality {
                Locality::Host | Locality::Rack => {
                    filter.locality_for(node).is_some_and(|found| found <= locality)
                }
                Locality::Anywhere => filter.request.anywhere.relax,
            };
            is_close_enough && !self.is_reserved(node) && filter.is_usable(node)
        };
        // In a full cluster the nodes with room are fewer than the racks that a request names.
        let open =
            || cluster.room().candidates(room, &cluster[filter.partition].nodes, reserved, start);
        let is_scarce = locality == Locality::Rack
            && filter.request.anywhere.relax
            && filter.request.racks_wanted() > SAMPLE
            && open().nth(filter.request.racks_wanted()).is_none();
        let has_ended = match is_scarce {
            true => open().map(|key| &cluster[key]).filter(accepts).any(&mut ends),
            false => filter.any_at(locality, room, reserved, start, &mut ends),
        };
        let names_none = locality == Locality::Rack && filter.request.racks_wanted() == 0;
        if has_ended || locality == Locality::Host || names_none {
            return has_ended;
        }
        let some = cluster.room().candidates(room, reserved, &NO_NODES, start).take(SAMPLE);
        let others = scheduler.offers.reserved_on_offer().into_iter().chain(some);
        others.map(|key| &cluster[key]).filter(accepts).any(ends)
    }

    #[inline]
    pub fn is_reserved(&self, node: &Node) -> bool {
        let Filter { model, request, .. } = self.filter;
        self.is_behind_holder(node)
            && !model.settings.sizes.fits(request.size, self.scheduler.reservations.spare(node))
    }

    #[inline]
    fn is_behind_holder(&self, node: &Node) -> bool {
        let Scheduler { reservations, index, .. } = self.scheduler;
        reservations.binds(self.filter.model, index, node, self.position)
    }

    fn rank(&self, node: &Node) -> Rank {
        let Filter { model, app, now, .. } = self.filter;
        let concern = self.filter.concern(node.host);
        let (trouble, unstarted, badness) = match concern {
            Concern::Trial | Concern::None => Default::default(),
            Concern::Doubtful | Concern::Avoided => (
                app.run.troubles.on(node.host, now),
                app.unstarted.on(node.host, now),
                model.health.rank(node.host, app.work()),
            ),
        };
        Rank {
            concern,
            has_bad_standing: badness.standing.bars_ams(),
            am_failures: trouble.am_failures,
            task_failures: trouble
                .task_failures
                .saturating_add(unstarted)
                .saturating_add(app.inquest.suspects(node.host) as u32),
            badness,
            unproven: self.filter.is_retry() && !model.health.is_known_to_work(node.host, now),
            tie_break: self.tie_break(node),
        }
    }

    /// Among equal nodes the least loaded wins. But a node that ends every container is always the
    /// least loaded, whether or not those ends count as failures. So a replacement takes the next
    /// node after its predecessor's, and one that keeps ending comes round to every node.
    fn tie_break(&self, node: &Node) -> u64 {
        match self.filter.app.preferences.setbacks.front() {
            Some(last) => node.key.0.wrapping_sub(last.0 + 1).into(),
            None => node.used.memory_mb.saturating_mul(1000) / node.capacity.memory_mb.max(1),
        }
    }

    /// If it would not yet take just any node: when it will, and when it will take one in its racks,
    /// unless it would already.
    pub fn wait_for_locality(&self) -> Option<(Time, Option<Time>)> {
        let request = self.filter.request;
        if request.hosts.is_empty() || !request.anywhere.relax {
            return None;
        }
        let satisfiable = LazyCell::new(|| self.satisfiable());
        let until = self.closed_until(Locality::Anywhere, &satisfiable)?;
        Some((until, self.closed_until(Locality::Rack, &satisfiable)))
    }

    /// Until when a locality stays closed, because all that is wanted could yet be served closer.
    fn closed_until(
        &self,
        locality: Locality,
        satisfiable: &LazyCell<Satisfiable, impl FnOnce() -> Satisfiable>,
    ) -> Option<Time> {
        let Filter { model, request, now, .. } = self.filter;
        let (host_wait, rack_wait) = (model.settings.host_wait, model.settings.rack_wait);
        if locality == Locality::Host || now >= request.since + host_wait + rack_wait {
            return None;
        }
        let Satisfiable { on_hosts, on_racks } = **satisfiable;
        let wanted = u64::from(request.wanted());
        let (for_hosts, for_racks) = match locality {
            Locality::Rack => (on_hosts > 0 && on_hosts >= on_racks.min(wanted), false),
            _ if on_hosts.max(on_racks) < wanted => (false, false),
            _ => (on_hosts > 0, on_racks > 0),
        };
        let until = request.since + host_wait * for_hosts.into() + rack_wait * for_racks.into();
        (now < until).then_some(until)
    }

    fn satisfiable(&self) -> Satisfiable {
        let filter @ Filter { model, request, .. } = &self.filter;
        let could_serve = |node: &Node| {
            filter.is_usable(node)
                && node.presence == Presence::Here
                && filter.could_ever_fit(node)
                && filter.concern(node.host) <= Concern::None
        };
        let is_named = |node: &Node| {
            could_serve(node) && request.locality_in(node.rack, true) == Some(Locality::Host)
        };
        Satisfiable {
            on_hosts: count_served(request, request.hosts.iter(), |host| {
                model.cluster.nodes_on(host).any(is_named)
            }),
            on_racks: count_served(request, request.open_racks(), |rack| {
                model.cluster.nodes_in(rack).any(could_serve)
            }),
        }
    }

    /// AMs stay for as long as their applications do, so their room is not worth waiting for.
    pub fn is_worth_reserving(&self, node: &Node) -> bool {
        let Filter { model, request, .. } = self.filter;
        node.presence == Presence::Here
            && self.filter.is_usable(node)
            && self.filter.locality_for(node).is_some()
            && self.filter.concern(node.host) < Concern::Avoided
            && model.settings.sizes.fits(request.size, node.capacity - node.held_by_ams)
    }

    /// Of a few nodes with some room, the one closest to having enough. It may be one that a request
    /// behind this one has reserved. The containers from before `lasting` are taken to stay.
    pub fn node_to_reserve(&self, lasting: Option<Time>) -> Option<NodeKey> {
        let (Filter { model, request, .. }, order) = (self.filter, self.position.order);
        let (sizes, scheduler) = (&model.settings.sizes, self.scheduler);
        let own = scheduler.reservations.of(order.app(), order.key);
        let may_take = |node: &&Node| match scheduler.reservations.holder(node.key) {
            None => true,
            // Taking just any would set off a chain of requests that each displace the next.
            Some(_) => {
                let is_offered = scheduler.offers.reserved_on_offer() == Some(node.key);
                (is_offered || !request.anywhere.relax)
                    && !own.contains(&node.key)
                    && !self.is_behind_holder(node)
            }
        };
        let would_drain = |node: &Node| {
            lasting.is_none_or(|before| {
                let held = node.containers.keys().filter_map(|&id| model.allocations.find(id));
                let staying = held.filter(|it| it.is_am || it.created <= before);
                sizes.fits(request.size, node.capacity - staying.map(|it| it.shape.size).sum())
            })
        };
        let (mut found, mut stuck) = (Vec::with_capacity(SAMPLE), 0);
        let mut is_enough = |node: &'a Node| {
            if sizes.fits(sizes.minimum, node.free())
                && !sizes.fits(request.size, node.free())
                && may_take(&node)
                && self.is_worth_reserving(node)
            {
                if would_drain(node) { found.push(node) } else { stuck += 1 }
            }
            found.len() == SAMPLE || stuck == 4 * SAMPLE
        };
        _ = CLOSEST_FIRST.iter().any(|&near| self.any_with(sizes.minimum, near, &mut is_enough));
        found.into_iter().max_by_key(|node| node.free().memory_mb).map(|node| node.key)
    }
}

/// The containers that are wanted in those places which `serves` accepts. Once there are a few, the
/// request will wait anyway, so any further places are taken on trust.
fn count_served<'a, K: Copy + 'a>(
    request: &PendingRequest,
    places: impl Iterator<Item = (&'a K, &'a Wanted)>,
    serves: impl Fn(K) -> bool,
) -> u64 {
    let (mut found, mut containers) = (0, 0);
    for (&place, wanted) in places.filter(|(_, wanted)| request.is_current(wanted)) {
        if found >= SAMPLE || serves(place) {
            (found, containers) = (found + 1, containers + u64::from(wanted.count));
        }
    }
    containers
}
