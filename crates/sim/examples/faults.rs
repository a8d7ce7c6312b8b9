//! Runs the fault simulator: `faults FIRST_SEED COUNT`. With one seed, a failure prints its log.

use std::process::ExitCode;

use raddle_sim::{Tally, simulate};

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: faults FIRST_SEED COUNT");
        return ExitCode::FAILURE;
    };
    let (mut all, mut failed) = (Tally::new(), 0);
    for seed in (first..).take(count as usize) {
        match simulate(seed) {
            Ok(tally) => tally.into_iter().for_each(|(what, n)| *all.entry(what).or_default() += n),
            Err(broken) => {
                broken.log.iter().filter(|_| count == 1).for_each(|line| println!("{line}"));
                println!("{broken}");
                failed += 1;
            }
        }
    }
    all.iter().for_each(|(what, n)| println!("{n:>10} {what}"));
    println!("{failed} of {count} seeds broke a promise");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
