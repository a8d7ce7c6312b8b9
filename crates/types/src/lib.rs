//! Ids and quantities that the scheduler, the wire and the node all speak of.

mod exit;
mod ids;
pub mod logs;
mod resource;
pub mod text;
mod time;

pub use exit::ExitStatus;
pub use ids::{AppId, AttemptId, ContainerId, MAX_EPOCH, NodeId, ParseIdError};
pub use resource::{ExtraResource, MAX_EXTRA_RESOURCES, Resource, convert_units};
pub use time::Time;
