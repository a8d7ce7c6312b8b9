//! Runs the fault simulator: `faults FIRST_SEED COUNT [--log]`.
//!
//! `--log` prints all that happened. A change that is meant to keep the core's behaviour must leave
//! that output as it is.

use std::process::ExitCode;

use raddle_sim::{Tally, simulate};

fn main() -> ExitCode {
    let (flags, words): (Vec<_>, _) = std::env::args().skip(1).partition(|word| word == "--log");
    let print = |log: &[String]| {
        log.iter().filter(|_| !flags.is_empty()).for_each(|line| println!("{line}"))
    };
    let numbers: Result<Vec<u64>, _> = words.iter().map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: faults FIRST_SEED COUNT [--log]");
        return ExitCode::FAILURE;
    };
    let (mut all, mut failed) = (Tally::new(), 0);
    for seed in (first..).take(count as usize) {
        match simulate(seed) {
            Ok(passed) => {
                print(&passed.log);
                passed.tally.into_iter().for_each(|(what, n)| *all.entry(what).or_default() += n);
            }
            Err(broken) => {
                print(&broken.log);
                println!("{broken}");
                failed += 1;
            }
        }
    }
    all.iter().for_each(|(what, n)| println!("{n:>10} {what}"));
    println!("{failed} of {count} seeds broke a promise");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
