//! The states that applications, attempts, nodes and log uploads go through.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppState {
    Accepted,
    Running,
    /// Its AM unregistered. [`FinalStatus`] says whether the job itself succeeded.
    Finished,
    Failed,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinalStatus {
    Undefined,
    Succeeded,
    Failed,
    Killed,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Running,
    Unhealthy,
    /// Takes nothing new, and leaves once its work and that work's shuffle data are done with.
    Decommissioning,
    Decommissioned,
    Lost,
    Rebooted,
    Shutdown,
}

impl NodeState {
    pub const ALL: [Self; 7] = [
        Self::Running,
        Self::Unhealthy,
        Self::Decommissioning,
        Self::Decommissioned,
        Self::Lost,
        Self::Rebooted,
        Self::Shutdown,
    ];

    /// Whether heartbeats are expected.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy | Self::Decommissioning)
    }

    pub fn holds_containers(self) -> bool {
        matches!(self, Self::Running | Self::Decommissioning)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Unhealthy => "UNHEALTHY",
            Self::Decommissioning => "DECOMMISSIONING",
            Self::Decommissioned => "DECOMMISSIONED",
            Self::Lost => "LOST",
            Self::Rebooted => "REBOOTED",
            Self::Shutdown => "SHUTDOWN",
        }
    }
}

/// How far the upload of an application's logs has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogStatus {
    Disabled,
    NotStarted,
    Running,
    RunningWithFailure,
    Succeeded,
    Failed,
    TimedOut,
}

impl LogStatus {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}
