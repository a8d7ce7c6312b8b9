//! Feeds the host scores with how containers start and end.

use std::time::Duration;

use raddle_health::{Exit, Fault, Outcome, Run};
use raddle_types::{AppId, HostKey, NodeKey, Time};

use crate::model::Model;
use crate::model::allocations::Container;
use crate::model::apps::App;
use crate::model::cluster::Cluster;

const NEVER_STARTED: &str = "containers never start there: the node refused them, or AMs cannot \
                             reach it; check its clock, its port and its log";

pub const OUTLASTED: &str = "containers outlast their peers there, until they are stopped";

/// `cause` is the gist of a failure.
pub fn record(
    model: &mut Model,
    app: AppId,
    host: HostKey,
    outcome: Outcome,
    cause: &str,
    now: Time,
) {
    record_run(model, app, host, outcome, None, cause, now);
}

/// The same for a container that can be compared with its peers.
pub fn record_run(
    model: &mut Model,
    app: AppId,
    host: HostKey,
    outcome: Outcome,
    run: Option<Run>,
    cause: &str,
    now: Time,
) {
    let work = model.apps[app].work();
    model.health.record(now, Exit { host, app, work, outcome, run, cause });
}

/// How long a container ran until its node was last heard from. For an AM, that is also no later
/// than its own last call.
pub fn seen_alive_for(cluster: &Cluster, app: &App, container: &Container) -> Duration {
    let node_heard = cluster[container.node].link.last_heard;
    let am_heard = app.channel.session.last_heard;
    container.ran_for(if container.is_am { node_heard.min(am_heard) } else { node_heard })
}

/// A node has first reported a container. That clears its own host, and shows that the grants
/// which the container replaces were wanted.
pub fn note_start(model: &mut Model, app: AppId, node: NodeKey, granted: Time, now: Time) {
    let host = model.cluster[node].host;
    model.cluster.missed_starts_mut(host).clear(now);
    for suspicion in model.apps.note_start(app, host, granted) {
        model.cluster.missed_starts_mut(suspicion.host).add(app, suspicion.delivered);
    }
}

/// The same for a container that its application still holds.
pub fn note_own_start(
    model: &mut Model,
    app: AppId,
    node: NodeKey,
    granted: Time,
    is_am: bool,
    now: Time,
) {
    if !is_am {
        model.apps.inquest_mut(app).note_task(model.cluster[node].host);
    }
    note_start(model, app, node, granted, now);
}

/// Counts the grants that never started against a host, now that its heartbeat shows it alive.
pub fn count_missed_starts(model: &mut Model, host: HostKey, now: Time) {
    for app in model.cluster.missed_starts_mut(host).take_counted() {
        // The scores have closed the record of an application that has ended.
        if model.apps.is_live(app) {
            record(model, app, host, Outcome::Failure(Fault::Refuses), NEVER_STARTED, now);
        }
    }
}

/// Lets evidence fade, and passes the trials whose containers have run for long enough.
pub fn review(Model { health, apps, allocations, cluster, .. }: &mut Model, now: Time) {
    health.tick(now);
    health.review_trials(now, |id| {
        let app = &apps[id.app()];
        (app.work(), seen_alive_for(cluster, app, &allocations[id]))
    });
}

#[inline]
pub fn log_standing_changes(model: &mut Model) {
    while let Some(change) = model.health.poll_change() {
        let user = change.scope.user().map(|user| &*model.users()[user]);
        let line = model.health.describe(&change, &model.cluster[change.host].name, user);
        if change.to > change.from { model.outbox.warn(line) } else { model.outbox.info(line) }
    }
    while let Some(outage) = model.health.poll_outage() {
        let line = outage.to_string();
        if outage.is_over { model.outbox.info(line) } else { model.outbox.warn(line) }
    }
}
