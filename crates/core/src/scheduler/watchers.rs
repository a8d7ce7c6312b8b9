//! Blocked requests that wait for something particular: room on their own hosts or racks, or a
//! change in the count of a tag. They are woken by that, and not tried at every offer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use raddle_types::{AppId, HostKey, RackKey, RequestKey};
use rustc_hash::FxHashMap;

use super::index::RequestOrder;
use crate::api::Constraint;
use crate::model::Model;
use crate::model::allocations::{Direction, TagMove};
use crate::model::apps::{Blocked, Locality, PendingRequest};
use crate::model::cluster::{Cluster, Node};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Host(HostKey),
    Rack(RackKey),
}

type Requests = BTreeSet<(AppId, RequestKey)>;

/// An entry may outlive its wait, until the next sweep. That costs at most one needless try.
#[derive(Default)]
pub struct Watchers {
    by_place: BTreeMap<Place, Requests>,
    /// The watched places that have gained room.
    with_room: Vec<Place>,
    /// Their watchers, on the way to being woken.
    due: Requests,
    by_tag: FxHashMap<TagMove, Requests>,
}

impl Watchers {
    /// For a request that found room only at `too_far`, and will not yet take it.
    pub fn watch_places(
        &mut self,
        cluster: &Cluster,
        order: RequestOrder,
        request: &PendingRequest,
        too_far: Locality,
    ) {
        let hosts = request.hosts.keys().filter_map(|name| cluster.hosts().find(name));
        let racks = request.open_racks().filter(|_| too_far == Locality::Anywhere);
        let racks = racks.filter_map(|(name, _)| cluster.racks().find(name));
        for place in hosts.map(Place::Host).chain(racks.map(Place::Rack)) {
            self.by_place.entry(place).or_default().insert((order.app(), order.key));
        }
    }

    pub fn note_room(&mut self, node: &Node) {
        let places = [Place::Host(node.host), Place::Rack(node.rack)];
        self.with_room.extend(places.into_iter().filter(|place| self.by_place.contains_key(place)));
    }

    #[inline]
    pub fn next_with_room_nearby(&mut self, model: &Model) -> Option<(AppId, RequestKey)> {
        while let Some(place) = self.with_room.pop() {
            let watching = self.by_place.remove(&place).unwrap_or_default();
            self.due.extend(watching.into_iter().filter(|request| awaits_locality(model, request)));
        }
        self.due.pop_first()
    }

    /// Has a request tried again when a count that its constraint depends on moves its way.
    pub fn watch_tags(&mut self, order: RequestOrder, rule: &Constraint) {
        rule.walk(1, Duration::ZERO, &mut |rule, _| {
            let Constraint::Count { tag, whose, least, most, .. } = rule else { return };
            for (helps, direction) in
                [(*least > 0, Direction::Up), (*most < u32::MAX, Direction::Down)]
            {
                if helps {
                    let moved = TagMove::new(tag, whose, order.app(), direction);
                    self.by_tag.entry(moved).or_default().insert((order.app(), order.key));
                }
            }
        });
    }

    pub fn take_watching(&mut self, moved: &TagMove) -> Requests {
        self.by_tag.remove(moved).unwrap_or_default()
    }

    pub fn drop_stale(&mut self, model: &Model) {
        self.by_place.retain(|_, requests| {
            requests.retain(|request| awaits_locality(model, request));
            !requests.is_empty()
        });
        self.by_tag.retain(|_, requests| {
            requests.retain(|request| unmet(model, request).is_some());
            !requests.is_empty()
        });
    }
}

fn unmet<'a>(model: &'a Model, &(id, key): &(AppId, RequestKey)) -> Option<&'a PendingRequest> {
    model.apps.find_request(id, key).filter(|request| request.wanted() > 0)
}

fn awaits_locality(model: &Model, request: &(AppId, RequestKey)) -> bool {
    let reason = unmet(model, request).and_then(|request| request.wait.reason);
    matches!(reason, Some(Blocked::Locality { .. }))
}
