use std::path::Path;
use std::time::Instant;

use super::SECOND;
use crate::contest::Contest;
use crate::fleet::metrics;
use crate::layout::settings;
use crate::results::{Figure, Results};

const NODES_PER_CONNECTION: usize = 4;
/// Far below the default of 10 minutes, so that a stall during a storm would show.
const EXPIRY: (&str, &str) = ("yarn.nm.liveness-monitor.expiry-interval-ms", "15000");

const REGISTERED: Figure = Figure("register_seconds", "All nodes registered, s", 2);
const ACCEPTED: Figure = Figure("submit_seconds", "All submissions accepted, s", 2);
const EXPIRED: Figure = Figure("nodes_expired", "Nodes expired in either", 0);

/// Many nodes registering at once, and a burst of submissions; any refusal fails the run
#[derive(clap::Args)]
pub struct Args {
    /// A tenth as many heartbeat during the burst
    #[arg(long, default_value_t = 20_000)]
    nodes: usize,
    #[arg(long, default_value_t = 10_000)]
    apps: usize,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    for who in args.contest.rounds() {
        let mut expired = 0;
        for (figure, nodes) in [(REGISTERED, args.nodes), (ACCEPTED, args.nodes / 10)] {
            let mut stage = args.contest.stage(who, nodes, settings([EXPIRY])).await?;
            let mut started = Instant::now();
            if figure == REGISTERED {
                stage.fleet.start_nodes(NODES_PER_CONNECTION).await?;
            } else {
                stage.fleet.start_nodes(1).await?;
                stage.fleet.wait_for_scheduler().await?;
                started = Instant::now();
                stage.fleet.submit(args.apps).await?;
            }
            results.record(who.subject(), [(figure, started.elapsed().as_secs_f64())]);
            stage.fleet.run_for(SECOND).await?;
            let lost = metrics(&mut stage.fleet.client()).await?.num_lost_nms() as usize;
            expired += lost + stage.fleet.take_tally().resyncs;
        }
        results.record(who.subject(), [(EXPIRED, expired as f64)]);
    }
    Ok(())
}
