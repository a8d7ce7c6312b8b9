//! An AM in the manner of Spark's: its one executor exits cleanly whether or not its task fails.

use std::fs;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use raddle_client::AmClient;
use raddle_config::Address;
use raddle_types::NodeId;
use raddle_wire::proto::{
    AllocateRequest, AllocateResponse, ContainerLaunchContext, FinalApplicationStatus,
    StartContainerRequest, StartContainersRequest,
};
use raddle_wire::{Client, Login, Message, Protocol, required};

use super::JOB_SIZE;
use super::nodes::WORKER;
use crate::fleet::row;

const HEARTBEAT: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_parser = |text: &str| Address::parse(text, 8030).ok_or("use host:port"))]
    scheduler: Address,
    /// Say where the task failed
    #[arg(long, action = clap::ArgAction::Set)]
    names_host: bool,
    /// What the task runs after its worker has started
    script: String,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut am = AmClient::register_from_container(&args.scheduler, None).await?;
    let mut granted =
        call_until(&mut am, 1, |reply| !reply.allocated_containers.is_empty()).await?;
    let container = granted.allocated_containers.remove(0);
    let node: NodeId = required(container.node_id)?;
    let token = granted.nm_tokens.pop().and_then(|it| it.token).context("no token for the node")?;

    // All nodes share one file system, which stands in for the executor's connection to its driver.
    let result = std::env::current_dir()?.join("result");
    let command = format!("{WORKER} && ({}) && touch {}; true", args.script, result.display());
    let context = ContainerLaunchContext { command: vec![command], ..Default::default() };
    let start = StartContainersRequest {
        start_container_request: vec![StartContainerRequest {
            container_launch_context: Some(context.encode_to_vec()),
            container_token: container.container_token,
        }],
    };
    let mut client = Client::new(&node.host, node.port, Protocol::Containers, Login::Token(token));
    ensure!(client.call(&start).await?.failed_requests.is_empty(), "the start was refused");
    call_until(&mut am, 0, |reply| !reply.completed_container_statuses.is_empty()).await?;

    match (fs::exists(result)?, args.names_host) {
        (true, _) => Ok(am.unregister(FinalApplicationStatus::AppSucceeded, "").await?),
        (false, true) => bail!("Lost task 0.3 ({} executor 1)", node.host),
        (false, false) => bail!("the job was aborted"),
    }
}

async fn call_until(
    am: &mut AmClient,
    wanted: usize,
    reached: impl Fn(&AllocateResponse) -> bool,
) -> anyhow::Result<AllocateResponse> {
    let mut ask = vec![row("*".into(), JOB_SIZE, wanted, 0)];
    loop {
        let request = AllocateRequest { ask: std::mem::take(&mut ask), ..Default::default() };
        let reply = am.allocate(request).await?.ok_or(anyhow!("the ResourceManager restarted"))?;
        if reached(&reply) {
            return Ok(reply);
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}
