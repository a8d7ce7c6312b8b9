//! Where the requests that want a container are filed, by partition and leaf queue.
//!
//! A request is either ready to be tried, or in a group of requests that have the same size and
//! were blocked by the same thing. A group costs nothing until that thing changes.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{
    AppId, MAX_EXTRA_RESOURCES, PartitionKey, QueueKey, RequestKey, Resource, Time, UserKey,
};
use rustc_hash::FxHashMap;

use crate::model::queues::AppOrder;

/// A request's place in its leaf queue. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestOrder {
    pub app_order: AppOrder,
    pub key: RequestKey,
}

impl RequestOrder {
    pub fn app(self) -> AppId {
        self.app_order.app
    }
}

/// What must change before a blocked request is worth another try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// Some node gains room.
    Room,
    /// It would fit under its queue's maximum. If it `reserves`, later requests leave room for it.
    MaxCapacity {
        reserves: bool,
    },
    UserLimit(UserKey),
    /// One of its own hosts or racks gains room.
    Nearby,
    /// No room can help: only a change of nodes, labels, standings, queues or its own application.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub blocker: Blocker,
    amounts: [u64; 2 + MAX_EXTRA_RESOURCES],
    pub may_borrow: bool,
}

impl GroupKey {
    pub fn new(blocker: Blocker, size: Resource, may_borrow: bool) -> Self {
        Self { blocker, amounts: size.amounts(), may_borrow }
    }

    pub fn size(&self) -> Resource {
        Resource::from_amounts(self.amounts)
    }
}

/// Where one request is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub partition: PartitionKey,
    pub queue: QueueKey,
    pub order: RequestOrder,
    /// `None` when it is ready.
    pub group: Option<GroupKey>,
    /// When it becomes ready even if nothing changes.
    pub alarm: Option<Time>,
}

#[derive(Default)]
pub struct BlockedGroup {
    pub requests: BTreeSet<RequestOrder>,
    /// The last request that was tried, and in which round of offers.
    pub last_tried: Option<(u64, RequestOrder)>,
}

/// The requests of one leaf queue in one partition.
#[derive(Default)]
pub struct LeafRequests {
    pub ready: BTreeSet<RequestOrder>,
    pub blocked: BTreeMap<GroupKey, BlockedGroup>,
}

impl LeafRequests {
    /// The size of the first request that reserves room under the queue's maximum, if that request
    /// is ahead of `order`.
    pub fn reserved_under_maximum(&self, order: RequestOrder) -> Resource {
        let groups = self.blocked.iter();
        let reserving =
            groups.filter(|(key, _)| key.blocker == Blocker::MaxCapacity { reserves: true });
        match reserving.map(|(key, group)| (group.requests.first(), key)).min() {
            Some((Some(&first), key)) if first < order => key.size(),
            _ => Resource::ZERO,
        }
    }
}

#[derive(Default)]
pub struct RequestIndex {
    positions: FxHashMap<(AppId, RequestKey), Position>,
    leaves: BTreeMap<(PartitionKey, QueueKey), LeafRequests>,
    alarms: BTreeSet<(Time, AppId, RequestKey)>,
    /// The leaves whose requests have moved since [`Self::take_changed_leaf`].
    changed_leaves: Vec<(PartitionKey, QueueKey)>,
}

impl RequestIndex {
    #[inline]
    pub fn position(&self, id: AppId, key: RequestKey) -> Option<Position> {
        self.positions.get(&(id, key)).copied()
    }

    pub fn leaf(&self, partition: PartitionKey, queue: QueueKey) -> Option<&LeafRequests> {
        self.leaves.get(&(partition, queue))
    }

    pub fn leaves_in(
        &self,
        partition: PartitionKey,
    ) -> impl Iterator<Item = (QueueKey, &LeafRequests)> {
        let leaves = self.leaves.range((partition, QueueKey(0))..=(partition, QueueKey(u32::MAX)));
        leaves.map(|(&(_, queue), leaf)| (queue, leaf))
    }

    pub fn next_alarm(&self) -> Option<(Time, AppId, RequestKey)> {
        self.alarms.first().copied()
    }

    /// Whether no request in a group is ahead of the one at this position.
    pub fn would_lead(&self, position: Position, group: GroupKey) -> bool {
        let first = self.group(position, group).and_then(|group| group.requests.first());
        first.is_none_or(|&first| position.order <= first)
    }

    fn group(&self, position: Position, key: GroupKey) -> Option<&BlockedGroup> {
        self.leaf(position.partition, position.queue)?.blocked.get(&key)
    }

    pub fn take_changed_leaf(&mut self) -> Option<(PartitionKey, QueueKey)> {
        self.changed_leaves.pop()
    }

    /// Notes that a blocked request is being tried in this round of offers.
    pub fn mark_tried(&mut self, position: Position, round: u64) {
        if let Some(key) = position.group {
            let group = self.leaf_mut(position).blocked.get_mut(&key).expect(MISFILED);
            group.last_tried = Some((round, position.order));
        }
    }

    /// Moves one request from its position to another. Either may be none.
    pub fn refile(&mut self, from: Option<Position>, to: Option<Position>) {
        let Some(RequestOrder { app_order, key }) = from.or(to).map(|position| position.order)
        else {
            return;
        };
        let id = app_order.app;
        let before = match to {
            Some(to) => self.positions.insert((id, key), to),
            None => self.positions.remove(&(id, key)),
        };
        assert!(before == from, "{MISFILED}");
        if let Some(at) = from.and_then(|from| from.alarm) {
            self.alarms.remove(&(at, id, key));
        }
        self.alarms.extend(to.and_then(|to| to.alarm).map(|at| (at, id, key)));

        let without_alarm = |position| Position { alarm: None, ..position };
        if from.map(without_alarm) != to.map(without_alarm) {
            // In this order, a group that the request stays in keeps its `last_tried`.
            to.into_iter().for_each(|to| self.insert(to));
            from.into_iter().for_each(|from| self.remove(from));
        }
    }

    fn insert(&mut self, Position { partition, queue, order, group, .. }: Position) {
        self.changed_leaves.push((partition, queue));
        let leaf = self.leaves.entry((partition, queue)).or_default();
        match group {
            None => leaf.ready.insert(order),
            Some(key) => leaf.blocked.entry(key).or_default().requests.insert(order),
        };
    }

    fn remove(&mut self, position @ Position { partition, queue, order, group, .. }: Position) {
        self.changed_leaves.push((partition, queue));
        let leaf = self.leaf_mut(position);
        match group {
            None => assert!(leaf.ready.remove(&order), "{MISFILED}"),
            Some(key) => {
                let requests = &mut leaf.blocked.get_mut(&key).expect(MISFILED).requests;
                assert!(requests.remove(&order), "{MISFILED}");
                if requests.is_empty() {
                    leaf.blocked.remove(&key);
                }
            }
        }
        if leaf.ready.is_empty() && leaf.blocked.is_empty() {
            self.leaves.remove(&(partition, queue));
        }
    }

    fn leaf_mut(&mut self, position: Position) -> &mut LeafRequests {
        self.leaves.get_mut(&(position.partition, position.queue)).expect(MISFILED)
    }

    /// Whether a request really is where its position says.
    pub fn holds(&self, position: Position) -> bool {
        let requests = match position.group {
            Some(key) => self.group(position, key).map(|group| &group.requests),
            None => self.leaf(position.partition, position.queue).map(|leaf| &leaf.ready),
        };
        requests.is_some_and(|requests| requests.contains(&position.order))
    }

    /// Counts the requests in every leaf.
    pub fn len(&self) -> usize {
        let blocked = |leaf: &LeafRequests| -> usize {
            leaf.blocked.values().map(|group| group.requests.len()).sum()
        };
        self.leaves.values().map(|leaf| leaf.ready.len() + blocked(leaf)).sum()
    }
}

const MISFILED: &str = "a request is filed where its position says";
