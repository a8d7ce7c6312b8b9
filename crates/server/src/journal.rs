//! The one writer. Whatever changes while a batch is being written goes into the next.

use std::sync::Arc;

use raddle_core::{Batch, Core};
use raddle_store::{Change, Store, StoreError};
use tokio::sync::{mpsc, watch};

use crate::Rm;
use crate::engine::Inbox;

pub type Changes = (Batch, Vec<raddle_core::Change>);

/// How far the writer has got.
#[derive(Clone, Default)]
pub struct Progress {
    pub stored: Batch,
    /// Why the last write failed.
    pub trouble: Option<String>,
}

pub async fn write(store: &mut Store, changes: Vec<raddle_core::Change>) -> Result<(), StoreError> {
    let changes: Vec<_> = changes.into_iter().map(|(key, value)| Change { key, value }).collect();
    store.commit(&changes).await
}

/// Returns only if another ResourceManager may have taken the store over.
pub async fn run(
    mut store: Store,
    mut batches: mpsc::UnboundedReceiver<Changes>,
    progress: watch::Sender<Progress>,
    rm: Arc<Rm>,
) -> Option<StoreError> {
    while let Some((batch, changes)) = batches.recv().await {
        let trouble = match write(&mut store, changes).await {
            Err(error) if error.is_fenced() => return Some(error),
            result => result.err().map(|error| error.to_string()),
        };
        // Announced from the core's task, so that callers and the core never disagree.
        let progress = progress.clone();
        let report = move |core: &mut Core, now| match trouble {
            None => {
                core.on_stored();
                progress.send_replace(Progress { stored: batch, trouble: None });
            }
            Some(cause) => {
                core.on_store_failed(cause.clone(), now);
                progress.send_modify(|progress| progress.trouble = Some(cause));
            }
        };
        rm.engine.ask(Inbox::Nodes, report).await.ok()?;
    }
    None
}
