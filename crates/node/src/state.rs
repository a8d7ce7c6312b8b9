//! The node's state: which applications and containers it has, and what the RM has yet to hear.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use raddle_config::NodeSettings;
use raddle_types::{AppId, ContainerId, ExitStatus, NodeId};
use raddle_wire::proto::{
    self, ContainerState, ContainerStatus, ContainerSubState, ContainerTokenIdentifier,
    NmContainerStatus, ResourceUtilization, SignalContainerCommand,
};
use raddle_wire::{Exception, RemoteError};
use rustix::process::Signal;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::Keys;
use crate::cache::Cache;
use crate::container::{Container, Orders};
use crate::diagnostics::Outcome;
use crate::folders::{Folders, remove};
use crate::memory::Usage;
use crate::{blocking, lock};

/// For this long after it is forgotten, stopping a container again is no error.
const REMEMBER_ENDED: Duration = Duration::from_secs(600);
const MAX_QUEUED_SIGNALS: usize = 8;

enum Stage {
    Localising,
    Running(Usage),
    Ended { outcome: Outcome, reported: bool },
}

struct Record {
    token: ContainerTokenIdentifier,
    stage: Stage,
    /// The RM has no more use for it. Until then it is reported again after a restart of the RM.
    released: bool,
    kill: mpsc::Sender<Outcome>,
    signals: mpsc::Sender<Signal>,
}

impl Record {
    fn status(&self, id: ContainerId) -> ContainerStatus {
        let (state, sub_state, outcome) = match &self.stage {
            Stage::Localising => (ContainerState::CRunning, ContainerSubState::CssScheduled, None),
            Stage::Running(_) => (ContainerState::CRunning, ContainerSubState::CssRunning, None),
            Stage::Ended { outcome, .. } => {
                (ContainerState::CComplete, ContainerSubState::CssDone, Some(outcome))
            }
        };
        ContainerStatus {
            container_id: Some(id.into()),
            state: Some(state.into()),
            container_sub_state: Some(sub_state.into()),
            diagnostics: Some(outcome.map(|o| o.diagnostics.clone()).unwrap_or_default()),
            exit_status: Some(outcome.map_or(ExitStatus::INVALID, |o| o.status).0),
            capability: self.token.resource.clone(),
            execution_type: self.token.execution_type,
            container_attributes: Vec::new(),
        }
    }

    /// With what a restarted RM needs to adopt the container.
    fn full_status(&self, id: ContainerId) -> NmContainerStatus {
        let status = self.status(id);
        NmContainerStatus {
            container_id: status.container_id,
            container_state: status.state,
            resource: status.capability,
            diagnostics: status.diagnostics,
            container_exit_status: status.exit_status,
            execution_type: status.execution_type,
            priority: self.token.priority,
            creation_time: self.token.creation_time,
            node_label_expression: Some(self.token.node_label_expression().into()),
            version: self.token.version,
            allocation_request_id: self.token.allocation_request_id,
            allocation_tags: self.token.allocation_tags.clone(),
        }
    }

    fn is_reported(&self) -> bool {
        matches!(self.stage, Stage::Ended { reported: true, .. })
    }

    /// The first reason given is the one reported.
    fn kill(&self, outcome: Outcome) {
        let _ = self.kill.try_send(outcome);
    }
}

#[derive(Default)]
struct Context {
    /// Each application's container tasks. The tracker is closed once the application has ended.
    apps: BTreeMap<AppId, TaskTracker>,
    containers: BTreeMap<ContainerId, Record>,
    forgotten: VecDeque<(Instant, ContainerId)>,
}

/// Everything that the node's tasks share. Lock `keys` before `context`, and await under neither.
pub(crate) struct Shared {
    pub(crate) id: NodeId,
    pub(crate) settings: NodeSettings,
    pub(crate) folders: Folders,
    pub(crate) cache: Cache,
    pub(crate) keys: Mutex<Keys>,
    /// Wakes the heartbeat early.
    pub(crate) news: Notify,
    context: Mutex<Context>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Shared {
    pub(crate) fn new(id: NodeId, settings: NodeSettings, folders: Folders) -> Self {
        let (tasks, closing) = (TaskTracker::new(), CancellationToken::new());
        Self {
            cache: Cache::new(
                folders.cache(),
                settings.cache_target_mb,
                tasks.clone(),
                closing.clone(),
            ),
            id,
            settings,
            folders,
            keys: Mutex::default(),
            news: Notify::new(),
            context: Mutex::default(),
            tasks,
            closing,
        }
    }

    pub(crate) fn start(
        self: &Arc<Self>,
        container: Container,
        token: ContainerTokenIdentifier,
    ) -> Result<(), RemoteError> {
        let id = container.id;
        let refuse = |why: &str| Err(Exception::Yarn.with(format!("Container {id} {why}")));
        let mut context = lock(&self.context);
        if self.closing.is_cancelled() {
            return refuse("cannot start, as the node is shutting down");
        }
        if context.containers.contains_key(&id) {
            return refuse("already is running on this node");
        }
        let app = context.apps.entry(id.app()).or_default().clone();
        if app.is_closed() {
            return refuse("cannot start, as its application has ended");
        }
        let (kill, kill_orders) = mpsc::channel(1);
        let (signals, signal_orders) = mpsc::channel(MAX_QUEUED_SIGNALS);
        let record = Record { token, stage: Stage::Localising, released: false, kill, signals };
        context.containers.insert(id, record);
        let orders = Orders { kill: kill_orders, signals: signal_orders };
        self.tasks.spawn(app.track_future(container.run(self.clone(), orders)));
        tracing::debug!("{}: starting {id}", self.id);
        Ok(())
    }

    fn with_record<T>(&self, id: ContainerId, act: impl FnOnce(&mut Record) -> T) -> Option<T> {
        lock(&self.context).containers.get_mut(&id).map(act)
    }

    pub(crate) fn record_usage(&self, id: ContainerId, usage: Usage) {
        self.with_record(id, |record| record.stage = Stage::Running(usage));
    }

    pub(crate) fn mark_running(&self, id: ContainerId) {
        self.record_usage(id, Usage::default());
    }

    pub(crate) fn complete(&self, id: ContainerId, outcome: Outcome) {
        tracing::debug!("{}: {id} ended with status {}", self.id, outcome.status);
        self.with_record(id, |record| record.stage = Stage::Ended { outcome, reported: false });
        self.news.notify_one();
    }

    /// Returns whether the container is known.
    pub(crate) fn kill(&self, id: ContainerId, outcome: Outcome) -> bool {
        self.with_record(id, |record| record.kill(outcome)).is_some()
    }

    pub(crate) fn signal(&self, id: ContainerId, command: SignalContainerCommand) {
        let signal = match command {
            SignalContainerCommand::OutputThreadDump => Signal::QUIT,
            SignalContainerCommand::GracefulShutdown => Signal::TERM,
            SignalContainerCommand::ForcefulShutdown => Signal::KILL,
        };
        self.with_record(id, |record| record.signals.try_send(signal));
    }

    pub(crate) fn status(&self, id: ContainerId) -> Option<ContainerStatus> {
        self.with_record(id, |record| record.status(id))
    }

    pub(crate) fn is_running(&self, app: AppId) -> bool {
        lock(&self.context).apps.get(&app).is_some_and(|tasks| !tasks.is_closed())
    }

    pub(crate) fn ended_recently(&self, id: ContainerId) -> bool {
        lock(&self.context).forgotten.iter().rev().any(|(_, forgotten)| *forgotten == id)
    }

    /// Every container and every live application, for a registration.
    pub(crate) fn inventory(&self) -> (Vec<NmContainerStatus>, Vec<proto::ApplicationId>) {
        let context = lock(&self.context);
        let live = context.apps.iter().filter(|(_, tasks)| !tasks.is_closed());
        (
            context.containers.iter().map(|(id, record)| record.full_status(*id)).collect(),
            live.map(|(app, _)| (*app).into()).collect(),
        )
    }

    /// The live containers and the newly ended ones, for a heartbeat.
    pub(crate) fn report(&self) -> (Vec<ContainerStatus>, ResourceUtilization) {
        let context = lock(&self.context);
        let unreported = context.containers.iter().filter(|(_, record)| !record.is_reported());
        let usages = context.containers.values().filter_map(|record| match record.stage {
            Stage::Running(usage) => Some(usage),
            _ => None,
        });
        let megabytes = |bytes: fn(Usage) -> u64| {
            usages.clone().map(|usage| bytes(usage) >> 20).sum::<u64>().try_into().ok()
        };
        let utilisation = ResourceUtilization {
            pmem: megabytes(|usage| usage.resident_bytes),
            vmem: megabytes(|usage| usage.virtual_bytes),
            cpu: Some(usages.clone().fold(0.0, |sum, usage| sum + usage.cores)),
        };
        (unreported.map(|(id, record)| record.status(*id)).collect(), utilisation)
    }

    /// The RM has taken in `heard`, and has no more use for `released`.
    pub(crate) fn acknowledge(
        &self,
        heard: &[ContainerStatus],
        released: impl Iterator<Item = ContainerId>,
    ) {
        for status in heard.iter().filter(|status| status.state() == ContainerState::CComplete) {
            let Ok(id) = raddle_wire::required(status.container_id) else { continue };
            self.with_record(id, |record| {
                if let Stage::Ended { reported, .. } = &mut record.stage {
                    *reported = true;
                }
            });
        }
        for id in released {
            self.with_record(id, |record| record.released = true);
        }
        let Context { containers, forgotten, .. } = &mut *lock(&self.context);
        containers.retain(|id, record| {
            let is_done = record.released && record.is_reported();
            forgotten.extend(is_done.then(|| (Instant::now(), *id)));
            !is_done
        });
        while forgotten.front().is_some_and(|(when, _)| when.elapsed() > REMEMBER_ENDED) {
            forgotten.pop_front();
        }
    }

    /// Kills the application's containers, then deletes its files.
    pub(crate) fn finish_app(self: &Arc<Self>, app: AppId) {
        let mut context = lock(&self.context);
        let Some(containers) = context.apps.get(&app).filter(|tasks| tasks.close()).cloned() else {
            return;
        };
        let why = "Container killed on application-finish event: \
                   Application killed by ResourceManager";
        for (_, record) in context.containers.iter_mut().filter(|(id, _)| id.app() == app) {
            record.kill(Outcome::new(ExitStatus::KILLED_AFTER_APP_ENDED, why));
            record.released = true;
        }
        let node = self.clone();
        self.tasks.spawn(async move {
            containers.wait().await;
            node.cache.drop_app(app);
            node.delete_after(node.settings.delete_delay, node.folders.app(app)).await;
            lock(&node.keys).forget_app(app);
            lock(&node.context).apps.remove(&app);
            node.expire_logs(app, node.settings.log_retention);
        });
    }

    /// Without a delay, the folder is gone on return. `None` keeps it.
    pub(crate) async fn delete_after(&self, delay: Option<Duration>, folder: PathBuf) {
        let delete = blocking(move || remove(&folder));
        match delay {
            Some(Duration::ZERO) => delete.await,
            Some(delay) => self.later(delay, delete),
            None => {}
        }
    }

    /// Logs that an earlier node left in the folder get what remains of their time.
    pub(crate) async fn expire_earlier_logs(self: &Arc<Self>) {
        let node = self.clone();
        for (app, age) in blocking(move || node.folders.logged_apps()).await {
            self.expire_logs(app, self.settings.log_retention.saturating_sub(age));
        }
    }

    fn expire_logs(self: &Arc<Self>, app: AppId, delay: Duration) {
        let node = self.clone();
        self.later(delay, async move {
            // If the application has come back to this node, its end starts the clock again.
            if !lock(&node.context).apps.contains_key(&app) {
                blocking(move || remove(&node.folders.app_logs(app))).await;
            }
        });
    }

    /// Does `work` after `delay`, unless the node stops first.
    fn later(&self, delay: Duration, work: impl Future<Output = ()> + Send + 'static) {
        let closing = self.closing.clone();
        self.tasks.spawn(async move {
            if closing.run_until_cancelled(tokio::time::sleep(delay)).await.is_some() {
                work.await;
            }
        });
    }

    /// Returns when no container has a process left.
    pub(crate) async fn shut_down(&self) {
        {
            let context = lock(&self.context);
            self.closing.cancel();
            let outcome = Outcome::new(ExitStatus::ABORTED, "The node shut down.");
            context.containers.values().for_each(|record| record.kill(outcome.clone()));
        }
        self.tasks.close();
        self.tasks.wait().await;
    }
}
