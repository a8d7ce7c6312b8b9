//! Nodes, and the hosts that they run on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raddle_health::{Explanation, Fault, Mark, Scope, Standing};
use raddle_types::{AppId, Attributes, NodeId, NodeState, Resource, Time, UserKey, text};

/// What a node reports of its own health and load.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeHealth {
    pub unhealthy: bool,
    pub report: String,
    pub checked: Time,
    pub containers_use: Option<Utilization>,
    pub node_use: Option<Utilization>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Utilization {
    pub physical_mb: i32,
    pub virtual_mb: i32,
    pub cores: f32,
}

/// Hadoop's `NodeReport`, which clients and AMs get.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    pub id: NodeId,
    pub http_port: u16,
    pub rack: Arc<str>,
    pub label: Arc<str>,
    pub attributes: Arc<Attributes>,
    pub state: NodeState,
    pub drain_timeout: Option<Duration>,
    pub health: NodeHealth,
    pub capacity: Resource,
    pub used: Resource,
    pub containers: usize,
}

#[derive(Clone, Debug)]
pub struct NodeRow {
    pub report: NodeReport,
    /// How long it has sent no heartbeat, if that keeps containers off it.
    pub silent_for: Option<Duration>,
    /// The standing of its host that applies to all users.
    pub standing: Standing,
    pub score: f32,
    /// The users whose own failures keep their AMs off the host, whatever its standing.
    pub avoided_by: Vec<Arc<str>>,
    /// The same for application types.
    pub avoided_by_types: Vec<Arc<str>>,
    /// What is wrong with the host, for anyone.
    pub faults: Vec<Fault>,
    /// The NodeManager's version.
    pub version: Arc<str>,
    /// The size of the whole machine, as the node reported it.
    pub machine: Option<Resource>,
    /// How many of its containers carry each allocation tag.
    pub tags: BTreeMap<Arc<str>, usize>,
}

/// A host as one viewer may see it. Errors of applications that the viewer may not view are blank.
#[derive(Debug)]
pub struct HostRow {
    pub name: Arc<str>,
    pub health: Explanation,
    /// The names of the users that `health` refers to.
    pub users: BTreeMap<UserKey, Arc<str>>,
    /// Its score over time, oldest first.
    pub trail: Vec<Mark>,
    pub nodes: Vec<NodeRow>,
    pub tenants: Vec<Tenant>,
}

impl HostRow {
    /// What matters most: that it takes no work, else whose work avoids it, and then its standing.
    pub fn headline(&self) -> String {
        let (name, health) = (&self.name, &self.health);
        let takes_work =
            |node: &&NodeRow| node.report.state == NodeState::Running && node.silent_for.is_none();
        let on = if health.standing == Standing::Probation { "on " } else { "" };
        let standing =
            format!("{on}{}, with {:.1} points against it", health.standing, health.score);
        if !self.nodes.iter().any(|node| takes_work(&node)) {
            let latest = self
                .nodes
                .iter()
                .max_by_key(|node| (node.report.state.is_active(), node.report.health.checked));
            let condition = match latest {
                None => "has no node".into(),
                Some(NodeRow { silent_for: Some(span), .. }) => {
                    format!("has sent no heartbeat for {}", text::span(*span))
                }
                Some(node) => format!("is {}", node.report.state.name()),
            };
            return format!(
                "{name} {condition}, so it takes no new work. As a host it is {standing}."
            );
        }
        let faults = match &health.faults[..] {
            [] => String::new(),
            faults => format!(
                " There, {}.",
                text::in_words(faults.iter().map(|it| it.describe().into()).collect())
            ),
        };
        let avoiding =
            Vec::from_iter(health.worse_for.iter().filter(|own| own.standing.bars_ams()).map(
                |own| match &own.scope {
                    Scope::Everyone => "all applications".into(),
                    Scope::Type(app_type) => format!("{app_type} applications"),
                    Scope::User(user) => format!("the applications of {}", self.users[user]),
                },
            ));
        if health.probe.as_ref().is_some_and(|probe| probe.is_confirmed) {
            return format!(
                "{name} is {}, because it fails its probe.{faults} {}",
                health.standing,
                health.meaning()
            );
        }
        if avoiding.is_empty()
            && !health.standing.bars_ams()
            && let Some(doubt) = health.doubt()
        {
            format!("{name} {doubt}. Otherwise it is {standing}.{faults}")
        } else if avoiding.is_empty() || health.standing.bars_ams() {
            format!("{name} is {standing}.{faults} {}", health.meaning())
        } else {
            format!(
                "{name} is avoided by {}.{faults} For others it is {standing}. {}",
                text::in_words(avoiding),
                health.meaning()
            )
        }
    }
}

/// An application with containers on a host.
#[derive(Debug)]
pub struct Tenant {
    pub id: AppId,
    pub name: String,
    pub containers: usize,
}
