//! Feeds the host scores, and acts on what they conclude.

use std::time::Duration;

use raddle_types::{AppId, ContainerId, ExitStatus, Time};

use crate::Core;
use crate::app::App;
use crate::app::attempt::AttemptState;
use crate::cluster::node::{NodeState, Presence};
use crate::container::{Container, Ending};
use crate::health::{Badness, Exit, Outcome, Standing, StandingChange};
use crate::keys::{HostKey, NodeKey, UserKey};
use crate::settings::HealthMode;

/// How long ago a success still shows that a host works.
const RECENT: Duration = Duration::from_secs(3600);
/// A host that fails everything frees its room at once, and would draw every waiting AM before the
/// first has shown that it runs elsewhere. So it rests this long for each failure in a row.
const REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(30);
const NEVER_STARTED: &str = "containers never start there: the node refused them, or AMs cannot \
                             reach it; check its clock, its port and its log";

impl Core {
    /// What a container's end says of its host.
    pub(crate) fn outcome_of(&self, id: ContainerId, held: &Container, ending: &Ending) -> Outcome {
        let attempt = self.apps.get(&id.app()).and_then(|app| app.attempt_state());
        let status = match ending {
            Ending::Exited(status, _) => *status,
            // They may have hung all along, and their credit would cancel the attempt's failure.
            Ending::AttemptEnded if attempt == Some(AttemptState::Failed) => {
                return Outcome::NoEvidence;
            }
            Ending::Released | Ending::AttemptEnded => ExitStatus::KILLED_BY_RESOURCE_MANAGER,
            Ending::NodeLost | Ending::Unused => return Outcome::NoEvidence,
        };
        match Outcome::of(status, self.seen_alive_for(id, held)) {
            Outcome::Failure if held.died_of_signal(status) => Outcome::NoEvidence,
            outcome => outcome,
        }
    }

    /// Until its node was last heard from and, for an AM, until its own last call.
    fn seen_alive_for(&self, id: ContainerId, held: &Container) -> Duration {
        let node_heard = self.cluster[held.node].last_heard;
        let master = self.apps.get(&id.app()).map(Box::as_ref).filter(|_| held.is_master);
        let heard = |app: &App| node_heard.min(app.work.session.last_heard);
        held.ran_for(master.map_or(node_heard, heard))
    }

    /// A silent node explains it, and says nothing of the host.
    pub(crate) fn note_unstarted(&mut self, id: AppId, grant: &Container, delivered: Time) {
        let node = &self.cluster[grant.node];
        if let Some(app) = self.apps.get_mut(&id).filter(|_| node.presence == Presence::Here) {
            app.work.unstarted.give_up(node.host, grant.shape.ask.priority, delivered);
        }
    }

    /// Call when a node first reports a container. That clears its own host, and shows that the
    /// grants which it replaces were wanted.
    pub(crate) fn note_start(&mut self, id: AppId, node: NodeKey, granted: Time, now: Time) {
        let host = self.cluster[node].host;
        self.cluster.hosts[host].misses.clear(now);
        let Some(unstarted) = self.apps.get_mut(&id).map(|app| &mut app.work.unstarted) else {
            return;
        };
        let opinion_changed = unstarted.clear(host);
        for suspicion in unstarted.take_confirmed(granted) {
            self.cluster.hosts[suspicion.host].misses.add(id, suspicion.delivered);
        }
        if opinion_changed {
            self.wake_app(id);
        }
    }

    /// Call once a heartbeat's containers have been taken.
    pub(crate) fn charge_misses(&mut self, host: HostKey, now: Time) {
        for app in self.cluster.hosts[host].misses.take_telling() {
            // The scores have closed the record of one that has ended.
            if self.live_apps.contains(&app) {
                self.record(app, host, Outcome::Failure, NEVER_STARTED, now);
            }
        }
    }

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
        self.touch_host(host);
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
            let passed = container.filter(|&id| {
                let held = self.containers.get(&id);
                held.is_some_and(|held| self.seen_alive_for(id, held) >= Outcome::LONG_RUN)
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
