//! Takes in containers' ends, and decides which of them are evidence.

use raddle_types::{HostKey, Time};

use super::records::AppKey;
use super::{Exit, Fault, Health, Outcome, Reason, Scope};

/// An application that fails on this many working hosts at once is itself at fault.
const HOSTS_FOR_APP_WAVE: usize = 3;
const FEW_DOUBTED: usize = 16;

impl Health {
    /// Takes in one container's end, or one AM that could not be launched or never registered.
    pub fn record(&mut self, now: Time, exit: Exit<'_>) {
        self.now = self.now.max(now);
        if exit.outcome == Outcome::NoEvidence {
            return;
        }
        self.know(exit.host);
        let app = self.records.key(exit.app, exit.work);
        self.changed_users.insert(exit.work.user);
        self.hosts[exit.host.index()].age_evidence(self.now, &self.settings);
        match self.compare_with_peers(app, exit) {
            Outcome::Success | Outcome::Stopped => self.on_success(app, exit),
            outcome @ Outcome::Failure(_) => self.on_failure(app, Exit { outcome, ..exit }),
            Outcome::NoEvidence => {}
        }
        for host in self.records.hosts_to_judge_again(app) {
            self.judge(host, Reason::Reweighed);
        }
    }

    /// Takes in a host's `share` of a failure that is known only now that the application has
    /// succeeded without that host. The failure came some time after `since`.
    pub fn record_proven(&mut self, now: Time, exit: Exit<'_>, share: f32, since: Time) {
        self.now = self.now.max(now);
        let was_outage = self.outage().is_some_and(|outage| outage.last_failure >= since);
        if was_outage || !exit.outcome.is_failure() {
            return;
        }
        self.know(exit.host);
        let app = self.records.key(exit.app, exit.work);
        self.changed_users.insert(exit.work.user);
        let state = &mut self.hosts[exit.host.index()];
        state.age_evidence(self.now, &self.settings);
        // A share is too little to put into the failure rates, as is a host that is known to be bad.
        let is_own = share > 0.5 && !self.doubted.contains(exit.host.index());
        self.records.add_failure(app, exit.host, is_own);
        let credible =
            state.evidence.add_failure(self.now, app, exit, share, is_own, &mut self.records);
        state.evidence.prove(app);
        if credible {
            self.fail_trials(exit);
        }
        self.judge(exit.host, Reason::Failures);
    }

    /// Returns what the exit counts as. One that outlasted its peers and was then stopped is never
    /// a success, and it is a failure once the host is known for that.
    fn compare_with_peers(&mut self, app: AppKey, exit: Exit<'_>) -> Outcome {
        let was_stopped = exit.outcome == Outcome::Stopped;
        let run = exit.run.filter(|_| exit.outcome.is_success());
        let peers = &mut self.records.app_mut(app).peers;
        let Some(comparison) = run.and_then(|run| peers.compare(run, was_stopped)) else {
            return exit.outcome;
        };
        let lag = &mut self.hosts[exit.host.index()].evidence.lag;
        let before = lag.fault;
        lag.add(exit.app, comparison, was_stopped);
        let fault = lag.fault;
        if fault != before {
            self.judge(exit.host, if fault.is_some() { Reason::Lags } else { Reason::Successes });
        }
        match (was_stopped, fault) {
            (false, _) => Outcome::Success,
            (true, Some(Fault::Hangs)) => Outcome::Failure(Fault::Hangs),
            (true, _) => Outcome::NoEvidence,
        }
    }

    fn on_success(&mut self, app: AppKey, exit: Exit<'_>) {
        let state = &mut self.hosts[exit.host.index()];
        if !state.evidence.is_failing {
            let wave = &mut self.records.app_mut(app).wave;
            if !wave.is_on() {
                self.outages.add_success();
            }
            wave.add_success();
        }
        let proven_on = self.records.add_success(app, exit.host);
        let grain = |time: Time| time.0 / super::SUCCESS_GRAIN;
        if state.evidence.last_success.is_none_or(|at| grain(at) != grain(self.now)) {
            self.changed_hosts.insert(exit.host);
        }
        state.evidence.add_success(self.now, app, &self.records);
        if !state.evidence.witnesses.is_empty() || self.troubled.contains(exit.host.index()) {
            self.pass_trials(exit);
            self.judge(exit.host, Reason::Successes);
        }
        for host in proven_on {
            self.hosts[host.index()].evidence.prove(app);
            self.judge(host, Reason::Failures);
        }
        self.end_rest(exit.host);
    }

    fn pass_trials(&mut self, Exit { host, work, .. }: Exit<'_>) {
        let state = &mut self.hosts[host.index()];
        let cleared = state.shared.pass_trial(self.now);
        if cleared {
            state.evidence.dismiss(host, &Scope::Everyone, &mut self.records);
        }
        for (scope, verdict) in &mut state.own {
            if cleared {
                verdict.acquit(self.now);
            } else if scope.covers(work) && verdict.pass_trial(self.now) {
                state.evidence.dismiss(host, scope, &mut self.records);
            }
        }
    }

    fn on_failure(&mut self, app: AppKey, exit: Exit<'_>) {
        let evidence = &mut self.hosts[exit.host.index()].evidence;
        evidence.failures_in_a_row = evidence.failures_in_a_row.saturating_add(1);
        let worked = !evidence.is_failing && evidence.last_success.is_some();
        let is_excused = self.is_part_of_wave(app, exit);
        let is_own = worked && !is_excused;
        self.records.add_failure(app, exit.host, is_own);
        if is_excused {
            return;
        }
        let evidence = &mut self.hosts[exit.host.index()].evidence;
        let rates_fell = evidence.own_up(app, &mut self.records);
        if evidence.add_failure(self.now, app, exit, 1.0, is_own, &mut self.records) {
            self.fail_trials(exit);
        }
        self.judge(exit.host, Reason::Failures);
        if self.hosts[exit.host.index()].evidence.failures_in_a_row > 1 {
            self.probe_on_suspicion(exit.host);
        }
        // In a small or young cluster, one failure less moves the weight of all the others.
        if rates_fell && self.doubted.count_ones(..) <= FEW_DOUBTED {
            for host in Vec::from_iter(self.doubted.ones()) {
                self.judge(host.into(), Reason::Reweighed);
            }
        }
    }

    fn fail_trials(&mut self, Exit { host, work, .. }: Exit<'_>) {
        let state = &mut self.hosts[host.index()];
        if state.shared.fail_trial(self.now, &self.settings) {
            state.evidence.revive(&Scope::Everyone, &self.records);
        }
        for (scope, verdict) in &mut state.own {
            if scope.covers(work) && verdict.fail_trial(self.now, &self.settings) {
                state.evidence.revive(scope, &self.records);
            }
        }
    }

    /// Adds a failure to its application's wave and to the cluster's. Returns whether either is on.
    fn is_part_of_wave(&mut self, app: AppKey, exit: Exit<'_>) -> bool {
        let (host, now) = (exit.host, self.now);
        let evidence = &mut self.hosts[host.index()].evidence;
        let wave = &mut self.records.app_mut(app).wave;
        let is_new = !evidence.is_failing;
        // A large job meets all the hosts that have never worked in its first seconds.
        let app_wave_begins = is_new
            && evidence.last_success.is_some()
            && wave.add_failure(host, HOSTS_FOR_APP_WAVE, now);
        let is_apps_own = wave.is_on();
        // One buggy job, however large, is no outage.
        if !is_apps_own {
            evidence.is_failing = true;
            if is_new && self.outages.add_failing_host(host, self.in_service, now) {
                let wave = self.outages.wave();
                self.excuse(wave.hosts().to_vec(), None, wave.since());
            }
        }
        if app_wave_begins {
            let wave = &self.records[app].wave;
            self.excuse(wave.hosts().to_vec(), Some(app), wave.since());
        }
        let wave = self.outages.wave();
        if (!is_apps_own || wave.is_on()) && (is_new || wave.hosts().contains(&host)) {
            let is_only_user = self.records.is_only_user(exit.work.user);
            self.outages.add_failure(exit.app, exit.work.user, is_only_user, now);
        }
        self.records[app].wave.is_on() || self.outages.wave().is_on()
    }

    /// Takes back the failures with which a wave began.
    fn excuse(&mut self, hosts: Vec<HostKey>, app: Option<AppKey>, since: Time) {
        for host in hosts {
            self.hosts[host.index()].evidence.excuse(host, app, since, &mut self.records);
            self.judge(host, Reason::Reweighed);
        }
    }
}
