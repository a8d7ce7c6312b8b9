use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::anyhow;
use raddle_client::AmClient;
use raddle_config::Address;
use raddle_wire::proto::FinalApplicationStatus;

/// The smallest real ApplicationMaster, for the demo, tests and benchmarks
///
/// It registers, runs a short command, and unregisters if that succeeds. Otherwise it exits with
/// the command's status, so that the ResourceManager retries it.
#[derive(clap::Args)]
pub struct Args {
    /// The ResourceManager's address for AMs
    #[arg(long, value_parser = |text: &str| Address::parse(text, 8030).ok_or("use host:port"))]
    scheduler: Address,
    /// The address of its own pages
    #[arg(long)]
    tracking_url: Option<String>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub async fn run(Args { scheduler, tracking_url, command }: Args) -> anyhow::Result<ExitCode> {
    let mut am = AmClient::register_from_container(&scheduler, tracking_url).await?;
    let status = tokio::process::Command::new(&command[0]).args(&command[1..]).status().await;
    let status = status.map_err(|error| anyhow!("cannot run {}: {error}", command[0].display()))?;
    if !status.success() {
        return Ok(status
            .code()
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from));
    }
    am.unregister(FinalApplicationStatus::AppSucceeded, "").await?;
    Ok(ExitCode::SUCCESS)
}
