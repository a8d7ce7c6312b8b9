use std::path::{Path, PathBuf};

use super::{FOR_EVER, SECOND};
use crate::contest::{Contender, Contest};
use crate::fleet::{Demand, Fleet};

/// Beyond this many AMs, the rest register and hang up.
const CALLING_AMS: usize = 2000;

/// Keeps a simulated cluster busy until interrupted, for looking at
#[derive(clap::Args)]
pub struct Args {
    /// The configuration of a running ResourceManager; without it one is started
    #[arg(long, value_name = "DIR")]
    conf: Option<PathBuf>,
    #[arg(long, default_value_t = 1000)]
    nodes: usize,
    #[arg(long, default_value_t = 100)]
    apps: usize,
    /// Containers asked for in a second, by all together
    #[arg(long, default_value_t = 500.0)]
    rate: f64,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args) -> anyhow::Result<()> {
    args.contest.unpinned = true;
    args.contest.prepare(raddle)?;
    let args = &args;
    if let Some(conf) = &args.conf {
        return hold(&mut Fleet::new(conf, args.nodes)?, args).await;
    }
    let who = args.contest.contenders().first().copied().unwrap_or(Contender::Raddle);
    let mut stage = args.contest.stage(who, args.nodes, vec![]).await?;
    println!(
        "HADOOP_CONF_DIR={}\nhttp://{}/cluster",
        stage.rm.conf.display(),
        stage.rm.addresses.web
    );
    hold(&mut stage.fleet, args).await
}

/// Registers the nodes and applications, and sets them asking.
pub async fn populate(fleet: &mut Fleet, apps: usize, rate: f64) -> anyhow::Result<()> {
    let calling = apps.min(CALLING_AMS);
    fleet.start_nodes(10).await?;
    fleet.start_silent_ams(apps - calling).await?;
    fleet.start_ams(calling, SECOND, FOR_EVER).await?;
    fleet.want(Demand::PerSecond(rate / calling as f64));
    Ok(())
}

async fn hold(fleet: &mut Fleet, args: &Args) -> anyhow::Result<()> {
    populate(fleet, args.apps, args.rate).await?;
    println!("Holding {} nodes and {} applications.", args.nodes, args.apps);
    loop {
        fleet.run_for(10 * SECOND).await?;
        eprintln!("{} containers a second", fleet.take_tally().containers() / 10);
    }
}
