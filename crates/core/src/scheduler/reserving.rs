//! How many nodes a request reserves.
//!
//! In each queue, one request of each size may reserve a node. Beyond that, requests reserve as much
//! as their queue is short of its guarantee, so that it gets its share back in one turnover of the
//! containers in its way.

use std::cell::LazyCell;

use raddle_types::{AppId, NodeKey, RequestKey, Time};

use super::index::Position;
use super::reservations::{FIRST_PAUSE, Reservation};
use super::{Scheduler, decide};
use crate::model::Model;
use crate::model::cluster::Node;

/// The rest come with later offers.
const MOST_IN_ONE_TRY: usize = 32;
const REVIEWED_AT_ONCE: usize = 64;

impl Scheduler {
    /// For a request that has just been blocked. Returns whether it has reserved a node.
    pub(super) fn adjust_reservations(
        &mut self,
        model: &mut Model,
        position: Position,
        may_reserve: bool,
        now: Time,
    ) -> bool {
        let (id, key) = (position.order.app(), position.order.key);
        if !may_reserve {
            self.release_all_but(model, id, key, 0);
            return false;
        }
        // Its own node has room, and it has turned that down.
        if let Some(node) = self.offers.reserved_on_offer()
            && self.reservations.of(id, key).contains(&node)
            && model
                .settings
                .sizes
                .fits(model.apps[id].requests[&key].size, model.cluster[node].free())
        {
            self.release(model, node);
            return false;
        }
        let mut reserved = 0;
        while reserved < MOST_IN_ONE_TRY {
            let leaf = (position.partition, position.queue);
            let size = model.apps[id].requests[&key].size.into();
            let is_behind = |(_, it): (_, Reservation)| position.order < it.order(&self.index);
            let leads = LazyCell::new(|| self.reservations.of_size(leaf, size).all(is_behind));
            let is_short = || model.limits(leaf.0).is_short(leaf.1);
            let may_add = self.could_use_reservation(model, position)
                && ((is_short() && self.user_has_room(model, position)) || *leads);
            let poorest = self
                .reservations
                .poorest(leaf, size)
                .filter(|(_, it)| (it.app, it.key) == (id, key));
            if !may_add && poorest.is_none() {
                break;
            }
            // One node may stand idle on the chance that old containers end, but not many.
            let has_waited_since = (model.apps[id].requests[&key].wait.blocked_since)
                .filter(|&since| now >= since + FIRST_PAUSE)
                .filter(
                    |_| if may_add { !*leads } else { self.reservations.of(id, key).len() > 1 },
                );
            let search = self.search(model, position, now);
            let Some(node) = search.node_to_reserve(has_waited_since) else { break };
            match poorest.filter(|_| !may_add) {
                Some((_, held)) if held.free_mb >= model.cluster[node].free().memory_mb => break,
                Some((left, _)) => self.release(model, left),
                None => {}
            }
            if self.reservations.holder(node).is_some() {
                let displaced = self.reservations.remove(model, node);
                self.index.note_change(displaced.leaf());
                self.wake(model, displaced.app, displaced.key);
            }
            self.reservations.add(model, position, node);
            self.offers.withdraw(node);
            self.index.note_change(leaf);
            reserved += 1;
            if !may_add {
                break;
            }
        }
        reserved > 0
    }

    pub(super) fn could_use_reservation(&self, model: &Model, position: Position) -> bool {
        let (id, key) = (position.order.app(), position.order.key);
        let held = self.reservations.of(id, key).len();
        held == 0
            || (held < model.apps[id].requests[&key].wanted() as usize
                && self.user_has_room(model, position))
    }

    fn user_has_room(&self, model: &Model, position: Position) -> bool {
        let user = model.apps[position.order.app()].user;
        self.books(model).user_has_room((position.partition, position.queue), user)
    }

    /// For a request that has changed, or has had a grant.
    #[inline]
    pub(super) fn trim_reservations(&mut self, model: &mut Model, id: AppId, key: RequestKey) {
        let nodes = self.reservations.of(id, key);
        let Some(held) = nodes.first().and_then(|&node| self.reservations.holder(node)) else {
            return;
        };
        let (partition, queue) = held.leaf();
        let request = model
            .apps
            .find_request(id, key)
            .filter(|it| (it.partition, it.size.into()) == (partition, held.size));
        // One that is granted elsewhere makes one of its reservations needless.
        let is_over = nodes.len() > 1
            && model.limits(partition).has_reserved_too_much(queue, held.size.into());
        let keep =
            request.map_or(0, |it| it.wanted() as usize).min(nodes.len() - usize::from(is_over));
        self.release_all_but(model, id, key, keep);
    }

    fn release_all_but(&mut self, model: &mut Model, id: AppId, key: RequestKey, keep: usize) {
        while let nodes = self.reservations.of(id, key)
            && nodes.len() > keep
        {
            let some = nodes.iter().copied().take(MOST_IN_ONE_TRY);
            let poorest = some.min_by_key(|&node| model.cluster[node].free().memory_mb);
            self.release(model, poorest.expect("there is one"));
        }
    }

    /// For a reservation that its holder gives up.
    pub(super) fn release(&mut self, model: &mut Model, node: NodeKey) {
        let held = self.reservations.remove(model, node);
        self.index.note_change(held.leaf());
        self.offer(model, node);
    }

    /// Ends any reservation of a node, and lets its holder look for another.
    pub(super) fn revoke(&mut self, model: &mut Model, node: NodeKey) {
        if let Some(held) = self.reservations.holder(node) {
            self.release(model, node);
            self.wake(model, held.app, held.key);
        }
    }

    pub(super) fn note_reserved_room(&mut self, node: &Node) {
        if let Some(leaf) = self.reservations.note_room(node) {
            self.index.note_change(leaf);
        }
    }

    /// A reservation binds only the queues that rank behind its holder's. Ranks change with usage,
    /// and so do limits and standings, without any of that waking a holder.
    pub(super) fn review_reservations(&mut self, model: &mut Model, now: Time) {
        for node in self.reservations.next_in_turn(REVIEWED_AT_ONCE) {
            let Some(held) = self.reservations.holder(node) else { continue };
            let holder = self.index.position(held.app, held.key).expect("a holder is filed");
            let search = self.search(model, holder, now);
            if search.is_worth_reserving(&model.cluster[node])
                && decide::limit_in_the_way(&search, holder.partition).is_none()
            {
                self.offer(model, node);
            } else {
                self.revoke(model, node);
            }
        }
    }
}
