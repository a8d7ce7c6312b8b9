use std::path::Path;

use anyhow::ensure;
use raddle_types::Resource;

use super::{FOR_EVER, SECOND};
use crate::contest::{Contest, Stage};
use crate::fleet::Demand;
use crate::results::{Figure, Results};

/// Four fill a node but for 8 GB, which is worth reserving and fits none of the later asks.
const FILLER: Resource = Resource::new(30 * 1024, 1);
const TOO_LARGE: Resource = Resource::new(16 * 1024, 1);
const NODES_PER_APP: usize = 10;

const IDLE: Figure = Figure("idle_us", "CPU per heartbeat with nothing pending, µs", 1);
const BLOCKED: Figure = Figure("blocked_us", "CPU per heartbeat with the asks pending, µs", 1);
const RATIO: Figure = Figure("ratio", "Ratio", 2);

/// What a full cluster costs while many asks fit nowhere
#[derive(clap::Args)]
pub struct Args {
    /// A multiple of 10
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    #[arg(long, default_value_t = 100_000)]
    asks: usize,
    #[arg(long, default_value_t = 8)]
    seconds: u32,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    let apps = args.nodes / NODES_PER_APP;
    ensure!(
        apps > 0 && apps * NODES_PER_APP == args.nodes,
        "--nodes must be a multiple of {NODES_PER_APP}"
    );
    let per_heartbeat = async |stage: &mut Stage| {
        stage.fleet.run_for(3 * SECOND).await?;
        let window = stage.measure(SECOND * args.seconds).await?;
        anyhow::Ok(window.rm_cpu_seconds * 1e6 / window.tally.heartbeats as f64)
    };
    for who in args.contest.rounds() {
        let mut stage = args.contest.stage(who, args.nodes, vec![]).await?;
        stage.fleet.start_nodes(1).await?;
        stage.fleet.start_ams(apps, SECOND, FOR_EVER).await?;
        stage.fleet.want(Demand::Keep { count: 4 * NODES_PER_APP, size: FILLER });
        stage.fleet.until(|tally| tally.containers() == 4 * args.nodes).await?;
        let idle = per_heartbeat(&mut stage).await?;
        stage.fleet.want(Demand::Separate { count: args.asks / apps, size: TOO_LARGE });
        let blocked = per_heartbeat(&mut stage).await?;
        results.record(who.subject(), [(IDLE, idle), (BLOCKED, blocked), (RATIO, blocked / idle)]);
    }
    Ok(())
}
