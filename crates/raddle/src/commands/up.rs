use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use raddle_server::sinks;
use raddle_types::text;
use tracing::level_filters::LevelFilter;

use crate::configure::Overrides;
use crate::local::{self, LocalCluster};
use crate::{logging, print, signals};

/// Start a ResourceManager and built-in nodes on this machine, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  raddle up
  raddle up --nodes 5 --dir /tmp/cluster
  raddle up -D yarn.nodemanager.resource.memory-mb=4096")]
pub struct Args {
    /// How many nodes, on 127.0.0.1, 127.0.0.2 and so on
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=250))]
    nodes: u16,
    /// Where the configuration, the cluster's state, the containers' files and their logs go [default: ~/.local/state/raddle]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub async fn run(Args { nodes, dir, overrides }: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let dir = dir
        .or_else(local::default_dir)
        .context("there is no home folder; name a folder with --dir")?;
    logging::start(LevelFilter::INFO);
    let mut cluster = LocalCluster::start(&dir, nodes, overrides.pairs).await?;
    let welcome = welcome(&cluster);
    // The cluster is worth having, and must still stop, even if nobody reads this.
    let _ = std::thread::Builder::new().spawn(move || {
        // On a terminal it belongs below the lines of the start.
        sinks::DAEMON.flush();
        print::line(welcome)
    });
    let crashed = tokio::select! {
        () = stop => false,
        _ = cluster.server.crashed() => true,
    };
    cluster.stop().await;
    if crashed {
        bail!(super::serve::CRASHED);
    }
    Ok(())
}

fn welcome(cluster: &LocalCluster) -> String {
    let conf = shell_word(&cluster.dir.join("conf"));
    // As it was called if that came from the PATH, else by a name that works from any folder.
    let program = match std::env::args_os().next().map(PathBuf::from) {
        Some(name) if name.components().count() == 1 => shell_word(&name),
        _ => shell_word(&std::env::current_exe().unwrap_or("raddle".into())),
    };
    let pages = cluster.web.url().map_or(String::new(), |url| format!("\nIts pages are at {url}"));
    format!(
        "raddle is up at {}, with {} of {}.{pages}

In another terminal:
  export HADOOP_CONF_DIR={conf}
  {program} run -n 3 -- echo hello
  spark-submit --master yarn your_job.py
  {program} apps

Containers' logs are in {}. Ctrl-C stops everything.",
        cluster.server.addresses().client,
        text::count(cluster.nodes.len(), "node"),
        text::memory(cluster.node_size.memory_mb),
        cluster.node_dir("*").join("logs").display(),
    )
}

fn shell_word(path: &Path) -> String {
    let path = path.display().to_string();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
