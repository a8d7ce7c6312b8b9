//! Taking up changed files: at an admin's call, or when the file of queues changes.

use std::sync::Arc;

use raddle_config::{Reader, RmSettings, Watch};
use raddle_core::{Core, Settings};
use raddle_wire::{Exception, RemoteError};

use super::Rm;
use crate::engine::Inbox;

/// A file that was refused is tried again, since the queue that was in its way may have drained.
const LOOKS_PER_TRY: u64 = 30;

fn unchanged(cause: &str) -> RemoteError {
    Exception::Yarn.with(format!("nothing was changed: {cause}"))
}

impl Rm {
    /// Any error in the files refuses the whole refresh.
    pub async fn read_again<T: Send + 'static>(
        &self,
        settings: fn(&mut Reader<'_>) -> T,
    ) -> Result<T, RemoteError> {
        let read = crate::system::files::read_again(&self.source, settings).await;
        let (settings, warnings) = read.map_err(|errors| unchanged(&errors))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(settings)
    }

    pub async fn refresh_queues(self: &Arc<Self>) -> Result<(), RemoteError> {
        let Settings { queues, sizes, extra_resources, host_wait, rack_wait, .. } =
            self.read_again(RmSettings::read).await?.core;
        let running = &self.settings.core;
        if queues.fair.is_some() != running.queues.fair.is_some() {
            return Err(unchanged(
                "yarn.resourcemanager.scheduler.class differs from the one in force, and that takes a restart",
            ));
        } else if sizes != running.sizes || extra_resources != running.extra_resources {
            return Err(unchanged(
                "the resource calculator, the resource types or the cluster's minimum or maximum \
                 allocation differ from those in force, and that takes a restart",
            ));
        }
        let (rm, held) = (self.clone(), self.group_rules.hold_submissions().await);
        let refresh = move |core: &mut Core, now| {
            core.on_queues(queues, host_wait, rack_wait)?;
            rm.group_rules.follow(core.view(now));
            drop(held);
            Ok(())
        };
        self.engine.call(Inbox::Clients, refresh).await?.committed()
    }

    /// Never returns. It waits for a changed file to stay as it is for one interval, since an
    /// editor may still be writing, and it overlooks one that is missing.
    pub async fn follow_file(self: Arc<Self>, watch: Watch) {
        let (mut applied, mut seen, mut looks) = (watch.stamp, watch.stamp, 0_u64);
        let mut last_error = String::new();
        loop {
            tokio::time::sleep(watch.interval).await;
            let (file, interval) = (watch.file.clone(), watch.interval);
            let look = tokio::task::spawn_blocking(move || Watch::new(file, interval).stamp);
            let now = look.await.ok().flatten();
            if std::mem::replace(&mut seen, now) != now {
                (looks, last_error) = Default::default();
                continue;
            }
            looks += 1;
            if now.is_none() || now == applied || looks % LOOKS_PER_TRY != 1 {
                continue;
            }
            let file = watch.file.display();
            match self.refresh_queues().await {
                Ok(()) => {
                    applied = now;
                    tracing::info!("refreshed the queues, since {file} has changed");
                }
                Err(error) if error.message == last_error => {}
                Err(error) => {
                    tracing::error!("{file} has changed, but {}", error.message);
                    last_error = error.message;
                }
            }
        }
    }
}
