//! One table, and how it is built without holding up the core.

use std::sync::Arc;
use std::time::Duration;

use raddle_core::{Core, Reply, View};
use raddle_wire::RemoteError;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Engine, Inbox, erase, restore, stopping};

/// How long the core copies rows before others get their turn.
const SLICE: Duration = Duration::from_micros(300);
/// A busy core keeps a slice waiting, so the next may last a quarter of that wait, up to this.
/// Otherwise a build would starve just when an operator wants to look.
const LONGEST_SLICE: Duration = Duration::from_millis(3);
/// After a build, the core is left alone for this many times as long as it worked.
const REST: u32 = 2;

/// A table under construction.
pub trait Build: Send + 'static {
    type Rows: Default + Send + Sync + 'static;
    /// Whether `begin` has a use for the previous rows. If not, they go with their last reader.
    const BUILDS_ON_PREVIOUS: bool = false;

    fn begin(view: View<'_>, previous: Arc<Self::Rows>) -> Self;
    /// Copies one row. False if there was none left.
    fn step(&mut self, view: View<'_>) -> bool;
    fn finish(self) -> Self::Rows;
}

pub struct Table<B: Build> {
    latest: Mutex<Latest<B::Rows>>,
    /// Each caller holds a copy while it waits.
    callers: Arc<()>,
}

#[derive(Default)]
struct Latest<T> {
    rows: Arc<T>,
    began: Option<Instant>,
    rest_until: Option<Instant>,
}

impl<B: Build> Default for Table<B> {
    fn default() -> Self {
        Self { latest: Mutex::default(), callers: Arc::default() }
    }
}

impl<B: Build> Table<B> {
    pub async fn get(&self, engine: &Engine) -> Result<Arc<B::Rows>, RemoteError> {
        let (asked, waiting) = (Instant::now(), self.callers.clone());
        let mut latest = self.latest.lock().await;
        drop(waiting);
        if latest.began.is_none_or(|began| began <= asked) {
            Self::renew(&mut latest, engine).await?;
        }
        if B::BUILDS_ON_PREVIOUS || Arc::strong_count(&self.callers) > 1 {
            return Ok(latest.rows.clone());
        }
        latest.began = None;
        Ok(std::mem::take(&mut latest.rows))
    }

    async fn renew(latest: &mut Latest<B::Rows>, engine: &Engine) -> Result<(), RemoteError> {
        if let Some(until) = latest.rest_until.filter(|&until| until > Instant::now()) {
            sleep_until(until).await;
        }
        let began = Instant::now();
        let (rows, worked) = build::<B>(engine, latest.rows.clone()).await?;
        let stale = std::mem::replace(&mut latest.rows, Arc::new(rows));
        (latest.began, latest.rest_until) = (Some(began), Some(Instant::now() + worked * REST));
        // Freeing ten thousand rows takes milliseconds.
        if worked > SLICE {
            tokio::task::spawn_blocking(move || drop(stale));
        }
        Ok(())
    }
}

/// The rows, and how long the core worked on them.
async fn build<B: Build>(
    engine: &Engine,
    previous: Arc<B::Rows>,
) -> Result<(B::Rows, Duration), RemoteError> {
    let (mut so_far, mut worked, mut unsaved) = (None, Duration::ZERO, None);
    loop {
        let (previous, queued) = (previous.clone(), Instant::now());
        let slice = move |core: &mut Core, now| {
            let started = Instant::now();
            let mut build = so_far.unwrap_or_else(|| B::begin(core.view(now), previous));
            let (mut more, span) = (true, ((started - queued) / 4).clamp(SLICE, LONGEST_SLICE));
            while more && started.elapsed() < span {
                more = build.step(core.view(now));
            }
            (build, more, started.elapsed())
        };
        let answer = engine.slot(Inbox::Clients).await?.send(erase(slice));
        let Reply { value, after } = answer.await.map_err(|_| stopping())?;
        let (build, more, took): (B, bool, Duration) = restore(value);
        (worked, unsaved) = (worked + took, unsaved.max(after));
        if !more {
            // One wait covers all the slices.
            engine.release(unsaved).await?;
            return Ok((build.finish(), worked));
        }
        so_far = Some(build);
        // Otherwise this task and the core's could keep a worker from looking at its sockets.
        tokio::task::yield_now().await;
    }
}
