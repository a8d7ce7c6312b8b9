//! Runs host scoring over a history. Placement does not react: the rows are what happened.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use raddle_health::{
    Exit, Explanation, Fault, Health, HealthSettings, Outcome, Run, Scope, Standing,
    StandingChange, Work,
};
use raddle_types::{AppId, HostKey, PartitionKey, Resource, Time, UserKey};
use serde::{Serialize, Serializer};

use crate::{History, Row};

const TICK: Duration = Duration::from_secs(1);
const ROWS_PER_PROGRESS: usize = 1 << 14;

#[derive(Debug, Serialize)]
pub struct Report {
    pub exits: usize,
    pub failures: usize,
    pub hosts_seen: usize,
    pub jobs: usize,
    pub users: usize,
    /// Every host that left `healthy` or was barred for some user or type, the worst first.
    pub hosts: Vec<HostReport>,
    /// The times when containers failed all over the cluster, which count against no host.
    pub outages: Vec<OutageReport>,
}

#[derive(Debug, Serialize)]
pub struct OutageReport {
    pub from_ms: i64,
    pub to_ms: i64,
    pub failures: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct HostReport {
    pub host: String,
    /// Its worst cluster-wide standing.
    #[serde(serialize_with = "by_name")]
    pub peak: Standing,
    /// What was wrong with it: any of `fails`, `refuses`, `hangs` and `slow`.
    pub faults: Vec<&'static str>,
    /// Its failures up to first being barred from AMs.
    pub failures_to_bar: Option<u32>,
    pub barred_at_ms: Option<i64>,
    /// Its standing when the history ends.
    #[serde(serialize_with = "by_name")]
    pub last: Standing,
    pub failures: u32,
    pub successes: u32,
    /// The users whose own evidence kept their AMs off it while it was open to others.
    pub barred_for: Vec<String>,
    /// The same for application types.
    pub barred_for_types: Vec<String>,
    /// The most common exit status among the witnesses, if the history records statuses.
    pub common_error: Option<String>,
    /// The evidence when it reached its peak, the strongest first.
    pub witnesses: Vec<WitnessReport>,
}

#[derive(Debug, Serialize)]
pub struct WitnessReport {
    pub job: String,
    pub user: String,
    pub failures_here: u32,
    pub failures_elsewhere: u32,
    /// Those of them on hosts that were in doubt themselves.
    pub excused_elsewhere: u32,
    pub successes_elsewhere: u32,
}

fn by_name<S: Serializer>(standing: &Standing, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(standing.name())
}

impl Row {
    pub fn outcome(&self) -> Outcome {
        self.status.map_or(Outcome::Failure(Fault::Fails), |status| {
            Outcome::of(status, self.end - self.start)
        })
    }
}

#[derive(Clone, Default)]
struct Course {
    peak: Standing,
    barred: Option<(Time, u32)>,
    failures: u32,
    successes: u32,
    barred_for: BTreeSet<UserKey>,
    barred_for_types: BTreeSet<Arc<str>>,
    faults: BTreeSet<Fault>,
    evidence: Option<Box<Explanation>>,
}

impl Course {
    fn note(&mut self, change: StandingChange, health: &Health, now: Time) {
        let bars = change.to.bars_ams();
        let is_worst_yet = match &change.scope {
            Scope::Everyone => change.to > self.peak,
            Scope::Type(name) => {
                bars && self.barred_for_types.insert(name.clone()) && self.barred.is_none()
            }
            Scope::User(user) => bars && self.barred_for.insert(*user) && self.barred.is_none(),
        };
        self.faults.extend(health.faults(change.host));
        if is_worst_yet {
            self.evidence = Some(Box::new(health.explain(change.host, now)));
        }
        if change.scope == Scope::Everyone {
            self.peak = self.peak.max(change.to);
            self.barred = self.barred.or(bars.then_some((now, self.failures)));
        }
    }
}

/// Scores the hosts of a history as one partition. `progress` is told the rows done so far.
pub fn replay(history: &History, settings: HealthSettings, progress: impl Fn(usize)) -> Report {
    let mut health = Health::new(settings);
    for host in 0..history.hosts.len() {
        health.set_host(host.into(), Some(PartitionKey(0)));
    }
    let mut last_rows = vec![0; history.jobs.len()];
    for (index, row) in history.rows.iter().enumerate() {
        last_rows[row.job as usize] = index;
    }
    let mut courses = vec![Course::default(); history.hosts.len()];
    let mut next_tick = Time(i64::MIN);
    for (index, row) in history.rows.iter().enumerate() {
        if index.is_multiple_of(ROWS_PER_PROGRESS) {
            progress(index);
        }
        if row.end >= next_tick {
            health.tick(row.end);
            next_tick = row.end + TICK;
            note_changes(&mut health, &mut courses, row.end);
        }
        let (app, outcome) = (AppId { cluster: row.job.into(), number: 0 }, row.outcome());
        let course = &mut courses[row.host.index()];
        course.failures += u32::from(outcome.is_failure());
        course.successes += u32::from(outcome.is_success());
        let status = row.status.filter(|_| outcome.is_failure());
        let cause = &status.map(|status| format!("exit status {status}")).unwrap_or_default();
        let work = Work { user: row.user, app_type: &history.types[row.app_type as usize] };
        // A history does not say which of a job's containers are alike, so all are taken as peers.
        let run = (row.start < row.end).then(|| Run {
            priority: 0,
            size: Resource::ZERO,
            took: row.end - row.start,
        });
        health.record(row.end, Exit { host: row.host, app, work, outcome, run, cause });
        if health.troubled().contains(row.host.index()) {
            course.faults.extend(health.faults(row.host));
        }
        if last_rows[row.job as usize] == index {
            health.forget_app(app);
        }
        if index + 1 == history.rows.len() {
            health.tick(row.end);
        }
        note_changes(&mut health, &mut courses, row.end);
    }
    let ended =
        Vec::from_iter(std::iter::from_fn(|| health.poll_outage()).filter(|outage| outage.is_over));
    let outages = ended.into_iter().chain(health.outage().filter(|outage| !outage.is_over));
    let outages = outages.map(|outage| OutageReport {
        from_ms: outage.since.0,
        to_ms: outage.last_failure.0,
        failures: outage.failures,
    });
    report(history, &health, courses, outages.collect())
}

fn note_changes(health: &mut Health, courses: &mut [Course], now: Time) {
    while let Some(change) = health.poll_change() {
        courses[change.host.index()].note(change, health, now);
    }
}

fn report(
    history: &History,
    health: &Health,
    courses: Vec<Course>,
    outages: Vec<OutageReport>,
) -> Report {
    let failures = courses.iter().map(|course| course.failures as usize).sum();
    let mut hosts: Vec<_> = (courses.into_iter().enumerate())
        .filter(|(_, course)| {
            course.peak != Standing::Healthy
                || !course.barred_for.is_empty()
                || !course.barred_for_types.is_empty()
        })
        .map(|(index, course)| host_report(history, health, index.into(), course))
        .collect();
    hosts.sort_by_key(|host| std::cmp::Reverse((host.peak, host.failures)));
    Report {
        exits: history.rows.len(),
        failures,
        hosts_seen: history.hosts.len(),
        jobs: history.jobs.len(),
        users: history.users.len(),
        hosts,
        outages,
    }
}

fn host_report(history: &History, health: &Health, host: HostKey, course: Course) -> HostReport {
    let evidence = course.evidence.unwrap_or_default();
    let user_name = |user: UserKey| history.users[user.index()].clone();
    let witnesses = evidence.witnesses.iter().map(|witness| WitnessReport {
        job: history.jobs[witness.app.cluster as usize].clone(),
        user: user_name(witness.user),
        failures_here: witness.failures_here,
        failures_elsewhere: witness.failures_elsewhere,
        excused_elsewhere: witness.excused_elsewhere,
        successes_elsewhere: witness.successes_elsewhere,
    });
    HostReport {
        host: history.hosts[host.index()].clone(),
        peak: course.peak,
        failures_to_bar: course.barred.map(|(_, failures)| failures),
        barred_at_ms: course.barred.map(|(at, _)| at.0),
        last: health.standing(host),
        failures: course.failures,
        successes: course.successes,
        barred_for: course.barred_for.into_iter().map(user_name).collect(),
        barred_for_types: course.barred_for_types.iter().map(|name| name.to_string()).collect(),
        faults: course.faults.into_iter().map(Fault::name).collect(),
        common_error: evidence.common_error.as_ref().map(|(cause, _)| cause.to_string()),
        witnesses: witnesses.collect(),
    }
}
