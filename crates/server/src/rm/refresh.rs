//! Taking up changed files: at an admin's call, or when the file of queues changes.

use std::sync::{Arc, MutexGuard, PoisonError};

use raddle_config::{Configuration, Problem, Reader, RmSettings, Watch};
use raddle_core::Core;
use raddle_wire::{Exception, RemoteError};

use super::Rm;
use crate::engine::Inbox;
use crate::preview::Refresher;

/// A file that was refused is tried again, since the queue that was in its way may have drained.
const LOOKS_PER_TRY: u64 = 30;

/// What refreshes have made of the files that the term began with.
pub struct Refreshed {
    /// Each key as it is in force.
    pub configuration: Arc<Configuration>,
    /// Those about queues from their last refresh. `rmadmin` has no way to show them.
    pub queue_warnings: Arc<[Problem]>,
}

impl Refreshed {
    pub fn new(settings: &RmSettings) -> Self {
        Self { configuration: settings.configuration.clone(), queue_warnings: Arc::default() }
    }
}

/// A later reading of the files.
pub struct Reading {
    configuration: Configuration,
    warnings: Vec<Problem>,
}

impl Rm {
    pub fn refreshed(&self) -> MutexGuard<'_, Refreshed> {
        self.refreshed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Any error in the files refuses the whole refresh.
    pub async fn read_again<T: Send + 'static>(
        &self,
        settings: fn(&mut Reader<'_>) -> T,
    ) -> Result<(T, Reading), RemoteError> {
        let both =
            move |reader: &mut Reader<'_>| (settings(reader), reader.configuration().clone());
        let read = crate::system::files::read_again(&self.source, both).await;
        let ((settings, configuration), warnings) =
            read.map_err(|errors| Exception::Yarn.with(format!("nothing was changed: {errors}")))?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok((settings, Reading { configuration, warnings }))
    }

    /// Call once a refresh has put its keys in force.
    pub fn note_refresh(
        &self,
        refresher: Refresher,
        Reading { configuration, mut warnings }: Reading,
    ) {
        let (mut refreshed, is_own) =
            (self.refreshed(), |key: &str| Refresher::of(key) == Some(refresher));
        Arc::make_mut(&mut refreshed.configuration).adopt(&configuration, is_own);
        if refresher == Refresher::Queues {
            warnings.retain(|warning| warning.key.contains("scheduler") || warning.key.is_empty());
            refreshed.queue_warnings = warnings.into();
        }
    }

    pub async fn refresh_queues(self: &Arc<Self>) -> Result<(), RemoteError> {
        let (fresh, reading) = self.read_again(RmSettings::read).await?;
        let (rm, held) = (self.clone(), self.group_rules.hold_submissions().await);
        let refresh = move |core: &mut Core, now| {
            core.on_queues(fresh.core)?;
            rm.group_rules.follow(core.view(now));
            drop(held);
            Ok(())
        };
        self.engine.call(Inbox::Clients, refresh).await?.committed()?;
        self.note_refresh(Refresher::Queues, reading);
        Ok(())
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
