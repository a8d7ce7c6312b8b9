//! What the load generator is made to do, one file for each table of the performance page.

pub mod blocked;
pub mod churn;
pub mod hold;
pub mod recovery;
pub mod scale;
pub mod storms;
pub mod throughput;
pub mod web;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
/// A quota that no AM reaches.
const FOR_EVER: usize = usize::MAX;
