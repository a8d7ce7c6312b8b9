//! Feeds the host scores, and acts on what they conclude.

use std::time::Duration;

use raddle_types::{AppId, Time};

use crate::Core;
use crate::cluster::node::NodeState;
use crate::health::{Badness, Exit, Outcome, Standing, StandingChange};
use crate::keys::{HostKey, UserKey};
use crate::settings::HealthMode;
use crate::stored::Entry;

/// How long ago a success still shows that a host works.
const RECENT: Duration = Duration::from_secs(3600);
/// A host that fails everything frees its room at once, and would draw every waiting AM before the
/// first has shown that it runs elsewhere. So it rests this long for each failure in a row.
const REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(30);

impl Core {
    pub(crate) fn is_known_to_work(&self, host: HostKey, now: Time) -> bool {
        self.health.last_success(host).is_some_and(|at| now - at <= RECENT)
    }

    /// How far placement holds a host's standing against it.
    pub(crate) fn badness(&self, host: HostKey, user: UserKey) -> Badness {
        if !self.health.troubled().contains(host.index()) {
            return Badness::default();
        }
        let badness = self.health.badness(host, user);
        match self.settings.health_mode {
            HealthMode::Observe if !badness.quarantined_by_admin => Badness::default(),
            HealthMode::Observe | HealthMode::Enforce => badness,
        }
    }

    pub(crate) fn record(
        &mut self,
        app: AppId,
        host: HostKey,
        outcome: Outcome,
        cause: &str,
        now: Time,
    ) {
        if let Some(user) = self.apps.get(&app).map(|app| app.user) {
            self.health.record(now, Exit { host, app, user, outcome, cause });
        }
        if outcome == Outcome::Success {
            self.end_rest(host);
        }
    }

    /// Call after recording an AM's failure, and after placing an AM, so that they try a failing
    /// host one at a time. One failure alone, on a host that works, is likely the job's.
    pub(crate) fn consider_rest(&mut self, host: HostKey, now: Time) {
        let streak = self.health.failures_in_a_row(host);
        let is_telling = streak > u32::from(self.is_known_to_work(host, now));
        if is_telling && self.settings.health_mode == HealthMode::Enforce {
            self.resting.insert(host, now + LONGEST_REST.min(REST * streak));
        }
    }

    pub(crate) fn end_rest(&mut self, host: HostKey) {
        if self.resting.remove(&host).is_some() {
            self.cluster.hosts[host]
                .nodes
                .clone()
                .into_iter()
                .for_each(|node| self.offer_room(node));
        }
    }

    pub(crate) fn end_rests(&mut self, now: Time) {
        let over = self.resting.iter().filter(|&(_, &until)| until <= now);
        over.map(|(&host, _)| host)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|host| self.end_rest(host));
    }

    /// Call after a host's nodes come, go or change partition.
    pub(crate) fn on_host_changed(&mut self, host: HostKey) {
        let mut nodes = self.cluster.hosts[host].nodes.iter().map(|&key| &self.cluster[key]);
        let running = nodes.rfind(|node| node.state == NodeState::Running);
        self.health.set_host(host, running.map(|node| node.partition));
        self.journal.touch(Entry::Host(host));
        self.queues.stale = true;
        self.lines.wake_all = true;
    }

    pub(crate) fn apply_standing_changes(&mut self) {
        while let Some(StandingChange { host, user, from, to, reason }) = self.health.poll_change()
        {
            self.lines.wake_all = true;
            if to == Standing::Probation {
                self.trials.entry(host).or_default();
            }
            let whom = user.map_or(String::new(), |user| format!(" for user {}", self.users[user]));
            let mode = match self.settings.health_mode {
                HealthMode::Enforce => "",
                HealthMode::Observe => " (observe-only mode)",
            };
            let name = &self.cluster.hosts[host].name;
            let line = format!("host {name} is now {to}{whom}, was {from}: {reason}{mode}");
            if to > from { self.warn(line) } else { self.info(line) }
        }
    }

    /// A trial container that keeps running has passed: an executor may not exit for days.
    pub(crate) fn review_trials(&mut self, now: Time) {
        for (host, container) in self.trials.clone() {
            let passed = container.filter(|id| {
                self.containers
                    .get(id)
                    .is_some_and(|running| running.ran_for(now) >= Outcome::LONG_RUN)
            });
            if let Some(id) = passed {
                self.record(id.app(), host, Outcome::Success, "", now);
                self.trials.insert(host, None);
                self.lines.wake_all = true;
            }
            if !self.health.is_on_probation_for_anyone(host) {
                self.trials.remove(&host);
            }
        }
    }
}
