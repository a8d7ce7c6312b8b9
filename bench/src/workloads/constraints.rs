use std::path::Path;

use super::{CALL_INTERVAL, FOR_EVER, SECOND};
use crate::contest::{Contender, Contest};
use crate::fleet::Demand;
use crate::layout::settings;
use crate::results::{Results, Subject};

const OPEN_ASKS: usize = 100;

/// The throughput workload with constraints off, on but unused, and with anti-affinity on every ask
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    #[arg(long, default_value_t = 500)]
    apps: usize,
    /// How long each warm-up and each measurement lasts
    #[arg(long, default_value_t = 5)]
    seconds: u32,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    let cases = [
        (Subject("off", "Off"), "disabled", Demand::Waiting(OPEN_ASKS)),
        (Subject("unused", "On, unused"), "scheduler", Demand::Waiting(OPEN_ASKS)),
        (Subject("apart", "Anti-affinity"), "scheduler", Demand::Apart(OPEN_ASKS)),
    ];
    for (subject, handler, demand) in cases.repeat(args.contest.runs) {
        let handler = settings([("yarn.resourcemanager.placement-constraints.handler", handler)]);
        let mut stage = args.contest.stage(Contender::Raddle, args.nodes, handler).await?;
        stage.fleet.start_nodes(1).await?;
        stage.fleet.start_ams(args.apps, CALL_INTERVAL, FOR_EVER).await?;
        stage.fleet.want(demand);
        stage.fleet.run_for(SECOND * args.seconds).await?;
        let window = stage.measure(SECOND * args.seconds).await?;
        results.record(subject, window.cost());
        results.record(subject, window.busy());
    }
    Ok(())
}
