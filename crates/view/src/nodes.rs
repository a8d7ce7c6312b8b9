//! Nodes, and the hosts that they run on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raddle_health::{Explanation, Fault, Mark, Scope, Standing};
use raddle_types::{AppId, Attributes, NodeId, NodeState, Resource, Time, UserKey, text};

use crate::{HostDrain, Orders, Remaining};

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
    /// Whether standings steer work away from the host, which in observe-only mode they do not.
    pub is_enforced: bool,
    pub score: f32,
    pub orders: Option<Arc<Orders>>,
    /// Whether the drain of its host is done with it.
    pub is_drained: bool,
    /// What a drain would wait for here.
    pub remaining: Remaining,
    /// `None` while it is in the cluster.
    pub departure: Option<Arc<Departure>>,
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

impl NodeRow {
    pub fn drain(&self) -> Option<&HostDrain> {
        self.orders.as_ref()?.drain.as_ref()
    }
}

/// How a node left the cluster.
#[derive(Debug)]
pub struct Departure {
    pub at: Time,
    pub last_heard: Time,
    pub why: String,
    /// The applications that lost containers with it, and how many each lost.
    pub victims: Vec<(AppId, usize)>,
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
    pub orders: Arc<Orders>,
    pub nodes: Vec<NodeRow>,
    pub tenants: Vec<Tenant>,
}

impl HostRow {
    pub fn remaining(&self) -> Remaining {
        let sum = |count: fn(&NodeRow) -> usize| self.nodes.iter().map(count).sum();
        Remaining {
            containers: sum(|it| it.remaining.containers),
            apps: sum(|it| it.remaining.apps),
            is_unknown: self.nodes.iter().any(|it| it.remaining.is_unknown),
        }
    }

    /// The node that is in the cluster, or else the one that was there last.
    pub fn latest_node(&self) -> Option<&NodeRow> {
        let left_at = |node: &NodeRow| node.departure.as_ref().map(|departure| departure.at);
        self.nodes.iter().max_by_key(|node| (node.report.state.is_active(), left_at(node)))
    }

    /// What matters most: that it takes no work, else whose work avoids it, and then its standing.
    pub fn headline(&self, now: Time) -> String {
        let (name, health) = (&self.name, &self.health);
        let takes_work =
            |node: &&NodeRow| node.report.state == NodeState::Running && node.silent_for.is_none();
        let on = if health.standing == Standing::Probation { "on " } else { "" };
        let standing =
            format!("{on}{}, with {:.1} points against it", health.standing, health.score);
        if !self.nodes.iter().any(|node| takes_work(&node)) {
            let condition = match (self.latest_node(), &self.orders.drain) {
                (None, _) => "has no node".into(),
                (Some(NodeRow { silent_for: Some(span), .. }), _) => {
                    format!("has sent no heartbeat for {}", text::span(*span))
                }
                (Some(NodeRow { departure: Some(left), report, .. }), _) => {
                    format!("has been {} for {}", report.state.name(), text::span(now - left.at))
                }
                (Some(_), Some(drain)) if drain.is_done(self.remaining(), now) => {
                    "is drained".into()
                }
                (Some(_), Some(_)) => "is draining".into(),
                (Some(node), None) => format!("is {}", node.report.state.name()),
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
                "{name} {} avoided by {}.{faults} For others it is {standing}. {}",
                if health.is_enforced() { "is" } else { "would be" },
                text::in_words(avoiding),
                health.meaning()
            )
        }
    }

    /// What happens next, or what an operator should do.
    pub fn next(&self, now: Time) -> String {
        let name = &self.name;
        match (self.latest_node().map(|node| node.report.state), &self.orders) {
            (None | Some(NodeState::Lost | NodeState::Shutdown), orders)
                if orders.drain.is_some() =>
            {
                format!(
                    "To bring it back into service, start its NodeManager and run `raddle host resume {name}`."
                )
            }
            (_, orders) if orders.drain.is_some() => {
                format!("To bring it back into service, run `raddle host resume {name}`.")
            }
            (Some(NodeState::Lost), _) => {
                "Check the machine and its network, read its NodeManager's \
                log, and start that again. The host takes work as soon as it has registered."
                    .into()
            }
            (Some(NodeState::Decommissioned), _) => "To bring it back, take it out of the exclude \
                file, run `yarn rmadmin -refreshNodes`, and start its NodeManager."
                .into(),
            (Some(NodeState::Shutdown), _) => "To bring it back, start its NodeManager.".into(),
            (_, orders) => match orders.overridden.as_ref().and_then(|(_, order)| order.expires) {
                Some(at) => format!(
                    "In {} the override expires, and the evidence decides again.",
                    text::span(at - now)
                ),
                None => self.health.next.describe(name, now),
            },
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
