use std::sync::Arc;
use std::time::Duration;

use raddle_types::{ContainerId, ExitStatus, NodeId, Resource, Time};

use crate::constraints::Tags;
use crate::keys::NodeKey;
use crate::schedule::asks::{AskKey, Level};

/// What a container was asked for as. Containers that are alike share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub size: Resource,
    pub ask: AskKey,
}

/// Room on a node that belongs to an application. Dropped when it completes.
#[derive(Clone, Debug)]
pub struct Container {
    pub shape: Arc<Shape>,
    pub created: Time,
    pub(crate) node: NodeKey,
    pub(crate) is_master: bool,
    pub(crate) stage: Stage,
    /// The strongest that a user has sent it.
    pub(crate) signal: Option<Signal>,
}

impl Container {
    pub(crate) fn new(
        shape: Arc<Shape>,
        created: Time,
        node: NodeKey,
        is_master: bool,
        stage: Stage,
    ) -> Self {
        Self { shape, created, node, is_master, stage, signal: None }
    }

    /// Whether a user's signal explains this exit, which then says nothing of the host.
    pub(crate) fn died_of_signal(&self, status: ExitStatus) -> bool {
        // A thread dump is SIGQUIT, which a JVM survives and other programs do not.
        const QUIT: ExitStatus = ExitStatus(128 + 3);
        self.signal.is_some_and(|signal| signal != Signal::ThreadDump || status == QUIT)
    }

    pub(crate) fn may_run_on(&self, node: NodeKey) -> bool {
        self.node == node && !matches!(self.stage, Stage::Granted(_))
    }

    pub(crate) fn ran_for(&self, now: Time) -> Duration {
        match self.stage {
            Stage::Running(since) => now - since,
            Stage::Granted(_) | Stage::Delivered(_) => Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The AM has not been told yet, so the grant can still be taken back. It was charged to
    /// the ask's rows from this level outwards.
    Granted(Level),
    Delivered(Time),
    /// Since its node first reported it.
    Running(Time),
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

#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub id: ContainerId,
    pub status: ExitStatus,
    pub diagnostics: String,
}

/// How a container came to be over. For all but `Exited`, its node must be told to kill it.
pub(crate) enum Ending {
    Exited(ExitStatus, String),
    Released,
    NodeLost,
    Unused,
    AttemptEnded,
}

impl Ending {
    pub fn completion(self, id: ContainerId) -> Completion {
        // Frameworks and operators' scripts match on these texts from Hadoop's `SchedulerUtils`.
        let text = match self {
            Self::Exited(status, diagnostics) => return Completion { id, status, diagnostics },
            Self::Released => "Container released by application",
            Self::NodeLost => "Container released on a *lost* node",
            Self::Unused => "Container expired since it was unused",
            Self::AttemptEnded => "Container of a completed application",
        };
        Completion { id, status: ExitStatus::ABORTED, diagnostics: text.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    ThreadDump,
    Terminate,
    Kill,
}
