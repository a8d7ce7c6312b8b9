//! Keeps small asks from starving a large one. The first ask of a line that does not fit claims a
//! node with some room, and asks behind it leave that node alone until enough has drained.

use std::time::Duration;

use raddle_types::{Resource, Time};

use super::lines::{Spot, Ticket};
use crate::Core;
use crate::cluster::node::Node;
use crate::keys::{NodeKey, QueueKey};

/// What a claim waits for may itself be waiting for the claimed room. So a claim is lifted for a
/// moment after this long, and again each time its age doubles, which still outlasts any task.
const FIRST_PAUSE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reservation {
    pub queue: QueueKey,
    pub ticket: Ticket,
}

/// Whether an ask blocked since then may claim room now, and when that next changes.
pub(super) fn claim_window(since: Time, now: Time) -> (bool, Time) {
    let mut pause_at = FIRST_PAUSE;
    while since + (pause_at + PAUSE) <= now {
        pause_at *= 2;
    }
    if now < since + pause_at {
        (true, since + pause_at)
    } else {
        (false, since + (pause_at + PAUSE))
    }
}

impl Core {
    /// A reservation binds only those who would be served after its holder.
    pub(crate) fn is_reserved_against(&self, node: NodeKey, spot: Spot) -> bool {
        self.reservations.get(&node).is_some_and(|holder| {
            let partition = self.cluster[node].partition;
            if spot.partition != partition {
                true
            } else if spot.queue == holder.queue {
                holder.ticket < spot.ticket
            } else {
                self.is_ahead(holder.queue, spot.queue, partition)
            }
        })
    }

    /// AMs stay for as long as their applications do, so their room is not worth waiting for.
    pub(crate) fn could_drain_to(&self, node: &Node, size: Resource) -> bool {
        let held = node.containers.iter().filter_map(|id| self.containers.get(id));
        let masters = held
            .filter(|container| container.is_master)
            .map(|container| container.shape.size)
            .sum();
        self.settings.sizes.fits(size, node.capacity - masters)
    }

    /// How much is free on the node that an ask has reserved.
    pub(super) fn reserved_mb(&self, ticket: Ticket) -> u64 {
        let node = self
            .apps
            .get(&ticket.turn.app)
            .and_then(|app| app.work.asks.get(&ticket.ask)?.reserved);
        node.map_or(0, |node| self.cluster[node].free().memory_mb)
    }

    /// As queues' use shifts, so does whom a reservation binds.
    pub(crate) fn offer_reserved_nodes(&mut self) {
        self.reservations
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|node| self.offer_room(node));
    }

    /// Moves an ask's claim to a node, or with `None` drops it.
    pub(crate) fn reserve(&mut self, Spot { queue, ticket, .. }: Spot, node: Option<NodeKey>) {
        let Some(ask) = self.ask_mut(ticket) else { return };
        let before = std::mem::replace(&mut ask.reserved, node);
        if before == node {
            return;
        }
        if let Some(before) = before {
            self.reservations.remove(&before);
            self.offer_room(before);
        }
        let ousted =
            node.and_then(|node| self.reservations.insert(node, Reservation { queue, ticket }));
        if let Some(ask) = ousted.and_then(|ousted| self.ask_mut(ousted.ticket)) {
            ask.reserved = None;
        }
    }
}
