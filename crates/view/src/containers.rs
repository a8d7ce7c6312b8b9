//! Where an application's containers run and ran, which is where their logs are.

use std::sync::Arc;

use raddle_types::{ContainerId, ExitStatus, NodeId, Resource, Time};

/// A container that has not completed, as in Hadoop's `ContainerReport`.
#[derive(Clone, Debug)]
pub struct RunningContainer {
    pub id: ContainerId,
    pub user: Arc<str>,
    pub node: NodeId,
    pub http_port: u16,
    pub size: Resource,
    pub priority: i32,
    pub created: Time,
}

/// A node, and the port that serves its logs if its host is still in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLocation {
    pub node: NodeId,
    pub http_port: Option<u16>,
}

/// A container that is running or has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerRow {
    pub id: ContainerId,
    pub is_am: bool,
    pub logs: LogLocation,
    pub created: Time,
    pub ended: Option<Time>,
    /// `None` while it runs, and for an AM whose attempt did not keep its exit status.
    pub status: Option<ExitStatus>,
    pub failed: bool,
}

#[derive(Debug)]
pub struct ContainerHistory {
    /// In order of id.
    pub listed: Vec<ContainerRow>,
    /// How many running containers are beyond the limit that the caller gave.
    pub unlisted: usize,
    /// How many ended containers are no longer remembered.
    pub forgotten: u64,
    /// The application was submitted before the last restart, so any number more may have ended.
    pub has_gap: bool,
}
