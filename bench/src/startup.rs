use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tempfile::TempDir;

use crate::daemon::{Daemon, isolated};
use crate::rm::ADDRESS_KEYS;
use crate::spread::spread;

const POLL: Duration = Duration::from_millis(1);
/// Long enough for every node to have sent several heartbeats.
const IDLE: Duration = Duration::from_secs(2);

/// How soon `up` is ready, what it holds when idle, and how long the smallest job takes
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 15)]
    runs: usize,
}

pub async fn run(raddle: &Path, Args { runs }: Args) -> anyhow::Result<()> {
    let figures = [
        ("`raddle up` is ready, ms", 0),
        ("The idle cluster's resident memory, MB", 1),
        ("`raddle run -- true` on that cluster, ms", 0),
        ("`raddle run -- true` with a temporary cluster, ms", 0),
    ];
    let mut samples = Vec::new();
    for run in 1..=runs {
        eprintln!("run {run} of {runs}");
        samples.push(sample(raddle).await?);
    }
    println!("| Figure | Median (range) of {runs} runs |\n|---|---|");
    for (column, (name, decimals)) in figures.into_iter().enumerate() {
        println!("| {name} | {} |", spread(samples.iter().map(|row| row[column]), decimals));
    }
    Ok(())
}

async fn sample(raddle: &Path) -> anyhow::Result<[f64; 4]> {
    let home = TempDir::new()?;
    let home = home.path();
    let mut command = isolated(raddle, home);
    command.arg("up").args(ADDRESS_KEYS.map(|key| format!("-D{key}=127.0.0.1:0")));
    let started = Instant::now();
    let mut up = Daemon::start(&mut command, &home.join("up.log"))?;
    up.wait_until(POLL, async |up| up.log().contains("raddle is up")).await?;
    let ready = millis(started);

    tokio::time::sleep(IDLE).await;
    let resident = up.usage()?.resident_mb;
    let on_running = run_true(raddle, home, false)?;
    drop(up);
    Ok([ready, resident, on_running, run_true(raddle, home, true)?])
}

fn run_true(raddle: &Path, home: &Path, temporary: bool) -> anyhow::Result<f64> {
    let started = Instant::now();
    let output = isolated(raddle, home).args(["run", "--", "true"]).output()?;
    let took = millis(started);
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the job failed:\n{said}");
    ensure!(said.contains("temporary") == temporary, "the job used the wrong cluster:\n{said}");
    Ok(took)
}

fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}
