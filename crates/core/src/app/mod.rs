//! One application, from its submission until it is forgotten.

pub mod attempt;
pub mod logs;
pub mod past;
pub mod submission;
pub mod trouble;
pub mod unstarted;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use raddle_types::{AppId, AttemptId, ContainerId, Resource, Time};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use self::attempt::{Attempt, AttemptState};
use self::logs::NodeLogs;
use self::submission::Submission;
use self::trouble::Troubles;
use self::unstarted::Unstarted;
use crate::constraints::{Constraint, Tags};
use crate::container::{Completion, Shape};
use crate::handlers::master::Allocation;
use crate::keys::{NodeKey, PartitionKey, QueueKey, UserKey};
use crate::schedule::asks::{Ask, AskKey, AskRow};
use crate::settings::Avoidance;
use crate::sparse::SparseSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppState {
    Accepted,
    Running,
    /// Its AM unregistered. [`FinalStatus`] says whether the job itself succeeded.
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FinalStatus {
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub at: Time,
    pub state: AppState,
    pub status: FinalStatus,
    pub diagnostics: String,
}

pub struct App {
    pub submission: Submission,
    pub submitted: Time,
    pub launched: Option<Time>,
    /// The root, if the queue that it named turned it away.
    pub queue: QueueKey,
    pub priority: i32,
    /// When it is killed for outliving its lifetime.
    pub deadline: Option<Time>,
    /// Empty only if the queue turned it away.
    pub attempts: Vec<Attempt>,
    pub(crate) end: Option<End>,
    pub(crate) user: UserKey,
    pub(crate) max_attempts: u32,
    pub(crate) free_launches_used: u32,
    pub(crate) avoidance: Avoidance,
    /// A managed AM's size and partition.
    pub(crate) master: Option<(Resource, PartitionKey)>,
    pub(crate) usage: Usage,
    pub(crate) logs: NodeLogs,
    pub(crate) past: past::Past,
    pub(crate) pruned_from_store: bool,
    pub(crate) work: Work,
}

/// What only a live application needs. Emptied when it ends.
#[derive(Default)]
pub(crate) struct Work {
    /// Whether its queue has let it start.
    pub admitted: bool,
    /// Boxed, since the tree has room for eleven and most applications have one.
    pub asks: BTreeMap<AskKey, Box<Ask>>,
    /// Those of them that are parked to wait for locality.
    pub holding_out: BTreeSet<(PartitionKey, AskKey)>,
    /// Never less than the rows in `asks`.
    pub rows_at_most: usize,
    pub containers: SparseSet<ContainerId>,
    pub last_shape: Option<Arc<Shape>>,
    /// Granted, for the next reply.
    pub undelivered: Vec<ContainerId>,
    /// Completed, for the next reply, each with the node that may be keeping the news.
    pub completions: Vec<(Option<NodeKey>, Completion)>,
    /// In the last reply. The AM's next call proves that it arrived.
    pub unacknowledged: Told,
    /// Containers of earlier epochs that are over, whatever their nodes may yet say.
    pub settled: FxHashSet<ContainerId>,
    /// Hosts and racks, by the names its AM gave.
    pub blacklist: FxHashSet<String>,
    pub troubles: Troubles,
    pub unstarted: Unstarted,
    /// The nodes of containers that did not succeed, oldest first. Each steers one grant.
    pub setbacks: VecDeque<NodeKey>,
    /// The last change in the cluster that its AM was told of.
    pub seen_change: u64,
    pub session: Session,
}

impl Work {
    const SETBACKS_KEPT: usize = 64;

    pub fn add_setback(&mut self, node: NodeKey) {
        if self.setbacks.len() == Self::SETBACKS_KEPT {
            self.setbacks.pop_front();
        }
        self.setbacks.push_back(node);
    }

    /// Call on each grant. One node's other replacements go on from this one's, and so are spread.
    pub fn use_setback(&mut self, granted_on: NodeKey) {
        if let Some(used) = self.setbacks.pop_front() {
            self.setbacks.iter_mut().filter(|node| **node == used).for_each(|n| *n = granted_on);
        }
    }

    /// The changes in the cluster that the last reply told of.
    pub fn last_changes(&self) -> Range<u64> {
        self.session.seen_change_before + 1..self.seen_change + 1
    }

    /// The last reply may never have arrived, so whoever registers next hears those completions too.
    pub fn repeat_last_completions(&mut self) {
        let Told { nodes, completions } = std::mem::take(&mut self.unacknowledged);
        self.completions.splice(0..0, nodes.into_iter().zip(completions.iter().cloned()));
    }

    pub fn share(&mut self, shape: Shape) -> Arc<Shape> {
        self.last_shape.take_if(|last| **last != shape);
        self.last_shape.get_or_insert_with(|| shape.into()).clone()
    }

    /// Moves the waiting completions into a reply. Returns those of the last reply.
    pub fn tell_completions(&mut self) -> Told {
        let waiting = std::mem::take(&mut self.completions);
        let nodes = waiting.iter().map(|&(node, _)| node).collect();
        let completions = match waiting.is_empty() {
            true => Arc::default(),
            false => waiting.into_iter().map(|(_, completion)| completion).collect(),
        };
        std::mem::replace(&mut self.unacknowledged, Told { nodes, completions })
    }
}

/// The completions of one reply, shared with it, and the node that may be keeping each.
#[derive(Default)]
pub(crate) struct Told {
    nodes: Vec<Option<NodeKey>>,
    pub completions: Arc<[Completion]>,
}

impl Told {
    pub fn on_nodes(&self) -> impl Iterator<Item = (NodeKey, ContainerId)> {
        (self.nodes.iter().zip(&*self.completions))
            .filter_map(|(&node, completion)| Some((node?, completion.id)))
    }
}

/// The conversation with the current attempt's AM.
#[derive(Default)]
pub(crate) struct Session {
    pub last_heard: Time,
    pub last_container: i64,
    /// Without its reports of nodes, which are many and alike for every AM.
    pub last_reply: Option<Arc<Allocation>>,
    /// The change in the cluster after which that reply's reports began.
    pub seen_change_before: u64,
    /// Those that it has asked for, which its headroom covers.
    pub partitions: BTreeSet<PartitionKey>,
    /// It has been seen to take more than one call to count a grant.
    pub lags: bool,
    /// The nodes it holds a good NM token for.
    pub node_tokens: SparseSet<NodeKey>,
    /// Those that it registered with, each with the tags of the requests that it is for.
    pub constraints: Vec<(Tags, Constraint)>,
    /// Why a scheduling request was last handed back, which the protocol has no field for.
    pub rejection: Option<String>,
    /// Earlier attempts' containers that turned up after it registered, for the next reply.
    pub inherited: Vec<ContainerId>,
}

/// What it holds now, and has held over time.
#[derive(Default)]
pub(crate) struct Usage {
    pub held: Resource,
    /// How many it has had since the ResourceManager started.
    pub containers: u64,
    /// When the totals were last stored.
    pub saved: Time,
    changed: Time,
    mb_millis: u128,
    vcore_millis: u128,
}

impl Usage {
    pub fn resumed((mb_millis, vcore_millis): (u128, u128), saved: Time) -> Self {
        Self { held: Resource::ZERO, containers: 0, saved, changed: saved, mb_millis, vcore_millis }
    }

    /// Counts the time for which an adopted container ran unseen.
    pub fn catch_up(&mut self, size: Resource, created: Time, now: Time) {
        let millis = (now - created.max(self.saved)).as_millis();
        self.mb_millis += millis * u128::from(size.memory_mb);
        self.vcore_millis += millis * u128::from(size.vcores);
    }

    pub fn accrued(&self, now: Time) -> (u128, u128) {
        let millis = (now - self.changed).as_millis();
        (
            self.mb_millis + millis * u128::from(self.held.memory_mb),
            self.vcore_millis + millis * u128::from(self.held.vcores),
        )
    }

    pub fn hold(&mut self, held: Resource, now: Time) {
        (self.mb_millis, self.vcore_millis) = self.accrued(now);
        (self.held, self.changed) = (held, now);
    }
}

impl App {
    pub fn id(&self) -> AppId {
        self.submission.id
    }

    pub fn is_unmanaged(&self) -> bool {
        self.submission.master.is_none()
    }

    pub fn state(&self) -> AppState {
        match (&self.end, self.attempt_state()) {
            (Some(end), _) => end.state,
            (None, Some(AttemptState::Running)) => AppState::Running,
            (None, _) => AppState::Accepted,
        }
    }

    pub fn final_status(&self) -> FinalStatus {
        self.end.as_ref().map_or(FinalStatus::Undefined, |end| end.status)
    }

    pub fn finished(&self) -> Option<Time> {
        self.end.as_ref().map(|end| end.at)
    }

    pub fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.id == id)
    }

    pub fn held(&self) -> Resource {
        self.usage.held
    }

    /// Megabyte-seconds and vcore-seconds.
    pub fn resource_seconds(&self, now: Time) -> (i64, i64) {
        let seconds = |millis: u128| i64::try_from(millis / 1000).unwrap_or(i64::MAX);
        let (memory, vcores) = self.usage.accrued(now);
        (seconds(memory), seconds(vcores))
    }

    pub fn containers(&self) -> impl ExactSizeIterator<Item = ContainerId> {
        self.work.containers.iter()
    }

    pub(crate) fn attempt_state(&self) -> Option<AttemptState> {
        self.attempts.last().map(|attempt| attempt.state)
    }

    /// The current attempt, unless it is over.
    pub(crate) fn live_attempt(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| !attempt.state.is_over())
    }

    /// Whether its only ask is the one for its AM.
    pub(crate) fn awaits_master(&self) -> bool {
        self.attempt_state() == Some(AttemptState::Waiting)
    }

    pub(crate) fn master_ask(&self, now: Time) -> Option<Ask> {
        let (size, partition) = self.master?;
        let mut ask = Ask::new(size, now);
        for row in self.submission.master.iter().flatten() {
            ask.set(&AskRow { size, count: 1, ..row.clone() }, partition, now);
        }
        Some(ask)
    }

    pub(crate) fn counts_against_limit(&self, attempt: &Attempt, now: Time) -> bool {
        let age = now - attempt.ended.unwrap_or(now);
        attempt.failure.as_ref().is_some_and(|failure| failure.uses_attempt)
            && self.submission.failure_window.is_none_or(|window| age <= window)
    }

    pub(crate) fn attempts_used(&self, now: Time) -> u32 {
        self.attempts.iter().filter(|attempt| self.counts_against_limit(attempt, now)).count()
            as u32
    }
}
