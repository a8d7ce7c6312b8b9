use std::path::PathBuf;

use raddle_config::NodeSettings;
use raddle_node::Node;
use tracing::level_filters::LevelFilter;

use crate::configure::{self, ConfArgs};
use crate::{logging, signals};

/// Run one built-in node, sized by the yarn.nodemanager.resource.* keys
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  raddle node --conf ./conf --host 127.0.0.4 --dir /tmp/node4
  raddle node --host 127.0.0.5 --dir /tmp/node5 -D yarn.nodemanager.resource.memory-mb=2048")]
pub struct Args {
    /// The node's name, and the address it listens on
    #[arg(long, value_name = "ADDR")]
    host: String,
    /// Where the containers' files and logs go
    #[arg(long)]
    dir: PathBuf,
    #[command(flatten)]
    conf: ConfArgs,
}

pub async fn run(Args { host, dir, conf }: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let settings = configure::read(&conf.client_source().load()?, NodeSettings::read)?;
    logging::start(LevelFilter::INFO);
    let size = settings.capacity;
    let node = Node::start(settings, &host, &dir).await?;
    let serve = async {
        if node.registered().await.is_ok() {
            tracing::info!("{} has joined the cluster, with {size}", node.id());
        }
        node.ended().await
    };
    tokio::select! {
        () = stop => node.stop().await,
        reason = serve => return Err(reason.into()),
    }
    Ok(())
}
