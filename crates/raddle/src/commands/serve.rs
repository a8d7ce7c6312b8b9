use anyhow::anyhow;
use raddle_config::{Recovery, RmSettings};
use raddle_server::{Server, find_own_member};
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
    #[arg(long, value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    state: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let mut source = args.conf.source();
    source.overrides.extend(args.state.map(|folder| (Recovery::FOLDER_KEY.into(), folder)));
    let mut settings = configure::read(&source.load()?, RmSettings::read)?;
    logging::start(LevelFilter::INFO);
    find_own_member(&mut settings).await?;
    let web = WebPort::bind(&mut settings).await?;
    let mut server = Server::start(settings, source).await?;
    let _web = web.serve(server.handle());
    tokio::select! {
        () = stop => tracing::info!("stopping"),
        cause = server.crashed() => return Err(cause.map_or(anyhow!(CRASHED), Into::into)),
    }
    server.flush().await;
    Ok(())
}
