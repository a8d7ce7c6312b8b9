use raddle_config::RmSettings;
use raddle_types::text;

use crate::configure::{self, ConfArgs, StateArgs};
use crate::print;

/// With raddle stopped, write its running applications where the Java ResourceManager recovers them
#[derive(clap::Args)]
#[command(after_help = "\
Run it as the user of `raddle serve`, and with the same --conf, --state and -D. Under the systemd
unit, add -D raddle.fallback-state-dir=/var/lib/raddle. It is safe to run again.

Examples:
  raddle hand-back --conf /etc/hadoop/conf")]
pub struct Args {
    #[command(flatten)]
    conf: ConfArgs,
    #[command(flatten)]
    state: StateArgs,
    /// Go on even if running jobs are lost
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut source = args.conf.source();
    source.overrides.extend(args.state.setting());
    source.overrides.push(configure::take_over_setting(args.force));
    let settings = configure::read_quietly(&source.load()?, RmSettings::read)?;
    // A closed pipe must not stop it halfway.
    let say = |line: String| _ = print::line(text::printable_lines(&line));
    Ok(raddle_server::swap::hand_back(&settings, &say).await?)
}
