//! How nodes that have left the cluster leave its lists and tables too.

use fixedbitset::FixedBitSet;
use raddle_types::{HostKey, NodeKey, Time};

use super::{Cluster, Node, Presence};
use crate::api::{Admission, NodeRemoval};
use crate::model::changes::Record;

impl Cluster {
    /// How many nodes, hosts and racks are in memory.
    pub fn names(&self) -> usize {
        self.nodes.len() + self.hosts.len() + self.racks.len()
    }

    pub(in crate::model) fn unlist_departed(&mut self, removal: &NodeRemoval, now: Time) {
        let mut departed = Vec::new();
        for key in self.keys() {
            let node = &self[key];
            if node.state.is_active() || !node.is_listed() {
                continue;
            }
            let since =
                self.is_untracked(node, removal).then(|| node.untracked_since.unwrap_or(now));
            self.nodes[key].untracked_since = since;
            if since.is_some_and(|since| now - since > removal.timeout) {
                self.set_presence(key, Presence::Remembered);
            } else {
                departed.push((self[key].update, key));
            }
        }
        let excess = departed.len().saturating_sub(removal.max_departed);
        if excess > 0 {
            departed.sort_unstable();
            for &(_, key) in &departed[..excess] {
                self.set_presence(key, Presence::Remembered);
            }
        }
    }

    /// As Hadoop's `NodesListManager` has it: the lists of hosts are in use, and neither names it.
    fn is_untracked(&self, node: &Node, removal: &NodeRemoval) -> bool {
        let rules = &self.host_rules;
        let is_in_neither = || match rules.admission(&node.id.host, node.address.as_deref()) {
            Admission::NotIncluded => true,
            Admission::Admitted => rules.include.is_empty(),
            Admission::Excluded { .. } | Admission::NeedsAddress => false,
        };
        (!rules.include.is_empty() || removal.without_include_file)
            && removal.states.contains(&node.state)
            && is_in_neither()
    }

    pub(in crate::model) fn forget_node(&mut self, key: NodeKey) {
        let node = self.nodes.remove(key);
        self.by_id.remove(&node.id);
        self.updates.remove(&node.update);
    }

    pub(in crate::model) fn forget_host(&mut self, key: HostKey) {
        let host = &self.hosts[key];
        self.log.unsaved.extend(host.is_known.then(|| Record::Host(host.name.clone())));
        self.hosts.remove(key);
    }

    pub(in crate::model) fn forget_empty_racks(&mut self, kept: &FixedBitSet) {
        let mut gone: FixedBitSet = self.racks.iter().map(|(key, _)| key.index()).collect();
        gone.difference_with(&self.nodes().map(|node| node.rack.index()).collect());
        gone.difference_with(kept);
        gone.ones().for_each(|rack| self.racks.remove(rack.into()));
    }

    /// For labels that nodes report, and will report again if they return.
    pub(in crate::model) fn forget_labels_of_unknown_nodes(&mut self) {
        self.labels.retain(|id, _| self.by_id.contains_key(id));
    }
}
