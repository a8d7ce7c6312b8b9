//! The ResourceManager as a deterministic state machine.

pub mod health;
mod keys;

pub use keys::{HostKey, PartitionKey, UserKey};
