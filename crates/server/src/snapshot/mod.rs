//! Tables of plain rows, which lists, pages and metrics read away from the core's task.
//!
//! A table is built only when asked for, and always after the call that asks, so callers see their
//! own changes. Callers that wait together share one build. The core copies rows in short slices
//! and serves everyone else in between, so a table is not of one instant, though each row is.

mod filter;
mod table;
mod totals;

use std::sync::Arc;
use std::thread::available_parallelism;

pub use raddle_core::rows::*;
use raddle_core::{Core, Detail, Identity, QueueKey};
use raddle_types::{AppId, Time};
use raddle_wire::RemoteError;
use tokio::sync::Semaphore;

pub use self::filter::AppFilter;
use self::table::{Build, Table};
pub use self::totals::Totals;
use crate::Rm;
use crate::engine::Inbox;

/// Oldest first.
pub type Apps = Vec<Arc<AppRow>>;

#[derive(Debug, Default)]
pub struct Queues {
    /// Each parent just before its children, so the root is first.
    pub rows: Vec<QueueRow>,
    pub partitions: Vec<PartitionRow>,
    /// Containers.
    pub allocated_last_second: u64,
}

impl Queues {
    pub fn find(&self, path: &str) -> Option<&QueueRow> {
        self.rows.iter().find(|row| row.settings.path == path)
    }

    pub fn children<'a>(&'a self, parent: &'a QueueRow) -> impl Iterator<Item = &'a QueueRow> {
        self.rows.iter().filter(|row| row.settings.parent_path() == Some(&parent.settings.path))
    }
}

pub(crate) struct Snapshots {
    apps: Table<AppsBuild>,
    nodes: Table<NodesBuild>,
    queues: Table<QueuesBuild>,
    readers: Arc<Semaphore>,
}

impl Default for Snapshots {
    fn default() -> Self {
        let half_the_cores = available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self {
            apps: Table::default(),
            nodes: Table::default(),
            queues: Table::default(),
            readers: Arc::new(Semaphore::new(half_the_cores)),
        }
    }
}

impl Rm {
    pub(crate) async fn apps(&self) -> Result<Arc<Apps>, RemoteError> {
        self.snapshots.apps.get(&self.engine).await
    }

    /// Those in the cluster, and those that left it lately.
    pub(crate) async fn nodes(&self) -> Result<Arc<Vec<NodeRow>>, RemoteError> {
        self.snapshots.nodes.get(&self.engine).await
    }

    pub(crate) async fn queues(&self) -> Result<Arc<Queues>, RemoteError> {
        self.snapshots.queues.get(&self.engine).await
    }

    pub(crate) async fn clearance(&self, who: Identity) -> Result<Clearance, RemoteError> {
        let lists_all = self.settings.web.lists_all_apps;
        self.engine.run(Inbox::Clients, move |core, _| core.clearance(who, lists_all)).await
    }

    /// Runs long work on a thread of its own. All such work together gets half of the cores.
    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let turn = self.snapshots.readers.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        match done.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => value,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

struct AppsBuild {
    /// Newest first, so that the next is last.
    left: Vec<AppId>,
    previous: Arc<Apps>,
    /// How many of `previous` are older than the next.
    passed: usize,
    rows: Apps,
}

impl Build for AppsBuild {
    type Rows = Apps;
    const BUILDS_ON_PREVIOUS: bool = true;

    fn begin(core: &Core, previous: Arc<Apps>) -> Self {
        let mut left = core.app_ids();
        left.sort_unstable_by(|a, b| b.cmp(a));
        Self { rows: Vec::with_capacity(left.len()), left, previous, passed: 0 }
    }

    fn step(&mut self, core: &Core, now: Time) -> bool {
        let Some(id) = self.left.pop() else { return false };
        self.passed += self.previous[self.passed..].iter().take_while(|row| row.id < id).count();
        let known = self.previous.get(self.passed).filter(|row| row.id == id);
        self.rows.extend(core.app(id).map(|app| match known {
            Some(row) if core.is_settled(row, app, now) => row.clone(),
            _ => Arc::new(core.app_row(app, Detail::Brief, now)),
        }));
        true
    }

    fn finish(self) -> Apps {
        self.rows
    }
}

#[derive(Default)]
struct NodesBuild {
    rows: Vec<NodeRow>,
    next: usize,
}

impl Build for NodesBuild {
    type Rows = Vec<NodeRow>;

    fn begin(_: &Core, _: Arc<Vec<NodeRow>>) -> Self {
        Self::default()
    }

    fn step(&mut self, core: &Core, now: Time) -> bool {
        let Some((row, next)) = core.node_row_from(self.next, now) else { return false };
        self.rows.push(row);
        self.next = next;
        true
    }

    fn finish(self) -> Vec<NodeRow> {
        self.rows
    }
}

struct QueuesBuild {
    left: std::vec::IntoIter<QueueKey>,
    queues: Queues,
}

impl Build for QueuesBuild {
    type Rows = Queues;

    fn begin(core: &Core, _: Arc<Queues>) -> Self {
        let queues = Queues { partitions: core.partition_rows(), ..Queues::default() };
        Self { left: core.queue_keys().into_iter(), queues }
    }

    fn step(&mut self, core: &Core, now: Time) -> bool {
        self.queues.allocated_last_second = core.allocated_last_second(now);
        self.left.next().map(|key| self.queues.rows.push(core.queue_row(key))).is_some()
    }

    fn finish(self) -> Queues {
        self.queues
    }
}
