//! What the server needs of its machine: name servers, user directories, rack scripts and files.
//! Each can be slow or hang, so each is bounded. Nothing here knows of the core.

pub mod directory;
pub mod dns;
pub mod files;
pub mod latency;
pub mod limits;
mod lookups;
pub mod sinks;
pub mod topology;
