use std::path::Path;

use super::{FOR_EVER, SECOND};
use crate::contest::{Contender, Contest};
use crate::fleet::Demand;
use crate::results::{Results, Subject};

const NODES_PER_CONNECTION: usize = 10;
/// Every AM that calls needs an open file of its own. The others register and hang up.
const SILENT_ONE_IN: usize = 3;
const CONTAINERS_PER_CALL: f64 = 2.0;

/// The cost of a container in a cluster, and in one with ten times the nodes and applications
#[derive(clap::Args)]
pub struct Args {
    /// The nodes of the smaller cluster, and its applications
    #[arg(long, default_value_t = 2000)]
    size: usize,
    #[arg(long, default_value_t = 10)]
    seconds: u32,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    let sizes = [
        (Subject("small", "raddle"), args.size),
        (Subject("large", "raddle, 10 times"), 10 * args.size),
    ];
    for (subject, size) in sizes.repeat(args.contest.runs) {
        let mut stage = args.contest.stage(Contender::Raddle, size, vec![]).await?;
        stage.fleet.start_nodes(NODES_PER_CONNECTION).await?;
        stage.fleet.start_silent_ams(size / SILENT_ONE_IN).await?;
        stage.fleet.start_ams(size - size / SILENT_ONE_IN, SECOND, FOR_EVER).await?;
        stage.fleet.want(Demand::PerSecond(CONTAINERS_PER_CALL));
        stage.fleet.run_for(3 * SECOND).await?;
        let window = stage.measure(SECOND * args.seconds).await?;
        results.record(subject, window.cost());
        results.record(subject, window.busy());
    }
    Ok(())
}
