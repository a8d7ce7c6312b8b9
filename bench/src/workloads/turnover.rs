use std::path::Path;

use super::SECOND;
use crate::contest::{Contender, Contest, RADDLE};
use crate::fleet::metrics;
use crate::results::{Figure, Results};

const NODES_PER_CONNECTION: usize = 4;

const BEFORE_JOINS: Figure = Figure("before_joins_mb", "Resident memory with the AMs alone, MB", 1);
const AFTER_JOINS: Figure = Figure("after_joins_mb", "At its peak as the nodes join, MB", 1);
const BEFORE_VISITS: Figure = Figure("before_visits_mb", "With the live nodes alone, MB", 1);
const AFTER_VISITS: Figure = Figure("after_visits_mb", "At its peak as others come and go, MB", 1);
const LISTED: Figure = Figure("departed_listed", "Departed nodes still listed", 0);

/// raddle's memory when many nodes join under running AMs, and when many come and go
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 500)]
    apps: usize,
    /// A quarter as many stay while the others come and go
    #[arg(long, default_value_t = 2000)]
    nodes: usize,
    /// Nodes that register and unregister, each under a name of its own
    #[arg(long, default_value_t = 100_000)]
    visitors: usize,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    for _ in 0..args.contest.runs {
        let mut stage = args.contest.stage(Contender::Raddle, args.nodes, vec![]).await?;
        stage.fleet.start_ams(args.apps, SECOND, super::FOR_EVER).await?;
        stage.fleet.run_for(2 * SECOND).await?;
        results.record(RADDLE, [(BEFORE_JOINS, stage.rm.daemon.usage()?.resident_mb)]);
        stage.fleet.start_nodes(NODES_PER_CONNECTION).await?;
        stage.fleet.run_for(10 * SECOND).await?;
        results.record(RADDLE, [(AFTER_JOINS, stage.rm.daemon.usage()?.peak_mb)]);
        drop(stage);

        let mut stage = args.contest.stage(Contender::Raddle, args.nodes / 4, vec![]).await?;
        stage.fleet.start_nodes(1).await?;
        results.record(RADDLE, [(BEFORE_VISITS, stage.rm.daemon.usage()?.resident_mb)]);
        stage.fleet.visit(args.visitors).await?;
        stage.fleet.run_for(SECOND).await?;
        let listed = metrics(&mut stage.fleet.client()).await?.num_shutdown_nms();
        let peak = stage.rm.daemon.usage()?.peak_mb;
        results.record(RADDLE, [(AFTER_VISITS, peak), (LISTED, listed.into())]);
    }
    Ok(())
}
