//! What raddle knows that Hadoop's reports have no room for. These are the shapes of `/api/v1`
//! and of `--json`: fields may be added, never renamed or removed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use raddle_core::health::{Adjustment, Discount, Next, Override, Standing};
use raddle_core::{
    Access, AppState, AttemptStory, Core, Detail, FinalStatus, HealthMode, Identity,
    PartitionReport, QueueState, Refusal,
};
use raddle_types::{AppId, ExtraResource, Resource, Time, text};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reports;
use crate::snapshot::{NodeRow, QueueRow, Queues};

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
}

impl Node {
    /// Such as `RUNNING`, or `RUNNING (silent for 12 s)`.
    pub fn condition(&self) -> String {
        match self.silent_ms.map(Duration::from_millis) {
            Some(span) => format!("{} (silent for {})", self.state, text::span(span)),
            None => self.state.clone(),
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
    /// Why it ended. Empty while it runs.
    pub conclusion: String,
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
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub host: String,
    pub standing: String,
    pub score: f32,
    /// What the standing means for placement, and anything that keeps it from following the score.
    pub meaning: String,
    /// One entry for each application that failed here, the strongest first.
    pub evidence: Vec<Evidence>,
    pub common_error: Option<String>,
    /// The users for whom it stands worse than for everyone.
    pub users: Vec<UserStanding>,
    /// What happens if no more containers fail on it.
    pub next: String,
    pub nodes: Vec<Node>,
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
pub struct UserStanding {
    pub user: String,
    pub standing: String,
    pub next: String,
}

/// In order of name, without the old ids of a node that has come back on another port.
pub fn current(rows: &[NodeRow]) -> Vec<&NodeRow> {
    let mut all: Vec<_> = rows.iter().rev().collect();
    all.sort_by_key(|row| (!row.report.state.is_active(), Reverse(row.report.vitals.checked)));
    let mut listed = FxHashSet::default();
    all.retain(|row| listed.insert(&row.report.id.host) || row.report.state.is_active());
    all.sort_by_key(|row| (row.report.id.host.len(), &row.report.id));
    all
}

pub fn nodes(rows: &[NodeRow]) -> Vec<Node> {
    current(rows).into_iter().map(node).collect()
}

fn node(NodeRow { report: node, silent_for, standing, score, avoided_by, .. }: &NodeRow) -> Node {
    Node {
        host: node.id.host.to_string(),
        port: node.id.port,
        standing: standing.name().into(),
        score: *score,
        avoided_by: avoided_by.iter().map(|user| user.to_string()).collect(),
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
        health_report: node.vitals.report.clone(),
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
    reports::app_state(state).as_str_name()
}

pub fn final_status(status: FinalStatus) -> &'static str {
    reports::final_status(status).name()
}

pub fn queues(queues: &Queues, extras: &[ExtraResource]) -> Vec<Queue> {
    let names = || extras.iter().map(|extra| extra.name.clone());
    let amounts = |Resource { memory_mb, vcores, extra }| Amounts {
        memory_mb,
        vcores,
        extra: names().zip(extra).collect(),
    };
    let share = |share: &PartitionReport| QueueShare {
        label: share.label.to_string(),
        guaranteed_share: share.absolute_parts.0,
        guaranteed: amounts(share.guaranteed),
        maximum: amounts(share.ceiling),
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

pub(crate) fn application(
    core: &Core,
    id: AppId,
    viewer: &Identity,
    now: Time,
) -> Result<Application, Refusal> {
    let app = core.app_for(viewer, Access::View, id)?;
    let attempt = |story: AttemptStory| Attempt {
        number: story.number,
        host: story.host.map(|host| host.to_string()),
        placement: story.placement,
        outcome: story.outcome,
        exit_status: story.exit_status.map(|status| status.0),
        detail: story.detail,
    };
    Ok(Application {
        id: id.to_string(),
        name: app.submission.name.clone(),
        user: app.submission.owner.user.to_string(),
        queue: app.submission.queue.clone(),
        state: app_state(app.state()).into(),
        final_status: final_status(app.final_status()).into(),
        waiting: core.waits(app, Detail::Full, now),
        conclusion: app.conclusion().into(),
        attempts: app.attempts.iter().map(|each| attempt(each.story())).collect(),
    })
}

pub(crate) fn host(core: &Core, name: &str, viewer: &Identity, now: Time) -> Result<Host, Refusal> {
    let health = core.host_health(name, now)?;
    // Errors come from applications' stderr, which ACLs protect.
    let sees_all = !core.settings().acls_enabled || core.is_admin(viewer);
    let may_read = |app| sees_all || core.app_for(viewer, Access::View, app).is_ok();
    let mut meaning = vec![match health.standing {
        Standing::Healthy => "It takes any work.",
        Standing::Suspect => "AMs go to other hosts if those have room.",
        Standing::Probation => "It takes one container at a time, as a test.",
        Standing::NoMasters => "AMs avoid it; other containers still come.",
        Standing::Quarantined => "All new containers avoid it; running ones carry on.",
    }];
    meaning.extend(health.adjustment.map(|adjustment| match adjustment {
        Adjustment::Admin(Override::Trust) => "An admin trusts it, whatever the evidence.",
        Adjustment::Admin(Override::Quarantine) => "An admin quarantined it.",
        Adjustment::Capped => {
            "It would stand worse, but its partition already avoids as many hosts as it may."
        }
        Adjustment::OneUser => "Most evidence is from one user, who cannot bar it for others.",
    }));
    if core.settings().health_mode == HealthMode::Observe && health.standing != Standing::Healthy {
        meaning
            .push("But raddle.health.mode is observe, so only an admin's quarantine steers work.");
    }
    let evidence = health.witnesses.iter().map(|witness| Evidence {
        application: witness.app.to_string(),
        user: core.user_name(witness.user).into(),
        failures_here: witness.failures_here,
        failures_elsewhere: witness.failures_elsewhere,
        excused_elsewhere: witness.excused_elsewhere,
        successes_elsewhere: witness.successes_elsewhere,
        points: witness.points,
        counted: witness.counted,
        discount: witness.discount.map(|discount| match discount {
            Discount::UserLimit => "one user counts only so much".into(),
            Discount::Unproven => "more if it succeeds elsewhere".into(),
        }),
        last_failure_ms: witness.last_failure.0,
        error: if may_read(witness.app) { witness.cause.to_string() } else { String::new() },
    });
    let users = health.users.iter().map(|own| UserStanding {
        user: core.user_name(own.user).into(),
        standing: own.standing.name().into(),
        next: next(own.next, name, now),
    });
    Ok(Host {
        host: name.into(),
        standing: health.standing.name().into(),
        score: health.score,
        meaning: meaning.join(" "),
        evidence: evidence.collect(),
        common_error: health
            .common_error
            .as_ref()
            .filter(|_| sees_all)
            .map(|(error, _)| error.to_string()),
        users: users.collect(),
        next: next(health.next, name, now),
        nodes: nodes(&core.host_rows(name, now)),
    })
}

fn next(next: Next, host: &str, now: Time) -> String {
    match next {
        Next::Nothing => {
            "Nothing, unless more applications fail there and succeed elsewhere.".into()
        }
        Next::HealthyBy(at) => {
            format!(
                "It is healthy again in about {}, or sooner if containers succeed there.",
                text::span(at - now)
            )
        }
        Next::ProbationAt(at) => format!(
            "In {} it gets one container at a time as a test. If it is repaired sooner, run \
             `raddle host clear {host}`.",
            text::span(at - now)
        ),
        Next::HealthyAfterSuccesses(left) => {
            format!(
                "It is healthy again after {}; a failure bars it again.",
                text::count(left, "more good container")
            )
        }
        Next::AwaitsAdmin => format!("Nothing, until an admin runs `raddle host clear {host}`."),
    }
}
