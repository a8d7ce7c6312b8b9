use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::{CALL_INTERVAL, SECOND};
use crate::contest::{Contender, Contest, PEAK_MEMORY, RATE, STOCK, Stage};
use crate::fleet::{Demand, Fleet};
use crate::layout;
use crate::results::{Figure, Results};
use crate::rm::free_addresses;
use crate::spread::percentile;

/// With a heartbeat every second, the Java ResourceManager queues a full cluster's reports of running
/// containers faster than it reads them, until its heap is gone.
const TUNED_WHEN_FULL: [(&str, &str); 2] = [
    ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "3000"),
    ("yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments", "6"),
];
const WARM_UP_PART: Duration = Duration::from_secs(10);
const LONGEST_FILL: Duration = Duration::from_secs(600);
const AT_LEAST_IN_USE: f64 = 0.95;
const CONTAINERS_PER_JOB: usize = 5000;
const MOST_SETTLING_WINDOWS: u32 = 3;

const ON_HOST: Figure = Figure("on_host_percent", "Asks for a host served on it, %", 1);
const ON_RACK: Figure = Figure("on_rack_percent", "Served on it or on its rack, %", 1);
const OCCUPANCY: Figure = Figure("occupancy_percent", "Memory of the cluster in use, %", 1);
const HEARTBEATS: Figure = Figure("heartbeats_per_second", "Node heartbeats answered a second", 0);
const REPORTS: Figure = Figure("reports_per_second", "Polls of clients answered a second", 0);
const KERNEL: Figure = Figure("kernel_us_per_container", "Of that in the kernel, µs", 2);
const PACED_RATE: Figure = Figure("paced_containers_per_second", "Paced: containers a second", 0);
const PACED_MEDIAN: Figure = Figure("paced_median_ms", "Paced: median from ask to receipt, ms", 1);
const PACED_P99: Figure =
    Figure("paced_p99_ms", "Paced: 99th percentile from ask to receipt, ms", 1);
const PACED_CPU: Figure = Figure("paced_cpu_us_per_container", "Paced: CPU per container, µs", 1);
const PACED_KERNEL: Figure =
    Figure("paced_kernel_us_per_container", "Paced: of that in the kernel, µs", 1);
const PACED_SURPLUS: Figure =
    Figure("paced_surplus_percent", "Paced: grants that nobody wanted, %", 1);

/// Containers a second on a full cluster with a backlog, then latency at half the Java RM's rate
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    /// The applications that run, a multiple of 100
    #[arg(long, default_value_t = 500)]
    apps: usize,
    /// The applications that wait behind them
    #[arg(long, default_value_t = 1000)]
    backlog: usize,
    /// The asks that each AM keeps open
    #[arg(long, default_value_t = 100)]
    waiting: usize,
    /// The least seconds of load before a JVM is measured; raddle gets a ninth of it
    #[arg(long, default_value_t = 135)]
    warm_up: u32,
    /// How long each measurement lasts
    #[arg(long, default_value_t = 20)]
    seconds: u32,
    /// Containers a second in the paced part, or 0 to skip it [default: half the Java RM's first rate]
    #[arg(long)]
    pace: Option<f64>,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.unpinned = true;
    args.contest.prepare(raddle)?;
    let args = &args;
    let mut contenders = args.contest.contenders();
    // The tuned Java ResourceManager goes first, since it sets the pace.
    contenders.sort_by_key(|&who| who != Contender::Stock);
    let mut pace = args.pace;
    for who in contenders.repeat(args.contest.runs) {
        let mut settings = layout::limits(args.apps);
        if who == Contender::Stock {
            settings.extend(layout::settings(TUNED_WHEN_FULL));
        }
        let mut stage = args.contest.stage(who, args.nodes, settings).await?;
        let [node_port, ..] = free_addresses()?;
        stage.fleet = Fleet::on_port(&stage.rm.conf, args.nodes, Some(node_port.port))?;
        stage.fleet.set_heartbeats(false);
        stage.fleet.start_nodes(1).await?;
        stage.fleet.wait_for_scheduler().await?;
        stage.fleet.set_heartbeats(true);
        stage.fleet.start_jobs(args.apps + args.backlog, CALL_INTERVAL, CONTAINERS_PER_JOB).await?;
        results.record(who.subject(), flat_out(&mut stage, who, args).await?);
        pace = pace.or(results.median(STOCK, RATE).map(|rate| rate / 2.0));
        if let Some(pace) = pace.filter(|&pace| pace > 0.0) {
            results.record(who.subject(), paced(&mut stage, pace, args).await?);
        }
    }
    results.chart("throughput", &[RATE, PEAK_MEMORY]);
    results.chart("paced", &[PACED_P99, PACED_CPU]);
    Ok(())
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}

async fn flat_out(
    stage: &mut Stage,
    who: Contender,
    args: &Args,
) -> anyhow::Result<Vec<(Figure, f64)>> {
    stage.fleet.want(Demand::Waiting(args.waiting));
    let warm_up = SECOND * args.warm_up / if who == Contender::Raddle { 9 } else { 1 };
    let started = Instant::now();
    while started.elapsed() < warm_up || stage.fleet.occupancy() < AT_LEAST_IN_USE {
        let window = stage.measure(WARM_UP_PART.min(warm_up)).await?;
        let in_use = 100.0 * stage.fleet.occupancy();
        eprintln!(
            "warming up: {:.0} a second, {:.1} µs each, {in_use:.1}% in use",
            window.rate(),
            window.cpu_us_per_container()
        );
        ensure!(started.elapsed() < warm_up + LONGEST_FILL, "the cluster does not fill");
    }
    let window = stage.measure(SECOND * args.seconds).await?;
    let tally = &window.tally;
    ensure!(tally.containers() > 0, "no container was granted");
    let own = [
        (KERNEL, window.rm_kernel_seconds * 1e6 / tally.containers() as f64),
        (ON_HOST, percent(tally.on_host, tally.asked_near)),
        (ON_RACK, percent(tally.on_host + tally.on_rack, tally.asked_near)),
        (OCCUPANCY, 100.0 * stage.fleet.occupancy()),
        (REPORTS, tally.reports as f64 / window.seconds),
        (HEARTBEATS, tally.heartbeats as f64 / window.seconds),
    ];
    Ok([&window.cost()[..], &own, &window.busy()].concat())
}

async fn paced(stage: &mut Stage, pace: f64, args: &Args) -> anyhow::Result<Vec<(Figure, f64)>> {
    stage.fleet.want(Demand::PerSecond(pace / args.apps as f64));
    // The first window is dropped, and so is one that is still serving the full load's backlog.
    let mut window = stage.measure(SECOND * args.seconds).await?;
    for _ in 0..MOST_SETTLING_WINDOWS {
        window = stage.measure(SECOND * args.seconds).await?;
        if window.rate() < pace * 1.02 {
            break;
        }
    }
    let containers = window.tally.containers();
    Ok(vec![
        (PACED_RATE, window.rate()),
        (PACED_MEDIAN, percentile(&mut window.tally.wait_ms, 50)),
        (PACED_P99, percentile(&mut window.tally.wait_ms, 99)),
        (PACED_CPU, window.cpu_us_per_container()),
        (PACED_KERNEL, window.rm_kernel_seconds * 1e6 / containers as f64),
        (PACED_SURPLUS, percent(window.tally.surplus, containers + window.tally.surplus)),
    ])
}
