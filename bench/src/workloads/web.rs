use std::path::Path;

use anyhow::{Context, ensure};
use raddle_config::Address;
use raddle_wire::proto::GetApplicationsRequest;
use tokio::process::Command;

use super::{SECOND, hold};
use crate::contest::{Contender, Contest, RADDLE};
use crate::layout;
use crate::results::{Figure, Results};
use crate::spread::percentile;

const FULL_LIST: &str = "/ws/v1/cluster/apps";
const FETCHES: usize = 3;
/// Each figure's key is its path.
const PAGES: [Figure; 8] = [
    Figure("/cluster", "The overview, ms", 0),
    Figure("/cluster/nodes", "The map of hosts, ms", 0),
    Figure("/cluster/host/HOST", "A host, ms", 0),
    Figure("/cluster/apps", "The applications, ms", 0),
    Figure("/cluster/apps?q=load", "The applications, searched, ms", 0),
    Figure("/cluster/app/APP", "An application, ms", 0),
    Figure("/cluster/scheduler", "The queues, ms", 0),
    Figure("/metrics", "`/metrics`, ms", 0),
];
const QUIET_P99: Figure = Figure("allocate_p99_ms", "99th percentile of `allocate`, ms", 1);
const LOOPED_P99: Figure =
    Figure("looped_allocate_p99_ms", "The same with the full list fetched in a loop, ms", 1);
const LISTS: Figure = Figure("lists_per_second", "Full lists fetched a second", 1);

/// How long pages take in a large cluster, and what a client of the REST API costs AMs
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 10_000)]
    nodes: usize,
    #[arg(long, default_value_t = 10_000)]
    apps: usize,
    #[arg(long, default_value_t = 8)]
    seconds: u32,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.unpinned = true;
    args.contest.prepare(raddle)?;
    let mut stage = args.contest.stage(Contender::Raddle, args.nodes, vec![]).await?;
    let (fleet, web, span) =
        (&mut stage.fleet, stage.rm.addresses.web.clone(), SECOND * args.seconds);
    hold::populate(fleet, args.apps, 5000.0).await?;
    let newest = fleet.client().call(&GetApplicationsRequest::default()).await?.applications;
    let ids = newest
        .into_iter()
        .filter_map(|app| raddle_types::AppId::try_from(app.application_id?).ok());
    let app = ids.max().context("no application is listed")?.to_string();
    fleet.run_for(3 * SECOND).await?;
    for _ in 0..args.contest.runs {
        for page @ Figure(path, ..) in PAGES {
            let path = path.replace("HOST", &layout::host(0)).replace("APP", &app);
            let mut slowest: f64 = 0.0;
            for _ in 0..FETCHES {
                slowest = slowest.max(fleet.watch(fetch(&web, &path)).await?);
            }
            results.record(RADDLE, [(page, slowest)]);
        }
        fleet.take_tally();
        fleet.run_for(span).await?;
        let quiet = percentile(&mut fleet.take_tally().allocate_ms, 99);
        let (started, mut lists) = (std::time::Instant::now(), 0.0);
        while started.elapsed() < span {
            fleet.watch(fetch(&web, FULL_LIST)).await?;
            lists += 1.0;
        }
        let looped = percentile(&mut fleet.take_tally().allocate_ms, 99);
        let rate = lists / started.elapsed().as_secs_f64();
        results.record(RADDLE, [(QUIET_P99, quiet), (LOOPED_P99, looped), (LISTS, rate)]);
    }
    Ok(())
}

/// The milliseconds from connecting to the last byte. Another process does it, so that reading
/// the body delays no simulated AM.
async fn fetch(web: &Address, path: &str) -> anyhow::Result<f64> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--output", "/dev/null"]);
    curl.args(["--write-out", "%{http_code} %{time_total}", &format!("http://{web}{path}")]);
    let output =
        curl.env("LC_ALL", "C").kill_on_drop(true).output().await.context("cannot run curl")?;
    let said = String::from_utf8_lossy(&output.stdout);
    let (status, seconds) = said.split_once(' ').unwrap_or_default();
    ensure!(output.status.success() && status == "200", "{path} answered with status {status}");
    Ok(seconds.parse::<f64>()? * 1000.0)
}
