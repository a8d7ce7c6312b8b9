//! Compact tables and sets. They know nothing of YARN.

mod sparse;
mod table;

pub use sparse::SparseSet;
pub use table::{Slots, Table};

/// Property tests run the same cases every time.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
