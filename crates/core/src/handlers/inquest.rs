//! Finds the hosts behind failures that leave no exit status. See [`Inquest`] for the idea.
//!
//! [`Inquest`]: crate::model::apps::Inquest

use std::collections::BTreeSet;
use std::time::Duration;

use raddle_health::{Exit, Fault, MOST_NAMED, Outcome, Run};
use raddle_types::{AppId, HostKey, NodeState, Time, text};

use super::evidence;
use crate::model::Model;
use crate::model::apps::{App, FailedAttempt, HeldExit, Suspected};

/// A container that ran for less than this was a task, whose clean exit means what it says.
const SHORTEST_EXECUTOR: Duration = Duration::from_secs(5);
/// An attempt that outlives this many clean exits runs a container for each task.
const FEW_EXITS: u32 = 16;
/// An attempt that goes on this long after an executor's exit was not brought down by it.
const HELD_FOR: Duration = Duration::from_secs(300);
/// An attempt that outlives this many such exits has no more held, except on hosts that are in question.
const MOST_HELD: usize = 64;
/// A retry that has run this long, and twice as long as the failed attempts, is as good as a success.
const LONG_RETRY: Duration = Duration::from_secs(600);
/// A host is blamed only in a line that has one of these, since routine lines name hosts too.
const BLAMING: [&str; 4] = ["lost task", "fail", "error", "exception"];
const EXCLUDED: &str = "an AM put the host on its blacklist after using it";

/// Records the clean exit of a container that is not an AM. If it lasted for most of its attempt it
/// may be an executor in which every task failed, so its credit waits for the attempt's fate. So does
/// any of an attempt's first few, where that credit would forgive other applications' failures.
pub fn credit(
    model: &mut Model,
    id: AppId,
    host: HostKey,
    outcome: Outcome,
    run: Option<Run>,
    now: Time,
) {
    let (app, took) = (&model.apps[id], run.map(|run| run.took).unwrap_or_default());
    let blacklist = &app.preferences.blacklist;
    if !blacklist.is_empty() && blacklist.contains(&*model.cluster[host].name) {
        return;
    }
    let is_executor = took >= SHORTEST_EXECUTOR
        && took * 4 >= now - am_started(model, app).unwrap_or(app.run.current().started);
    let inquest = model.apps.inquest_mut(id);
    inquest.clean_exits = inquest.clean_exits.saturating_add(1);
    let is_held = (is_executor && inquest.held.len() < MOST_HELD)
        || ((is_executor || inquest.clean_exits <= FEW_EXITS) && model.health.is_in_question(host));
    if is_held {
        inquest.held.push(HeldExit { host, outcome, run, at: now });
    } else {
        evidence::record_run(model, id, host, outcome, run, evidence::OUTLASTED, now);
    }
}

fn am_started(model: &Model, app: &App) -> Option<Time> {
    Some(model.allocations.find(app.run.current().am.as_ref()?.container)?.created)
}

/// Gives credit for the held exits that are at least this old.
fn release_held(model: &mut Model, id: AppId, age: Duration, now: Time) {
    let held = &mut model.apps.inquest_mut(id).held;
    let due = held.partition_point(|exit| now - exit.at >= age);
    for HeldExit { host, outcome, run, .. } in Vec::from_iter(held.drain(..due)) {
        evidence::record_run(model, id, host, outcome, run, evidence::OUTLASTED, now);
    }
}

/// Call once the attempt's containers have ended.
pub fn end_attempt(model: &mut Model, id: AppId, has_failed: bool, now: Time) {
    if !has_failed {
        release_held(model, id, Duration::ZERO, now);
    }
    let inquest = model.apps.inquest_mut(id);
    inquest.held = Vec::new();
    inquest.end_attempt();
}

/// The housekeeping that is due every half second.
pub fn sweep(model: &mut Model, id: AppId, now: Time) {
    let app = &model.apps[id];
    let outlives = |failed: &FailedAttempt| {
        am_started(model, app).is_some_and(|at| now - at >= LONG_RETRY.max(failed.ran_for * 2))
    };
    let is_proven = !app.inquest.failed.is_empty()
        && app.inquest.has_tasks()
        && app.inquest.failed.iter().all(outlives);
    if app.inquest.held.first().is_some_and(|exit| now - exit.at >= HELD_FOR) {
        release_held(model, id, HELD_FOR, now);
    }
    if is_proven {
        blame_suspects(model, id, now);
    }
}

/// The current attempt has started containers, and its AM has now given up with these words.
/// Returns the hosts that they blame.
pub fn open(
    model: &mut Model,
    id: AppId,
    cause: String,
    last_words: &str,
    now: Time,
) -> BTreeSet<HostKey> {
    let (app, attempt) = (&model.apps[id], model.apps[id].run.current());
    if app.inquest.has_passed_limit {
        return BTreeSet::new();
    }
    let named = named_hosts(model, id, last_words);
    let failed = FailedAttempt {
        am_host: attempt.am.as_ref().map(|am| model.cluster[am.node].host),
        task_hosts: app.inquest.task_hosts().cloned().unwrap_or_default(),
        named: named.clone(),
        cause,
        started: attempt.started,
        ran_for: now - attempt.started,
    };
    let pointed_to = if named.is_empty() { &failed.task_hosts } else { &named };
    if pointed_to.len() <= MOST_NAMED {
        let (work, outcome) = (app.work(), Outcome::Failure(Fault::Fails));
        for &host in pointed_to {
            let exit = Exit { host, app: id, work, outcome, run: None, cause: &failed.cause };
            model.health.implicate(now, exit, !named.is_empty() || pointed_to.len() == 1);
        }
    }
    model.apps.inquest_mut(id).add_failed(failed);
    named
}

fn has_run_on(model: &Model, id: AppId, host: HostKey) -> bool {
    model.cluster.nodes_on(host).any(|node| node.link.apps.contains(id))
}

fn named_hosts(model: &Model, id: AppId, last_words: &str) -> BTreeSet<HostKey> {
    let is_blaming = |line: &&str| {
        let line = line.to_ascii_lowercase();
        BLAMING.iter().any(|word| line.contains(word))
    };
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c);
    let words = last_words.lines().filter(is_blaming).flat_map(|line| line.split(is_separator));
    let hosts = words.filter_map(|word| model.cluster.find_host(word.trim_end_matches('.')));
    let inquest = &model.apps[id].inquest;
    let named = BTreeSet::from_iter(hosts.filter(|host| match inquest.task_hosts() {
        Some(task_hosts) => task_hosts.contains(host),
        None => has_run_on(model, id, *host),
    }));
    if named.len() <= MOST_NAMED { named } else { BTreeSet::new() }
}

/// The current attempt has succeeded. The hosts of each failed one that it did without share one
/// failure, and those that already have points take more of it.
pub fn blame_suspects(model: &mut Model, id: AppId, now: Time) {
    if model.apps[id].inquest.failed.is_empty() {
        return;
    }
    let app = &model.apps[id];
    let am_host = app.run.current().am.as_ref().map(|am| model.cluster[am.node].host);
    let used = app.inquest.task_hosts().cloned();
    model.apps.edit_preferences(id);
    for FailedAttempt { am_host: failed_am, task_hosts, named, cause, started, .. } in
        std::mem::take(&mut model.apps.inquest_mut(id).failed)
    {
        let mut suspects = match (&used, named.is_empty()) {
            (_, false) => named,
            (Some(_), true) if !task_hosts.is_empty() => {
                task_hosts.into_iter().chain(failed_am).collect()
            }
            _ => continue,
        };
        suspects.retain(|host| {
            Some(*host) != am_host && used.as_ref().is_none_or(|used| !used.contains(host))
        });
        let work = model.apps[id].work();
        let odds =
            Vec::from_iter(suspects.iter().map(|&host| 1.0 + model.health.score_for(host, work)));
        let total: f32 = odds.iter().sum();
        for (host, odds) in suspects.into_iter().zip(odds) {
            let outcome = Outcome::Failure(Fault::Fails);
            let exit = Exit { host, app: id, work, outcome, run: None, cause: &cause };
            model.health.record_proven(now, exit, odds / total, started);
        }
    }
}

/// An AM that blacklists a host after using it is reporting failures inside its containers there.
pub fn note_blacklisted(model: &mut Model, id: AppId, names: &[String], now: Time) {
    for name in names.iter().collect::<BTreeSet<_>>() {
        let (app, Some(host)) = (&model.apps[id], model.cluster.find_host(name)) else {
            continue;
        };
        // Exit statuses have said as much already, and Spark also excludes nodes that are draining.
        let is_news = !app.preferences.blacklist.contains(name)
            && app.run.troubles.on(host, now).task_failures == 0
            && model.cluster.nodes_on(host).any(|node| node.state == NodeState::Running);
        let was_used = app
            .inquest
            .task_hosts()
            .map_or_else(|| has_run_on(model, id, host), |hosts| hosts.contains(&host));
        if is_news && was_used {
            model.apps.inquest_mut(id).held.retain(|exit| exit.host != host);
            model.apps.note_task_outcome(id, host, Outcome::Failure(Fault::Fails), now);
            evidence::record(model, id, host, Outcome::Failure(Fault::Fails), EXCLUDED, now);
        }
    }
}

/// What can be said of who is at fault, for an application that has failed for good.
pub fn verdict(model: &Model, id: AppId) -> Option<String> {
    let app = &model.apps[id];
    if model.health.outage().is_some_and(|outage| !outage.is_over) {
        return Some("Containers were failing all over the cluster at the time.".into());
    }
    let Some(last) = app.inquest.failed.last() else {
        return model.health.fault_follows_app(id).map(|note| note.to_string());
    };
    let names = |hosts: Vec<HostKey>| {
        text::some_of(hosts.into_iter().map(|host| &model.cluster[host].name), 3)
    };
    let in_all = |host: &HostKey| {
        app.inquest.failed.iter().all(|it| it.task_hosts.contains(host) || it.named.contains(host))
    };
    let is_bad = |host: &HostKey| {
        model.health.standing_for(*host, app.work()) != raddle_health::Standing::Healthy
    };
    let involved =
        || last.named.iter().chain(&last.task_hosts).copied().collect::<BTreeSet<_>>().into_iter();
    let bad = Vec::from_iter(involved().filter(is_bad));
    if !bad.is_empty() {
        return Some(format!(
            "It had containers on {}, which raddle has reason to avoid; see `raddle why HOST`.",
            names(bad)
        ));
    }
    let named = Vec::from_iter(
        involved().filter(|&host| app.inquest.suspects(host) == Suspected::WasNamed).filter(in_all),
    );
    let hint = if named.is_empty() {
        String::new()
    } else {
        format!(" Its last words name {}.", names(named))
    };
    Some(format!("The evidence does not say whether a host or the application is at fault.{hint}"))
}
