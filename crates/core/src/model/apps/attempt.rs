//! One run of an application's AM, and how it failed.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use raddle_health::{Fault, Outcome};
use raddle_types::{AttemptId, AttemptState, ContainerId, ExitStatus, NodeKey, Time, text};
use raddle_view::AmRegistration;

use crate::api::LaunchFault;

#[derive(Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Time,
    pub ended: Option<Time>,
    pub am: Option<Am>,
    pub registration: Option<AmRegistration>,
    pub progress: f32,
    pub failure: Option<Failure>,
}

/// Where a managed AM was placed.
#[derive(Debug)]
pub struct Am {
    pub container: ContainerId,
    pub host: Arc<str>,
    pub node: NodeKey,
    /// Why on that host, if there is more to say than that it had room.
    pub reason: Option<String>,
    /// Its host was given a success when it registered, and gets no second one when it exits.
    pub credited: bool,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: FailureCause,
    /// The node's or the launcher's words, which include the end of the AM's stderr.
    pub detail: String,
    pub uses_attempt: bool,
    /// Its containers had been failing on other hosts, which likely made the AM give up.
    pub after_task_failures: bool,
    /// It exited with an error after a user sent it a signal.
    pub after_signal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureCause {
    Exited(ExitStatus),
    NotLaunched(LaunchFault),
    NeverRegistered,
    WentSilent,
    FailedByUser,
}

impl Attempt {
    /// The status with which a failed AM exited.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        match self.failure.as_ref()?.cause {
            FailureCause::Exited(status) => Some(status),
            _ => None,
        }
    }

    /// Completes "the AM ...".
    pub fn outcome(&self) -> String {
        let Some(failure) = &self.failure else {
            return String::from(match self.state {
                AttemptState::Waiting => "is waiting for a container",
                AttemptState::Launching => "is being launched",
                AttemptState::Launched => "has yet to register",
                AttemptState::Running => "is running",
                AttemptState::Finishing | AttemptState::Finished => "ran to its end",
                AttemptState::Failed => "failed",
                AttemptState::Killed => "was killed",
            });
        };
        let mut phrase = failure.cause.phrase();
        if failure.after_signal {
            phrase += " after a user sent it a signal";
        }
        if failure.after_task_failures {
            phrase += " after its containers had failed on other hosts";
        }
        if !failure.uses_attempt {
            phrase += "; this did not use up an attempt";
        }
        phrase
    }

    /// What became of a failed attempt, with the node's words indented below.
    pub fn diagnostics(&self) -> Option<String> {
        let failure = self.failure.as_ref()?;
        let place = self.am.as_ref().map_or(String::new(), |am| format!(" on {}", am.host));
        let mut paragraph =
            format!("Attempt {}{place}: the AM {}.", self.id.number, self.outcome());
        for line in failure.detail.lines().filter(|line| !line.trim().is_empty()) {
            let _ = write!(paragraph, "\n    {}", text::printable(line));
        }
        Some(paragraph)
    }
}

impl FailureCause {
    /// Completes "the AM ...".
    pub fn phrase(self) -> String {
        String::from(match self {
            Self::Exited(ExitStatus::SUCCESS) => "exited with status 0 without unregistering",
            Self::Exited(status) => return format!("exited with status {status}"),
            Self::NotLaunched(LaunchFault::Refused | LaunchFault::NotTried) => {
                "could not be launched"
            }
            Self::NotLaunched(LaunchFault::Unanswered) => {
                "was sent to its node, which did not answer"
            }
            Self::NeverRegistered => "timed out without registering",
            Self::WentSilent => "timed out: it stopped calling the ResourceManager",
            Self::FailedByUser => "was failed at a user's request",
        })
    }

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
            Self::NotLaunched(_) => Outcome::Failure(Fault::Refuses),
            Self::NeverRegistered | Self::WentSilent => Outcome::Failure(Fault::Hangs),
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
