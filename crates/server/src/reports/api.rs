//! What raddle knows that Hadoop's reports have no room for. These are the shapes of `/api/v1`
//! and of `--json`: fields may be added, never renamed or removed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use raddle_health::{MAX_WITNESSES, Override};
use raddle_types::{AppState, ExtraResource, FinalStatus, Resource, Time, text};
use raddle_view::{
    AppRow, AttemptStory, HostRow, NodeRow, Orders, QueuePartitionRow, QueueRow, QueueState,
    Queues, Remaining,
};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub host: String,
    pub port: u16,
    /// For everyone: `healthy`, `suspect`, `probation`, `no-masters` or `quarantined`.
    pub standing: String,
    /// Points of evidence against its host.
    #[serde(default)]
    pub score: f32,
    /// Users whose own failures keep their AMs off the host, whatever its standing.
    pub avoided_by: Vec<String>,
    /// The same for application types.
    #[serde(default)]
    pub avoided_by_types: Vec<String>,
    /// What is wrong with its host: any of `fails`, `refuses`, `hangs` and `slow`.
    #[serde(default)]
    pub faults: Vec<String>,
    pub state: String,
    /// How long it has sent no heartbeat, if that keeps containers off it.
    #[serde(default)]
    pub silent_ms: Option<u64>,
    pub rack: String,
    pub label: String,
    /// Its host's, by prefix and name, such as `rm.yarn.io/os`.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    pub containers: usize,
    pub used_mb: u64,
    pub memory_mb: u64,
    pub used_vcores: u32,
    pub vcores: u32,
    pub health_report: String,
    /// Whether standings steer no work away from it, because `raddle.health.mode` is `observe`.
    #[serde(default)]
    pub observe_only: bool,
    /// What admins have ordered for its host.
    #[serde(default)]
    pub orders: Vec<Order>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    /// `drain`, `quarantine` or `trust`.
    pub action: String,
    pub by: String,
    /// Untrusted text, which may be empty.
    pub reason: String,
    pub since_ms: i64,
    pub expires_ms: Option<i64>,
    /// When a drain ends the containers that are left.
    pub deadline_ms: Option<i64>,
    /// For a drain, whether nothing needs the host any more, or its deadline has emptied it.
    pub done: Option<bool>,
    /// All of this in a sentence or two. Untrusted text.
    pub summary: String,
}

impl Node {
    /// Such as `RUNNING`, or `RUNNING (silent for 12 s)`.
    pub fn condition(&self) -> String {
        let is_drained = self.orders.iter().find_map(|order| order.done);
        match (self.silent_ms.map(Duration::from_millis), is_drained) {
            (Some(span), _) => format!("{} (silent for {})", self.state, text::span(span)),
            (None, Some(true)) => format!("{} (drained)", self.state),
            (None, Some(false)) => format!("{} (draining)", self.state),
            (None, None) => self.state.clone(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    pub path: String,
    pub state: String,
    pub running_apps: usize,
    pub pending_apps: usize,
    /// The default partition, whose label is empty, and then each that the queue may use.
    pub partitions: Vec<QueueShare>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueShare {
    pub label: String,
    /// Of the partition, from 0 to 1.
    pub guaranteed_share: f64,
    pub guaranteed: Amounts,
    pub maximum: Amounts,
    pub used: Amounts,
    pub pending: Amounts,
    pub containers: usize,
    pub pending_containers: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    pub memory_mb: u64,
    pub vcores: u32,
    /// Extra resources, by name.
    pub extra: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Why {
    Application(Application),
    Host(Host),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Application {
    pub id: String,
    pub name: String,
    pub user: String,
    pub queue: String,
    pub state: String,
    pub final_status: String,
    /// A paragraph for each thing that it waits for.
    pub waiting: Vec<String>,
    /// How long it has waited for its queue, or for a container.
    #[serde(default)]
    pub waited_ms: Option<u64>,
    /// From 1, among the applications that wait in its queue and partition.
    #[serde(default)]
    pub place_in_line: Option<usize>,
    /// A paragraph for each of its delegation tokens that is not being renewed.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Why it ended. Empty while it runs.
    pub conclusion: String,
    /// The one line of its output that best says why it failed. Untrusted text.
    #[serde(default)]
    pub cause: Option<String>,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub number: i32,
    pub host: Option<String>,
    /// Why that host, if there is more to say than that it had room.
    pub placement: Option<String>,
    pub outcome: String,
    pub exit_status: Option<i32>,
    /// The node's words, which end with the tail of the AM's stderr. Untrusted text.
    pub detail: String,
    /// The most telling line of `detail`.
    #[serde(default)]
    pub cause: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub host: String,
    pub standing: String,
    pub score: f32,
    /// What matters most about it now, in a sentence or two.
    #[serde(default)]
    pub headline: String,
    /// What is wrong with it, for anyone: any of `fails`, `refuses`, `hangs` and `slow`.
    #[serde(default)]
    pub faults: Vec<String>,
    /// What the standing means for placement, and anything that keeps it from following the score.
    pub meaning: String,
    /// One entry for each application that failed here, the strongest first.
    pub evidence: Vec<Evidence>,
    /// Whether as many applications are listed as are kept, so that weaker ones may have been dropped.
    #[serde(default)]
    pub evidence_is_cut: bool,
    /// What admins have ordered for it. Only an earlier release leaves it out.
    #[serde(default)]
    pub orders: Option<Vec<Order>>,
    /// Set if its last node has left the cluster.
    #[serde(default)]
    pub departure: Option<Departure>,
    pub common_error: Option<String>,
    /// Its latest probe since the ResourceManager started.
    #[serde(default)]
    pub probe: Option<Probe>,
    /// The users for whom it stands worse than for everyone.
    pub users: Vec<UserStanding>,
    /// The same for application types.
    #[serde(default)]
    pub types: Vec<TypeStanding>,
    /// What happens if no more containers fail on it.
    pub next: String,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Departure {
    pub at_ms: i64,
    pub last_heartbeat_ms: i64,
    pub why: String,
    /// How many containers each application lost with it.
    pub lost_containers: BTreeMap<String, usize>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub application: String,
    pub user: String,
    pub failures_here: u32,
    pub failures_elsewhere: u32,
    /// Those of them on hosts that were themselves in doubt.
    pub excused_elsewhere: u32,
    pub successes_elsewhere: u32,
    /// Its worth alone, before the limits on each user.
    pub points: f32,
    /// Its part of the host's score. These add up to the score.
    #[serde(default)]
    pub counted: f32,
    /// Why `counted` is less than `points`.
    pub discount: Option<String>,
    pub last_failure_ms: i64,
    pub error: String,
}

impl Evidence {
    /// How the application did on other hosts, in words.
    pub fn elsewhere(&self) -> String {
        match (self.successes_elsewhere, self.failures_elsewhere, self.excused_elsewhere) {
            (0, 0, _) => "no result yet".into(),
            (good, bad, 0) => format!("{good} succeeded, {bad} failed"),
            (good, bad, excused) => {
                format!("{good} succeeded, {bad} failed ({excused} on doubtful hosts)")
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub at_ms: i64,
    /// `None` if it passed. Untrusted text.
    pub error: Option<String>,
    /// Whether the failure is held against the host, because the probe passes on others.
    pub confirmed: bool,
    /// Whether containers avoid the host until other probes have shown what the result means.
    #[serde(default)]
    pub pending: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TypeStanding {
    pub application_type: String,
    pub standing: String,
    pub next: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UserStanding {
    pub user: String,
    pub standing: String,
    pub next: String,
}

/// In order of name, without the old ids of a node that has come back on another port.
pub fn current(rows: &[NodeRow]) -> Vec<&NodeRow> {
    let mut all: Vec<_> = rows.iter().rev().collect();
    all.sort_by_key(|row| (!row.report.state.is_active(), Reverse(row.report.health.checked)));
    let mut listed = FxHashSet::default();
    all.retain(|row| listed.insert(&row.report.id.host) || row.report.state.is_active());
    all.sort_by_key(|row| (row.report.id.host.len(), &row.report.id));
    all
}

pub fn nodes(rows: &[NodeRow], now: Time) -> Vec<Node> {
    current(rows).into_iter().map(|row| node(row, now)).collect()
}

fn orders(orders: &Orders, left: Remaining, now: Time) -> Vec<Order> {
    let order = |action: &str, order: &raddle_view::Order, summary| Order {
        action: action.into(),
        by: order.by.to_string(),
        reason: order.reason.to_string(),
        since_ms: order.since.0,
        expires_ms: order.expires.map(|at| at.0),
        deadline_ms: None,
        done: None,
        summary,
    };
    let drain = orders.drain.iter().map(|drain| Order {
        deadline_ms: drain.deadline.map(|at| at.0),
        done: Some(drain.is_done(left, now)),
        ..order("drain", &drain.order, drain.describe(left, now))
    });
    let overridden = orders.overridden.iter().zip(orders.describe_override(now));
    let overridden = overridden.map(|((kind, given), summary)| {
        order(if *kind == Override::Trust { "trust" } else { "quarantine" }, given, summary)
    });
    drain.chain(overridden).collect()
}

fn node(row: &NodeRow, now: Time) -> Node {
    let NodeRow { report: node, silent_for, standing, score, avoided_by, .. } = row;
    Node {
        host: node.id.host.to_string(),
        port: node.id.port,
        standing: standing.name().into(),
        score: *score,
        avoided_by: avoided_by.iter().map(|user| user.to_string()).collect(),
        avoided_by_types: row.avoided_by_types.iter().map(|name| name.to_string()).collect(),
        faults: row.faults.iter().map(|fault| fault.name().into()).collect(),
        state: node.state.name().into(),
        silent_ms: silent_for.map(|span| span.as_millis().try_into().unwrap_or(u64::MAX)),
        rack: node.rack.to_string(),
        label: node.label.to_string(),
        attributes: node
            .attributes
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        containers: node.containers,
        used_mb: node.used.memory_mb,
        memory_mb: node.capacity.memory_mb,
        used_vcores: node.used.vcores,
        vcores: node.capacity.vcores,
        health_report: node.health.report.clone(),
        observe_only: !row.is_enforced,
        orders: row.orders.as_ref().map(|it| orders(it, row.remaining, now)).unwrap_or_default(),
    }
}

pub fn queue_state(state: QueueState) -> &'static str {
    match state {
        QueueState::Running => "RUNNING",
        QueueState::Draining => "DRAINING",
        QueueState::Stopped => "STOPPED",
    }
}

pub fn app_state(state: AppState) -> &'static str {
    super::app_state(state).as_str_name()
}

pub fn final_status(status: FinalStatus) -> &'static str {
    super::final_status(status).name()
}

pub fn queues(queues: &Queues, extras: &[ExtraResource]) -> Vec<Queue> {
    let names = || extras.iter().map(|extra| extra.name.clone());
    let amounts = |Resource { memory_mb, vcores, extra }| Amounts {
        memory_mb,
        vcores,
        extra: names().zip(extra).collect(),
    };
    let share = |share: &QueuePartitionRow| QueueShare {
        label: share.label.to_string(),
        guaranteed_share: share.absolute.guaranteed,
        guaranteed: amounts(share.guaranteed),
        maximum: amounts(share.maximum),
        used: amounts(share.used),
        pending: amounts(share.pending),
        containers: share.containers,
        pending_containers: share.pending_containers,
    };
    let queue = |row: &QueueRow| Queue {
        path: row.settings.path.clone(),
        state: queue_state(row.state).into(),
        running_apps: row.running_apps,
        pending_apps: row.pending_apps,
        partitions: row.partitions.iter().map(share).collect(),
    };
    queues.rows.iter().map(queue).collect()
}

fn one_line(output: &str) -> Option<String> {
    raddle_view::telling_line(output).map(|line| text::head(line, 400).into())
}

pub fn application(app: &AppRow, attempts: Vec<AttemptStory>) -> Application {
    let attempt = |story: AttemptStory| Attempt {
        number: story.attempt.id.number,
        host: story.attempt.am.map(|am| am.node.host.to_string()),
        placement: story.placement,
        outcome: story.outcome,
        exit_status: story.exit_status.map(|status| status.0),
        cause: one_line(&story.detail),
        detail: story.detail,
    };
    let has_failed = app.final_status == FinalStatus::Failed;
    // An AM that unregistered has said why itself, though often less than its last output does.
    let own_words = if app.state == AppState::Finished { &app.conclusion[..] } else { "" };
    let last_output =
        attempts.iter().rev().map(|story| &story.detail[..]).find(|it| !it.is_empty());
    let cause = one_line(&format!("{}\n{own_words}", last_output.unwrap_or_default()));
    Application {
        id: app.id.to_string(),
        name: app.name.clone(),
        user: app.user.to_string(),
        queue: app.queue.clone(),
        state: app_state(app.state).into(),
        final_status: final_status(app.final_status).into(),
        waiting: app.waiting_for(),
        waited_ms: app.waited.and_then(|waited| waited.span.as_millis().try_into().ok()),
        place_in_line: app.waited.and_then(|waited| Some(waited.line?.place)),
        warnings: app.warnings.clone(),
        conclusion: app.conclusion.clone(),
        cause: cause.filter(|_| has_failed),
        attempts: attempts.into_iter().map(attempt).collect(),
    }
}

pub fn host(row: &HostRow, now: Time) -> Host {
    let HostRow { name, health, users, nodes: rows, .. } = row;
    let evidence = health.witnesses.iter().map(|witness| Evidence {
        application: witness.app.to_string(),
        user: users[&witness.user].to_string(),
        failures_here: witness.failures_here,
        failures_elsewhere: witness.failures_elsewhere,
        excused_elsewhere: witness.excused_elsewhere,
        successes_elsewhere: witness.successes_elsewhere,
        points: witness.points,
        counted: witness.counted,
        discount: witness.discount.map(|discount| discount.to_string()),
        last_failure_ms: witness.last_failure.0,
        error: witness.cause.to_string(),
    });
    let by_user = health.worse_for.iter().filter_map(|own| {
        let user = users[&own.scope.user()?].to_string();
        Some(UserStanding {
            user,
            standing: own.standing.name().into(),
            next: own.next.describe(name, now),
        })
    });
    let by_type = health.worse_for.iter().filter_map(|own| {
        let application_type = own.scope.app_type()?.to_string();
        Some(TypeStanding {
            application_type,
            standing: own.standing.name().into(),
            next: own.next.describe(name, now),
        })
    });
    Host {
        host: name.to_string(),
        standing: health.standing.name().into(),
        score: health.score,
        headline: row.headline(now),
        faults: health.faults.iter().map(|fault| fault.name().into()).collect(),
        meaning: health.meaning(),
        evidence: evidence.collect(),
        evidence_is_cut: health.witnesses.len() >= MAX_WITNESSES,
        orders: Some(orders(&row.orders, row.remaining(), now)),
        departure: row.latest_node().and_then(|node| node.departure.as_ref()).map(|left| {
            Departure {
                at_ms: left.at.0,
                last_heartbeat_ms: left.last_heard.0,
                why: left.why.clone(),
                lost_containers: left
                    .victims
                    .iter()
                    .map(|(app, lost)| (app.to_string(), *lost))
                    .collect(),
            }
        }),
        common_error: health.common_error.as_ref().map(|(error, _)| error.to_string()),
        probe: health.probe.as_ref().map(|probe| Probe {
            at_ms: probe.at.0,
            error: probe.failure.as_ref().map(|(_, cause)| cause.to_string()),
            confirmed: probe.is_confirmed,
            pending: health.is_untested,
        }),
        users: by_user.collect(),
        types: by_type.collect(),
        next: row.next(now),
        nodes: nodes(rows, now),
    }
}
