//! What an application's AM has been told, and has yet to be told.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use raddle_types::{ContainerId, NodeKey, PartitionKey, RequestKey, Time};
use rustc_hash::FxHashSet;

use crate::api::{AllocateResponse, Completion, Constraint, Shape, Tags};
use crate::collections::SparseSet;

/// All but `session` carries over from one attempt to the next.
#[derive(Default)]
pub struct AmChannel {
    /// Grants for the next response. Any that was lost with its node meanwhile is skipped.
    pub undelivered: Vec<ContainerId>,
    /// Completions for the next response, each with the node that keeps reporting it.
    pub completions: Vec<(Option<NodeKey>, Completion)>,
    /// The completions in the last response. The AM's next call proves that it arrived.
    pub unacknowledged: SentCompletions,
    /// Victims of preemption, for the next response.
    pub to_warn_of: SparseSet<ContainerId>,
    /// Containers from before the last restart that are over, whatever their nodes may yet say.
    pub settled: FxHashSet<ContainerId>,
    /// The number of the last node update that the AM was told of.
    pub seen_update: u64,
    /// An upper bound on its pending `ResourceRequest`s, which saves counting them on each call.
    pub requests_at_most: usize,
    /// The requests that have at some time wanted nothing and named no place, since the last response.
    pub maybe_spent: Vec<RequestKey>,
    pub session: Session,
    last_shape: Option<Arc<Shape>>,
}

/// The conversation with the current attempt's AM.
#[derive(Default)]
pub struct Session {
    pub last_heard: Time,
    /// The number in the id of the attempt's latest container.
    pub last_container: i64,
    /// `None` until the AM registers. It is kept without its node reports, which are many and
    /// alike for every AM.
    pub last_response: Option<Arc<AllocateResponse>>,
    /// What `seen_update` was before that response.
    pub seen_update_before: u64,
    /// The partitions that it has asked for, which its headroom covers.
    pub partitions: BTreeSet<PartitionKey>,
    /// The AM has been seen to take more than one call to subtract a grant from its requests.
    pub lags: bool,
    /// The nodes for which it holds a current NM token.
    pub node_tokens: SparseSet<NodeKey>,
    /// The constraints that it registered with, each with the tags of the requests that it is for.
    pub constraints: Vec<(Tags, Constraint)>,
    /// Why a scheduling request was last handed back, which the protocol has no field for.
    pub rejection: Option<String>,
    /// Earlier attempts' containers that turned up after it registered, for the next response.
    pub inherited: Vec<ContainerId>,
}

/// The completions of one response, shared with it, and the node that keeps reporting each.
#[derive(Default)]
pub struct SentCompletions {
    nodes: Vec<Option<NodeKey>>,
    pub completions: Arc<[Completion]>,
}

impl SentCompletions {
    pub fn on_nodes(&self) -> impl Iterator<Item = (NodeKey, ContainerId)> {
        let pairs = self.nodes.iter().zip(&*self.completions);
        pairs.filter_map(|(&node, completion)| Some((node?, completion.id)))
    }
}

impl AmChannel {
    /// The numbers of the node updates that the last response told of.
    pub fn last_updates(&self) -> Range<u64> {
        self.session.seen_update_before + 1..self.seen_update + 1
    }

    /// The last response may never have arrived, so the next one repeats its completions.
    pub fn repeat_last_completions(&mut self) {
        let SentCompletions { nodes, completions } = std::mem::take(&mut self.unacknowledged);
        self.completions.splice(0..0, nodes.into_iter().zip(completions.iter().cloned()));
    }

    /// Moves the waiting completions into a new response. Returns those of the last response.
    pub fn send_completions(&mut self) -> SentCompletions {
        let waiting = std::mem::take(&mut self.completions);
        let nodes = waiting.iter().map(|&(node, _)| node).collect();
        let completions = match waiting.is_empty() {
            true => Arc::default(),
            false => waiting.into_iter().map(|(_, completion)| completion).collect(),
        };
        std::mem::replace(&mut self.unacknowledged, SentCompletions { nodes, completions })
    }

    /// One copy of a shape serves all the grants in a row that have it.
    pub fn share(&mut self, shape: Shape) -> Arc<Shape> {
        self.last_shape.take_if(|last| **last != shape);
        self.last_shape.get_or_insert_with(|| shape.into()).clone()
    }
}
