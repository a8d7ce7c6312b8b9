//! One container, from its grant until it completes.

use std::sync::Arc;
use std::time::Duration;

use raddle_types::{ExitStatus, NodeKey, Time};

use crate::api::{Shape, Signal};
use crate::model::apps::Locality;

#[derive(Clone, Debug)]
pub struct Container {
    pub shape: Arc<Shape>,
    pub created: Time,
    pub node: NodeKey,
    pub is_am: bool,
    pub stage: Stage,
    /// The strongest signal that a user has sent it.
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The AM has not been told yet, so the grant can still be taken back. It was charged to its
    /// request at this locality.
    Granted(Locality),
    /// Since its holder was told of it.
    Delivered(Time),
    /// Since its node first reported it.
    Running(Time),
}

impl Container {
    pub fn new(shape: Arc<Shape>, created: Time, node: NodeKey, is_am: bool, stage: Stage) -> Self {
        Self { shape, created, node, is_am, stage, signal: None }
    }

    pub fn is_undelivered(&self) -> bool {
        matches!(self.stage, Stage::Granted(_))
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }

    /// Whether a user's signal explains this exit, which then says nothing of the host.
    pub fn died_of_signal(&self, status: ExitStatus) -> bool {
        // A thread dump is SIGQUIT, which a JVM survives and other programs do not.
        const QUIT: ExitStatus = ExitStatus(128 + 3);
        self.signal.is_some_and(|signal| signal != Signal::ThreadDump || status == QUIT)
    }

    pub fn may_run_on(&self, node: NodeKey) -> bool {
        self.node == node && !self.is_undelivered()
    }

    pub fn ran_for(&self, until: Time) -> Duration {
        match self.stage {
            Stage::Running(since) => until - since,
            Stage::Granted(_) | Stage::Delivered(_) => Duration::ZERO,
        }
    }
}
