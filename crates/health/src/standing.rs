use std::fmt;
use std::sync::Arc;

use raddle_types::{HostKey, UserKey};

use super::Work;
use super::verdict::DOUBTED_AT;

/// How far work avoids a host, from best to worst.
///
/// Avoidance is a preference. Running containers stay, strict locality is served, and work that
/// could never fit elsewhere goes to the host with the least [`Badness`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    #[default]
    Healthy,
    /// AMs go to a healthy host if one has room now.
    Suspect,
    /// A barred host on trial. One failure bars it again, and three successes clear it.
    ///
    /// The scheduler gives it one container at a time, and should offer it one even when healthy
    /// hosts have room, or it never comes back. That may be an AM, provided that the application
    /// has an attempt to spare and has not failed yet: a cluster of AMs alone has nothing else to
    /// offer, and a host that is still sick then costs one attempt per trial and no job. Once the
    /// container has run for [`Outcome::LONG_RUN`](super::Outcome::LONG_RUN), record a success and
    /// let the next one in.
    Probation,
    /// AMs wait a bounded time for another host. Other containers still come.
    NoMasters,
    /// All containers avoid it.
    Quarantined,
}

impl Standing {
    /// Whether AMs are kept off, but for a probation's trial. Caps bound the share of such hosts.
    pub fn bars_ams(self) -> bool {
        self >= Self::Probation
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Suspect => "suspect",
            Self::Probation => "probation",
            Self::NoMasters => "no-masters",
            Self::Quarantined => "quarantined",
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Ranks hosts for one user's work. The least is the best, and the default is a spotless host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Badness {
    pub standing: Standing,
    /// An admin's word outweighs any score.
    pub(super) quarantined_by_admin: bool,
    /// Whole points only, so that traces of old evidence do not decide placement.
    pub(super) points: u32,
    /// Includes failures that are not yet, or never will be, held against the host.
    pub(super) failures_in_a_row: u32,
}

impl Badness {
    /// Whether there is evidence against the host, even if too little to change its standing.
    pub fn is_doubted(self) -> bool {
        self.standing != Standing::Healthy || self.points >= DOUBTED_AT as u32
    }
}

/// An admin's decision, which holds until it is lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Override {
    /// Healthy for everyone. Evidence is still gathered.
    Trust,
    /// Quarantined for everyone. The caps then apply to the rest of the partition.
    Quarantine,
}

/// Whose work a standing steers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Everyone,
    /// One application type.
    Type(Arc<str>),
    User(UserKey),
}

impl Scope {
    pub fn covers(&self, work: Work<'_>) -> bool {
        match self {
            Self::Everyone => true,
            Self::Type(app_type) => **app_type == *work.app_type,
            Self::User(user) => *user == work.user,
        }
    }

    pub fn app_type(&self) -> Option<&Arc<str>> {
        match self {
            Self::Type(app_type) => Some(app_type),
            Self::Everyone | Self::User(_) => None,
        }
    }

    pub fn user(&self) -> Option<UserKey> {
        match self {
            Self::User(user) => Some(*user),
            Self::Everyone | Self::Type(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandingChange {
    pub host: HostKey,
    pub scope: Scope,
    pub from: Standing,
    pub to: Standing,
    pub reason: Reason,
}

/// Why a standing changed. It prints as a short phrase for the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Failures,
    Lags,
    Probe,
    Returned,
    Successes,
    Reweighed,
    Faded,
    TrialDue,
    Relapse,
    Caps,
    Admin,
}
