//! Asks that hold out for their own hosts or racks. Room elsewhere is nothing to them, so they are
//! woken by place instead of being tried at every offer.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::AppId;

use super::asks::{AskKey, Level};
use super::lines::Ticket;
use super::search::Wait;
use crate::Core;
use crate::keys::{HostKey, NodeKey, RackKey};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Host(HostKey),
    Rack(RackKey),
}

/// An entry may outlive its wait. That costs at most one needless try.
#[derive(Default)]
pub(crate) struct Watchers {
    by_place: BTreeMap<Place, BTreeSet<(AppId, AskKey)>>,
    /// The places that have gained room, and whose watchers have not been told.
    gained: Vec<Place>,
}

impl Core {
    /// For an ask that is kept from `held_at`, and has no room at the levels closer than that.
    pub(super) fn watch(&mut self, Ticket { turn, ask: key }: Ticket, held_at: Level) {
        let Some(ask) = self.apps.get(&turn.app).and_then(|app| app.work.asks.get(&key)) else {
            return;
        };
        let hosts = ask.hosts.keys().filter_map(|name| self.cluster.hosts.find(name));
        let racks = ask.open_racks().filter(|_| held_at == Level::Anywhere);
        let racks = racks.filter_map(|(name, _)| self.cluster.racks.find(name));
        for place in hosts.map(Place::Host).chain(racks.map(Place::Rack)) {
            self.lines.watchers.by_place.entry(place).or_default().insert((turn.app, key));
        }
    }

    pub(super) fn note_room_for_watchers(&mut self, node: NodeKey) {
        let (node, Watchers { by_place, gained }) = (&self.cluster[node], &mut self.lines.watchers);
        let places = [Place::Host(node.host), Place::Rack(node.rack)];
        gained.extend(places.into_iter().filter(|place| by_place.contains_key(place)));
    }

    pub(super) fn wake_watchers(&mut self) {
        while let Some(place) = self.lines.watchers.gained.pop() {
            for (app, key) in self.lines.watchers.by_place.remove(&place).unwrap_or_default() {
                if self.holds_out(app, key) {
                    self.wake(app, key);
                }
            }
        }
    }

    pub(crate) fn forget_past_watchers(&mut self) {
        let mut by_place = std::mem::take(&mut self.lines.watchers.by_place);
        by_place.retain(|_, asks| {
            asks.retain(|&(app, key)| self.holds_out(app, key));
            !asks.is_empty()
        });
        self.lines.watchers.by_place = by_place;
    }

    fn holds_out(&self, app: AppId, key: AskKey) -> bool {
        let ask = self.apps.get(&app).and_then(|app| app.work.asks.get(&key));
        ask.is_some_and(|ask| ask.spot.is_some() && matches!(ask.wait, Some(Wait::Locality { .. })))
    }
}
