use raddle_server::api::Why;
use raddle_wire::proto::operator::{HostOverride, OverrideHostRequest};

use super::why;
use crate::configure::ConfArgs;
use crate::print;

/// Overrule a host's standing (admins only)
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle host quarantine worker17.example.com\n  raddle host clear worker17.example.com"
)]
pub struct Args {
    action: Action,
    /// The host, as `raddle nodes` lists it
    host: String,
    #[command(flatten)]
    conf: ConfArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Forget its evidence and lift any override, as after a repair
    Clear,
    /// Treat it as healthy, whatever the evidence
    Trust,
    /// Keep new containers off it; running ones carry on
    Quarantine,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let action = match args.action {
        Action::Clear => HostOverride::Clear,
        Action::Trust => HostOverride::Trust,
        Action::Quarantine => HostOverride::Quarantine,
    };
    let request = OverrideHostRequest { host: Some(args.host), action: Some(action.into()) };
    let now: Why = serde_json::from_str(&args.conf.cluster()?.ask(&request).await?)?;
    if args.json { print::json(&now) } else { Ok(print::line(why::tell(&now))?) }
}
