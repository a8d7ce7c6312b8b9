//! One spell as the active ResourceManager.

use std::sync::Arc;

use raddle_config::{RmSettings, Source};
use raddle_core::Core;
use raddle_store::{Lease, Store, StoreError};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::Rm;
use crate::engine::{self, Clock, Engine};
use crate::group_rules::GroupRules;
use crate::journal::{self, Progress};
use crate::keys::{self, Keys, Kind};
use crate::topology::Racks;

/// The core and the tasks around it. Dropping it ends them all.
pub struct Term {
    pub rm: Arc<Rm>,
    tasks: JoinSet<Option<StoreError>>,
}

impl Term {
    /// Recovers from the store, if there is one. A store that is refused is not written to.
    pub async fn begin(
        settings: RmSettings,
        source: Source,
        mut store: Option<Store>,
        lease: Lease,
    ) -> Result<Self, StoreError> {
        let clock = Clock::start();
        let (core, keys) = match &mut store {
            Some(store) => recover(&settings, store, clock).await?,
            None => {
                let core =
                    Core::new(settings.core.clone(), settings.host_rules.clone(), clock.now());
                let keys = Keys::new(&settings, clock, &core);
                (core, keys)
            }
        };
        let (progress, watched) = watch::channel(Progress::default());
        // The core makes no batch while another is on its way.
        let (to_writer, batches) = mpsc::unbounded_channel();
        let (engine, inboxes) = Engine::new(clock, watched);
        let racks = Racks::new(settings.topology.clone());
        let (backlog, snapshots) = (crate::limits::Backlog::new(&settings), Default::default());
        let group_rules = GroupRules::of(&core);
        crate::directory::prefetch_proxy_hosts(&settings);
        let rm = Arc::new(Rm {
            settings,
            source,
            lease,
            engine,
            keys,
            racks,
            group_rules,
            backlog,
            snapshots,
        });

        let mut tasks = JoinSet::new();
        let run = engine::run(core, inboxes, to_writer, rm.clone());
        tasks.spawn(for_ever(rm.lease.clone().covering(run)));
        for kind in [Kind::Container, Kind::Node, Kind::Master] {
            tasks.spawn(for_ever(keys::roll(rm.clone(), kind)));
        }
        if let Some(store) = store {
            tasks.spawn(journal::run(store, batches, progress, rm.clone()));
        }
        Ok(Self { rm, tasks })
    }

    /// Returns only if the term cannot go on: with the error that fenced it, or `None` for a bug.
    pub async fn ended(&mut self) -> Option<StoreError> {
        self.tasks.join_next().await?.ok()?
    }
}

async fn for_ever(task: impl Future<Output = ()>) -> Option<StoreError> {
    task.await;
    None
}

async fn recover(
    settings: &RmSettings,
    store: &mut Store,
    clock: Clock,
) -> Result<(Core, Keys), StoreError> {
    let records = store.load().await?;
    let age = if records.is_empty() { "a new, empty store" } else { "the store" };
    tracing::info!("state is kept in {age}: {}", store.name());
    let (rules, max_value) = (settings.host_rules.clone(), store.max_value());
    let mut core = Core::recover(settings.core.clone(), rules, &records, max_value, clock.now())
        .map_err(|cause| store.damaged(cause.to_string()))?;
    drop(records);
    let keys = Keys::new(settings, clock, &core);
    if let Some(stored) = core.keys() {
        keys.restore(stored)
            .ok_or_else(|| store.damaged("the record \"keys\" does not decode".into()))?;
    }
    core.on_keys(keys.encode());
    // Tokens from the last run are good from the first call on.
    core.live_apps()
        .filter_map(|app| app.attempts.last())
        .for_each(|attempt| keys.admit(attempt.id));
    // The new epoch must be stored before any id is issued in it.
    if let Some((_, changes)) = core.take_changes(clock.now()) {
        journal::write(store, changes).await?;
        core.on_stored();
    }
    Ok((core, keys))
}
