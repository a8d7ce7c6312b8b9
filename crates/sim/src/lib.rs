//! Runs the core under simulated faults, and over recorded histories.

mod faults;
mod history;
mod replay;

pub use faults::{Broken, Passed, Tally, simulate};
pub use history::{History, ReadError, Row};
pub use replay::{HostReport, OutageReport, Report, WitnessReport, replay};
