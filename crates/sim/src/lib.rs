//! Runs the core over recorded histories.

mod history;
mod replay;

pub use history::{History, ReadError, Row};
pub use replay::{HostReport, Report, WitnessReport, replay};
