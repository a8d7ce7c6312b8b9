//! The records of hosts and labels.

use std::sync::Arc;

use raddle_types::{NodeId, Time};
use serde::{Deserialize, Serialize};

use super::apps::SizeRecord;
use crate::Core;
use crate::attributes::Attributes;
use crate::cluster::Place;
use crate::cluster::host_rules::Verdict;
use crate::cluster::node::{Drain, Node, NodeState, Presence};
use crate::health::ScoreRecord;
use crate::keys::HostKey;
use crate::settings::Label;

#[derive(Serialize, Deserialize)]
pub(super) struct NodeRecord {
    port: u16,
    http_port: u16,
    address: Option<Arc<str>>,
    rack: Arc<str>,
    capacity: SizeRecord,
    /// With the node's own report.
    unhealthy: Option<String>,
    drain: Option<Drain>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct HostRecord {
    /// Its active nodes.
    pub nodes: Vec<NodeRecord>,
    pub score: Option<ScoreRecord>,
    #[serde(default)]
    pub attributes: Arc<Attributes>,
}

/// A label for each port, where 0 stands for the whole host.
pub(super) type LabelledRecord = Vec<(u16, Arc<str>)>;

impl Core {
    /// Those in the configuration stay its own, so that taking one out there removes it.
    pub(super) fn labels_record(&self) -> Vec<Label> {
        self.labels().filter(|label| !self.settings.labels.contains(label)).collect()
    }

    pub(super) fn labelled_record(&self, host: &str) -> Option<LabelledRecord> {
        let on_host = self.cluster.labels.range(NodeId::new(host, 0)..=NodeId::new(host, u16::MAX));
        let labels =
            on_host.map(|(id, &key)| (id.port, self.cluster.partitions[key].label.clone()));
        Some(labels.collect::<Vec<_>>())
            .filter(|all| all.iter().any(|(_, label)| !label.is_empty()))
    }

    pub(super) fn restore_labels(
        &mut self,
        labels: Vec<Label>,
        hosts: Vec<(&str, LabelledRecord)>,
    ) {
        if !self.settings.labels_enabled {
            return;
        }
        for label in labels {
            if self.cluster.partition_named(&label.name).is_none() {
                self.cluster.add_label(&label);
            }
        }
        for (host, ports) in hosts.into_iter().filter(|_| !self.settings.nodes_report_labels) {
            for (port, label) in ports {
                let partition = self.cluster.partition_key(&label);
                self.cluster.labels.insert(NodeId::new(host, port), partition);
            }
        }
    }

    /// `None` if there is nothing to say of it.
    pub(super) fn host_record(&self, host: HostKey) -> Option<HostRecord> {
        let record = |node: &Node| NodeRecord {
            port: node.id.port,
            http_port: node.http_port,
            address: node.address.clone(),
            rack: self.cluster.racks[node.rack].name.clone(),
            capacity: self.size_record(node.capacity),
            unhealthy: node.vitals.unhealthy.then(|| node.vitals.report.clone()),
            drain: node.drain,
        };
        let nodes = self.cluster.hosts[host].nodes.iter().map(|&key| record(&self.cluster[key]));
        let score = self.health.score_record(host, &self.cluster, &self.users);
        let (nodes, attributes) =
            (Vec::from_iter(nodes), self.cluster.hosts[host].attributes.clone());
        let matters =
            nodes.len() + attributes.len() > 0 || score.as_ref().is_some_and(|s| s.matters());
        matters.then_some(HostRecord { nodes, score, attributes })
    }

    /// It counts towards the cluster's size, but has no room until it has reported what it holds.
    pub(super) fn expect_node(&mut self, host: &str, record: NodeRecord, now: Time) {
        let verdict = match self.host_rules.verdict(host, record.address.as_deref()) {
            // Its registration will settle that.
            Verdict::NeedsAddress => Verdict::Admitted,
            verdict => verdict,
        };
        let drain = record.drain.filter(|_| verdict != Verdict::Admitted);
        let state = match verdict {
            Verdict::Admitted if record.unhealthy.is_some() => NodeState::Unhealthy,
            Verdict::Admitted => NodeState::Running,
            _ if drain.is_some() => NodeState::Decommissioning,
            _ => return,
        };
        let (id, capacity) = (NodeId::new(host, record.port), self.size_from(&record.capacity));
        let key = self.cluster.enrol(Place { id, rack: &record.rack, capacity });
        self.cluster.set_address(key, record.address);
        let node = &mut self.cluster[key];
        (node.http_port, node.drain, node.last_heard) = (record.http_port, drain, now);
        node.vitals.unhealthy = record.unhealthy.is_some();
        node.vitals.report = record.unhealthy.unwrap_or_default();
        self.cluster.set_presence(key, Presence::Awaited);
        self.cluster.set_state(key, state);
        self.on_host_changed(self.cluster[key].host);
    }
}
