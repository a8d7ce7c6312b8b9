//! What ApplicationMasters send and are sent.

use std::sync::Arc;

use raddle_types::{ContainerId, ExitStatus, NodeId, RequestKey, Resource, Time};
use raddle_view::NodeReport;

use super::constraint::{Constraint, Tags};

/// Bytes that the core keeps for the server and never looks into.
pub type Opaque = Arc<[u8]>;

/// The answer to `registerApplicationMaster`.
pub struct AmRegistered {
    pub queue: String,
    pub max_container: Resource,
    /// Containers that earlier attempts left running.
    pub inherited: Vec<Grant>,
    pub user: Arc<str>,
    pub launch: Opaque,
}

#[derive(Clone, Debug, Default)]
pub struct AllocateRequest {
    /// The id of the last response that the AM received.
    pub response_id: i32,
    pub progress: f32,
    pub tracking_url: Option<String>,
    pub requests: Vec<ResourceRequest>,
    pub scheduling_requests: Vec<SchedulingRequest>,
    /// Why the server is handing one of the call's scheduling requests back.
    pub rejection: Option<String>,
    pub release: Vec<ContainerId>,
    pub blacklist: Vec<String>,
    pub unblacklist: Vec<String>,
}

/// It replaces the last one with the same key and place.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceRequest {
    pub key: RequestKey,
    /// Hadoop's resource name: a host, a rack (which starts with `/`) or `*`.
    pub place: String,
    pub size: Resource,
    pub count: u32,
    /// For a rack or `*`, whether a container may be granted on a host that is not named.
    pub relax: bool,
    /// `None` takes the application's label.
    pub label: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SchedulingRequest {
    pub key: RequestKey,
    pub size: Resource,
    pub count: u32,
    /// In order, and without repeats.
    pub tags: Tags,
    pub constraint: Option<Constraint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocateResponse {
    pub response_id: i32,
    /// When it was first sent. Its containers expire counting from then.
    pub sent: Time,
    pub granted: Vec<Grant>,
    /// Earlier attempts' containers, whose nodes came back only after the AM had registered.
    pub inherited: Vec<Grant>,
    pub completed: Arc<[Completion]>,
    pub updated_nodes: Vec<NodeReport>,
    pub preemption: Option<PreemptionWarning>,
    pub headroom: Resource,
    pub cluster_nodes: usize,
    pub priority: i32,
    /// These two go into the containers' tokens.
    pub user: Arc<str>,
    pub log_aggregation: Option<Opaque>,
}

/// Containers that will be preempted unless their AM gives back as much first.
#[derive(Clone, Debug, PartialEq)]
pub struct PreemptionWarning {
    pub containers: Vec<ContainerId>,
    pub total: Resource,
}

/// A container's size and the request that it answers. Containers that are alike share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub size: Resource,
    pub key: RequestKey,
}

/// A container as its holder needs it: all that goes into its token.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub id: ContainerId,
    pub node: NodeId,
    pub http_port: u16,
    pub label: Arc<str>,
    pub shape: Arc<Shape>,
    pub created: Time,
    pub tags: Option<Tags>,
    /// Its holder has no current NM token for this node.
    pub needs_node_token: bool,
}

/// The status of a completed container.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub id: ContainerId,
    pub status: ExitStatus,
    pub diagnostics: String,
}
