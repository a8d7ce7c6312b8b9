//! What each fuzz target does with its input. A panic is a finding.

mod connections;
mod files;

pub use connections::{rpc, sasl};
pub use files::{configuration, credentials, history};

/// Under `cargo fuzz`, libFuzzer's entry point. Otherwise a program that replays the files named.
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::$check(input));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            for path in std::env::args_os().skip(1) {
                $crate::$check(&std::fs::read(path)?);
            }
            Ok(())
        }
    };
}
