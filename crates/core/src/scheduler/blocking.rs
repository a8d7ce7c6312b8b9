//! Files a request under what blocks it, and arranges for it to be tried again.

use raddle_types::{PartitionKey, PlaceKey, Resource, Time};

use super::index::{Blocker, Group, Position, Slot};
use super::reservations::reservation_window;
use super::waking::place_of;
use super::{Scheduler, constraints, decide};
use crate::model::Model;
use crate::model::apps::{App, Blocked, Locality, PendingRequest};

impl Scheduler {
    pub(super) fn block(
        &mut self,
        model: &mut Model,
        position: Position,
        reason: Blocked,
        avoiding_since: Time,
        now: Time,
    ) {
        let Position { partition, queue, order, .. } = position;
        let (id, key) = (order.app(), order.key);
        let (app, sizes) = (&model.apps[id], model.settings.sizes);
        let request = &app.requests[&key];
        let may_borrow =
            app.may_borrow(request) && model.cluster.partitions().iter().any(|(_, it)| it.shared);
        // Room elsewhere would be of no use to it yet, so in a full cluster it is not tried for that.
        let is_plain = app.requests.len() == 1 && request.placement.is_none() && !may_borrow;
        let may_be_early =
            matches!(reason, Blocked::Locality { .. }) || (reason == Blocked::NoRoom && is_plain);
        let for_locality =
            may_be_early.then(|| self.search(model, position, now).wait_for_locality()).flatten();
        let reason = match (reason, for_locality) {
            (Blocked::NoRoom, Some((until, _))) => {
                Blocked::Locality { until, locality: Locality::Anywhere, partition }
            }
            _ => reason,
        };
        let racks_from = for_locality.and_then(|(_, racks_from)| racks_from);
        let blocked_since = request.wait.blocked_since.unwrap_or(now);
        let (window_is_open, window_changes) = reservation_window(blocked_since, now);
        // Nothing is smaller than the minimum, so nothing can slip past a request of that size.
        let can_starve = !sizes.fits(request.size, sizes.minimum);
        let may_reserve = can_starve && window_is_open;
        let lacks_room = matches!(reason, Blocked::NoRoom | Blocked::Avoiding { .. });
        let has_reserved = match reason {
            // The wait is short, and what has drained meanwhile would be lost.
            Blocked::Locality { .. } if may_reserve => false,
            // It may be avoiding a host that it would borrow, which its limits do not apply to.
            Blocked::Avoiding { .. } if may_borrow && self.is_at_limit(model, position, now) => {
                self.adjust_reservations(model, position, false, now)
            }
            _ => self.adjust_reservations(model, position, may_reserve && lacks_room, now),
        };

        let app = &model.apps[id];
        let request = &app.requests[&key];
        let blocker = match self.blocker(model, partition, request, reason) {
            Blocker::Nearby if racks_from.is_none() && takes_many_racks(model, request) => {
                Blocker::NewRoom
            }
            blocker => blocker,
        };
        let waits_for_room = lacks_room || blocker == Blocker::Room;
        let group = Group {
            blocker,
            size: request.size.into(),
            may_borrow,
            reserves: may_reserve && waits_for_room && self.could_use_reservation(model, position),
            keeps_maximum: may_reserve
                && blocker.heeds_limits()
                && fits_under_a_maximum(model, app, request),
        };

        let alarm = reason.until().into_iter().chain(racks_from).min();
        let watcher = (id, request.size.memory_mb, key);
        let racks = || request.open_racks().map(|(&rack, _)| PlaceKey::Rack(rack));
        let follows_hosts = model.settings.strict_requests_follow_hosts && request.is_strict();
        if !request.anywhere.relax && (blocker == Blocker::Nearby || follows_hosts) {
            let hosts = request.hosts.keys().copied().map(PlaceKey::Host);
            self.watchers.watch_places(watcher, hosts.chain(racks()));
        } else if blocker == Blocker::Nearby && racks_from.is_none() {
            self.watchers.watch_places(watcher, racks());
        }
        let is_relaxed = request.anywhere.relax;
        let constraint_alarm = request.placement.as_ref().and_then(|placement| {
            self.watchers.watch_tags(order, &placement.rule);
            constraints::next_try(placement, now)
        });
        let window_alarm = (can_starve && waits_for_room).then_some(window_changes);
        let alarm = [alarm, window_alarm, constraint_alarm].into_iter().flatten().min();
        self.index.file(
            place_of(model, app),
            key,
            Some(Slot { partition, group: Some(group) }),
            alarm,
        );
        if reason == Blocked::UserLimit {
            self.index.set_aside(model, (partition, queue), app.user);
        }
        if position.group == Some(group) && !has_reserved {
            self.offers
                .note_refusal(position, reason == Blocked::NoRoom && request.placement.is_none());
        }

        if is_relaxed && blocker == Blocker::Nearby {
            let hosts = model.apps.take_unwatched_hosts(id, key);
            self.watchers.watch_places(watcher, hosts.map(PlaceKey::Host));
        }

        let wait = model.apps.wait_mut(id, key);
        (wait.reason, wait.blocked_since) = (Some(reason), Some(blocked_since));
        if let Blocked::Avoiding { .. } = reason {
            wait.avoiding_since = Some(avoiding_since);
            self.avoiding.insert((id, key));
        } else {
            self.avoiding.remove(&(id, key));
        }
        match reason {
            Blocked::Locality { .. } => _ = self.awaiting_locality.insert((id, partition, key)),
            _ => self.stop_awaiting_locality(id, partition, key),
        }
    }

    fn is_at_limit(&self, model: &Model, position: Position, now: Time) -> bool {
        decide::limit_in_the_way(&self.search(model, position, now), position.partition).is_some()
    }

    fn blocker(
        &self,
        model: &Model,
        partition: PartitionKey,
        request: &PendingRequest,
        reason: Blocked,
    ) -> Blocker {
        let has_room = |good| self.books(model).has_room(partition, request.size, good);
        match reason {
            Blocked::MaxCapacity(_) | Blocked::UserLimit => Blocker::Room,
            Blocked::NotActivated | Blocked::Outranked => Blocker::Other,
            Blocked::Locality { partition: there, .. } if there != partition => Blocker::NewRoom,
            Blocked::Locality { .. } => Blocker::Nearby,
            _ if !request.anywhere.relax => Blocker::Nearby,
            Blocked::NoNode => Blocker::Node,
            Blocked::NoRoom if !has_room(false) => Blocker::Room,
            Blocked::Avoiding { .. } if !has_room(true) => Blocker::GoodRoom,
            Blocked::NoRoom | Blocked::Avoiding { .. } => Blocker::NewRoom,
        }
    }
}

/// Whether so many nodes would do that to try it for each costs less than to watch its racks.
fn takes_many_racks(model: &Model, request: &PendingRequest) -> bool {
    let many = (model.cluster.racks().len() / 4).max(8);
    request.anywhere.relax && request.open_racks().nth(many).is_some()
}

/// Whether its queue has a maximum, which it would fit under if only AMs held any of that.
fn fits_under_a_maximum(model: &Model, app: &App, request: &PendingRequest) -> bool {
    let own_am = if app.awaits_am() { request.size } else { Resource::ZERO };
    let usage = model.queues[app.queue].usage(request.partition);
    let (sizes, capacity) = (&model.settings.sizes, model.cluster[request.partition].capacity);
    !sizes.fits(capacity, usage.maximum)
        && sizes.fits(request.size, usage.maximum - (usage.am_used - own_am))
}
