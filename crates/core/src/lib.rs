//! The ResourceManager as a deterministic state machine.

mod keys;

pub use keys::{HostKey, PartitionKey, UserKey};
