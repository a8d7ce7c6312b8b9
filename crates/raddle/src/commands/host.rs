use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use raddle_server::api::{Probe, Why};
use raddle_wire::proto::operator::{HostOverride, OverrideHostRequest};

use super::why;
use crate::configure::ConfArgs;
use crate::print;

/// Longer than a probe's default timeout.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(100);

/// Test a host, or overrule its standing (admins only)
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
    /// Test it now with a small container, and wait for the result
    Probe,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let action = match args.action {
        Action::Clear => HostOverride::Clear,
        Action::Trust => HostOverride::Trust,
        Action::Quarantine => HostOverride::Quarantine,
        Action::Probe => HostOverride::Probe,
    };
    let request =
        OverrideHostRequest { host: Some(args.host.clone()), action: Some(action.into()) };
    let mut cluster = args.conf.cluster()?;
    if action == HostOverride::Probe {
        // An earlier release would take an action that it does not know for `clear`.
        let known = why::ask(&mut cluster, args.host.clone()).await?;
        let has_probes = matches!(known, Why::Host(host) if !host.headline.is_empty());
        ensure!(has_probes, "this ResourceManager has no probes; upgrade it");
    }
    let mut now: Why = serde_json::from_str(&cluster.ask(&request).await?)?;
    let (probed_at, asked) = (|why: &Why| probe(why).map(|probe| probe.at_ms), Instant::now());
    let before = probed_at(&now);
    let is_pending = |why: &Why| probe(why).is_some_and(|it| it.pending && it.error.is_some());
    while action == HostOverride::Probe && (probed_at(&now) == before || is_pending(&now)) {
        ensure!(
            asked.elapsed() < PATIENCE,
            "the probe has given no result yet; see `raddle why {}`",
            args.host
        );
        tokio::time::sleep(POLL).await;
        now = why::ask(&mut cluster, args.host.clone()).await?;
    }
    match args.json {
        true => print::json(&now)?,
        false => print::line(why::tell(&now, false))?,
    }
    if action == HostOverride::Probe && probe(&now).is_some_and(|probe| probe.error.is_some()) {
        bail!("the probe failed");
    }
    Ok(())
}

fn probe(why: &Why) -> Option<&Probe> {
    match why {
        Why::Host(host) => host.probe.as_ref(),
        Why::Application(_) => None,
    }
}
