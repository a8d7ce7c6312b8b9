//! Measures raddle from outside, as processes and over RPC. `scripts/bench` builds and runs this.

mod daemon;
mod rm;
mod sick_nodes;
mod spread;
mod startup;

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

/// Benchmarks of raddle. Each prints a Markdown table, and its progress on standard error.
#[derive(Parser)]
struct Cli {
    /// The binary to measure
    #[arg(long, value_name = "FILE")]
    raddle: PathBuf,
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    Startup(startup::Args),
    SickNodes(sick_nodes::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Cli { raddle, benchmark } = Cli::parse();
    let raddle =
        raddle.canonicalize().with_context(|| format!("cannot use {}", raddle.display()))?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let measure = async {
        match benchmark {
            Benchmark::Startup(args) => startup::run(&raddle, args).await,
            Benchmark::SickNodes(args) => sick_nodes::run(&raddle, args).await,
        }
    };
    let load_before = load_average()?;
    // Dropping a benchmark stops its daemons.
    tokio::select! {
        result = measure => result?,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
    let cores = std::thread::available_parallelism()?;
    println!("\n{cores} cores; load average {load_before} before, {} after.", load_average()?);
    Ok(())
}

fn load_average() -> anyhow::Result<f32> {
    Ok(<procfs::LoadAverage as procfs::Current>::current()?.one)
}
