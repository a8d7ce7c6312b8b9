//! What the scheduler asks and tells: how to rank a host, and the trials and rests under way.

use std::time::Duration;

use raddle_types::{ContainerId, HostKey, Time};

use super::{Badness, Exit, Health, HealthMode, Outcome, Standing, Work};

/// How long ago a success still shows that a host works.
const RECENT: Duration = Duration::from_secs(3600);
/// A host that fails everything frees its room at once, and would draw every waiting AM before the
/// first has shown that it runs elsewhere. So it rests this long for each failure in a row.
const REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// Where a request that was kept waiting may now be placed.
#[derive(Debug, Default)]
pub struct Openings {
    /// A request that was waiting for a better host may now have none to wait for.
    pub a_host_got_worse: bool,
    /// The hosts that some request may no longer avoid.
    pub hosts: Vec<HostKey>,
}

impl Health {
    /// The openings since the last call.
    #[inline]
    pub fn take_openings(&mut self) -> Openings {
        std::mem::take(&mut self.openings)
    }

    /// Ranks a host for some work: the least is the best.
    #[inline]
    pub fn rank(&self, host: HostKey, work: Work<'_>) -> Badness {
        if !self.troubled.contains(host.index()) && !self.doubted.contains(host.index()) {
            return Badness::default();
        }
        let badness = self.badness(host, work);
        match self.settings.mode {
            HealthMode::Observe if !badness.quarantined_by_admin => Badness::default(),
            HealthMode::Observe | HealthMode::Enforce => badness,
        }
    }

    /// Whether every request avoids the host, unless its application has opted out.
    #[inline]
    pub fn is_avoided_by_all(&self, host: HostKey) -> bool {
        let is_barred = || match self.standing(host) {
            Standing::Quarantined => true,
            Standing::Probation => !self.awaits_trial(host),
            Standing::Healthy | Standing::Suspect | Standing::NoMasters => false,
        };
        self.settings.mode == HealthMode::Enforce
            && (self.is_untested(host) || (self.troubled.contains(host.index()) && is_barred()))
    }

    pub fn is_known_to_work(&self, host: HostKey, now: Time) -> bool {
        self.last_success(host).is_some_and(|at| now - at <= RECENT)
    }

    /// The hosts on probation that no container is testing.
    #[inline]
    pub fn hosts_awaiting_trial(&self) -> impl Iterator<Item = HostKey> {
        self.trials.iter().filter(|(_, container)| container.is_none()).map(|(&host, _)| host)
    }

    pub fn awaits_trial(&self, host: HostKey) -> bool {
        self.trials.get(&host) == Some(&None)
            && !self.is_untested(host)
            && !self.is_implicated(host)
    }

    pub fn start_trial(&mut self, host: HostKey, container: ContainerId) {
        self.trials.insert(host, Some(container));
    }

    /// If the container was testing its host, the host may now have another.
    #[inline]
    pub fn on_container_gone(&mut self, host: HostKey, container: ContainerId) {
        if let Some(trial) = self.trials.get_mut(&host).filter(|trial| **trial == Some(container)) {
            *trial = None;
            self.openings.hosts.push(host);
        }
    }

    /// A trial container that keeps running has passed, since an executor may not exit for days.
    /// `run_of` gives whose a container is, and how long it has been seen to run.
    pub fn review_trials<'a>(
        &mut self,
        now: Time,
        run_of: impl Fn(ContainerId) -> (Work<'a>, Duration),
    ) {
        for (host, container) in self.trials.clone() {
            if let Some(container) = container
                && let (work, ran_for) = run_of(container)
                && ran_for >= Outcome::LONG_RUN
            {
                let (app, outcome) = (container.app(), Outcome::Success);
                self.record(now, Exit { host, app, work, outcome, run: None, cause: "" });
                self.on_container_gone(host, container);
            }
            if !self.is_on_probation_for_anyone(host) {
                self.trials.remove(&host);
            }
        }
    }

    pub fn is_resting(&self, host: HostKey) -> bool {
        self.resting.contains_key(&host)
    }

    /// Call after recording an AM's failure, and after placing an AM, so that AMs try a failing
    /// host one at a time. One failure alone, on a host that works, is likely the job's fault.
    pub fn consider_rest(&mut self, host: HostKey, now: Time) {
        let failures = self.failures_in_a_row(host);
        let points_at_host = failures > u32::from(self.is_known_to_work(host, now));
        if points_at_host && self.settings.mode == HealthMode::Enforce {
            self.resting.insert(host, now + LONGEST_REST.min(REST * failures));
        }
    }

    pub(super) fn end_rest(&mut self, host: HostKey) {
        if self.resting.remove(&host).is_some() {
            self.openings.hosts.push(host);
        }
    }

    pub(super) fn end_due_rests(&mut self, now: Time) {
        let over = self.resting.extract_if(.., |_, until| *until <= now);
        self.openings.hosts.extend(over.map(|(host, _)| host));
    }
}
