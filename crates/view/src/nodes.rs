//! Nodes, and the hosts that they run on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raddle_health::{Explanation, Mark, Standing};
use raddle_types::{AppId, Attributes, NodeId, NodeState, Resource, Time, UserKey};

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

/// An application with containers on a host.
#[derive(Debug)]
pub struct Tenant {
    pub id: AppId,
    pub name: String,
    pub containers: usize,
}
