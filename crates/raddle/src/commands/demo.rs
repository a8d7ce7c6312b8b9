use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use anyhow::bail;
use raddle_client::ManagedJob;
use raddle_server::api::Why;
use raddle_types::{Resource, text};
use raddle_wire::proto::FinalApplicationStatus;
use tracing::level_filters::LevelFilter;

use super::why;
use crate::local::LocalCluster;
use crate::{logging, print, signals};

const NODES: u16 = 4;
const BROKEN: &str = "127.0.0.2";
const USERS: [&str; 3] = ["ads", "etl", "search"];
const JOBS: usize = 18;
const ARRIVAL_GAP: Duration = Duration::from_millis(200);
const AVOIDANCE_OFF: [(&str, &str); 2] = [
    ("yarn.resourcemanager.am-scheduling.node-blacklisting-enabled", "false"),
    ("raddle.health.mode", "observe"),
];

/// Break one node of a real local cluster, and run the same jobs with avoidance off and on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  raddle demo")]
pub struct Args {}

struct Round {
    succeeded: usize,
    on_broken_node: usize,
    verdict: String,
}

pub async fn run(Args {}: Args) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(signals::stop_requested()?);
    logging::start(LevelFilter::ERROR);
    print::line(format_args!(
        "A real cluster of {NODES} nodes. On {BROKEN} the work folder is replaced by a file, so every\n\
         container fails there, while the node reports itself healthy and looks empty.\n\
         {} users submit {JOBS} one-second jobs, with 2 attempts each.\n",
        USERS.len()
    ))?;
    let mut verdict = String::new();
    for (title, settings) in [("off", &AVOIDANCE_OFF[..]), ("on", &[])] {
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let cluster = LocalCluster::start_temporary(NODES, settings).await?;
        let round = tokio::select! {
            round = play(&cluster) => Some(round),
            () = &mut stop => None,
        };
        cluster.stop().await;
        let Some(round) = round.transpose()? else { bail!("interrupted") };
        print::line(format_args!(
            "Avoidance {:4} {:2} of {JOBS} jobs succeeded; {} wasted on {BROKEN}.",
            format!("{title}:"),
            round.succeeded,
            text::count(round.on_broken_node, "attempt"),
        ))?;
        verdict = round.verdict;
    }
    Ok(print::line(format_args!("\n$ raddle why {BROKEN}\n{verdict}"))?)
}

async fn play(cluster: &LocalCluster) -> anyhow::Result<Round> {
    let work = cluster.node_dir(BROKEN).join("local");
    fs::remove_dir_all(&work)?;
    fs::write(&work, "")?;

    let scheduler = cluster.server.addresses().scheduler.to_string();
    let mut command = vec![OsString::from(std::env::current_exe()?)];
    command.extend(["master", "--scheduler", &scheduler, "sleep", "1"].map(OsString::from));
    let job = ManagedJob { name: "demo".into(), command, size: Resource::new(128, 1), attempts: 2 };
    let mut clients = USERS.map(|user| cluster.client(user));
    let mut arrivals = tokio::time::interval(ARRIVAL_GAP);
    let mut apps = Vec::new();
    for number in 0..JOBS {
        arrivals.tick().await;
        apps.push(clients[number % USERS.len()].submit_managed(&job).await?);
    }

    let [client, ..] = &mut clients;
    let (mut succeeded, mut on_broken_node) = (0, 0);
    for app in apps {
        let status = client.wait_for_end(app).await?.final_application_status();
        succeeded += usize::from(status == FinalApplicationStatus::AppSucceeded);
        if let Why::Application(story) = why::ask(client, app.to_string()).await? {
            on_broken_node +=
                story.attempts.iter().filter(|a| a.host.as_deref() == Some(BROKEN)).count();
        }
    }
    // The temporary folder's name says nothing, and it is about to go.
    let verdict = why::tell(&why::ask(client, BROKEN.into()).await?, false)
        .replace(&format!("{}/", cluster.dir.display()), "");
    Ok(Round { succeeded, on_broken_node, verdict })
}
