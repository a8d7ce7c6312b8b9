//! Node labels, and the partitions that they divide the cluster into.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use raddle_types::{Label, MAX_EXTRA_RESOURCES, NodeId, NodeKey, PartitionKey, Resource};

use super::Cluster;
use crate::collections::Table;
use crate::model::changes::Record;

#[derive(Default)]
pub struct Partition {
    /// Empty for the default partition.
    pub label: Arc<str>,
    /// False once its label has been removed, or while only nodes have mentioned it.
    pub exists: bool,
    /// Its label is not exclusive, so requests without a label may borrow its idle room.
    pub shared: bool,
    /// Its running nodes, which alone count towards the totals.
    pub nodes: FixedBitSet,
    pub capacity: Resource,
    /// How many of them have each capacity.
    pub node_sizes: BTreeMap<[u64; 2 + MAX_EXTRA_RESOURCES], usize>,
    pub free: Resource,
}

impl Cluster {
    pub fn partitions(&self) -> &Table<PartitionKey, Partition> {
        &self.partitions
    }

    pub fn partition_named(&self, label: &str) -> Option<PartitionKey> {
        self.partitions.find(label).filter(|&key| self.partitions[key].exists)
    }

    /// The key for a label, whether or not it has been added.
    pub fn partition_key(&mut self, label: &str) -> PartitionKey {
        self.partitions.find_or_add(label, |label| {
            self.revision += 1;
            Partition { label, ..Partition::default() }
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> {
        let labelled =
            self.partitions.iter().filter(|(_, each)| each.exists && !each.label.is_empty());
        labelled.map(|(_, each)| Label { name: each.label.to_string(), exclusive: !each.shared })
    }

    /// The labels given to nodes. An entry with port 0 labels every node of its host.
    pub fn node_labels(&self) -> &BTreeMap<NodeId, PartitionKey> {
        &self.labels
    }

    pub(in crate::model) fn add_labels(&mut self, labels: &[Label]) {
        for Label { name, exclusive } in labels {
            let key = self.partition_key(name);
            (self.partitions[key].exists, self.partitions[key].shared) = (true, !exclusive);
        }
        self.log.unsaved.push(Record::Labels);
        self.note_change();
    }

    pub(in crate::model) fn remove_labels(&mut self, removed: &[PartitionKey]) {
        for (node, _) in self.labels.extract_if(.., |_, label| removed.contains(label)) {
            self.log.unsaved.push(Record::Labelled(node.host));
        }
        for &key in removed {
            (self.partitions[key].exists, self.partitions[key].shared) = (false, false);
        }
        self.log.unsaved.push(Record::Labels);
        self.note_change();
    }

    pub(in crate::model) fn assign_label(&mut self, id: NodeId, partition: PartitionKey) {
        if id.port == 0 {
            let on_host = id.clone()..=NodeId { port: u16::MAX, ..id.clone() };
            self.labels.extract_if(on_host, |_, _| true).for_each(drop);
        }
        self.log.unsaved.push(Record::Labelled(id.host.clone()));
        self.labels.insert(id, partition);
    }

    /// Returns whether the label is new to the node.
    pub(in crate::model) fn report_label(&mut self, id: &NodeId, label: &str) -> bool {
        let partition = self.partition_key(label);
        self.labels.insert(id.clone(), partition) != Some(partition)
    }

    /// Moves a node to the partition that its label now gives. Returns the one that it left.
    pub(in crate::model) fn relabel(&mut self, key: NodeKey) -> Option<PartitionKey> {
        let (from, to) = (self[key].partition, self.partition_for(&self[key].id));
        if from == to {
            return None;
        }
        self.reindex(key, |node| node.partition = to);
        self.note_node_changed(key);
        Some(from)
    }

    pub(super) fn partition_for(&self, id: &NodeId) -> PartitionKey {
        let whole_host = NodeId { port: 0, ..id.clone() };
        let labelled = self.labels.get(id).or(self.labels.get(&whole_host)).copied();
        labelled.filter(|&key| self.partitions[key].exists).unwrap_or(PartitionKey::DEFAULT)
    }
}
