//! Which request is tried next: down the queue tree to the neediest leaf that has a request worth
//! trying, and then the first such request in that leaf.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use raddle_types::{NodeKey, PartitionKey, QueueKey, Resource};

use super::index::{
    BlockedGroup, Blocker, GroupKey, LeafRequests, Position, RequestIndex, RequestOrder,
};
use super::reservations::Reservations;
use crate::model::Model;
use crate::model::cluster::Node;

/// Each node that gains room starts a round, in which every blocked request that might fit is
/// tried once.
#[derive(Default)]
pub struct Rounds {
    number: u64,
    /// The nodes that have gained room since the scheduler was last idle.
    offered: BTreeSet<NodeKey>,
    /// The partitions in which any leaf may now have a request worth trying.
    to_revisit: Vec<PartitionKey>,
    to_visit: QueuesToVisit,
}

impl Rounds {
    pub fn revisit(&mut self, partition: PartitionKey) {
        if !self.to_revisit.contains(&partition) {
            self.to_revisit.push(partition);
        }
    }

    pub fn offer(&mut self, node: &Node, may_be_borrowed: bool) {
        self.offered.insert(node.key);
        self.number += 1;
        self.revisit(node.partition);
        if may_be_borrowed {
            self.revisit(PartitionKey::DEFAULT);
        }
    }

    pub fn withdraw(&mut self, node: NodeKey) {
        self.offered.remove(&node);
    }

    /// Labelled partitions go first, so that their own work comes before any that would borrow.
    pub fn next(
        &mut self,
        index: &mut RequestIndex,
        reservations: &Reservations,
        model: &Model,
    ) -> Option<Position> {
        let Self { number, offered, to_revisit, to_visit } = self;
        while let Some((partition, queue)) = index.take_changed_leaf() {
            to_visit.add(partition, &model.queues[queue].lineage);
        }
        let survey = |partition| Survey {
            model,
            reservations,
            partition,
            round: *number,
            offers: LazyCell::new({
                let offered = &*offered;
                move || Offers::new(model, reservations, offered, partition)
            }),
        };
        while let Some(partition) = to_revisit.pop() {
            let survey = survey(partition);
            for (queue, leaf) in index.leaves_in(partition) {
                if survey.first_in(queue, leaf).is_some() {
                    to_visit.add(partition, &model.queues[queue].lineage);
                }
            }
        }
        while let Some(partition) = to_visit.last_partition() {
            let survey = survey(partition);
            while let Some(queue) = to_visit.neediest_leaf(model, partition) {
                let leaf = index.leaf(partition, queue);
                if let Some((order, group)) = leaf.and_then(|leaf| survey.first_in(queue, leaf)) {
                    let position = match group {
                        None => Position { partition, queue, order, group, alarm: None },
                        Some(_) => index.position(order.app(), order.key).expect("it is filed"),
                    };
                    index.mark_tried(position, *number);
                    return Some(position);
                }
                to_visit.remove(model, partition, queue);
            }
        }
        offered.clear();
        None
    }
}

/// The part of the queue tree that leads to leaves which may have a request worth trying. A leaf
/// that turns out to have none is taken out, and is not looked at again until something changes.
#[derive(Default)]
struct QueuesToVisit(BTreeMap<(PartitionKey, QueueKey), Vec<QueueKey>>);

impl QueuesToVisit {
    fn add(&mut self, partition: PartitionKey, lineage: &[QueueKey]) {
        for pair in lineage.windows(2).rev() {
            let children = self.0.entry((partition, pair[0])).or_default();
            if children.contains(&pair[1]) {
                return;
            }
            children.push(pair[1]);
        }
    }

    fn remove(&mut self, model: &Model, partition: PartitionKey, leaf: QueueKey) {
        for pair in model.queues[leaf].lineage.windows(2).rev() {
            let children = self.0.get_mut(&(partition, pair[0])).expect("the leaf was added");
            children.retain(|&child| child != pair[1]);
            if !children.is_empty() {
                return;
            }
            self.0.remove(&(partition, pair[0]));
            // A refresh has removed its children, and it may now have requests of its own.
            if model.queues[pair[0]].is_leaf() {
                return;
            }
        }
    }

    fn last_partition(&self) -> Option<PartitionKey> {
        self.0.last_key_value().map(|(&(partition, _), _)| partition)
    }

    fn neediest_leaf(&self, model: &Model, partition: PartitionKey) -> Option<QueueKey> {
        let (mut queue, limits) = (QueueKey::ROOT, model.limits(partition));
        while let Some(children) = self.0.get(&(partition, queue)) {
            queue = limits.first_among(queue, children);
        }
        (queue != QueueKey::ROOT).then_some(queue)
    }
}

/// The most that any one offered node has free.
#[derive(Default)]
struct Offers {
    /// Among the partition's nodes that are not reserved.
    open: Resource,
    /// Among the unreserved nodes of other partitions that may be borrowed from.
    borrowed: Resource,
    /// Among the partition's nodes that each queue has reserved.
    reserved: BTreeMap<QueueKey, Resource>,
}

impl Offers {
    fn new(
        model: &Model,
        reservations: &Reservations,
        offered: &BTreeSet<NodeKey>,
        partition: PartitionKey,
    ) -> Self {
        let (mut offers, sizes) = (Self::default(), model.settings.sizes);
        for node in offered.iter().map(|&key| &model.cluster[key]) {
            if !sizes.fits(sizes.minimum, node.free()) {
                continue;
            }
            let most = match (node.partition == partition, reservations.holder(node.key)) {
                (true, None) => &mut offers.open,
                (true, Some(holder)) => offers.reserved.entry(holder.queue).or_default(),
                (false, None) if model.cluster[node.partition].shared => &mut offers.borrowed,
                (false, _) => continue,
            };
            *most = most.max_each(node.free());
        }
        offers
    }
}

/// Finds the requests that are worth trying in one partition.
struct Survey<'a, F> {
    model: &'a Model,
    reservations: &'a Reservations,
    partition: PartitionKey,
    round: u64,
    offers: LazyCell<Offers, F>,
}

impl<F: FnOnce() -> Offers> Survey<'_, F> {
    fn first_in(
        &self,
        queue: QueueKey,
        leaf: &LeafRequests,
    ) -> Option<(RequestOrder, Option<GroupKey>)> {
        let mut first = leaf.ready.first().map(|&order| (order, None));
        for (&key, group) in &leaf.blocked {
            let comes_first = |order: &RequestOrder| first.is_none_or(|(best, _)| *order < best);
            if group.requests.first().is_some_and(comes_first)
                && let Some(order) = self.next_in_group(queue, leaf, key, group).filter(comes_first)
            {
                first = Some((order, Some(key)));
            }
        }
        first
    }

    fn next_in_group(
        &self,
        queue: QueueKey,
        leaf: &LeafRequests,
        key: GroupKey,
        group: &BlockedGroup,
    ) -> Option<RequestOrder> {
        let Self { model, offers, .. } = self;
        let (first, size, sizes) = (*group.requests.first()?, key.size(), &model.settings.sizes);
        let limits = model.limits(self.partition);
        let tried =
            group.last_tried.filter(|&(round, _)| round == self.round).map(|(_, order)| order);
        let first_is_unblocked = match key.blocker {
            Blocker::MaxCapacity { .. } => limits
                .maximum_in_the_way(queue, size + leaf.reserved_under_maximum(first))
                .is_none(),
            Blocker::UserLimit(user) => !limits.is_over_user_limit(queue, user),
            // If an offered node has more free memory than the one it reserved, the reservation can move.
            Blocker::Room => {
                tried.is_none()
                    && offers.open != Resource::ZERO
                    && self.free_mb_reserved_by(first) < offers.open.memory_mb
            }
            Blocker::Nearby | Blocker::Other => false,
        };
        if first_is_unblocked {
            return Some(first);
        }

        let fits_reserved = |(&holder, &free): (&QueueKey, &Resource)| {
            sizes.fits(size, free) && !limits.is_ahead(holder, queue)
        };
        let fits_here = key.blocker == Blocker::Room
            && (sizes.fits(size, offers.open) || offers.reserved.iter().any(fits_reserved));
        let fits_borrowed = || {
            key.may_borrow
                && model.cluster.partitions().iter().any(|(_, partition)| partition.shared)
                && sizes.fits(size, offers.borrowed)
        };
        if !fits_here && !fits_borrowed() {
            return None;
        }
        let untried = (tried.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        group.requests.range(untried).next().copied()
    }

    fn free_mb_reserved_by(&self, order: RequestOrder) -> u64 {
        let node = self.reservations.node_of(order.app(), order.key);
        node.map_or(0, |node| self.model.cluster[node].free().memory_mb)
    }
}
