use std::path::PathBuf;

use anyhow::bail;
use raddle_config::{RmAddresses, RmSettings};
use raddle_server::Server;
use raddle_store::Store;
use raddle_web::WebPort;
use tracing::level_filters::LevelFilter;

use crate::configure::{self, ConfArgs};
use crate::{logging, signals};

pub const CRASHED: &str =
    "the ResourceManager hit a bug and stopped; please report it with the log above";

/// Run the ResourceManager, in place of Hadoop's
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  raddle serve --conf /etc/hadoop/conf --state /var/lib/raddle
  raddle serve --conf /etc/hadoop/conf -D raddle.health.mode=observe")]
pub struct Args {
    #[command(flatten)]
    conf: ConfArgs,
    /// Keep state in this folder, so that jobs run on through a restart
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let source = args.conf.source();
    let mut settings = configure::read(&source.load()?, RmSettings::read)?;
    logging::start(LevelFilter::INFO);
    let store = args.state.as_deref().map(Store::open).transpose()?;
    let web = WebPort::bind(&mut settings).await?;
    let mut server = Server::start(settings, source, store).await?;
    let _web = web.serve(server.handle(), None);
    let RmAddresses { client, scheduler, tracker, admin, .. } = server.addresses();
    tracing::info!(
        "raddle is serving clients at {client}, AMs at {scheduler}, nodes at {tracker} and admins at {admin}"
    );
    tokio::select! {
        () = stop => tracing::info!("stopping"),
        () = server.crashed() => bail!(CRASHED),
    }
    server.flush().await;
    Ok(())
}
