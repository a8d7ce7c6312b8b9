//! One spell as the active ResourceManager.

use std::sync::Arc;

use raddle_config::{RmSettings, Source};
use raddle_core::Core;
use tokio::task::JoinSet;

use crate::Rm;
use crate::engine::{self, Clock, Engine};
use crate::keys::{self, Keys, Kind};
use crate::topology::Racks;

/// The core and the tasks around it. Dropping it ends them all.
pub struct Term {
    pub rm: Arc<Rm>,
    tasks: JoinSet<()>,
}

impl Term {
    pub fn begin(settings: RmSettings, source: Source) -> Self {
        let clock = Clock::start();
        let core = Core::new(settings.core.clone(), settings.host_rules.clone(), clock.started());
        let (engine, inboxes) = Engine::new(clock);
        let (keys, racks) = (Keys::new(&settings, clock), Racks::new(settings.topology.clone()));
        let backlog = crate::limits::Backlog::new(&settings);
        let rm = Arc::new(Rm {
            settings,
            source,
            engine,
            keys,
            racks,
            backlog,
            snapshots: Default::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(engine::run(core, inboxes, rm.clone()));
        for kind in [Kind::Container, Kind::Node, Kind::Master] {
            tasks.spawn(keys::roll(rm.clone(), kind));
        }
        Self { rm, tasks }
    }

    /// Returns only if the term cannot go on.
    pub async fn ended(&mut self) {
        self.tasks.join_next().await;
    }
}
