//! An application's record.

use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AppId, ContainerId, NodeId, Resource, Time, text};
use serde::{Deserialize, Serialize};

use super::encode;
use crate::Core;
use crate::app::attempt::{Attempt, AttemptState, Failure, Master, Registration};
use crate::app::logs::{LogStatus, NodeLogs};
use crate::app::submission::{Opaque, Submission};
use crate::app::trouble::Trouble;
use crate::app::{App, End, Usage, Work};
use crate::queues::ROOT;
use crate::queues::access::{Acl, Identity};
use crate::schedule::asks::{AskKey, AskRow};

/// A record is kept under this whatever the store allows, since each change rewrites it.
const LARGEST: usize = 1 << 20;
/// Of the hosts where an application has failed, the worst.
const TROUBLES_KEPT: usize = 1000;
/// Of the nodes that hold an ended application's logs.
const NODES_KEPT: usize = 16;
/// Of a failure's detail, when the record must shrink.
const SHORT_DETAIL: usize = 300;

/// By name, so that `yarn.resource-types` may change between runs.
#[derive(Serialize, Deserialize)]
pub(super) struct SizeRecord {
    memory_mb: u64,
    vcores: u32,
    extra: Vec<(String, u64)>,
}

#[derive(Serialize, Deserialize)]
struct RowRecord {
    place: String,
    relax: bool,
}

/// What a managed AM needs.
#[derive(Serialize, Deserialize)]
struct NeedsRecord {
    size: SizeRecord,
    label: Arc<str>,
    rows: Vec<RowRecord>,
}

#[derive(Serialize, Deserialize)]
struct MasterRecord {
    container: i64,
    node: NodeId,
    http_port: u16,
    reason: Option<String>,
    credited: bool,
}

#[derive(Serialize, Deserialize)]
struct AttemptRecord {
    number: i32,
    state: AttemptState,
    started: Time,
    ended: Option<Time>,
    master: Option<MasterRecord>,
    registration: Option<Registration>,
    progress: f32,
    failure: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct AppRecord {
    owner: Identity,
    viewers: Acl,
    modifiers: Acl,
    name: String,
    kind: String,
    queue: String,
    tags: Vec<String>,
    properties: Vec<(String, String)>,
    priority: i32,
    label: Option<String>,
    master: Option<NeedsRecord>,
    max_attempts: u32,
    failure_window: Option<Duration>,
    keep_containers: bool,
    log_aggregation: Option<Opaque>,
    submitted: Time,
    launched: Option<Time>,
    deadline: Option<Time>,
    attempts: Vec<AttemptRecord>,
    end: Option<End>,
    free_launches_used: u32,
    troubles: Vec<(Arc<str>, Trouble)>,
    /// These two once it has ended. Until then its nodes say so themselves.
    logs: Option<LogStatus>,
    ran_on: Vec<NodeId>,
    /// Megabyte-milliseconds and vcore-milliseconds until `saved`.
    usage: (u128, u128),
    saved: Time,
}

impl AppRecord {
    /// Gives up the least useful thing that it holds, if there is any.
    fn shrink(&mut self) -> bool {
        let mut failures = self.attempts.iter_mut().filter_map(|attempt| attempt.failure.as_mut());
        let diagnostics = self.end.as_mut().map(|end| &mut end.diagnostics);
        if let Some(failure) = failures.find(|failure| failure.detail.len() > 2 * SHORT_DETAIL) {
            failure.detail = text::tail(&failure.detail, SHORT_DETAIL).into();
        } else if self.attempts.len() > 1 {
            self.attempts.drain(..self.attempts.len() / 2);
        } else if !self.troubles.is_empty() {
            self.troubles.truncate(self.troubles.len() / 2);
        } else if let Some(long) = diagnostics.filter(|words| words.len() > 2 * SHORT_DETAIL) {
            *long = text::head(long, long.len() / 2).into();
        } else {
            return false;
        }
        true
    }
}

impl Core {
    /// `None` once it is pruned.
    pub(super) fn encode_app(&mut self, id: AppId, now: Time) -> Option<Vec<u8>> {
        self.apps.get_mut(&id).filter(|app| !app.pruned_from_store)?.usage.saved = now;
        let mut record = self.app_record(self.apps.get(&id)?, now);
        loop {
            let bytes = encode(&record);
            if bytes.len() <= self.journal.max_value?.min(LARGEST) || !record.shrink() {
                return Some(bytes);
            }
        }
    }

    pub(super) fn app_record(&self, app: &App, now: Time) -> AppRecord {
        let submission = &app.submission;
        let row = |row: &AskRow| RowRecord { place: row.place.clone(), relax: row.relax };
        let troubles = app.work.troubles.worst(TROUBLES_KEPT, now).into_iter();
        let has_ended = !self.live_apps.contains(&app.id());
        let ran_on = app.logs.nodes().take(if has_ended { NODES_KEPT } else { 0 });
        AppRecord {
            owner: submission.owner.clone(),
            viewers: submission.viewers.clone(),
            modifiers: submission.modifiers.clone(),
            name: submission.name.clone(),
            kind: submission.kind.clone(),
            queue: submission.queue.clone(),
            tags: submission.tags.clone(),
            properties: submission.properties.clone(),
            priority: app.priority,
            label: submission.label.clone(),
            master: app.master.map(|(size, partition)| NeedsRecord {
                size: self.size_record(size),
                label: self.cluster.partitions[partition].label.clone(),
                rows: submission.master.iter().flatten().map(row).collect(),
            }),
            max_attempts: app.max_attempts,
            failure_window: submission.failure_window,
            keep_containers: submission.keep_containers,
            log_aggregation: submission.log_aggregation.clone(),
            submitted: app.submitted,
            launched: app.launched,
            deadline: app.deadline,
            attempts: app.attempts.iter().map(|attempt| self.attempt_record(attempt)).collect(),
            end: app.end.clone(),
            free_launches_used: app.free_launches_used,
            troubles: troubles
                .map(|(host, trouble)| (self.cluster.hosts[host].name.clone(), trouble))
                .collect(),
            logs: has_ended.then(|| app.logs.overall(true, false)),
            ran_on: ran_on.map(|node| self.cluster[node].id.clone()).collect(),
            usage: app.usage.accrued(now),
            saved: now,
        }
    }

    fn attempt_record(&self, attempt: &Attempt) -> AttemptRecord {
        AttemptRecord {
            number: attempt.id.number,
            state: attempt.state,
            started: attempt.started,
            ended: attempt.ended,
            master: attempt.master.as_ref().map(|master| MasterRecord {
                container: master.container.number,
                node: self.cluster[master.node].id.clone(),
                http_port: self.cluster[master.node].http_port,
                reason: master.reason.clone(),
                credited: master.credited,
            }),
            registration: attempt.registration.clone(),
            progress: attempt.progress,
            failure: attempt.failure.clone(),
        }
    }

    pub(super) fn size_record(&self, size: Resource) -> SizeRecord {
        let names = self.settings.extra_resources.iter().map(|extra| extra.name.clone());
        let extra = names.zip(size.extra).filter(|&(_, amount)| amount > 0).collect();
        SizeRecord { memory_mb: size.memory_mb, vcores: size.vcores, extra }
    }

    pub(super) fn size_from(&self, record: &SizeRecord) -> Resource {
        let mut size = Resource::new(record.memory_mb, record.vcores);
        for (amount, extra) in size.extra.iter_mut().zip(&self.settings.extra_resources) {
            let stored = record.extra.iter().find(|(name, _)| *name == extra.name);
            *amount = stored.map_or(0, |&(_, amount)| amount);
        }
        size
    }

    /// It is on no books yet, and in the root queue if its own is gone.
    pub(super) fn app_from(&mut self, id: AppId, record: AppRecord, launch: Opaque) -> App {
        let master = (record.master.as_ref())
            .map(|needs| (self.size_from(&needs.size), self.cluster.partition_key(&needs.label)));
        let row = |RowRecord { place, relax }| AskRow {
            key: AskKey::MASTER,
            place,
            size: master.map_or(Resource::ZERO, |(size, _)| size),
            count: 1,
            relax,
            label: None,
        };
        let submission = Submission {
            id,
            owner: record.owner,
            viewers: record.viewers,
            modifiers: record.modifiers,
            name: record.name,
            kind: record.kind,
            queue: record.queue,
            tags: record.tags,
            properties: record.properties,
            priority: Some(record.priority),
            label: record.label,
            master: record.master.map(|needs| needs.rows.into_iter().map(row).collect()),
            max_attempts: Some(record.max_attempts),
            failure_window: record.failure_window,
            keep_containers: record.keep_containers,
            lifetime: record.deadline.map(|deadline| deadline - record.submitted),
            launch,
            log_aggregation: record.log_aggregation,
        };
        let troubles = (record.troubles.into_iter())
            .map(|(host, trouble)| (self.cluster.host_key(&host), trouble))
            .collect();
        let queue = self.queues.find(&submission.queue).filter(|&key| self.queues[key].is_leaf());
        App {
            submitted: record.submitted,
            launched: record.launched,
            queue: queue.filter(|_| !record.attempts.is_empty()).unwrap_or(ROOT),
            priority: record.priority,
            deadline: record.deadline,
            attempts: record.attempts.into_iter().map(|one| self.attempt_from(id, one)).collect(),
            end: record.end,
            user: self.users.find_or_add(&submission.owner.user, |name| name),
            max_attempts: record.max_attempts,
            free_launches_used: record.free_launches_used,
            avoidance: (submission.avoidance(self.settings.avoidance))
                .unwrap_or(self.settings.avoidance),
            master,
            usage: Usage::resumed(record.usage, record.saved),
            logs: NodeLogs::recalled(
                record.logs,
                record.ran_on.into_iter().map(|id| self.cluster.remember(id, 0)).collect(),
            ),
            past: Default::default(),
            pruned_from_store: false,
            work: Work { troubles, ..Work::default() },
            submission,
        }
    }

    fn attempt_from(&mut self, app: AppId, record: AttemptRecord) -> Attempt {
        let id = app.attempt(record.number);
        Attempt {
            id,
            state: record.state,
            started: record.started,
            ended: record.ended,
            master: record.master.map(|master| Master {
                container: ContainerId { attempt: id, number: master.container },
                host: master.node.host.clone(),
                node: self.cluster.remember(master.node, master.http_port),
                reason: master.reason,
                credited: master.credited,
            }),
            registration: record.registration,
            progress: record.progress,
            failure: record.failure,
        }
    }
}
