//! How containers, attempts and applications begin and end.

use raddle_types::{AppId, ContainerId, ExitStatus, Time, text};

use crate::app::attempt::{Attempt, AttemptState, Cause, Failure, LaunchFault, Master};
use crate::app::{AppState, End, FinalStatus, Session, Told, Work};
use crate::container::{Completion, Container, Ending, Grant, Stage};
use crate::health::Outcome;
use crate::keys::NodeKey;
use crate::schedule::search::{Pick, Search};
use crate::stored::Entry;
use crate::{Core, Effect, Launch, Settings, explain};

/// Past this, attempts that no longer count against the limit are dropped, oldest first.
const ATTEMPTS_KEPT: usize = 100;
/// Of a node's diagnostics for a failed AM. Hadoop's hold the last 4 KB of two log files.
const DETAIL_KEPT: usize = 16 << 10;

impl Core {
    pub(crate) fn start_attempt(&mut self, id: AppId, now: Time) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let number = app.attempts.last().map_or(1, |last| last.id.number.saturating_add(1));
        if app.attempts.len() >= ATTEMPTS_KEPT
            && let Some(stale) = app.attempts.iter().position(|a| !app.counts_against_limit(a, now))
        {
            app.attempts.remove(stale);
        }
        let unmanaged = app.is_unmanaged();
        app.attempts.push(Attempt {
            id: id.attempt(number),
            state: if unmanaged { AttemptState::Launched } else { AttemptState::Waiting },
            started: now,
            ended: None,
            master: None,
            registration: None,
            progress: 0.0,
            failure: None,
        });
        app.work.session = Session { last_heard: now, ..Session::default() };
        self.journal.touch(Entry::App(id));
        self.effects.push_back(Effect::AttemptStarted(id.attempt(number)));
        if unmanaged {
            app.launched = Some(now);
        }
        self.ask_for_master(id, now);
    }

    pub(crate) fn launch_master(&mut self, id: ContainerId, pick: Pick, waited: bool, now: Time) {
        let reason = self.placement_reason(id.app(), pick, waited, now);
        let Some(app) = self.apps.get_mut(&id.app()) else { return };
        app.work.asks.clear();
        app.work.session.last_heard = now;
        if let Some(attempt) = app.live_attempt() {
            attempt.state = AttemptState::Launching;
            let host = self.cluster[pick.node].id.host.clone();
            attempt.master =
                Some(Master { container: id, host, node: pick.node, reason, credited: false });
        }
        self.journal.touch(Entry::App(id.app()));
        self.launch(id);
    }

    pub(crate) fn launch(&mut self, id: ContainerId) {
        let (Some(grant), Some(app)) = (self.grant_of(id, true), self.apps.get(&id.app())) else {
            return;
        };
        let line = format!("{} starts its AM on {}", id.attempt, grant.node);
        self.launch_once_stored(Launch {
            address: self.last_address(&grant.node),
            grant,
            user: app.submission.owner.user.clone(),
            submitted: app.submitted,
            context: app.submission.launch.clone(),
            log_aggregation: app.submission.log_aggregation.clone(),
        });
        self.info(line);
    }

    pub(crate) fn grant_of(&self, id: ContainerId, needs_node_token: bool) -> Option<Grant> {
        let Container { shape, created, node, .. } = self.containers.get(&id)?.clone();
        let node = &self.cluster[node];
        let label = self.cluster.partitions[node.partition].label.clone();
        let (node, http_port) = (node.id.clone(), node.http_port);
        let tags = self.tags.of(id);
        Some(Grant { id, node, http_port, label, shape, created, tags, needs_node_token })
    }

    /// The answer to [`Effect::Launch`].
    pub fn on_launch_result(
        &mut self,
        container: ContainerId,
        result: Result<(), (LaunchFault, String)>,
        now: Time,
    ) {
        let Some(app) = self.apps.get_mut(&container.app()) else { return };
        // The AM may already have registered or exited, or been killed.
        let Some(attempt) = (app.live_attempt()).filter(|attempt| {
            attempt.id == container.attempt && attempt.state == AttemptState::Launching
        }) else {
            return;
        };
        match result {
            Ok(()) => {
                attempt.state = AttemptState::Launched;
                app.launched.get_or_insert(now);
                app.work.session.last_heard = now;
                self.journal.touch(Entry::App(container.app()));
            }
            Err((fault, detail)) => {
                self.fail_attempt(container.app(), Cause::NotLaunched(fault), &detail, now);
            }
        }
    }

    pub(crate) fn add_container(&mut self, id: ContainerId, container: Container, now: Time) {
        let Some(app) = self.apps.get_mut(&id.app()) else { return };
        let (node, size) = (container.node, container.shape.size);
        app.work.containers.insert(id);
        app.usage.hold(app.usage.held + size, now);
        self.queues.charge(app.queue, self.cluster[node].partition, app.user, size);
        app.usage.containers += 1;
        self.queues[app.queue].tally.allocated += 1;
        self.enter_container(id, &container, true);
        self.cluster.occupy(node, id, size);
        self.containers.insert(id, container);
    }

    /// Takes a container off the books, and tells nobody.
    pub(crate) fn remove_container(&mut self, id: ContainerId, now: Time) -> Option<Container> {
        let container = self.containers.swap_remove(&id)?;
        let node = &mut self.cluster[container.node];
        node.running -= usize::from(matches!(container.stage, Stage::Running(_)));
        if let Some(trial) = self.trials.get_mut(&node.host).filter(|trial| **trial == Some(id)) {
            *trial = None;
            self.lines.wake_all = true;
        }
        let partition = node.partition;
        self.untag(id);
        self.cluster.vacate(container.node, id, container.shape.size);
        self.offer_room(container.node);
        if let Some(app) = self.apps.get_mut(&id.app()) {
            app.work.containers.remove(id);
            if id.epoch() != self.epoch {
                app.work.settled.insert(id);
            }
            app.usage.hold(app.usage.held - container.shape.size, now);
            self.queues.discharge(app.queue, partition, app.user, container.shape.size);
            self.queues[app.queue].tally.released += 1;
        }
        self.enter_container(id, &container, false);
        self.on_usage_changed(id.app());
        Some(container)
    }

    pub(crate) fn end_container(&mut self, id: ContainerId, ending: Ending, now: Time) {
        let Some(container) = self.remove_container(id, now) else { return };
        if let Stage::Granted(_) = container.stage {
            return self.refund(id.app(), &container);
        }
        let exited = matches!(ending, Ending::Exited(..));
        let outcome = self.outcome_of(id, &container, &ending);
        if let (Ending::Released | Ending::Unused, Stage::Delivered(at)) =
            (&ending, container.stage)
        {
            self.note_unstarted(id.app(), &container, at);
        }
        let completion = ending.completion(id);
        // One that its AM released unused has no logs.
        let was_used =
            exited || container.is_master || matches!(container.stage, Stage::Running(_));
        if was_used && let Some(app) = self.apps.get_mut(&id.app()) {
            app.past.add(&container, &completion, now);
        }
        let node = &mut self.cluster[container.node];
        match (exited, container.is_master) {
            (false, _) if node.state.is_active() => node.orders.kill.push(id),
            (false, _) => {}
            (true, true) => node.orders.forget.push(id),
            (true, false) => drop(node.unacknowledged.insert(id)),
        }
        if container.is_master {
            self.on_master_gone(&container, &completion, outcome, now);
        } else {
            self.on_task_gone(container.node, completion, outcome, now);
        }
    }

    /// Gives a grant that its AM never saw back to the ask it came from.
    pub(crate) fn refund(&mut self, id: AppId, container: &Container) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let node = &self.cluster[container.node];
        if let (Stage::Granted(level), Some(ask)) =
            (container.stage, app.work.asks.get_mut(&container.shape.ask))
        {
            ask.refund(level, &node.id.host, &self.cluster.racks[node.rack].name);
            self.wake(id, container.shape.ask);
        }
    }

    fn on_task_gone(&mut self, node: NodeKey, completion: Completion, outcome: Outcome, now: Time) {
        let (id, host) = (completion.id.app(), self.cluster[node].host);
        let cause = match outcome {
            Outcome::Failure => {
                explain::gist(Cause::Exited(completion.status), &completion.diagnostics)
            }
            Outcome::Success | Outcome::NoEvidence => String::new(),
        };
        self.record(id, host, outcome, &cause, now);
        let Some(app) = self.apps.get_mut(&id) else { return };
        if completion.status != ExitStatus::SUCCESS && self.cluster[node].state.is_active() {
            app.work.add_setback(node);
        }
        app.work.completions.push((Some(node), completion));
        let opinion_changed = match outcome {
            Outcome::Failure => {
                app.work.troubles.task_failed(host, now);
                true
            }
            Outcome::Success => app.work.troubles.task_succeeded(host),
            Outcome::NoEvidence => false,
        };
        if opinion_changed {
            self.journal.touch(Entry::App(id));
            self.wake_app(id);
        }
    }

    fn on_master_gone(&mut self, gone: &Container, exit: &Completion, outcome: Outcome, now: Time) {
        let (id, host) = (exit.id.app(), self.cluster[gone.node].host);
        let Some(app) = self.apps.get_mut(&id) else { return };
        let cause = Cause::Exited(exit.status);
        let after_signal = gone.died_of_signal(exit.status) && cause.outcome() == Outcome::Failure;
        let succeeded = app.final_status() == FinalStatus::Succeeded;
        let gave_up = app.work.troubles.tasks_fail_away_from(host, now);
        let master = app.attempts.last().and_then(|attempt| attempt.master.as_ref());
        let credited = master.is_some_and(|master| master.credited);
        match app.live_attempt().map(|attempt| attempt.state) {
            Some(AttemptState::Finishing) => {
                // Having unregistered, the AM's word counts for more than its exit code.
                let outcome = match outcome {
                    _ if succeeded && credited => Outcome::NoEvidence,
                    _ if succeeded => Outcome::Success,
                    Outcome::Failure if gave_up => Outcome::NoEvidence,
                    outcome => outcome,
                };
                self.record(id, host, outcome, &explain::gist(cause, &exit.diagnostics), now);
                self.close(id, AttemptState::Finished, now);
            }
            Some(_) => self.end_in_failure(id, cause, after_signal, &exit.diagnostics, now),
            None => self.record(id, host, outcome, "", now),
        }
    }

    /// Ends the current attempt, then starts another or fails the application.
    pub(crate) fn fail_attempt(&mut self, id: AppId, cause: Cause, detail: &str, now: Time) {
        self.end_in_failure(id, cause, false, detail, now);
    }

    fn end_in_failure(
        &mut self,
        id: AppId,
        cause: Cause,
        after_signal: bool,
        detail: &str,
        now: Time,
    ) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let Some(attempt) = app.live_attempt() else { return };
        let (attempt_id, registered) = (attempt.id, attempt.registration.is_some());
        let node = attempt.master.as_ref().map(|master| master.node);
        let host = node.map(|node| self.cluster[node].host);
        let after_task_failures = registered
            && host.is_some_and(|host| app.work.troubles.tasks_fail_away_from(host, now));
        // A dead node gets no more work anyway, and its host may be sound by the time it is back.
        let node_died =
            cause.is_lack_of_answer() && node.is_some_and(|node| self.check_silence(node, now));
        let Some(app) = self.apps.get_mut(&id) else { return };
        if let Some(host) = host.filter(|_| cause.could_be_the_host() && !after_signal) {
            let is_excused = after_task_failures || node_died;
            app.work.troubles.master_failed(host, is_excused);
            if !is_excused {
                self.record(id, host, cause.outcome(), &explain::gist(cause, detail), now);
                if cause.outcome() == Outcome::Failure {
                    self.consider_rest(host, now);
                }
            }
        }

        let free_launch = cause.never_ran() && self.deserves_free_launch(id, node_died, now);
        let Some(app) = self.apps.get_mut(&id) else { return };
        app.free_launches_used += u32::from(free_launch);
        // Hadoop takes a limit of one attempt to mean that the AM must never run twice.
        let uses_attempt = !free_launch && (app.max_attempts == 1 || !cause.is_free_in_hadoop());
        let detail = explain::abridge(detail, DETAIL_KEPT);
        let summary = text::head(&explain::gist(cause, &detail), 300).to_owned();
        if let Some(attempt) = app.live_attempt() {
            attempt.failure =
                Some(Failure { cause, detail, uses_attempt, after_task_failures, after_signal });
        }
        let retries = !app.is_unmanaged() && app.attempts_used(now) < app.max_attempts;
        let keep_containers = retries && app.submission.keep_containers;
        let place =
            host.map_or(String::new(), |host| format!(" on {}", self.cluster.hosts[host].name));
        self.warn(format!("{attempt_id} failed{place}: {summary}"));

        if retries {
            self.end_attempt(id, AttemptState::Failed, keep_containers, now);
            if let Some(app) = self.apps.get_mut(&id) {
                // Retries that use no attempt have no limit, even with avoidance off.
                app.work.setbacks = node.filter(|_| !uses_attempt).into_iter().collect();
            }
            self.start_attempt(id, now);
        } else {
            let diagnostics = self.failure_headline(id);
            self.conclude(id, AppState::Failed, FinalStatus::Failed, diagnostics, now);
            self.close(id, AttemptState::Failed, now);
        }
    }

    /// Only if there is a host left to try: the same one would just fail the same way. A node that
    /// died is not tried again before it is back.
    fn deserves_free_launch(&self, id: AppId, node_died: bool, now: Time) -> bool {
        let Some(app) = self.apps.get(&id) else { return false };
        let Some(ask) = app.master_ask(now) else { return false };
        let untried = |host| app.work.troubles.on(host, now).master_failures == 0;
        let has_untried = || {
            Search::for_master(self, app, &ask, now).has_alternative(|_, node| untried(node.host))
        };
        app.free_launches_used < self.settings.free_launches
            && (node_died || (app.avoidance.enabled && has_untried()))
    }

    /// Settles what clients will be told. The first word stands.
    pub(crate) fn conclude(
        &mut self,
        id: AppId,
        state: AppState,
        status: FinalStatus,
        diagnostics: String,
        now: Time,
    ) {
        if let Some(app) = self.apps.get_mut(&id) {
            app.end.get_or_insert(End { at: now, state, status, diagnostics });
            self.journal.touch(Entry::App(id));
        }
    }

    pub(crate) fn kill(&mut self, id: AppId, why: String, now: Time) {
        if self.apps.get(&id).is_some_and(|app| app.end.is_none()) {
            self.conclude(id, AppState::Killed, FinalStatus::Killed, why, now);
            self.close(id, AttemptState::Killed, now);
        }
    }

    /// Frees all that the current attempt holds.
    fn end_attempt(&mut self, id: AppId, state: AttemptState, keep_containers: bool, now: Time) {
        self.drop_asks(id);
        let Some(app) = self.apps.get_mut(&id) else { return };
        let Some(attempt) = app.live_attempt() else { return };
        let reachable =
            !matches!(&attempt.failure, Some(Failure { cause, .. }) if cause.never_ran());
        (attempt.state, attempt.ended) = (state, Some(now));
        if attempt.registration.is_some() {
            attempt.progress = 1.0;
        }
        self.effects.push_back(Effect::AttemptEnded(attempt.id));
        app.work.undelivered.clear();

        let user = app.submission.owner.user.clone();
        for container_id in app.work.containers.clone().iter() {
            let Some(container) = self.containers.get(&container_id) else { continue };
            if container.is_master && reachable {
                let node = self.cluster[container.node].id.clone();
                let (address, user) = (self.last_address(&node), user.clone());
                let container = container_id;
                self.effects.push_back(Effect::StopMaster { container, node, address, user });
            }
            let is_running_task =
                !container.is_master && matches!(container.stage, Stage::Running(_));
            if !(keep_containers && is_running_task) {
                self.end_container(container_id, Ending::AttemptEnded, now);
            }
        }

        let Some(work) = self.apps.get_mut(&id).map(|app| &mut app.work) else { return };
        work.repeat_last_completions();
        if !keep_containers {
            work.blacklist.clear();
            work.tell_completions();
            let completions = std::mem::take(&mut work.unacknowledged);
            self.acknowledge(&completions);
        }
    }

    /// Lets nodes forget completions that no AM needs any more.
    pub(crate) fn acknowledge(&mut self, completions: &Told) {
        for (node, id) in completions.on_nodes() {
            let node = &mut self.cluster[node];
            if node.unacknowledged.remove(&id) {
                node.orders.forget.push(id);
            }
        }
    }

    /// Ends a concluded application's last attempt, and leaves only its record.
    pub(crate) fn close(&mut self, id: AppId, attempt_state: AttemptState, now: Time) {
        self.end_attempt(id, attempt_state, false, now);
        self.health.forget_app(id);
        if self.live_apps.remove(&id) {
            self.leave_queue(id);
        }
        let Some(app) = self.apps.get_mut(&id) else { return };
        let tally = &mut self.queues[app.queue].tally;
        match app.state() {
            _ if app.attempts.is_empty() => {}
            AppState::Failed => tally.failed += 1,
            AppState::Killed => tally.killed += 1,
            AppState::Accepted | AppState::Running | AppState::Finished => tally.finished += 1,
        }
        app.work = Work::default();
        app.submission.launch = [].into();
        for key in app.logs.nodes() {
            let node = &mut self.cluster[key];
            if node.apps.remove(id) {
                node.orders.clean_up.push(id);
            }
        }
        let line = format!("{id} ended: {:?}, final status {:?}", app.state(), app.final_status());
        self.info(line);

        self.enter_end(id, now);
        self.ended_apps.push_back(id);
        self.journal.touch(Entry::App(id));
        self.journal.touch(Entry::DropLaunch(id));
        self.prune();
    }

    /// Forgets the oldest ended applications, in the store and then in memory.
    pub(crate) fn prune(&mut self) {
        let Settings { max_finished_apps, max_stored_apps, .. } = self.settings;
        for &id in self.ended_apps.iter().rev().skip(max_stored_apps.min(max_finished_apps)) {
            match self.apps.get_mut(&id) {
                Some(app) if !app.pruned_from_store => app.pruned_from_store = true,
                _ => break,
            }
            self.journal.touch(Entry::App(id));
        }
        let excess = self.ended_apps.len().saturating_sub(max_finished_apps);
        for oldest in self.ended_apps.drain(..excess) {
            self.apps.remove(&oldest);
        }
    }
}
