//! The same jobs on the same half-broken cluster, under each ResourceManager.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use raddle_client::ManagedJob;
use raddle_types::Resource;
use raddle_wire::proto::FinalApplicationStatus;
use rand::prelude::*;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::daemon::{Daemon, isolated};
use crate::layout::settings;
use crate::rm::{Launch, Program, Rm};
use crate::spread::spread;

const NODES: usize = 20;
const BROKEN_NODES: usize = 2;
const USERS: [&str; 5] = ["ads", "billing", "etl", "research", "search"];
const BUGGY_ONE_IN: usize = 20;
const ATTEMPTS: i32 = 2;
const JOB_SIZE: Resource = Resource::new(1024, 1);
/// What every job starts, as Spark and MapReduce start `java`. Nodes find it on their PATH.
const RUNTIME: &str = "job-runtime";
/// For both ResourceManagers. A node holds two jobs, and AMs may fill the cluster.
const SETTINGS: [(&str, &str); 4] = [
    ("yarn.nodemanager.resource.memory-mb", "2048"),
    ("yarn.scheduler.capacity.root.queues", "default"),
    ("yarn.scheduler.capacity.root.default.capacity", "100"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "1.0"),
];
const BLACKLISTING: (&str, &str) =
    ("yarn.resourcemanager.am-scheduling.node-blacklisting-enabled", "true");
const PATIENCE: Duration = Duration::from_secs(600);

/// Good jobs lost and AM attempts wasted when 2 of 20 nodes are broken
#[derive(clap::Args)]
pub struct Args {
    /// The folder of Hadoop's jars; without it only raddle is measured
    #[arg(long, value_name = "DIR")]
    hadoop: Option<PathBuf>,
    /// Runs of each case, with seeds 1, 2 and so on
    #[arg(long, default_value_t = 3)]
    runs: u64,
    #[arg(long, default_value_t = 300)]
    jobs: usize,
    /// Jobs submitted and not yet ended, at all times; the cluster holds 40
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: u16,
    #[arg(long, value_delimiter = ',', default_value = "folder,program")]
    faults: Vec<Fault>,
    /// Keep each run's configuration and logs
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Fault {
    /// The work folder is unusable, so no launch reaches the job's code (status -1000)
    Folder,
    /// The program that jobs start is missing (status 127)
    Program,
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

struct Tally {
    good_jobs_lost: usize,
    attempts_wasted: usize,
    seconds: f64,
}

pub async fn run(raddle: &Path, args: Args) -> anyhow::Result<()> {
    let launch = |program| Launch { program, settings: settings(SETTINGS), cores: None };
    let ours = launch(Program::Raddle { binary: raddle.into(), stored: false });
    let mut contenders = vec![Contender { name: "raddle", launch: ours }];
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
    println!("| Fault | ResourceManager | Good jobs lost | Attempts on broken nodes | Seconds |");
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
    let mut rm = contender.launch.start(dir.path())?;
    rm.wait_for_nodes(0).await?;
    let node_dir = |number: usize| dir.path().join(format!("node{number}"));
    let nodes = (0..NODES).map(|number| start_node(raddle, &rm, number, &node_dir(number)));
    let nodes = nodes.collect::<anyhow::Result<Vec<_>>>()?;
    rm.wait_for_nodes(NODES).await?;
    for &number in &broken {
        fault.inflict(&node_dir(number))?;
    }

    let started = Instant::now();
    let played = timeout(PATIENCE, play(&rm, jobs, args.in_flight.into())).await;
    let good_jobs_lost = played.context("the jobs did not end")??;
    // From the nodes, since the Java ResourceManager forgets where an ended attempt ran.
    let launches = |number: usize| nodes[number].log().matches(": starting container_").count();
    ensure!((0..NODES).map(launches).sum::<usize>() >= args.jobs, "the nodes' logs lack launches");
    Ok(Tally {
        good_jobs_lost,
        attempts_wasted: broken.into_iter().map(launches).sum(),
        seconds: started.elapsed().as_secs_f64(),
    })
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

fn start_node(raddle: &Path, rm: &Rm, number: usize, dir: &Path) -> anyhow::Result<Daemon> {
    let bin = dir.join("bin");
    fs::create_dir_all(&bin)?;
    symlink(raddle, bin.join(RUNTIME))?;
    let mut command = isolated(raddle, dir);
    command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("RADDLE_LOG", "debug");
    command.args(["node", "--host", &format!("127.0.0.{}", number + 2), "--dir", ".", "--conf"]);
    Daemon::start(command.arg(&rm.conf), &dir.join("node.log"))
}

impl Fault {
    fn inflict(self, node_dir: &Path) -> std::io::Result<()> {
        match self {
            Self::Folder => {
                fs::remove_dir_all(node_dir.join("local"))?;
                fs::write(node_dir.join("local"), "")
            }
            Self::Program => fs::remove_file(node_dir.join("bin").join(RUNTIME)),
        }
    }
}

/// Submits the next job whenever one ends. Returns how many good jobs failed.
async fn play(rm: &Rm, jobs: Vec<Job>, in_flight: usize) -> anyhow::Result<usize> {
    let scheduler = rm.addresses.scheduler.to_string();
    let (mut jobs, mut running, mut lost) = (jobs.into_iter(), JoinSet::new(), 0);
    loop {
        for Job { user, seconds, buggy } in jobs.by_ref().take(in_flight - running.len()) {
            let script = format!("sleep {seconds:.2}; exit {}", u8::from(buggy));
            let command = [RUNTIME, "master", "--scheduler", &scheduler, "sh", "-c", &script];
            let job = ManagedJob {
                name: "bench".into(),
                command: command.map(OsString::from).into(),
                size: JOB_SIZE,
                attempts: ATTEMPTS,
            };
            let mut client = rm.client(user);
            let id = client.submit_managed(&job).await?;
            running.spawn(async move { (buggy, client.wait_for_end(id).await) });
        }
        let Some((buggy, report)) = running.join_next().await.transpose()? else { return Ok(lost) };
        let succeeded = report?.final_application_status() == FinalApplicationStatus::AppSucceeded;
        ensure!(!(buggy && succeeded), "a buggy job succeeded");
        lost += usize::from(!buggy && !succeeded);
    }
}
