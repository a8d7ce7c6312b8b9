//! The machines: nodes, and the hosts, racks and partitions that they belong to.

pub mod host_rules;
pub mod node;
mod room;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use raddle_types::{ContainerId, NodeId, Resource, Time};
use rustc_hash::FxHashMap;

use self::node::{Node, NodeReport, NodeState, Orders, Presence, Vitals};
use self::room::RoomIndex;
use crate::app::unstarted::Misses;
use crate::attributes::Attributes;
use crate::keys::{HostKey, NodeKey, PartitionKey, RackKey, Slots, Table};
use crate::settings::{Label, Sizes};

/// The nodes without a label.
pub(crate) const DEFAULT_PARTITION: PartitionKey = PartitionKey(0);

pub(crate) struct Host {
    pub name: Arc<str>,
    /// Its active nodes; nearly always one.
    pub nodes: Vec<NodeKey>,
    pub attributes: Arc<Attributes>,
    /// What its name last resolved to.
    pub address: Option<Arc<str>>,
    pub misses: Misses,
}

pub(crate) struct Rack {
    pub name: Arc<str>,
    /// Its running nodes.
    pub nodes: FixedBitSet,
}

#[derive(Default)]
pub(crate) struct Partition {
    /// Empty for the default partition.
    pub label: Arc<str>,
    /// False once its label has been removed, or while only nodes have mentioned it.
    pub exists: bool,
    pub shared: bool,
    /// Its running nodes, which alone count towards the totals.
    pub nodes: FixedBitSet,
    pub capacity: Resource,
    pub free: Resource,
}

/// Where a node is and how large.
pub(crate) struct Place<'a> {
    pub id: NodeId,
    pub rack: &'a str,
    pub capacity: Resource,
}

/// Keeps the indexes in step with the nodes. A node's state, capacity, use, rack and partition
/// change only through these methods.
pub(crate) struct Cluster {
    nodes: Slots<NodeKey, Node>,
    by_id: FxHashMap<NodeId, NodeKey>,
    pub hosts: Table<HostKey, Host>,
    pub racks: Table<RackKey, Rack>,
    pub partitions: Table<PartitionKey, Partition>,
    /// An entry with port 0 labels every node of its host.
    pub labels: BTreeMap<NodeId, PartitionKey>,
    pub room: RoomIndex,
    /// How many nodes hold containers or could.
    pub serving: usize,
    /// The most memory and the most vcores of any running node.
    pub largest: Resource,
    /// Each node's latest change of state, in order.
    changes: BTreeMap<u64, NodeKey>,
    latest_change: u64,
}

impl Cluster {
    pub fn new(sizes: Sizes) -> Self {
        let mut partitions = Table::default();
        partitions.find_or_add("", |_| Partition { exists: true, ..Partition::default() });
        Self {
            nodes: Slots::default(),
            by_id: FxHashMap::default(),
            hosts: Table::default(),
            racks: Table::default(),
            partitions,
            labels: BTreeMap::new(),
            room: RoomIndex::new(sizes),
            serving: 0,
            largest: Resource::ZERO,
            changes: BTreeMap::new(),
            latest_change: 0,
        }
    }

    pub fn find(&self, id: &NodeId) -> Option<NodeKey> {
        self.by_id.get(id).copied()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = NodeKey> + use<> {
        self.nodes.iter().map(|(key, _)| key).collect::<Vec<_>>().into_iter()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(|(_, node)| node)
    }

    /// Those that clients are told of, from the key `first` on.
    pub fn listed_from(&self, first: NodeKey) -> impl Iterator<Item = &Node> {
        self.nodes.iter_from(first).map(|(_, node)| node).filter(|node| node.is_listed())
    }

    /// Adds a node, which starts out shut down, or updates a known one.
    pub fn enrol(&mut self, Place { id, rack, capacity }: Place<'_>) -> NodeKey {
        let rack = self.racks.find_or_add(rack, |name| Rack { name, nodes: FixedBitSet::new() });
        if let Some(key) = self.find(&id) {
            self.change(key, |node| (node.rack, node.capacity) = (rack, capacity));
            return key;
        }
        let (host, partition) = (self.host_key(&id.host), self.partition_for(&id));
        let key = self.nodes.add(|key| Node {
            key,
            host,
            partition,
            id: id.clone(),
            address: None,
            http_port: 0,
            version: Arc::default(),
            machine: None,
            rack,
            state: NodeState::Shutdown,
            presence: Presence::Here,
            drain: None,
            vitals: Vitals::default(),
            capacity,
            used: Resource::ZERO,
            containers: BTreeSet::new(),
            running: 0,
            unacknowledged: BTreeSet::new(),
            apps: Default::default(),
            last_heard: Time::default(),
            response_id: 0,
            orders: Orders::default(),
            last_orders: Orders::default(),
            change: 0,
            untracked_since: None,
        });
        self.by_id.insert(id, key);
        key
    }

    /// For a node that has left, and whose key nothing keeps.
    pub fn forget(&mut self, key: NodeKey) {
        let node = self.nodes.remove(key);
        self.by_id.remove(&node.id);
        self.changes.remove(&node.change);
    }

    /// For labels that nodes report, and will report again if they return.
    pub fn forget_labels_of_unknown_nodes(&mut self) {
        self.labels.retain(|id, _| self.by_id.contains_key(id));
    }

    pub fn host_key(&mut self, name: &str) -> HostKey {
        self.hosts.find_or_add(name, |name| Host {
            name,
            nodes: Vec::new(),
            attributes: Arc::default(),
            address: None,
            misses: Misses::default(),
        })
    }

    pub fn set_address(&mut self, key: NodeKey, address: Option<Arc<str>>) {
        let host = self[key].host;
        let host = &mut self.hosts[host];
        if address.as_ref().is_some_and(|address| *address != host.name) {
            host.address = address.clone();
        }
        self[key].address = address;
    }

    /// The key for a node that a stored attempt ran on, whether or not it is still known.
    pub fn remember(&mut self, id: NodeId, http_port: u16) -> NodeKey {
        let key = self.find(&id).unwrap_or_else(|| {
            let key = self.enrol(Place { id, rack: "", capacity: Resource::ZERO });
            self[key].presence = Presence::Remembered;
            key
        });
        if self[key].http_port == 0 {
            self[key].http_port = http_port;
        }
        key
    }

    pub fn set_presence(&mut self, key: NodeKey, presence: Presence) {
        self.change(key, |node| node.presence = presence);
    }

    pub fn set_state(&mut self, key: NodeKey, state: NodeState) {
        self.latest_change += 1;
        let change = self.latest_change;
        self.changes.remove(&self.nodes[key].change);
        self.changes.insert(change, key);
        self.change(key, |node| (node.state, node.change) = (state, change));
        self[key].untracked_since = None;

        let siblings = &mut self.hosts[self.nodes[key].host].nodes;
        siblings.retain(|&sibling| sibling != key);
        siblings.extend(state.is_active().then_some(key));
    }

    /// Moves a node to the partition that `labels` now gives it.
    pub fn relabel(&mut self, key: NodeKey) {
        let partition = self.partition_for(&self[key].id);
        if partition != self[key].partition {
            self.change(key, |node| node.partition = partition);
        }
    }

    fn partition_for(&self, id: &NodeId) -> PartitionKey {
        let whole_host = NodeId { port: 0, ..id.clone() };
        let labelled = self.labels.get(id).or(self.labels.get(&whole_host)).copied();
        labelled.filter(|&key| self.partitions[key].exists).unwrap_or(DEFAULT_PARTITION)
    }

    /// The key for a label, whether or not it has been added.
    pub fn partition_key(&mut self, label: &str) -> PartitionKey {
        self.partitions.find_or_add(label, |label| Partition { label, ..Partition::default() })
    }

    pub fn add_label(&mut self, Label { name, exclusive }: &Label) {
        let key = self.partition_key(name);
        (self.partitions[key].exists, self.partitions[key].shared) = (true, !exclusive);
    }

    pub fn partition_named(&self, label: &str) -> Option<PartitionKey> {
        self.partitions.find(label).filter(|&key| self.partitions[key].exists)
    }

    pub fn occupy(&mut self, key: NodeKey, container: ContainerId, size: Resource) {
        self[key].containers.insert(container);
        self.set_used(key, self[key].used + size);
    }

    pub fn vacate(&mut self, key: NodeKey, container: ContainerId, size: Resource) {
        self[key].containers.remove(&container);
        self.set_used(key, self[key].used - size);
    }

    fn set_used(&mut self, key: NodeKey, used: Resource) {
        let node = &mut self.nodes[key];
        let before = node.free();
        node.used = used;
        if node.state == NodeState::Running {
            self.room.update(key, Some(before), Some(node.free()));
            let partition = &mut self.partitions[node.partition];
            partition.free = partition.free + node.free() - before;
        }
    }

    /// Takes the node out of every index, changes it, and puts it back where it now belongs.
    fn change(&mut self, key: NodeKey, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[key];
        let (was_running, old_capacity) = (node.state == NodeState::Running, node.capacity);
        self.serving -= usize::from(node.state.holds_containers());
        if was_running {
            self.room.update(key, Some(node.free()), None);
            self.racks[node.rack].nodes.remove(key.index());
            let partition = &mut self.partitions[node.partition];
            partition.nodes.remove(key.index());
            partition.capacity -= node.capacity;
            partition.free -= node.free();
        }
        change(node);
        self.serving += usize::from(node.state.holds_containers());
        if node.state == NodeState::Running {
            self.room.update(key, None, Some(node.free()));
            self.racks[node.rack].nodes.grow_and_insert(key.index());
            let partition = &mut self.partitions[node.partition];
            partition.nodes.grow_and_insert(key.index());
            partition.capacity += node.capacity;
            partition.free += node.free();
            self.largest = self.largest.max_each(node.capacity);
        }
        if was_running && (node.state != NodeState::Running || node.capacity != old_capacity) {
            self.find_largest();
        }
    }

    fn find_largest(&mut self) {
        let previous = std::mem::take(&mut self.largest);
        for (_, node) in self.nodes.iter().filter(|(_, node)| node.state == NodeState::Running) {
            self.largest = self.largest.max_each(node.capacity);
            if self.largest == previous {
                break;
            }
        }
    }

    pub fn latest_change(&self) -> u64 {
        self.latest_change
    }

    /// The change that is `nodes` nodes after this one, or else the latest.
    pub fn change_after(&self, change: u64, nodes: usize) -> u64 {
        let found = self.changes.range(change + 1..).nth(nodes - 1);
        found.map_or(self.latest_change, |(&change, _)| change)
    }

    /// The nodes whose latest change is one of these.
    pub fn changed(&self, changes: Range<u64>) -> impl Iterator<Item = NodeKey> {
        self.changes.range(changes).map(|(_, &key)| key)
    }

    pub fn report(&self, key: NodeKey) -> NodeReport {
        let node = &self[key];
        NodeReport {
            id: node.id.clone(),
            http_port: node.http_port,
            rack: self.racks[node.rack].name.clone(),
            label: self.partitions[node.partition].label.clone(),
            attributes: self.hosts[node.host].attributes.clone(),
            state: node.state,
            drain_timeout: node.drain.and_then(|drain| drain.timeout),
            vitals: node.vitals.clone(),
            capacity: node.capacity,
            used: node.used,
            containers: node.containers.len(),
        }
    }
}

impl Index<NodeKey> for Cluster {
    type Output = Node;

    fn index(&self, key: NodeKey) -> &Node {
        &self.nodes[key]
    }
}

impl IndexMut<NodeKey> for Cluster {
    fn index_mut(&mut self, key: NodeKey) -> &mut Node {
        &mut self.nodes[key]
    }
}
