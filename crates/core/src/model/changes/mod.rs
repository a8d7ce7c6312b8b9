//! What the model notes as it is changed, so that no caller has to.
//!
//! After each event the scheduler takes the [`Change`]s and the journal takes the [`Record`]s.

use std::sync::Arc;

use raddle_types::{AppId, NodeKey, RequestKey};

/// Something that may let a waiting request or application go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// One request was added, changed or dropped.
    Request(AppId, RequestKey),
    /// The application's place in its queue changed, or the hosts that it accepts.
    App(AppId),
    /// The application gained or lost a container.
    Usage(AppId),
    /// The node has more room than it had.
    Room(NodeKey),
    /// The node has fallen silent, so its room is not worth waiting for.
    Silent(NodeKey),
    /// Nodes, labels, attributes or queues changed, which can affect any request.
    Everything,
}

/// A record of the store. A crash may leave any prefix of a batch, so each sorts after the records
/// that it needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    Epoch,
    Keys,
    Labels,
    Labelled(Arc<str>),
    /// Users and hosts go by name, since the key of a forgotten one may stand for another by the
    /// time that it is written.
    User(Arc<str>),
    Host(Arc<str>),
    Launch(AppId),
    App(AppId),
    DropLaunch(AppId),
}

impl Record {
    /// Such records sort before those of applications.
    pub fn is_of_cluster(&self) -> bool {
        !matches!(self, Self::Launch(_) | Self::App(_) | Self::DropLaunch(_))
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub changes: Vec<Change>,
    pub unsaved: Vec<Record>,
}
