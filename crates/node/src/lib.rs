//! The built-in node: a NodeManager for one machine and one user, with no JVM.
//!
//! It speaks only Hadoop's own protocols, so it works under the Java ResourceManager too.
//! `tracker` talks to the RM and `service` to AMs; both act on what `state` holds. Each
//! container is one task in `container`, which localises, launches, watches and cleans up.
//! `http` serves their logs.

mod auth;
mod cache;
mod confine;
mod container;
mod diagnostics;
mod folders;
mod http;
mod logs;
mod memory;
mod process;
mod script;
mod service;
mod state;
mod tracker;
mod unpack;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use raddle_config::NodeSettings;
use raddle_types::{NodeId, text};
use raddle_wire::{BindError, Listener};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::folders::Folders;
use crate::service::Containers;
use crate::state::Shared;
use crate::tracker::Tracker;

/// Ends every message about something that only Hadoop's own node can do.
const USE_STOCK: &str = "run this job on Hadoop's stock NodeManagers, which work under raddle too";

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}; {fix}", fix = match .0.port_in_use() {
        true => "stop what uses it, or give yarn.nodemanager.address another port (0 picks one)",
        false => "give the node a host name or address of this machine, such as 127.0.0.1",
    })]
    Bind(#[from] BindError),
    #[error(
        "cannot serve logs on {0}: {1}; give yarn.nodemanager.webapp.address another port (0 picks \
         one)"
    )]
    BindWeb(SocketAddr, #[source] std::io::Error),
    #[error("{0} cannot name a node; give one address that others can reach, such as 127.0.0.1")]
    Wildcard(String),
    #[error("cannot use the folder {}: {}; give the node a folder it can write", .0.display(), .1)]
    Folder(PathBuf, #[source] std::io::Error),
    #[error("another node is using {}; give each node a folder of its own", .0.display())]
    FolderInUse(PathBuf),
}

/// Why a node is no longer running. By then all its containers are gone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ended {
    #[error("the node was stopped")]
    Stopped,
    #[error("the ResourceManager told the node to shut down: {}", text::printable(.0))]
    Dismissed(String),
    #[error(
        "the ResourceManager refused the node: {}; check that \
         yarn.resourcemanager.resource-tracker.address is its port for nodes",
        text::printable(.0)
    )]
    Refused(String),
    #[error(
        "no ResourceManager answered for {} ({}); start it, or correct \
         yarn.resourcemanager.resource-tracker.address",
        text::span(*.waited), text::printable(.cause)
    )]
    RmGone { waited: Duration, cause: String },
}

#[derive(Clone, PartialEq, Eq)]
enum Phase {
    Joining,
    Registered,
    Ended(Ended),
}

/// A running node. Dropping it stops it too, but without waiting.
pub struct Node {
    id: NodeId,
    phase: watch::Receiver<Phase>,
    stop: CancellationToken,
}

impl Node {
    /// Listens on `host`, takes over `dir`, and keeps trying to register in the background.
    pub async fn start(settings: NodeSettings, host: &str, dir: &Path) -> Result<Self, StartError> {
        let listener = Listener::bind(host, settings.port).await?;
        if listener.address().ip().is_unspecified() {
            return Err(StartError::Wildcard(host.into()));
        }
        let id = NodeId::new(host, listener.address().port());
        let wanted = SocketAddr::new(listener.address().ip(), settings.http_port);
        let web = raddle_http::Listener::bind(wanted).await;
        let web = web.map_err(|error| StartError::BindWeb(wanted, error))?;
        let settings = NodeSettings { http_port: web.address().port(), ..settings };
        let dir = dir.to_owned();
        let folders = blocking(move || Folders::open(&dir)).await?;
        let shared = Arc::new(Shared::new(id.clone(), settings, folders));
        let (publish, phase) = watch::channel(Phase::Joining);
        let stop = CancellationToken::new();
        spawn(shared, listener, web, publish, stop.clone());
        Ok(Self { id, phase, stop })
    }

    pub fn id(&self) -> &NodeId {
        &self.id
    }

    /// Waits until the ResourceManager has accepted the node, or the node has ended.
    pub async fn registered(&self) -> Result<(), Ended> {
        self.wait_for(|phase| *phase != Phase::Joining).await.map_or(Ok(()), Err)
    }

    pub async fn ended(&self) -> Ended {
        self.wait_for(|phase| matches!(phase, Phase::Ended(_))).await.unwrap_or(Ended::Stopped)
    }

    /// Kills every container, removes the local files, and unregisters. Logs stay.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    async fn wait_for(&self, reached: fn(&Phase) -> bool) -> Option<Ended> {
        match self.phase.clone().wait_for(reached).await.as_deref() {
            Ok(Phase::Ended(reason)) => Some(reason.clone()),
            Ok(Phase::Joining | Phase::Registered) => None,
            Err(_) => Some(Ended::Stopped),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Not `async`, so that the node is compiled in this crate and not in the one that starts it.
fn spawn(
    shared: Arc<Shared>,
    listener: Listener,
    web: raddle_http::Listener,
    phase: watch::Sender<Phase>,
    stop: CancellationToken,
) {
    tokio::spawn(run(shared, listener, web, phase, stop));
}

async fn run(
    shared: Arc<Shared>,
    listener: Listener,
    web: raddle_http::Listener,
    phase: watch::Sender<Phase>,
    stop: CancellationToken,
) {
    shared.expire_earlier_logs().await;
    let mut tracker = Tracker::new(shared.clone());
    // Callers wait in the listen queue until the node has the keys to check their tokens.
    let serve = async {
        let _ = phase.subscribe().wait_for(|phase| *phase == Phase::Registered).await;
        listener.serve(Arc::new(Containers(shared.clone()))).await;
    };
    let reason = tokio::select! {
        biased;
        () = stop.cancelled() => Ended::Stopped,
        reason = tracker.run(|| drop(phase.send_replace(Phase::Registered))) => reason,
        () = serve => Ended::Stopped,
        () = http::serve(web, shared.clone()) => Ended::Stopped,
    };
    // Containers end first, so that an AM's next attempt never overlaps the one that ran here.
    shared.shut_down().await;
    if reason == Ended::Stopped {
        tracker.unregister().await;
    }
    blocking(move || shared.folders.close(shared.settings.delete_delay == Some(Duration::ZERO)))
        .await;
    phase.send_replace(Phase::Ended(reason));
}

/// Runs file or `/proc` work off the async threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// What these mutexes guard stays usable after a panic elsewhere.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
