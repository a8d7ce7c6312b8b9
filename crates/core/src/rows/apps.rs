use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use raddle_types::{AppId, AttemptId, ContainerId, NodeId, Resource, Time};

use crate::schedule::asks::Ask;
use crate::{
    ANYWHERE, Acl, App, AppState, AskKey, Attempt, AttemptState, Core, Detail, FinalStatus,
    Identity, LogStatus, PartitionKey, QueueKey, Registration,
};

/// How many rows of asks are copied for a list, and for one application.
const ASKS_LISTED: usize = 100;
const ASKS_SHOWN: usize = 10_000;

#[derive(Clone, Debug)]
pub struct AppRow {
    pub id: AppId,
    pub name: String,
    pub kind: String,
    pub user: Arc<str>,
    pub queue: String,
    pub tags: Vec<String>,
    pub priority: i32,
    pub label: Option<String>,
    /// The partition of a managed AM.
    pub master_label: Option<Arc<str>>,
    pub unmanaged: bool,
    pub state: AppState,
    pub final_status: FinalStatus,
    /// From 0 to 1.
    pub progress: f32,
    pub submitted: Time,
    pub launched: Option<Time>,
    pub finished: Option<Time>,
    pub deadline: Option<Time>,
    /// Whether it still has a place in its queue. Its AM may take a moment to exit after it finished.
    pub is_live: bool,
    pub held: Resource,
    pub containers: usize,
    pub containers_ever: u64,
    pub reserved_containers: usize,
    /// Empty unless it is live.
    pub holdings: Vec<Holding>,
    /// Megabyte-seconds and vcore-seconds.
    pub resource_seconds: (i64, i64),
    /// What it holds, as a part of its queue's guarantee and of its partition.
    pub usage_parts: (f64, f64),
    pub asks: Vec<AskLine>,
    /// A paragraph for each thing that it waits for.
    pub waits: Vec<String>,
    pub diagnostics: String,
    pub log_status: LogStatus,
    /// The latest. `None` if its queue turned it away.
    pub attempt: Option<AttemptRow>,
    queue_key: QueueKey,
    viewers: Acl,
}

/// What an application holds and wants in one partition.
#[derive(Clone, Debug, Default)]
pub struct Holding {
    pub label: Arc<str>,
    pub used: Resource,
    pub pending: Resource,
    pub reserved: Resource,
    pub master: Resource,
}

/// One row of a pending ask.
#[derive(Clone, Debug)]
pub struct AskLine {
    pub key: AskKey,
    /// A host or a rack. `None` is anywhere.
    place: Option<Arc<str>>,
    pub size: Resource,
    pub count: u32,
    pub relax: bool,
    pub label: Arc<str>,
}

impl AskLine {
    pub fn place(&self) -> &str {
        self.place.as_deref().unwrap_or(ANYWHERE)
    }
}

#[derive(Clone, Debug)]
pub struct AttemptRow {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Time,
    pub ended: Option<Time>,
    pub master: Option<MasterRow>,
    /// `None` again once the attempt has failed or been killed.
    pub registration: Option<Registration>,
}

#[derive(Clone, Debug)]
pub struct MasterRow {
    pub container: ContainerId,
    pub node: NodeId,
    pub http_port: u16,
}

/// What one viewer may see of rows, by the same rules as [`Core::may`].
#[derive(Clone, Debug)]
pub struct Clearance {
    who: Identity,
    pub is_admin: bool,
    sees_all: bool,
    queues: BTreeSet<QueueKey>,
    lists_all: bool,
}

impl AppRow {
    pub fn reserved(&self) -> Resource {
        self.holdings.iter().map(|held| held.reserved).sum()
    }
}

impl App {
    /// The AM of an application that its queue has yet to let start, which has no ask so far.
    pub(crate) fn unasked_master(&self) -> Option<(Resource, PartitionKey)> {
        self.master.filter(|_| self.end.is_none() && !self.work.admitted)
    }
}

impl Clearance {
    /// As in Hadoop, others see that it exists and how it stands, but nothing of its AM.
    pub fn may_view(&self, app: &AppRow) -> bool {
        self.sees_all
            || self.who.user == app.user
            || self.queues.contains(&app.queue_key)
            || app.viewers.admits(&self.who)
    }

    /// Whether it belongs in this viewer's lists.
    pub fn lists(&self, app: &AppRow) -> bool {
        self.lists_all || self.may_view(app)
    }
}

impl Core {
    /// Unless `lists_all`, lists leave out what the viewer may not view.
    pub fn clearance(&self, who: Identity, lists_all: bool) -> Clearance {
        let is_admin = self.is_admin(&who);
        let sees_all = is_admin || !self.settings.acls_enabled;
        let administered = |&key: &QueueKey| !sees_all && self.may_administer(key, &who);
        let queues = self.queues.keys().filter(administered).collect();
        Clearance { who, is_admin, sees_all, queues, lists_all }
    }

    /// In no order.
    pub fn app_ids(&self) -> Vec<AppId> {
        self.apps.keys().copied().collect()
    }

    /// Whether an ended application's row needs no renewing.
    pub fn is_settled(&self, row: &AppRow, app: &App, now: Time) -> bool {
        !row.is_live
            && row.finished == app.finished()
            && row.log_status == self.log_status(app, now)
    }

    pub fn app_row(&self, app: &App, detail: Detail, now: Time) -> AppRow {
        let (submission, attempt) = (&app.submission, app.attempts.last());
        let is_live = self.live_apps.contains(&app.id());
        let waits = self.waits(app, detail, now);
        let most_asks = if detail == Detail::Full { ASKS_SHOWN } else { ASKS_LISTED };
        let wanted = app.work.asks.iter().filter(|(_, ask)| ask.wanted() > 0);
        let unasked = app.unasked_master().and_then(|_| app.master_ask(now)).map(Box::new);
        let wanted = wanted.chain(unasked.iter().map(|ask| (&AskKey::MASTER, ask)));
        AppRow {
            id: app.id(),
            name: submission.name.clone(),
            kind: submission.kind.clone(),
            user: submission.owner.user.clone(),
            queue: submission.queue.clone(),
            tags: submission.tags.clone(),
            priority: app.priority,
            label: submission.label.clone(),
            master_label: app.master.map(|(_, key)| self.cluster.partitions[key].label.clone()),
            unmanaged: app.is_unmanaged(),
            state: app.state(),
            final_status: app.final_status(),
            progress: attempt.map_or(0.0, |attempt| attempt.progress),
            submitted: app.submitted,
            launched: app.launched,
            finished: app.finished(),
            deadline: app.deadline,
            is_live,
            held: app.held(),
            containers: app.containers().len(),
            containers_ever: app.usage.containers,
            reserved_containers: app
                .work
                .asks
                .values()
                .filter(|ask| ask.reserved.is_some())
                .count(),
            holdings: if is_live { self.holdings(app) } else { Vec::new() },
            resource_seconds: app.resource_seconds(now),
            usage_parts: self.usage_parts(app),
            asks: wanted.flat_map(|(&key, ask)| self.ask_lines(key, ask)).take(most_asks).collect(),
            diagnostics: app.diagnostics_after(waits.clone()),
            waits,
            log_status: self.log_status(app, now),
            attempt: attempt.map(|attempt| self.attempt_row(attempt)),
            queue_key: app.queue,
            viewers: submission.viewers.clone(),
        }
    }

    pub fn attempt_row(&self, attempt: &Attempt) -> AttemptRow {
        let is_gone = matches!(attempt.state, AttemptState::Failed | AttemptState::Killed);
        AttemptRow {
            id: attempt.id,
            state: attempt.state,
            started: attempt.started,
            ended: attempt.ended,
            master: attempt.master.as_ref().map(|master| MasterRow {
                container: master.container,
                node: self.cluster[master.node].id.clone(),
                http_port: self.cluster[master.node].http_port,
            }),
            registration: attempt.registration.clone().filter(|_| !is_gone),
        }
    }

    /// The hosts and racks that its AM has barred, and the hosts where its AM has failed.
    pub fn shunned_by(&self, app: &App) -> [BTreeSet<String>; 2] {
        let failed_on = app.work.troubles.master_hosts();
        [
            app.work.blacklist.iter().cloned().collect(),
            failed_on.map(|host| self.cluster.hosts[host].name.to_string()).collect(),
        ]
    }

    fn ask_lines<'a>(&'a self, key: AskKey, ask: &'a Ask) -> impl Iterator<Item = AskLine> + 'a {
        let named = ask.racks.iter().chain(&ask.hosts).filter(|(_, row)| row.count > 0);
        let rows = named.map(|(place, row)| (Some(place.clone()), row));
        std::iter::once((None, &ask.anywhere)).chain(rows).map(move |(place, row)| AskLine {
            key,
            place,
            size: ask.size,
            count: row.count,
            relax: row.relax,
            label: self.cluster.partitions[ask.named_partition].label.clone(),
        })
    }

    fn holdings(&self, app: &App) -> Vec<Holding> {
        let home = self.home_partition(app);
        let mut held = BTreeMap::from([(home, Holding::default())]);
        // Without labels there is no need to look at each container.
        if self.cluster.partitions.iter().nth(1).is_none() {
            held.entry(home).or_default().used = app.held();
        } else {
            for container in app.containers().filter_map(|id| self.containers.get(&id)) {
                let partition = self.cluster[container.node].partition;
                held.entry(partition).or_default().used += container.shape.size;
            }
        }
        for ask in app.work.asks.values().filter(|ask| ask.wanted() > 0) {
            let holding = held.entry(ask.partition).or_default();
            holding.pending += ask.size.times(ask.wanted());
            holding.reserved += ask.size.times(ask.reserved.is_some().into());
        }
        if let Some((size, partition)) = app.master {
            held.entry(partition).or_default().master = size;
        }
        if let Some((size, partition)) = app.unasked_master() {
            held.entry(partition).or_default().pending = size;
        }
        let label = |key| self.cluster.partitions[key].label.clone();
        held.into_iter().map(|(key, holding)| Holding { label: label(key), ..holding }).collect()
    }
}
