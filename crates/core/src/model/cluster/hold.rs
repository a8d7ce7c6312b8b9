//! The wait for nodes after a restart.

use std::collections::BTreeSet;

use raddle_types::{NodeKey, Time};

/// Until the nodes are back, queues seem to hold less than they do, so nothing is granted.
pub struct RecoveryHold {
    pub awaited: BTreeSet<NodeKey>,
    /// When scheduling resumes without them.
    pub until: Time,
}
