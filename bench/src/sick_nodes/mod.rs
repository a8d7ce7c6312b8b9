//! The same jobs on the same half-broken cluster, under each ResourceManager.

pub mod driver;
mod nodes;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use raddle_client::ManagedJob;
use raddle_types::Resource;
use raddle_wire::proto::FinalApplicationStatus;
use rand::prelude::*;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::nodes::{Fault, Node, RUNTIME, WORKER};
use crate::layout::settings;
use crate::rm::{Launch, Program, Rm};
use crate::spread::spread;

const NODES: usize = 20;
const BROKEN_NODES: usize = 2;
const USERS: [&str; 5] = ["ads", "billing", "etl", "research", "search"];
const BUGGY_ONE_IN: usize = 20;
const ATTEMPTS: i32 = 2;
const JOB_SIZE: Resource = Resource::new(1024, 1);
/// For both ResourceManagers. A node holds two containers, and AMs may fill the cluster.
const SETTINGS: [(&str, &str); 5] = [
    // The default of 10 minutes would make a run with hanging AMs last for hours.
    ("yarn.am.liveness-monitor.expiry-interval-ms", "15000"),
    ("yarn.nodemanager.resource.memory-mb", "2048"),
    ("yarn.scheduler.capacity.root.queues", "default"),
    ("yarn.scheduler.capacity.root.default.capacity", "100"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1.0"),
];
const BLACKLISTING: (&str, &str) =
    ("yarn.resourcemanager.am-scheduling.node-blacklisting-enabled", "true");
const ALL_FAULTS: [&str; 7] =
    ["folder", "program", "dead", "refuses", "hangs", "inside", "inside-unnamed"];
const PATIENCE: Duration = Duration::from_secs(600);

/// Good jobs lost and AM attempts wasted when 2 of 20 nodes are broken
#[derive(clap::Args)]
pub struct Args {
    /// The folder of Hadoop's jars; without it only raddle is measured
    #[arg(long, value_name = "DIR")]
    hadoop: Option<PathBuf>,
    /// Runs of each case, with seeds 1, 2 and so on
    #[arg(long, default_value_t = 1)]
    runs: u64,
    #[arg(long, default_value_t = 300)]
    jobs: usize,
    /// Jobs submitted and not yet ended, or half as many with an executor each; 40 fill the cluster
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(2..))]
    in_flight: u16,
    #[arg(long, value_delimiter = ',', default_values = ALL_FAULTS)]
    faults: Vec<Fault>,
    /// Keep each run's configuration and logs
    #[arg(long)]
    keep: bool,
}

struct Contender {
    name: &'static str,
    launch: Launch,
}

struct Job {
    user: &'static str,
    seconds: f32,
    /// It exits 1 at the end, wherever it runs.
    buggy: bool,
}

#[derive(Default)]
struct Tally {
    good_jobs_lost: usize,
    /// The attempts of good jobs that failed, whether or not they counted towards the job's limit.
    attempts_wasted: usize,
    seconds: f64,
}

pub async fn run(raddle: &Path, args: Args) -> anyhow::Result<()> {
    let launch = |program| Launch { program, settings: settings(SETTINGS), cores: None };
    let ours = launch(Program::Raddle { binary: raddle.into(), stored: false });
    let check = format!("{RUNTIME} --version && {WORKER}");
    let probing =
        ours.with(settings([("raddle.probe.user", "yarn"), ("raddle.probe.command", &check)]));
    let mut contenders = vec![
        Contender { name: "raddle", launch: ours },
        Contender { name: "raddle, with probes", launch: probing },
    ];
    if let Some(jars) = args.hadoop.clone() {
        let stock = launch(Program::Stock { jars, jvm_options: vec!["-Xmx1g".into()] });
        let blacklisting = stock.with(settings([BLACKLISTING]));
        contenders.push(Contender { name: "Java, default", launch: stock });
        contenders.push(Contender { name: "Java, AM blacklisting on", launch: blacklisting });
    }
    let mut rows = Vec::new();
    for &fault in &args.faults {
        for contender in &contenders {
            let mut tallies = Vec::new();
            for seed in 1..=args.runs {
                let tally = trial(raddle, contender, fault, seed, &args).await?;
                let Tally { good_jobs_lost, attempts_wasted, seconds } = tally;
                eprintln!(
                    "{fault:?}, {}, seed {seed}: {good_jobs_lost} lost, {attempts_wasted} wasted, \
                     {seconds:.0} s",
                    contender.name
                );
                tallies.push(tally);
            }
            let column = |figure: fn(&Tally) -> f64| spread(tallies.iter().map(figure), 0);
            rows.push(format!(
                "| {fault:?} | {} | {} | {} | {} |",
                contender.name,
                column(|tally| tally.good_jobs_lost as f64),
                column(|tally| tally.attempts_wasted as f64),
                column(|tally| tally.seconds),
            ));
        }
    }
    println!("| Fault | ResourceManager | Good jobs lost | Attempts wasted | Seconds |");
    println!("|---|---|---|---|---|\n{}", rows.join("\n"));
    Ok(())
}

async fn trial(
    raddle: &Path,
    contender: &Contender,
    fault: Fault,
    seed: u64,
    args: &Args,
) -> anyhow::Result<Tally> {
    let mut random = StdRng::seed_from_u64(seed);
    let broken = (0..NODES).choose_multiple(&mut random, BROKEN_NODES);
    let jobs = jobs(args.jobs, &mut random);

    let mut dir = TempDir::with_prefix("raddle-bench-")?;
    if args.keep {
        dir.disable_cleanup(true);
        eprintln!("logs are in {}", dir.path().display());
    }
    // The nodes are broken while the ResourceManager is away, so that they join broken.
    let mut rm = contender.launch.start(dir.path())?;
    rm.daemon.kill()?;
    let mut nodes = Vec::new();
    for number in 0..NODES {
        let (host, dir) =
            (format!("127.0.0.{}", number + 2), dir.path().join(format!("node{number}")));
        let fault = broken.contains(&number).then_some(fault);
        nodes.push(Node::start(raddle, &rm.conf, &host, dir, fault).await?);
    }
    rm.start_again()?;
    rm.wait_for_nodes(NODES).await?;
    nodes.iter().try_for_each(Node::die_if_fated)?;

    let played = timeout(PATIENCE, play(raddle, &rm, fault, jobs, args.in_flight.into())).await;
    played.context("the jobs did not end")?
}

fn jobs(count: usize, random: &mut StdRng) -> Vec<Job> {
    let job = |number| Job {
        user: USERS[random.random_range(..USERS.len())],
        seconds: random.random_range(1.0..3.0),
        buggy: number < count / BUGGY_ONE_IN,
    };
    let mut jobs = Vec::from_iter((0..count).map(job));
    jobs.shuffle(random);
    jobs
}

impl Job {
    fn managed(&self, raddle: &Path, rm: &Rm, fault: Fault) -> anyhow::Result<ManagedJob> {
        let script = format!("sleep {:.2}; exit {}", self.seconds, u8::from(self.buggy));
        let scheduler = format!("--scheduler={}", rm.addresses.scheduler);
        let command = if fault.needs_executors() {
            let names_host = format!("--names-host={}", fault == Fault::Inside);
            let words = ["driver", &scheduler, &names_host, &script].map(OsString::from);
            let bench = [std::env::current_exe()?.into(), "--raddle".into(), raddle.into()];
            bench.into_iter().chain(words).collect()
        } else {
            [RUNTIME, "master", &scheduler, "sh", "-c", &script].map(OsString::from).into()
        };
        Ok(ManagedJob { name: "bench".into(), command, size: JOB_SIZE, attempts: ATTEMPTS })
    }
}

/// Submits the next job whenever one ends.
async fn play(
    raddle: &Path,
    rm: &Rm,
    fault: Fault,
    jobs: Vec<Job>,
    in_flight: usize,
) -> anyhow::Result<Tally> {
    let in_flight = if fault.needs_executors() { in_flight / 2 } else { in_flight };
    let (mut jobs, mut running) = (jobs.into_iter(), JoinSet::new());
    let (mut tally, started) = (Tally::default(), Instant::now());
    loop {
        for job in jobs.by_ref().take(in_flight - running.len()) {
            let mut client = rm.client(job.user);
            let id = client.submit_managed(&job.managed(raddle, rm, fault)?).await?;
            running.spawn(async move { (job.buggy, client.wait_for_end(id).await) });
        }
        let Some((buggy, report)) = running.join_next().await.transpose()? else {
            return Ok(Tally { seconds: started.elapsed().as_secs_f64(), ..tally });
        };
        let report = report?;
        let succeeded = report.final_application_status() == FinalApplicationStatus::AppSucceeded;
        ensure!(!(buggy && succeeded), "a buggy job succeeded");
        if !buggy {
            let attempts = report.current_application_attempt_id.unwrap_or_default().attempt_id();
            tally.good_jobs_lost += usize::from(!succeeded);
            tally.attempts_wasted += usize::try_from(attempts)? - usize::from(succeeded);
        }
    }
}
