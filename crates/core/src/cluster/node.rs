use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AppId, ContainerId, NodeId, Resource, Time};
use serde::{Deserialize, Serialize};

use crate::attributes::Attributes;
use crate::container::Signal;
use crate::keys::{HostKey, NodeKey, PartitionKey, RackKey};
use crate::sparse::SparseSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Running,
    Unhealthy,
    /// Takes nothing new, and leaves once its work and that work's shuffle data are done with.
    Decommissioning,
    Decommissioned,
    Lost,
    Rebooted,
    Shutdown,
}

impl NodeState {
    pub const ALL: [Self; 7] = [
        Self::Running,
        Self::Unhealthy,
        Self::Decommissioning,
        Self::Decommissioned,
        Self::Lost,
        Self::Rebooted,
        Self::Shutdown,
    ];

    /// Whether heartbeats are expected.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy | Self::Decommissioning)
    }

    pub(crate) fn holds_containers(self) -> bool {
        matches!(self, Self::Running | Self::Decommissioning)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Unhealthy => "UNHEALTHY",
            Self::Decommissioning => "DECOMMISSIONING",
            Self::Decommissioned => "DECOMMISSIONED",
            Self::Lost => "LOST",
            Self::Rebooted => "REBOOTED",
            Self::Shutdown => "SHUTDOWN",
        }
    }
}

/// Whether a node is in touch. Only one that is `Here` has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Here,
    /// It has missed its heartbeats, and has yet to expire.
    Silent,
    /// Known from the store, and yet to register.
    Awaited,
    /// Registered, and yet to send a heartbeat.
    Returning,
    /// Long gone and in no list, but an application may still name it.
    Remembered,
}

/// What a node says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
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

/// What a node is told in one heartbeat reply. Each order is sent once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub kill: Vec<ContainerId>,
    /// Completions that their AM has acknowledged.
    pub forget: Vec<ContainerId>,
    pub clean_up: Vec<AppId>,
    pub signal: Vec<(ContainerId, Signal)>,
}

impl Orders {
    pub(crate) fn absorb(&mut self, other: Self) {
        self.kill.extend(other.kill);
        self.forget.extend(other.forget);
        self.clean_up.extend(other.clean_up);
    }

    /// Empties the queue into one reply, without repeats. A node must keep what it knows of an
    /// unsaved application, for after a restart it would be the only one to know.
    pub(crate) fn take(&mut self, is_unsaved: impl Fn(AppId) -> bool) -> Self {
        fn unique<T: Ord>(list: &mut Vec<T>) {
            list.sort_unstable();
            list.dedup();
        }
        unique(&mut self.kill);
        unique(&mut self.forget);
        unique(&mut self.clean_up);
        let kept = Self {
            forget: self.forget.extract_if(.., |id| is_unsaved(id.app())).collect(),
            clean_up: self.clean_up.extract_if(.., |&mut app| is_unsaved(app)).collect(),
            ..Self::default()
        };
        std::mem::replace(self, kept)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Drain {
    pub since: Time,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
}

impl Drain {
    pub fn is_overdue(self, now: Time) -> bool {
        self.timeout.is_some_and(|timeout| now - self.since >= timeout)
    }
}

#[derive(Debug)]
pub(crate) struct Node {
    pub key: NodeKey,
    pub id: NodeId,
    /// What the host name resolved to, or the name itself if it has no address. `None` if no name
    /// server answered.
    pub address: Option<Arc<str>>,
    pub http_port: u16,
    pub version: Arc<str>,
    pub machine: Option<Resource>,
    pub host: HostKey,
    pub rack: RackKey,
    pub partition: PartitionKey,
    pub state: NodeState,
    pub presence: Presence,
    pub drain: Option<Drain>,
    pub vitals: Vitals,
    pub capacity: Resource,
    pub used: Resource,
    pub containers: BTreeSet<ContainerId>,
    /// How many of `containers` it has reported as running.
    pub running: usize,
    /// Completions it must keep reporting until their AM has seen them.
    pub unacknowledged: BTreeSet<ContainerId>,
    /// Live applications that ran here, and so may keep shuffle data here.
    pub apps: SparseSet<AppId>,
    pub last_heard: Time,
    pub response_id: i32,
    pub orders: Orders,
    /// Sent again if the node shows that it missed the last reply.
    pub last_orders: Orders,
    /// Where it stands in the log of changes that AMs follow.
    pub change: u64,
    /// Since when it has been out of the cluster, and in neither list of hosts.
    pub untracked_since: Option<Time>,
}

impl Node {
    pub fn is_listed(&self) -> bool {
        self.presence != Presence::Remembered
    }

    /// Nothing while it is silent, or until it has said all that it holds.
    pub fn free(&self) -> Resource {
        if self.presence == Presence::Here { self.capacity - self.used } else { Resource::ZERO }
    }
}

/// A node as clients and AMs are told of it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    pub id: NodeId,
    pub http_port: u16,
    pub rack: Arc<str>,
    pub label: Arc<str>,
    pub attributes: Arc<Attributes>,
    pub state: NodeState,
    pub drain_timeout: Option<Duration>,
    pub vitals: Vitals,
    pub capacity: Resource,
    pub used: Resource,
    pub containers: usize,
}
