//! What one container's end says about its host.

use std::time::Duration;

use raddle_types::{AppId, ExitStatus, HostKey, Resource, UserKey};

/// The ways in which a host can be bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Containers exit with an error, or tasks fail inside them.
    Fails,
    /// Containers never start.
    Refuses,
    /// Containers start and never finish.
    Hangs,
    Slow,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fails => "fails",
            Self::Refuses => "refuses",
            Self::Hangs => "hangs",
            Self::Slow => "slow",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// It was stopped after a long run. That is a success, unless it outlasted its peers.
    Stopped,
    /// The host's fault or the application's: no exit code is trusted to say which.
    Failure(Fault),
    NoEvidence,
}

impl Outcome {
    /// A container that is stopped after running this long has shown that its host works.
    /// Long-lived executors give no other good news.
    pub const LONG_RUN: Duration = Duration::from_secs(60);

    pub fn of(status: ExitStatus, ran_for: Duration) -> Self {
        match status {
            ExitStatus::SUCCESS => Self::Success,
            ExitStatus::KILLED_BY_APPMASTER
            | ExitStatus::KILLED_BY_RESOURCE_MANAGER
            | ExitStatus::KILLED_AFTER_APP_ENDED
                if ran_for >= Self::LONG_RUN =>
            {
                Self::Stopped
            }
            ExitStatus::KILLED_BY_APPMASTER
            | ExitStatus::KILLED_BY_RESOURCE_MANAGER
            | ExitStatus::KILLED_AFTER_APP_ENDED
            | ExitStatus::KILLED_BY_NODE_SCHEDULER
            | ExitStatus::KILLED_FOR_EXCESS_LOGS
            | ExitStatus::ABORTED
            | ExitStatus::PREEMPTED
            | ExitStatus::OVER_VIRTUAL_MEMORY
            | ExitStatus::OVER_PHYSICAL_MEMORY => Self::NoEvidence,
            ExitStatus::INVALID => Self::Failure(Fault::Refuses),
            _ => Self::Failure(Fault::Fails),
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failure(_))
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Success | Self::Stopped)
    }
}

/// Whose container it is, as far as a host's standing depends on that.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    pub user: UserKey,
    /// The application type, such as `SPARK`.
    pub app_type: &'a str,
}

/// How long a container ran. Its peers are those of its application with this priority and size.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub priority: i32,
    pub size: Resource,
    pub took: Duration,
}

/// One container's end.
#[derive(Clone, Copy, Debug)]
pub struct Exit<'a> {
    pub host: HostKey,
    pub app: AppId,
    pub work: Work<'a>,
    pub outcome: Outcome,
    /// `None` if it has no peers to be compared with.
    pub run: Option<Run>,
    /// A line about a failure, best without ids so that equal causes match. An application can
    /// forge it, so it explains and never convicts. Only its start is kept.
    pub cause: &'a str,
}
