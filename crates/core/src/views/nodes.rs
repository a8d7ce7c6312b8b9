//! Nodes and hosts, with their labels and attributes.

use std::collections::BTreeMap;
use std::sync::Arc;

use raddle_health::Outage;
use raddle_types::{
    Access, AppId, Attributes, Identity, Label, NodeId, NodeKey, PartitionKey, text,
};
use raddle_view::{HostRow, NodeReport, NodeRow, Remaining, Tenant};

use super::View;
use crate::api::Refusal;
use crate::model::cluster::{Cluster, Node};
use crate::persist::Subject;

impl<'a> View<'a> {
    /// Every method that shows what is stored of the cluster gets it here.
    fn shown_cluster(self) -> &'a Cluster {
        self.journal.reveal(Subject::Cluster);
        &self.model.cluster
    }

    /// Every node that is in the cluster, is expected back from the last run, or left lately.
    pub fn nodes(self) -> impl Iterator<Item = NodeReport> {
        let cluster = self.shown_cluster();
        cluster.listed_from(NodeKey(0)).map(|node| cluster.report(node))
    }

    /// The first of those nodes whose key is `first` or later, and the key to go on from.
    pub fn node_from(self, first: NodeKey) -> Option<(NodeRow, NodeKey)> {
        let node = self.shown_cluster().listed_from(first).next()?;
        Some((self.node_row(node), NodeKey(node.key.0 + 1)))
    }

    pub fn node(self, id: &NodeId) -> Option<NodeRow> {
        let cluster = self.shown_cluster();
        let node = &cluster[cluster.find(id)?];
        node.is_listed().then(|| self.node_row(node))
    }

    fn node_row(self, node: &Node) -> NodeRow {
        let Self { model, now, .. } = self;
        let health = model.health.explain(node.host, now);
        let avoiding = || health.worse_for.iter().filter(|own| own.standing.bars_ams());
        let left = Remaining {
            containers: node.containers.len(),
            apps: node.link.apps.len(),
            is_unknown: node.has_yet_to_report(),
        };
        NodeRow {
            report: model.cluster.report(node),
            silent_for: node
                .is_silent(model.settings.node_silence, now)
                .then(|| now - node.link.last_heard),
            standing: health.standing,
            is_enforced: health.is_enforced(),
            score: health.score,
            orders: model.cluster.all_orders().get(&node.host).cloned(),
            is_drained: model.cluster.drain_of(node.host).is_some_and(|it| it.is_done(left, now)),
            remaining: left,
            departure: node.link.departure.clone(),
            avoided_by: avoiding()
                .filter_map(|own| Some(model.users()[own.scope.user()?].clone()))
                .collect(),
            avoided_by_types: avoiding().filter_map(|own| own.scope.app_type().cloned()).collect(),
            faults: health.faults,
            version: node.link.version.clone(),
            machine: node.link.machine,
            tags: model.allocations.tags().tally(node.containers.keys().copied()),
        }
    }

    /// The nodes that are leaving because they are no longer admitted.
    pub fn leaving_nodes(self) -> Vec<NodeId> {
        let leaving = self.shown_cluster().nodes().filter(|node| node.drain.is_some());
        leaving.map(|node| node.id.clone()).collect()
    }

    /// The latest cluster-wide outage, which may still be going on.
    pub fn outage(self) -> Option<Outage> {
        self.model.health.outage()
    }

    pub fn host(self, name: &str, viewer: &Identity) -> Result<HostRow, Refusal> {
        let (model, cluster) = (self.model, self.shown_cluster());
        let key = cluster.require_host(name)?;
        let may_view = |app| self.require(viewer, Access::View, app).is_ok();

        // Errors come from applications' stderr, which their ACLs protect.
        let mut health = model.health.explain(key, self.now);
        if model.settings.acls_enabled && !self.is_admin(viewer) {
            health.common_error = None;
            for witness in health.witnesses.iter_mut().filter(|witness| !may_view(witness.app)) {
                witness.cause = Arc::default();
            }
        }
        let users = health
            .witnesses
            .iter()
            .map(|witness| witness.user)
            .chain(health.worse_for.iter().filter_map(|own| own.scope.user()));

        let mut counts = BTreeMap::<AppId, usize>::new();
        for container in cluster.nodes_on(key).flat_map(|node| node.containers.keys()) {
            *counts.entry(container.app()).or_default() += 1;
        }
        let tenant = |(id, containers)| {
            let name = text::head(&self.shown(id).ok()?.submission.name, 200).into();
            Some(Tenant { id, name, containers })
        };
        let nodes = cluster.listed_from(NodeKey(0)).filter(|node| node.host == key);
        Ok(HostRow {
            name: cluster[key].name.clone(),
            users: users.map(|user| (user, model.users()[user].clone())).collect(),
            health,
            orders: cluster.all_orders().get(&key).cloned().unwrap_or_default(),
            trail: model.health.trail(key).to_vec(),
            nodes: nodes.map(|node| self.node_row(node)).collect(),
            tenants: counts
                .into_iter()
                .filter(|&(id, _)| may_view(id))
                .filter_map(tenant)
                .collect(),
        })
    }

    /// What a host's name last resolved to, to stand in while no name server answers.
    pub fn last_address(self, id: &NodeId) -> Option<Arc<str>> {
        self.model.cluster.last_address(id)
    }

    /// The active nodes that registered while no name server answered.
    pub fn nodes_without_address(self) -> Vec<NodeId> {
        let active = self.model.cluster.nodes().filter(|node| node.state.is_active());
        active.filter(|node| node.address.is_none()).map(|node| node.id.clone()).collect()
    }

    /// Every host that has any, whether or not it has a node.
    pub fn attributes(self) -> Vec<(Arc<str>, Arc<Attributes>)> {
        let hosts =
            self.shown_cluster().hosts().iter().filter(|(_, host)| !host.attributes.is_empty());
        hosts.map(|(_, host)| (host.name.clone(), host.attributes.clone())).collect()
    }

    pub fn labels(self) -> Vec<Label> {
        self.shown_cluster().labels().collect()
    }

    /// As Hadoop's RPC lists them: a labelled host under port 0 until it has nodes, then its nodes.
    pub fn labelled_nodes(self) -> Vec<(NodeId, Arc<str>)> {
        let cluster = self.shown_cluster();
        let active = cluster.nodes().filter(|node| node.state.is_active());
        let absent = cluster.node_labels().iter().filter(|(id, _)| match id.port {
            0 => cluster.nodes_on_named(&id.host).next().is_none(),
            _ => cluster.find_active(id).is_none(),
        });
        with_labels(cluster, active.map(|node| (&node.id, &node.partition)).chain(absent))
    }

    /// As Hadoop's REST API lists them: a labelled host stays under port 0 beside its nodes.
    pub fn labelled_places(self) -> Vec<(NodeId, Arc<str>)> {
        let (cluster, mut places) = (self.shown_cluster(), self.labelled_nodes());
        places.retain(|(id, _)| id.port != 0);
        places.extend(with_labels(
            cluster,
            cluster.node_labels().iter().filter(|(id, _)| id.port == 0),
        ));
        places
    }
}

/// Leaves out the places that have no label, or one that the cluster lacks.
fn with_labels<'a>(
    cluster: &Cluster,
    places: impl Iterator<Item = (&'a NodeId, &'a PartitionKey)>,
) -> Vec<(NodeId, Arc<str>)> {
    let labelled = places.filter(|&(_, &key)| key != PartitionKey::DEFAULT && cluster[key].exists);
    labelled.map(|(id, &key)| (id.clone(), cluster[key].label.clone())).collect()
}
