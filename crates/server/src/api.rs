//! What raddle knows that Hadoop's reports have no room for. These are the `--json` shapes of
//! `raddle nodes`, `queues` and `why`: fields may be added, never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};

use raddle_core::health::{Adjustment, Discount, Next, Override, Standing};
use raddle_core::{
    Access, AttemptStory, Core, Detail, HealthMode, Identity, NodeReport, PartitionReport,
    QueueState, Refusal,
};
use raddle_types::{AppId, Resource, Time, text};
use serde::{Deserialize, Serialize};

use crate::reports;

#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub host: String,
    pub port: u16,
    /// For everyone.
    pub standing: String,
    /// Users whose own failures keep their AMs off the host, whatever its standing.
    pub avoided_by: Vec<String>,
    pub state: String,
    pub rack: String,
    pub label: String,
    pub containers: usize,
    pub used_mb: u64,
    pub memory_mb: u64,
    pub used_vcores: u32,
    pub vcores: u32,
    pub health_report: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Queue {
    pub path: String,
    pub state: String,
    pub running_apps: usize,
    pub pending_apps: usize,
    /// The default partition, whose label is empty, and then each that the queue may use.
    pub partitions: Vec<QueueShare>,
}

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Amounts {
    pub memory_mb: u64,
    pub vcores: u32,
    /// Extra resources, by name.
    pub extra: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Why {
    Application(Application),
    Host(Host),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Application {
    pub id: String,
    pub name: String,
    pub user: String,
    pub queue: String,
    pub state: String,
    pub final_status: String,
    pub waiting: Vec<String>,
    pub conclusion: String,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub number: i32,
    pub host: Option<String>,
    pub placement: Option<String>,
    pub outcome: String,
    pub exit_status: Option<i32>,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Host {
    pub host: String,
    pub standing: String,
    pub score: f32,
    /// What the standing means for placement, and anything that keeps it from following the score.
    pub meaning: String,
    pub evidence: Vec<Evidence>,
    pub common_error: Option<String>,
    pub users: Vec<UserStanding>,
    pub next: String,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct UserStanding {
    pub user: String,
    pub standing: String,
    pub next: String,
}

/// Leaves out the old ids of a node that has come back on another port.
pub(crate) fn nodes(core: &Core, now: Time, only: Option<&str>) -> Vec<Node> {
    let mut all: Vec<_> =
        core.nodes().filter(|node| only.is_none_or(|host| host == &*node.id.host)).collect();
    all.reverse();
    all.sort_by_key(|node| !node.state.is_active());
    let mut listed = BTreeSet::new();
    all.retain(|node| listed.insert(node.id.host.clone()) || node.state.is_active());
    all.sort_by_key(|node| (node.id.host.len(), node.id.clone()));
    all.into_iter().map(|report| node(core, report, now)).collect()
}

fn node(core: &Core, node: NodeReport, now: Time) -> Node {
    let health = core.host_health(&node.id.host, now).unwrap_or_default();
    let avoiding = health.users.iter().filter(|own| own.standing.bars_masters());
    Node {
        host: node.id.host.to_string(),
        port: node.id.port,
        standing: health.standing.name().into(),
        avoided_by: avoiding.map(|own| core.user_name(own.user).into()).collect(),
        state: node.state.name().into(),
        rack: node.rack.to_string(),
        label: node.label.to_string(),
        containers: node.containers,
        used_mb: node.used.memory_mb,
        memory_mb: node.capacity.memory_mb,
        used_vcores: node.used.vcores,
        vcores: node.capacity.vcores,
        health_report: node.vitals.report,
    }
}

pub(crate) fn queues(core: &Core) -> Vec<Queue> {
    let names = || core.settings().extra_resources.iter().map(|extra| extra.name.clone());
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
    let queue = |key| {
        let report = core.queue_report(key);
        let state = match report.state {
            QueueState::Running => "RUNNING",
            QueueState::Draining => "DRAINING",
            QueueState::Stopped => "STOPPED",
        };
        Queue {
            path: report.settings.path.clone(),
            state: state.into(),
            running_apps: report.running_apps,
            pending_apps: report.pending_apps,
            partitions: report.partitions.iter().map(share).collect(),
        }
    };
    core.queue_keys().into_iter().map(queue).collect()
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
        state: reports::app_state(app.state()).as_str_name().into(),
        final_status: reports::final_status(app.final_status()).name().into(),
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
        Adjustment::OneUser => "The evidence comes from one user, who cannot bar it for others.",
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
        nodes: nodes(core, now, Some(name)),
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
