//! The ResourceManager as a server: the core's task, the four RPC ports and the AM launcher.
//!
//! Everything slow or secret happens out here: decoding, logins, signing, DNS and rack scripts.

mod access;
pub mod api;
mod audit;
mod constraints;
mod directory;
mod dns;
mod engine;
mod failover;
mod files;
mod group_rules;
mod handle;
mod journal;
mod keys;
pub mod latency;
mod launcher;
mod limits;
pub mod links;
mod lookups;
mod ports;
pub mod reports;
mod requests;
mod services;
pub mod sinks;
pub mod snapshot;
mod term;
mod topology;
pub mod whereabouts;

use std::sync::Arc;

use raddle_config::{Recovery, RmAddresses, RmSettings, Source};
use raddle_store::{Lease, Store, StoreError};
use raddle_types::ExtraResource;
use raddle_wire::BindError;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::engine::{Engine, Inbox};
use crate::failover::{AdminPort, Seat};
pub use crate::failover::{FailoverStatus, find_own_member};
pub use crate::handle::{Active, Denial, DenialKind, Handle, app_for};
use crate::keys::Keys;
use crate::services::Admins;
pub use crate::services::{Actor, Change};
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
    #[error("{0}; say which one this is with -D yarn.resourcemanager.ha.id=ID")]
    UnknownMember(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the services share.
struct Rm {
    settings: RmSettings,
    /// For the refresh calls of `rmadmin`, which read the files again.
    source: Source,
    /// Once it is over, nothing may leave this process in the name of this term.
    lease: Lease,
    engine: Engine,
    keys: Keys,
    racks: Racks,
    group_rules: group_rules::GroupRules,
    backlog: limits::Backlog,
    snapshots: snapshot::Snapshots,
}

impl Rm {
    fn extras(&self) -> &[ExtraResource] {
        &self.settings.core.extra_resources
    }

    async fn flush(&self) {
        let flush = self.engine.ask(Inbox::Clients, |core, _| core.on_stopping());
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, flush).await;
    }
}

/// A running ResourceManager. Dropping it stops it.
pub struct Server {
    addresses: RmAddresses,
    handle: Handle,
    /// Each ends only if the server cannot go on: with the cause, or `None` for a bug.
    tasks: JoinSet<Option<StartError>>,
}

impl Server {
    /// Returns once every port is listening; or, with ZooKeeper, once it is a standby that stands for election.
    pub async fn start(mut settings: RmSettings, source: Source) -> Result<Self, StartError> {
        find_own_member(&mut settings).await?;
        let store = match &settings.recovery {
            Recovery::Folder(folder) => Some(Store::open(folder)?),
            Recovery::Off | Recovery::ZooKeeper(_) => None,
        };
        // A standby opens them all too, so that a port in use is found now and not at a failover.
        let (admins, ports) = ports::open_all(&mut settings).await?;
        let addresses = settings.addresses.clone();
        let (publish, active) = watch::channel(None);
        let mut tasks = JoinSet::new();

        if let Recovery::ZooKeeper(zookeeper) = settings.recovery.clone() {
            drop(ports);
            let seat = Arc::new(Seat::new(settings, source, publish));
            tasks.spawn(failover::campaign::run(seat.clone(), zookeeper));
            let admin_port = Arc::new(AdminPort(seat.clone()));
            tasks.spawn(async {
                admins.serve(admin_port).await;
                None
            });
            return Ok(Self { addresses, handle: Handle { active, seat: Some(seat) }, tasks });
        }

        let mut term = Term::begin(settings, source, store, Lease::unlimited()).await?;
        let mut ports = ports.serve(&term.rm);
        ports.spawn(admins.serve(Arc::new(Admins(term.rm.clone()))));
        publish.send_replace(Some(term.rm.clone()));
        tasks.spawn(async move {
            tokio::select! {
                error = term.ended() => error.map(StartError::Store),
                _ = ports.join_next() => None,
            }
        });
        Ok(Self { addresses, handle: Handle { active, seat: None }, tasks })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// As configured, but with the real port wherever 0 was asked for.
    pub fn addresses(&self) -> &RmAddresses {
        &self.addresses
    }

    /// For a cluster whose nodes end with this process: those of the last run will not be back.
    pub async fn forget_absent_nodes(&self) {
        if let Some(Active(rm)) = self.handle.active() {
            let _ = rm.engine.ask(Inbox::Nodes, |core, now| core.on_nodes_gone(now)).await;
        }
    }

    /// Stores what is otherwise stored only now and then, hands over to a standby, and finishes the audit log. Call it
    /// before an orderly stop.
    pub async fn flush(&self) {
        match (&self.handle.seat, self.handle.active()) {
            (Some(seat), _) => seat.step_down().await,
            (None, Some(Active(rm))) => rm.flush().await,
            (None, None) => {}
        }
        let (done, flushed) = oneshot::channel();
        // Not in Tokio's pool for blocking work, which look-ups that hang can fill.
        let _ = std::thread::Builder::new().spawn(move || {
            sinks::flush_files();
            done.send(())
        });
        let _ = flushed.await;
    }

    /// Returns only if the server cannot go on: with the cause, or `None` if part of it has crashed.
    pub async fn crashed(&mut self) -> Option<StartError> {
        self.tasks.join_next().await?.ok()?
    }
}
