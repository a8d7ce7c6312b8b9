use std::path::Path;

use anyhow::ensure;

use super::SECOND;
use crate::contest::{Contender, Contest, RADDLE};
use crate::fleet::Demand;
use crate::results::{Figure, Results};
use crate::spread::summary;

const CONTAINERS_PER_APP: usize = 50;
const SAMPLES_PER_PART: u32 = 10;

const PARTS: [Figure; 6] = [
    Figure("rss_mb_1", "Resident memory in the first sixth, MB", 1),
    Figure("rss_mb_2", "In the second", 1),
    Figure("rss_mb_3", "In the third", 1),
    Figure("rss_mb_4", "In the fourth", 1),
    Figure("rss_mb_5", "In the fifth", 1),
    Figure("rss_mb_6", "In the last", 1),
];
const FINISHED: Figure = Figure("applications", "Applications finished", 0);
const CONTAINERS: Figure = Figure("containers", "Containers", 0);

/// raddle's memory while applications come and go
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 3)]
    minutes: u32,
    #[arg(long, default_value_t = 500)]
    nodes: usize,
    /// Applications started in a second
    #[arg(long, default_value_t = 20)]
    rate: usize,
    #[command(flatten)]
    contest: Contest,
}

pub async fn run(raddle: &Path, mut args: Args, results: &mut Results) -> anyhow::Result<()> {
    args.contest.prepare(raddle)?;
    let mut stage = args.contest.stage(Contender::Raddle, args.nodes, vec![]).await?;
    stage.fleet.start_nodes(1).await?;
    stage.fleet.want(Demand::Waiting(CONTAINERS_PER_APP / 5));
    let between_samples = 60 * SECOND * args.minutes / PARTS.len() as u32 / SAMPLES_PER_PART;
    let (mut seconds, mut next_sample) =
        (tokio::time::interval(SECOND), tokio::time::Instant::now());
    let (mut finished, mut containers) = (0, 0);
    for part in PARTS {
        let mut samples = Vec::new();
        for _ in 0..SAMPLES_PER_PART {
            next_sample += between_samples;
            while tokio::time::Instant::now() < next_sample {
                seconds.tick().await;
                stage.fleet.start_ams(args.rate, SECOND, CONTAINERS_PER_APP).await?;
            }
            samples.push(stage.rm.daemon.usage()?.resident_mb);
            let tally = stage.fleet.take_tally();
            (finished, containers) = (finished + tally.finished, containers + tally.containers());
        }
        results.record(RADDLE, summary(samples).map(|[_, median, _]| (part, median)));
    }
    ensure!(finished > 0, "no application finished");
    results.record(RADDLE, [(FINISHED, finished as f64), (CONTAINERS, containers as f64)]);
    Ok(())
}
