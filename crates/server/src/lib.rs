//! The ResourceManager as a server: the core's task, the four RPC ports and the AM launcher.
//!
//! Everything slow or secret happens out here: decoding, logins, signing, DNS and rack scripts.

mod access;
pub mod api;
mod engine;
mod handle;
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
use raddle_types::ExtraResource;
use raddle_wire::{BindError, Listener};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::engine::Engine;
pub use crate::handle::{Active, Denial, DenialKind, Handle, app_for};
use crate::keys::Keys;
use crate::services::{Admins, Clients, Masters, Nodes};
use crate::term::Term;
use crate::topology::Racks;

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {} yarn.resourcemanager.{key}", match .cause.port_in_use() {
    true => "stop what uses it (another ResourceManager?), or choose another port in",
    false => "name an address of this machine in yarn.resourcemanager.hostname or",
})]
pub struct StartError {
    cause: BindError,
    key: &'static str,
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
    pub async fn start(settings: RmSettings, source: Source) -> Result<Self, StartError> {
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

        let mut term = Term::begin(settings, source);
        let rm = term.rm.clone();
        let active = watch::Sender::new(Some(rm.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(async move { term.ended().await });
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
    let listener = listener.map_err(|cause| StartError { cause, key })?;
    address.port = listener.address().port();
    Ok(listener)
}
