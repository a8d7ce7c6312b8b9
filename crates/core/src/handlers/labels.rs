//! Labels, set by admins or reported by nodes. Each call applies all or nothing.

use raddle_types::NodeId;

use crate::Core;
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{NodeKey, PartitionKey};
use crate::refusal::{Refusal, RefusalKind};
use crate::settings::Label;
use crate::stored::Entry;

fn refuse<T>(fault: impl Into<String>) -> Result<T, Refusal> {
    Err(RefusalKind::Other.because(fault))
}

impl Core {
    fn require_labels(&self) -> Result<(), Refusal> {
        match self.settings.labels_enabled {
            true => Ok(()),
            false => refuse("node labels are off; set yarn.node-labels.enabled and restart"),
        }
    }

    fn existing_label(&self, label: &str) -> Result<PartitionKey, Refusal> {
        match self.cluster.partition_named(label) {
            Some(key) if key != DEFAULT_PARTITION => Ok(key),
            _ => refuse(format!(
                "the cluster has no label {label:?}; `yarn rmadmin -addToClusterNodeLabels` adds one"
            )),
        }
    }

    pub fn on_add_labels(&mut self, labels: &[Label]) -> Result<(), Refusal> {
        self.require_labels()?;
        for Label { name, exclusive } in labels {
            Label::check_name(name).or_else(refuse)?;
            if self
                .cluster
                .partition_named(name)
                .is_some_and(|key| self.cluster.partitions[key].shared == *exclusive)
            {
                return refuse(format!(
                    "the label {name} exists, and its exclusivity cannot change; remove it first"
                ));
            }
        }
        labels.iter().for_each(|label| self.cluster.add_label(label));
        self.journal.touch(Entry::Labels);
        self.relabel(self.cluster.keys());
        Ok(())
    }

    pub fn on_remove_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        self.require_labels()?;
        let removed: Vec<_> =
            labels.iter().map(|label| self.existing_label(label)).collect::<Result<_, _>>()?;
        for queue in &self.settings.queues.queues {
            if let Some(label) = labels
                .iter()
                .find(|&label| queue.labels.as_ref().is_some_and(|own| own.contains(label)))
            {
                return refuse(format!(
                    "queue {} lists {label} in its accessible-node-labels; take it out there first",
                    queue.path
                ));
            }
        }
        for (node, _) in self.cluster.labels.extract_if(.., |_, label| removed.contains(label)) {
            self.journal.touch(Entry::Labelled(node.host));
        }
        self.journal.touch(Entry::Labels);
        for partition in removed {
            let partition = &mut self.cluster.partitions[partition];
            (partition.exists, partition.shared) = (false, false);
        }
        self.relabel(self.cluster.keys());
        Ok(())
    }

    /// Port 0 stands for every node of a host, and `None` takes the label off.
    pub fn on_label_nodes(
        &mut self,
        nodes: &[(NodeId, Option<String>)],
        known_only: bool,
    ) -> Result<(), Refusal> {
        self.require_labels()?;
        if self.settings.nodes_report_labels {
            return refuse(
                "nodes report their own labels here (yarn.node-labels.configuration-type); change them on the node",
            );
        }
        let mut partitions = Vec::new();
        for (id, label) in nodes {
            let host = self.cluster.hosts.find(&id.host);
            if known_only && !(self.cluster.find(id).is_some() || (id.port == 0 && host.is_some()))
            {
                return refuse(format!("no node {id} has registered"));
            }
            partitions.push(
                label
                    .as_deref()
                    .map_or(Ok(DEFAULT_PARTITION), |label| self.existing_label(label))?,
            );
        }
        for ((id, _), partition) in nodes.iter().zip(partitions) {
            if id.port == 0 {
                let on_host = id.clone()..=NodeId { port: u16::MAX, ..id.clone() };
                self.cluster.labels.extract_if(on_host, |_, _| true).for_each(drop);
            }
            self.cluster.labels.insert(id.clone(), partition);
            self.journal.touch(Entry::Labelled(id.host.clone()));
        }
        self.relabel(self.cluster.keys());
        Ok(())
    }

    /// Call it just before the registration or heartbeat that carried the labels. A label that the
    /// cluster lacks is refused, but takes effect if it is added later.
    pub fn on_reported_labels(&mut self, node: &NodeId, labels: &[String]) -> Result<(), Refusal> {
        self.require_labels()?;
        if !self.settings.nodes_report_labels {
            return refuse(
                "admins set the labels here; to let nodes, set yarn.node-labels.configuration-type to distributed",
            );
        }
        let label = match labels {
            [] => "",
            [label] => Label::check_name(label).map_or_else(refuse, |()| Ok(label))?,
            _ => return refuse(format!("{node} reports several labels; a node has at most one")),
        };
        let partition = self.cluster.partition_key(label);
        if self.cluster.labels.insert(node.clone(), partition) != Some(partition) {
            self.relabel(self.cluster.find(node).into_iter());
        }
        labels.iter().try_for_each(|label| self.existing_label(label).map(drop))
    }

    /// Moves nodes to their new partitions. Their containers are charged there from now on.
    fn relabel(&mut self, nodes: impl Iterator<Item = NodeKey>) {
        self.queues.reckon(&self.cluster);
        self.lines.wake_all = true;
        for key in nodes {
            let from = self.cluster[key].partition;
            self.cluster.relabel(key);
            let node = &self.cluster[key];
            if node.partition == from {
                continue;
            }
            for id in &node.containers {
                if let (Some(app), Some(container)) =
                    (self.apps.get(&id.app()), self.containers.get(id))
                {
                    self.queues.discharge(app.queue, from, app.user, container.shape.size);
                    self.queues.charge(app.queue, node.partition, app.user, container.shape.size);
                }
            }
            self.on_host_changed(node.host);
        }
    }
}
