//! The ResourceManager as a server: the core's task, the four RPC ports and the AM launcher.
//!
//! Everything slow or secret happens out here: decoding, logins, signing, DNS and rack scripts.

mod access;
pub mod api;
mod engine;
mod handle;
mod journal;
mod keys;
mod launcher;
mod limits;
mod reports;
mod requests;
mod services;
pub mod snapshot;
mod term;
mod topology;
pub mod whereabouts;

use std::sync::Arc;

use raddle_config::{Address, RmAddresses, RmSettings, Source};
use raddle_store::{Store, StoreError};
use raddle_types::ExtraResource;
use raddle_wire::{BindError, Listener};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::engine::{Engine, Inbox};
pub use crate::handle::{Active, Denial, DenialKind, Handle, app_for};
use crate::keys::Keys;
use crate::services::{Admins, Clients, Masters, Nodes};
use crate::term::Term;
use crate::topology::Racks;

const FLUSH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{cause}; {} yarn.resourcemanager.{key}", match .cause.port_in_use() {
        true => "stop what uses it (another ResourceManager?), or choose another port in",
        false => "name an address of this machine in yarn.resourcemanager.hostname or",
    })]
    Bind { cause: BindError, key: &'static str },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the services share.
struct Rm {
    settings: RmSettings,
    /// For the refresh calls of `rmadmin`, which read the files again.
    source: Source,
    engine: Engine,
    keys: Keys,
    racks: Racks,
    backlog: limits::Backlog,
    snapshots: snapshot::Snapshots,
}

impl Rm {
    fn extras(&self) -> &[ExtraResource] {
        &self.settings.core.extra_resources
    }
}

/// A running ResourceManager. Dropping it stops it.
pub struct Server {
    addresses: RmAddresses,
    active: watch::Sender<Option<Arc<Rm>>>,
    tasks: JoinSet<()>,
}

impl Server {
    /// Returns once every port is listening.
    pub async fn start(
        settings: RmSettings,
        source: Source,
        store: Option<Store>,
    ) -> Result<Self, StartError> {
        let mut addresses = settings.addresses.clone();
        let bind_host = settings.bind_host.as_deref();
        let masters = listen(&mut addresses.scheduler, bind_host, "scheduler.address").await?;
        let nodes = listen(&mut addresses.tracker, bind_host, "resource-tracker.address").await?;
        let admins = listen(&mut addresses.admin, bind_host, "admin.address").await?;
        // Last, so that a script that waits for this port finds the others open.
        let clients = listen(&mut addresses.client, bind_host, "address").await?;
        let [clients, masters, admins] =
            [clients, masters, admins].map(|port| port.guarded(limits::guards(&settings)));
        let nodes = nodes.guarded(limits::node_guards(&settings));
        limits::warn_of_few_files(&settings);
        let mut bound = [&clients, &masters, &nodes, &admins].map(Listener::address).into_iter();
        if let Some(open) = bound.find(|address| !address.ip().is_loopback()) {
            tracing::warn!(
                "listening on {}, where user names are not authenticated: anyone who can reach \
                 these ports can run commands on the cluster as any user, so keep them behind a \
                 firewall",
                open.ip()
            );
        }

        let mut term = Term::begin(settings, source, store).await?;
        let rm = term.rm.clone();
        let active = watch::Sender::new(Some(rm.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(async move { drop(term.ended().await) });
        tasks.spawn(clients.serve(Arc::new(Clients(rm.clone()))));
        tasks.spawn(masters.serve(Arc::new(Masters(rm.clone()))));
        tasks.spawn(nodes.serve(Arc::new(Nodes(rm.clone()))));
        tasks.spawn(admins.serve(Arc::new(Admins(rm))));
        Ok(Self { addresses, active, tasks })
    }

    pub fn handle(&self) -> Handle {
        Handle(self.active.subscribe())
    }

    /// As configured, but with the real port wherever 0 was asked for.
    pub fn addresses(&self) -> &RmAddresses {
        &self.addresses
    }

    /// For a cluster whose nodes end with this process: those of the last run will not be back.
    pub async fn forget_absent_nodes(&self) {
        let active = self.active.borrow().clone();
        if let Some(rm) = active {
            let _ = rm.engine.ask(Inbox::Nodes, |core, now| core.on_nodes_gone(now)).await;
        }
    }

    /// Stores what is otherwise stored only now and then. Call it before an orderly stop.
    pub async fn flush(&self) {
        let active = self.active.borrow().clone();
        if let Some(rm) = active {
            let flush = rm.engine.ask(Inbox::Clients, |core, _| core.on_stopping());
            let _ = tokio::time::timeout(FLUSH_TIMEOUT, flush).await;
        }
    }

    /// Returns only if part of the server has crashed. The rest must not carry on without it.
    pub async fn crashed(&mut self) {
        self.tasks.join_next().await;
    }
}

async fn listen(
    address: &mut Address,
    bind_host: Option<&str>,
    key: &'static str,
) -> Result<Listener, StartError> {
    let listener = Listener::bind(bind_host.unwrap_or(&address.host), address.port).await;
    let listener = listener.map_err(|cause| StartError::Bind { cause, key })?;
    address.port = listener.address().port();
    Ok(listener)
}
