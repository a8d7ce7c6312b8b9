//! The one writer. Whatever changes while a batch is being written goes into the next.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use raddle_core::{Core, StoreProgress, Write};
use raddle_store::{Change, Store, StoreError};
use raddle_types::text;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::engine::Inbox;
use crate::rm::Rm;

/// Replies wait this long for one write, and are then sent as though it had failed.
const SLOW: Duration = Duration::from_secs(10);

pub async fn write(store: &mut Store, changes: Vec<Write>) -> Result<(), StoreError> {
    let changes: Vec<_> = changes.into_iter().map(|(key, value)| Change { key, value }).collect();
    let started = std::time::Instant::now();
    let result = store.commit(&changes).await;
    crate::system::latency::STORE_WRITE.observe(started.elapsed().as_secs_f64());
    result
}

/// Returns only if another ResourceManager may have taken the store over.
pub async fn run(
    mut store: Store,
    mut batches: mpsc::UnboundedReceiver<Vec<Write>>,
    progress: watch::Sender<StoreProgress>,
    rm: Arc<Rm>,
) -> Option<StoreError> {
    while let Some(changes) = batches.recv().await {
        let mut writing = pin!(write(&mut store, changes));
        let result = match timeout(SLOW, &mut writing).await {
            Ok(result) => result,
            Err(_) => {
                let cause = format!("the store has not finished a write in {}", text::span(SLOW));
                tracing::warn!("{cause}; running jobs go on, and no AM starts until it has");
                progress.send_modify(|progress| progress.trouble = Some(cause));
                writing.await
            }
        };
        let trouble = match result {
            Err(error) if error.is_fenced() => return Some(error),
            result => result.err().map(|error| error.to_string()),
        };
        // Announced from the core's task, so that callers and the core never disagree.
        let progress = progress.clone();
        let report = move |core: &mut Core, now| {
            match trouble {
                None => core.on_stored(),
                Some(cause) => core.on_store_failed(cause, now),
            }
            progress.send_replace(core.store_progress().clone());
        };
        rm.engine.call(Inbox::Nodes, report).await.ok()?;
    }
    None
}
