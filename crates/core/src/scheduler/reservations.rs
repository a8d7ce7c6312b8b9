//! Keeps small requests from starving a large one. The first request of a group that does not fit
//! reserves a node with some room, and the requests behind it leave that node alone until enough
//! has drained.

use std::collections::BTreeMap;
use std::time::Duration;

use raddle_types::{AppId, NodeKey, PartitionKey, QueueKey, RequestKey, Resource, Time};

use super::index::{Position, RequestIndex, RequestOrder};
use crate::model::Model;
use crate::model::cluster::Node;
use crate::model::queues::Total;

/// The containers that a reservation waits for may themselves be waiting for the reserved room. So
/// it is lifted for a moment after this long, and again each time its age doubles, which still
/// outlasts any task.
const FIRST_PAUSE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_secs(5);

/// Whether a request that has been blocked since then may reserve now, and when that next changes.
pub fn reservation_window(since: Time, now: Time) -> (bool, Time) {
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

#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub queue: QueueKey,
    pub order: RequestOrder,
    partition: PartitionKey,
    size: Resource,
}

/// A node has at most one, and so has a request. It keeps the queues' reserved totals.
#[derive(Default)]
pub struct Reservations {
    by_node: BTreeMap<NodeKey, Reservation>,
    by_request: BTreeMap<(AppId, RequestKey), NodeKey>,
}

impl Reservations {
    #[inline]
    pub fn holder(&self, node: NodeKey) -> Option<Reservation> {
        self.by_node.get(&node).copied()
    }

    #[inline]
    pub fn node_of(&self, id: AppId, key: RequestKey) -> Option<NodeKey> {
        self.by_request.get(&(id, key)).copied()
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.by_node.keys().copied()
    }

    /// A reservation binds only the requests that would be served after its holder.
    #[inline]
    pub fn binds(&self, model: &Model, node: &Node, position: Position) -> bool {
        match self.by_node.get(&node.key) {
            None => false,
            Some(_) if position.partition != node.partition => true,
            Some(holder) if position.queue == holder.queue => holder.order < position.order,
            Some(holder) => model.limits(node.partition).is_ahead(holder.queue, position.queue),
        }
    }

    /// Moves a request's reservation to a node, or with `None` drops it. Returns the node that it
    /// no longer holds. Another request's reservation on the new node is lost.
    #[must_use = "the freed node must be offered"]
    pub fn set(
        &mut self,
        model: &mut Model,
        position: Position,
        node: Option<NodeKey>,
    ) -> Option<NodeKey> {
        let Position { partition, queue, order, .. } = position;
        let before = self.node_of(order.app(), order.key);
        if before == node {
            return None;
        }
        for node in before.into_iter().chain(node) {
            if let Some(Reservation { queue, order, partition, size }) = self.by_node.remove(&node)
            {
                self.by_request.remove(&(order.app(), order.key));
                model.queues.count_reservation(queue, partition, size, false);
            }
        }
        if let Some(node) = node {
            let size = model.apps[order.app()].requests[&order.key].size;
            self.by_node.insert(node, Reservation { queue, order, partition, size });
            self.by_request.insert((order.app(), order.key), node);
            model.queues.count_reservation(queue, partition, size, true);
        }
        before
    }

    pub fn check_invariants(&self, model: &Model, index: &RequestIndex) {
        assert_eq!(self.by_node.len(), self.by_request.len());
        for (&node, Reservation { order, .. }) in &self.by_node {
            let filed = index.position(order.app(), order.key).filter(|at| at.group.is_some());
            assert_eq!(filed.map(|at| at.order), Some(*order), "no blocked request holds {node:?}");
            assert_eq!(self.node_of(order.app(), order.key), Some(node));
        }
        for queue in model.queues.keys() {
            for (partition, _) in model.cluster.partitions().iter() {
                let mut total = Total::ZERO;
                for held in self.by_node.values() {
                    if held.partition == partition
                        && model.queues[held.queue].lineage.contains(&queue)
                    {
                        total.add(held.size, 1);
                    }
                }
                assert_eq!(model.queues[queue].usage(partition).reserved, total);
            }
        }
    }
}
