use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AttemptId, ContainerId, ExitStatus, Time};
use serde::{Deserialize, Serialize};

use crate::health::Outcome;
use crate::keys::NodeKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttemptState {
    /// Its AM has no container yet.
    Waiting,
    Launching,
    /// Its AM has started, or is its client's to start, and has not registered.
    Launched,
    Running,
    /// Its AM has unregistered and is about to exit.
    Finishing,
    Finished,
    Failed,
    Killed,
}

impl AttemptState {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }
}

/// One run of an application's AM.
#[derive(Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Time,
    pub ended: Option<Time>,
    pub master: Option<Master>,
    pub registration: Option<Registration>,
    pub progress: f32,
    pub failure: Option<Failure>,
}

/// Where a managed AM was put.
#[derive(Debug)]
pub struct Master {
    pub container: ContainerId,
    pub host: Arc<str>,
    pub(crate) node: NodeKey,
    /// Why there, if there is more to say than that it had room.
    pub(crate) reason: Option<String>,
    /// Its host was given a success when it registered, and gets no second one when it exits.
    pub(crate) credited: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub host: String,
    pub rpc_port: i32,
    pub tracking_url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub(crate) cause: Cause,
    /// The node's or the launcher's words, which include the end of the AM's stderr.
    pub(crate) detail: String,
    pub(crate) uses_attempt: bool,
    /// Its containers had been failing on other hosts, which likely made the AM give up.
    pub(crate) after_task_failures: bool,
    /// It exited with an error after a user sent it a signal.
    #[serde(default)]
    pub(crate) after_signal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Exited(ExitStatus),
    NotLaunched(LaunchFault),
    NeverRegistered,
    WentSilent,
    FailedByUser,
}

/// How far a failed launch got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchFault {
    /// The node could not be reached, or said no. Nothing ran.
    Refused,
    /// The request was sent and no answer came, so the AM may have started.
    Unanswered,
    /// The ResourceManager failed before it tried the node.
    NotTried,
}

impl Cause {
    pub fn never_ran(self) -> bool {
        matches!(
            self,
            Self::Exited(ExitStatus::INVALID)
                | Self::NotLaunched(LaunchFault::Refused | LaunchFault::NotTried)
        )
    }

    /// The exits for which Hadoop does not use up an attempt.
    pub fn is_free_in_hadoop(self) -> bool {
        matches!(
            self,
            Self::Exited(
                ExitStatus::ABORTED
                    | ExitStatus::DISKS_FAILED
                    | ExitStatus::PREEMPTED
                    | ExitStatus::KILLED_BY_RESOURCE_MANAGER
            )
        )
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Self::Exited(status) => Outcome::of(status, Duration::ZERO),
            Self::NotLaunched(LaunchFault::NotTried) | Self::FailedByUser => Outcome::NoEvidence,
            Self::NotLaunched(_) | Self::NeverRegistered | Self::WentSilent => Outcome::Failure,
        }
    }

    pub fn could_be_the_host(self) -> bool {
        !matches!(
            self,
            Self::Exited(ExitStatus::PREEMPTED)
                | Self::NotLaunched(LaunchFault::NotTried)
                | Self::FailedByUser
        )
    }

    /// Whether it is all that would be seen of an AM whose node has died.
    pub fn is_lack_of_answer(self) -> bool {
        matches!(self, Self::NotLaunched(_) | Self::NeverRegistered | Self::WentSilent)
    }
}
