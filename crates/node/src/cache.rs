//! Localised resources, unpacked once and shared between containers.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use raddle_types::AppId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::folders::{create_private, remove};
use crate::unpack::Source;
use crate::{blocking, lock};

/// Bounds the memory that many small files would take before they reach the size target.
const MAX_ENTRIES: usize = 8192;

/// The application is that of a resource with APPLICATION visibility, which ends with it.
type Key = (Source, Option<AppId>);

/// A resource stays on disk while any container holds its entry.
pub(crate) struct Entry {
    folder: PathBuf,
    pub(crate) path: PathBuf,
    /// Its size once it is unpacked, or why that failed.
    outcome: watch::Receiver<Option<Result<u64, String>>>,
}

struct Slot {
    entry: Arc<Entry>,
    last_use: u64,
}

impl Slot {
    fn size(&self) -> Option<u64> {
        self.entry.outcome.borrow().as_ref().map(|outcome| *outcome.as_ref().unwrap_or(&0))
    }

    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.entry) == 1 && self.size().is_some()
    }
}

#[derive(Default)]
struct Index {
    slots: HashMap<Key, Slot>,
    uses: u64,
}

pub(crate) struct Cache {
    folder: PathBuf,
    target_bytes: u64,
    index: Mutex<Index>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Cache {
    pub(crate) fn new(
        folder: PathBuf,
        target_mb: u64,
        tasks: TaskTracker,
        closing: CancellationToken,
    ) -> Self {
        let target_bytes = target_mb.saturating_mul(1 << 20);
        Self { folder, target_bytes, index: Mutex::default(), tasks, closing }
    }

    /// Callers that want the same resource at the same time wait for one unpacking.
    pub(crate) async fn get(&self, key: Key) -> Result<Arc<Entry>, String> {
        // Twice, because a cleaner of temporary files may have taken the first copy.
        for _ in 0..2 {
            let entry = self.find_or_start(&key);
            let outcome = entry.outcome.clone().wait_for(Option::is_some).await.map(|o| o.clone());
            let failure = outcome.ok().flatten().unwrap_or(Err("unpacking broke off".into())).err();
            let path = entry.path.clone();
            if failure.is_none() && blocking(move || path.exists()).await {
                return Ok(entry);
            }
            self.forget(&key, &entry);
            if let Some(failure) = failure {
                return Err(failure);
            }
        }
        Err(format!("its copy under {} keeps being deleted", self.folder.display()))
    }

    fn find_or_start(&self, key: &Key) -> Arc<Entry> {
        let mut index = lock(&self.index);
        index.uses += 1;
        let now = index.uses;
        // A failure that nobody was left to see must not be served to a later container.
        let failed = |slot: &Slot| matches!(*slot.entry.outcome.borrow(), Some(Err(_)));
        if let Some(slot) = index.slots.get_mut(key).filter(|slot| !failed(slot)) {
            slot.last_use = now;
            return slot.entry.clone();
        }
        let entry = Arc::new(self.start(key.0.clone(), self.folder.join(now.to_string())));
        index.slots.insert(key.clone(), Slot { entry: entry.clone(), last_use: now });
        entry
    }

    /// Unpacking outlives the container that asked, since others may be waiting for it.
    fn start(&self, source: Source, folder: PathBuf) -> Entry {
        let (publish, outcome) = watch::channel(None);
        let entry = Entry { path: folder.join(source.name()), folder: folder.clone(), outcome };
        let closing = self.closing.clone();
        self.tasks.spawn_blocking(move || {
            let result = match create_private(&folder) {
                Ok(()) => source
                    .unpack(&folder, &closing)
                    .map_err(|error| format!("{}: {error}", source.path.display())),
                Err(error) => Err(crate::diagnostics::unusable_folder(&folder, &error)),
            };
            if result.is_err() {
                remove(&folder);
            }
            publish.send_replace(Some(result));
        });
        entry
    }

    fn forget(&self, key: &Key, entry: &Arc<Entry>) {
        let mut index = lock(&self.index);
        if index.slots.get(key).is_some_and(|slot| Arc::ptr_eq(&slot.entry, entry)) {
            index.slots.remove(key);
        }
    }

    /// Deletes the least recently used idle entries until the cache is within its target.
    pub(crate) fn trim(&self) {
        let mut index = lock(&self.index);
        let mut bytes: u64 = index.slots.values().filter_map(Slot::size).sum();
        let mut count = index.slots.len();
        let mut idle: Vec<_> = index.slots.values().filter(|slot| slot.is_idle()).collect();
        idle.sort_unstable_by_key(|slot| slot.last_use);
        let mut newest_to_go = 0;
        for slot in idle {
            if bytes <= self.target_bytes && count <= MAX_ENTRIES {
                break;
            }
            bytes = bytes.saturating_sub(slot.size().unwrap_or(0));
            count -= 1;
            newest_to_go = slot.last_use;
        }
        self.delete(&mut index, |_, slot| slot.last_use <= newest_to_go);
    }

    pub(crate) fn drop_app(&self, app: AppId) {
        self.delete(&mut lock(&self.index), |(_, owner), _| *owner == Some(app));
    }

    fn delete(&self, index: &mut Index, unwanted: impl Fn(&Key, &Slot) -> bool) {
        let gone = index.slots.extract_if(|key, slot| unwanted(key, slot) && slot.is_idle());
        let folders: Vec<_> = gone.map(|(_, slot)| slot.entry.folder.clone()).collect();
        if !folders.is_empty() {
            self.tasks.spawn_blocking(move || folders.iter().for_each(|folder| remove(folder)));
        }
    }
}
