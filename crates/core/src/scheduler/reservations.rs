//! Keeps small requests from starving large ones. A request that does not fit reserves nodes with
//! some room, and the requests behind it leave those nodes alone until enough has drained.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fixedbitset::FixedBitSet;
use raddle_types::{AppId, NodeKey, RequestKey, Resource, Time, UserKey};
use rustc_hash::FxHashMap;

use super::index::{LeafKey, Position, RequestIndex, RequestOrder, Size};
use crate::model::Model;
use crate::model::cluster::Node;
use crate::model::queues::Total;

/// The containers that a reservation waits for may themselves be waiting for the reserved room. So
/// it is lifted for a moment after this long, and again each time its age doubles, which still
/// outlasts any task.
pub const FIRST_PAUSE: Duration = Duration::from_secs(300);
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
    pub app: AppId,
    pub key: RequestKey,
    pub size: Size,
    /// What the node had free when it was last looked at.
    pub free_mb: u64,
    leaf: LeafKey,
    user: UserKey,
}

/// A node has at most one, and a request at most one for each container that it wants. It keeps the
/// queues' reserved totals.
#[derive(Default)]
pub struct Reservations {
    nodes: FixedBitSet,
    by_node: FxHashMap<NodeKey, Reservation>,
    by_request: BTreeMap<(AppId, RequestKey), BTreeSet<NodeKey>>,
    /// Within a leaf and a size, the node with the least room comes first.
    by_size: BTreeSet<(LeafKey, Size, u64, NodeKey)>,
    by_user: FxHashMap<(LeafKey, UserKey), Resource>,
    next_in_turn: usize,
}

impl Reservations {
    #[inline]
    pub fn nodes(&self) -> &FixedBitSet {
        &self.nodes
    }

    #[inline]
    pub fn holder(&self, node: NodeKey) -> Option<Reservation> {
        self.nodes.contains(node.index()).then(|| self.by_node[&node])
    }

    #[inline]
    pub fn of(&self, id: AppId, key: RequestKey) -> &BTreeSet<NodeKey> {
        static NONE: BTreeSet<NodeKey> = BTreeSet::new();
        self.by_request.get(&(id, key)).unwrap_or(&NONE)
    }

    pub fn of_app(&self, id: AppId) -> impl Iterator<Item = NodeKey> {
        let from = self.by_request.range((id, RequestKey::LEAST)..);
        from.take_while(move |((app, _), _)| *app == id).flat_map(|(_, nodes)| nodes).copied()
    }

    /// Some of the reserved nodes. Each call goes on from the last.
    pub fn next_in_turn(&mut self, count: usize) -> Vec<NodeKey> {
        let later = self.nodes.ones().filter(|&node| node >= self.next_in_turn);
        let nodes =
            Vec::from_iter(later.chain(self.nodes.ones()).take(count.min(self.by_node.len())));
        self.next_in_turn = nodes.last().map_or(0, |last| last + 1);
        nodes.into_iter().map(NodeKey::from).collect()
    }

    pub fn of_user(&self, leaf: LeafKey, user: UserKey) -> Resource {
        self.by_user.get(&(leaf, user)).copied().unwrap_or_default()
    }

    /// From the one that is furthest from having room.
    pub fn of_size(
        &self,
        leaf: LeafKey,
        size: Size,
    ) -> impl Iterator<Item = (NodeKey, Reservation)> {
        let from = self.by_size.range((leaf, size, 0, NodeKey(0))..);
        from.take_while(move |it| (it.0, it.1) == (leaf, size))
            .map(|it| (it.3, self.by_node[&it.3]))
    }

    pub fn poorest(&self, leaf: LeafKey, size: Size) -> Option<(NodeKey, Reservation)> {
        self.of_size(leaf, size).next()
    }

    /// A reservation binds only the requests that would be served after its holder.
    #[inline]
    pub fn binds(
        &self,
        model: &Model,
        index: &RequestIndex,
        node: &Node,
        position: Position,
    ) -> bool {
        let Some(held) = self.holder(node.key) else { return false };
        if position.partition != held.leaf.0 {
            true
        } else if position.queue == held.leaf.1 {
            held.order(index) < position.order
        } else {
            model.limits(node.partition).is_ahead(held.leaf.1, position.queue)
        }
    }

    /// The room on a node that its holder does not need, such as memory while it waits for a GPU.
    pub fn spare(&self, node: &Node) -> Resource {
        node.free() - self.holder(node.key).map_or(Resource::ZERO, |held| held.size.into())
    }

    /// The node must not be reserved.
    pub fn add(&mut self, model: &mut Model, position: Position, node: NodeKey) {
        let (app, key) = (&model.apps[position.order.app()], position.order.key);
        let (leaf, size) = ((position.partition, position.queue), app.requests[&key].size);
        let free_mb = model.cluster[node].free().memory_mb;
        let held =
            Reservation { app: app.id(), key, size: size.into(), free_mb, leaf, user: app.user };
        assert!(self.by_node.insert(node, held).is_none(), "{node:?} is reserved twice");
        self.nodes.grow_and_insert(node.index());
        self.by_request.entry((held.app, key)).or_default().insert(node);
        self.by_size.insert((leaf, held.size, free_mb, node));
        *self.by_user.entry((leaf, held.user)).or_default() += size;
        model.queues.count_reservation(position.queue, position.partition, size, true);
    }

    pub fn remove(&mut self, model: &mut Model, node: NodeKey) -> Reservation {
        let held @ Reservation { app, key, size, free_mb, leaf, user } =
            self.by_node.remove(&node).expect("the node is reserved");
        self.nodes.remove(node.index());
        let nodes = self.by_request.entry((app, key)).or_default();
        nodes.remove(&node);
        if nodes.is_empty() {
            self.by_request.remove(&(app, key));
        }
        self.by_size.remove(&(leaf, size, free_mb, node));
        match self.of_user(leaf, user) - size.into() {
            Resource::ZERO => self.by_user.remove(&(leaf, user)),
            left => self.by_user.insert((leaf, user), left),
        };
        model.queues.count_reservation(leaf.1, leaf.0, size.into(), false);
        held
    }

    /// Call when a reserved node's room has changed. Returns its holder's leaf if that is news.
    pub fn note_room(&mut self, node: &Node) -> Option<LeafKey> {
        let free_mb = node.free().memory_mb;
        let held = self.by_node.get_mut(&node.key).filter(|held| held.free_mb != free_mb)?;
        self.by_size.remove(&(held.leaf, held.size, held.free_mb, node.key));
        held.free_mb = free_mb;
        self.by_size.insert((held.leaf, held.size, free_mb, node.key));
        Some(held.leaf)
    }

    pub fn check_invariants(&self, model: &Model, index: &RequestIndex) {
        let counts = [self.nodes.count_ones(..), self.by_size.len()];
        assert_eq!(counts, [self.by_node.len(); 2]);
        for (&(app, key), nodes) in &self.by_request {
            let Position { partition, queue, .. } = index.position(app, key).expect("it is filed");
            let request = &model.apps[app].requests[&key];
            assert!(nodes.len() <= request.wanted() as usize, "{app} has reserved too much");
            for held in nodes.iter().map(|node| self.by_node[node]) {
                assert_eq!((held.app, held.key), (app, key));
                assert_eq!((held.leaf, held.size), ((partition, queue), request.size.into()));
            }
        }
        for queue in model.queues.keys() {
            for (partition, _) in model.cluster.partitions().iter() {
                let mut total = Total::ZERO;
                for held in self.by_node.values() {
                    if held.leaf.0 == partition
                        && model.queues[held.leaf.1].lineage.contains(&queue)
                    {
                        total.add(held.size.into(), 1);
                    }
                }
                assert_eq!(model.queues[queue].usage(partition).reserved, total);
            }
        }
    }
}

impl Reservation {
    pub fn leaf(&self) -> LeafKey {
        self.leaf
    }

    pub fn order(&self, index: &RequestIndex) -> RequestOrder {
        let app_order = index.place(self.app).expect("a holder is filed").order;
        RequestOrder { app_order, key: self.key }
    }
}
