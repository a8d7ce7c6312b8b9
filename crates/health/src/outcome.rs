use std::time::Duration;

use raddle_types::{AppId, ExitStatus, HostKey, UserKey};

/// What a container's end says about its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// The host's fault or the application's: no exit code is trusted to say which.
    Failure,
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
                Self::Success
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
            _ => Self::Failure,
        }
    }
}

/// One container's end.
#[derive(Clone, Copy, Debug)]
pub struct Exit<'a> {
    pub host: HostKey,
    pub app: AppId,
    pub user: UserKey,
    pub outcome: Outcome,
    /// A line about a failure, best without ids so that equal causes match. An application can
    /// forge it, so it explains and never convicts. Only its start is kept.
    pub cause: &'a str,
}
