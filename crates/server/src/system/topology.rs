//! Finds a node's rack. It runs in the registering node's own call, so a slow script holds up no
//! one else.

use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use raddle_config::Topology;
use raddle_types::text;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const DEFAULT_RACK: &str = "/default-rack";
/// A whole cluster registering at once must not become thousands of processes.
const SCRIPTS_AT_ONCE: usize = 64;
const MAX_SCRIPT_OUTPUT: u64 = 4096;

pub struct Racks {
    topology: Mutex<Arc<Topology>>,
    scripts: Semaphore,
}

impl Racks {
    pub fn new(topology: Topology) -> Self {
        Self { topology: Mutex::new(topology.into()), scripts: Semaphore::new(SCRIPTS_AT_ONCE) }
    }

    /// Applies to nodes that register from now on.
    pub fn replace(&self, topology: Topology) {
        *self.topology.lock().unwrap_or_else(PoisonError::into_inner) = topology.into();
    }

    pub async fn locate(&self, host: &str, address: Option<&str>) -> String {
        // AMs map racks themselves and must agree, and CachedDNSToSwitchMapping goes by address.
        let name = address.unwrap_or(host);
        let topology = self.topology.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let rack = match &*topology {
            Topology::Flat => Ok(DEFAULT_RACK.into()),
            Topology::Table(racks) => racks
                .get(name)
                .cloned()
                .ok_or_else(|| format!("the topology table has no line for {name}")),
            Topology::Script { path, timeout } => {
                let _turn = self.scripts.acquire().await;
                let rack = run_script(path, name, *timeout).await;
                rack.map_err(|fault| format!("the topology script {} {fault}", path.display()))
            }
        };
        let rack = rack.and_then(|rack| match rack.starts_with('/') {
            true => Ok(rack),
            false => Err(format!("its rack {rack:?} does not start with /")),
        });
        rack.unwrap_or_else(|fault| {
            tracing::warn!("{host} is put in {DEFAULT_RACK}: {}", text::printable(&fault));
            DEFAULT_RACK.into()
        })
    }
}

/// Ends a script and its children, also when the call that started it is dropped.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(Pid::from_raw(leader.cast_signed()), Signal::SIGKILL);
        }
    }
}

async fn run_script(path: &Path, host: &str, limit: Duration) -> Result<String, String> {
    let mut command = Command::new(path);
    command.arg(host).stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0);
    let mut script = command.spawn().map_err(|error| format!("cannot be run: {error}"))?;
    let mut group = Group(script.id());
    let mut output = String::new();
    let finish = async {
        if let Some(stdout) = script.stdout.take() {
            stdout.take(MAX_SCRIPT_OUTPUT).read_to_string(&mut output).await?;
        }
        script.wait().await
    };
    let status = (timeout(limit, finish).await)
        .map_err(|_| {
            format!("did not answer in {} (raddle.topology.script-timeout)", text::span(limit))
        })?
        .map_err(|error| format!("could not be read: {error}"))?;
    // Once the leader is reaped, its number may come to mean another group.
    group.0 = None;
    match output.split_whitespace().collect::<Vec<_>>()[..] {
        _ if !status.success() => Err(format!("failed with {status}")),
        [rack] => Ok(rack.into()),
        _ => Err(format!("printed {:?}, not one rack", text::head(&output, 200))),
    }
}
