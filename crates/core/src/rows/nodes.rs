use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{NodeId, Resource, Time};

use crate::health::Standing;
use crate::keys::NodeKey;
use crate::{Core, NodeReport};

#[derive(Clone, Debug)]
pub struct NodeRow {
    pub report: NodeReport,
    /// How long it has sent no heartbeat, if that keeps containers off it.
    pub silent_for: Option<Duration>,
    /// Its host's, for everyone.
    pub standing: Standing,
    pub score: f32,
    /// Users whose own failures keep their AMs off the host, whatever its standing.
    pub avoided_by: Vec<Arc<str>>,
    /// The NodeManager's version and the machine's size, as it reported them.
    pub version: Arc<str>,
    pub machine: Option<Resource>,
    /// How many of its containers carry each allocation tag.
    pub tags: BTreeMap<Arc<str>, usize>,
}

impl Core {
    /// What a node says of itself that has no bearing on scheduling.
    pub fn on_node_described(&mut self, id: &NodeId, version: &str, machine: Option<Resource>) {
        if let Some(key) = self.cluster.find(id) {
            (self.cluster[key].version, self.cluster[key].machine) = (version.into(), machine);
        }
    }

    /// The next row from a place in the table of nodes, which starts at 0, and the place after it.
    pub fn node_row_from(&self, place: usize, now: Time) -> Option<(NodeRow, usize)> {
        let key = self.cluster.listed_from(place.into()).next()?.key;
        Some((self.node_row(key, now), key.index() + 1))
    }

    pub fn find_node_row(&self, id: &NodeId, now: Time) -> Option<NodeRow> {
        let key = self.cluster.find(id).filter(|&key| self.cluster[key].is_listed())?;
        Some(self.node_row(key, now))
    }

    /// As Hadoop's REST API lists them: a labelled host stays under port 0 beside its nodes.
    pub fn labelled_places(&self) -> Vec<(NodeId, Arc<str>)> {
        let labels =
            self.cluster.labels.iter().map(|(id, &key)| (id, &self.cluster.partitions[key]));
        let hosts = labels.filter(|(id, to)| id.port == 0 && to.exists && !to.label.is_empty());
        let mut places = self.labelled_nodes();
        places.retain(|(id, _)| id.port != 0);
        places.extend(hosts.map(|(id, partition)| (id.clone(), partition.label.clone())));
        places
    }

    pub fn host_rows(&self, name: &str, now: Time) -> Vec<NodeRow> {
        let host = self.cluster.hosts.find(name);
        let nodes = self.cluster.listed_from(NodeKey(0)).filter(|node| Some(node.host) == host);
        nodes.map(|node| self.node_row(node.key, now)).collect()
    }

    fn node_row(&self, key: NodeKey, now: Time) -> NodeRow {
        let node = &self.cluster[key];
        let health = self.health.explain(node.host, now);
        let avoiding = health.users.iter().filter(|own| own.standing.bars_masters());
        NodeRow {
            report: self.cluster.report(key),
            silent_for: self.is_silent(node, now).then(|| now - node.last_heard),
            standing: health.standing,
            score: health.score,
            avoided_by: avoiding.map(|own| self.users[own.user].clone()).collect(),
            version: node.version.clone(),
            machine: node.machine,
            tags: self.tags.tally(node.containers.iter().copied()),
        }
    }
}
