//! Tells a sick host from a buggy job, across applications.
//!
//! A failure counts against a host only as far as that application succeeds elsewhere.
//! `docs/host-health.md` describes the model.

mod caps;
mod evidence;
mod explain;
mod forget;
mod outcome;
mod placement;
mod records;
mod settings;
mod standing;
mod stored;
#[cfg(test)]
mod tests;
mod trail;
mod verdict;
mod wording;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fixedbitset::FixedBitSet;
use raddle_types::{AppId, ContainerId, HostKey, PartitionKey, Time, UserKey};

use caps::Partition;
pub use evidence::Discount;
use evidence::{Evidence, Scope};
pub use explain::{Adjustment, Explanation, FaultFollowsApp, Next, Testimony, UserStanding};
pub use outcome::{Exit, Outcome};
pub use placement::Openings;
use records::{AppKey, Records};
pub use settings::{HealthMode, HealthSettings};
pub use standing::{Badness, Override, Reason, Standing, StandingChange};
pub use stored::{Names, ScoreRecord, UserRecord};
pub use trail::Mark;
use trail::Trail;
pub use verdict::THRESHOLDS;
use verdict::Verdict;

/// How often a host that is not healthy is judged again when nothing happens on it.
const REVIEW_INTERVAL: Duration = Duration::from_secs(600);
/// A sound host's latest success is stored once in this many milliseconds, not each time.
const SUCCESS_GRAIN: i64 = 600_000;
/// Changes kept for a caller that does not poll. The oldest give way.
const MAX_UNPOLLED_CHANGES: usize = 1 << 16;

/// The score and standing of every host.
///
/// Tell it where hosts serve ([`set_host`](Self::set_host)), how containers end
/// ([`record`](Self::record)), which applications are over ([`forget_app`](Self::forget_app)) and
/// the time ([`tick`](Self::tick), about once a second). After any of these, drain
/// [`poll_change`](Self::poll_change). [`Standing`] says what the scheduler owes each standing.
#[derive(Debug, Default)]
pub struct Health {
    settings: HealthSettings,
    /// The latest time seen, so that a clock stepping back undoes no decay.
    now: Time,
    hosts: Vec<Host>,
    partitions: Vec<Partition>,
    records: Records,
    troubled: FixedBitSet,
    reviews: BTreeSet<(Time, HostKey)>,
    changes: VecDeque<StandingChange>,
    /// The hosts on probation for anyone, each with the container that is now testing it.
    trials: BTreeMap<HostKey, Option<ContainerId>>,
    /// The hosts that AMs stay off for a few seconds, and until when.
    resting: BTreeMap<HostKey, Time>,
    openings: Openings,
    /// The hosts and users whose records have changed since they were last stored.
    changed_hosts: BTreeSet<HostKey>,
    changed_users: BTreeSet<UserKey>,
}

#[derive(Debug, Default)]
struct Host {
    partition: Option<PartitionKey>,
    overridden: Option<Override>,
    evidence: Evidence,
    /// What holds for everyone.
    shared: Verdict,
    /// What holds for single users, on their own evidence.
    own: Vec<(UserKey, Verdict)>,
    review_at: Option<Time>,
    trail: Trail,
}

impl Host {
    fn own(&self, user: UserKey) -> Option<&Verdict> {
        self.own.iter().find(|(owner, _)| *owner == user).map(|(_, verdict)| verdict)
    }

    fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        std::iter::once(&self.shared).chain(self.own.iter().map(|(_, verdict)| verdict))
    }

    /// The partition whose caps cover this host. An admin's quarantine is outside the caps.
    fn capped_in(&self) -> Option<PartitionKey> {
        self.partition.filter(|_| self.overridden != Some(Override::Quarantine))
    }

    fn mark(&mut self, at: Time) {
        self.trail.note(Mark { at, score: self.shared.score, standing: self.shared.in_force });
    }

    /// Evidence does not age while it keeps work away, because nothing could refresh it.
    fn age_evidence(&mut self, now: Time, settings: &HealthSettings) {
        let frozen = self.verdicts().any(|verdict| verdict.barred_until().is_some());
        self.evidence.age(now, (!frozen).then_some(settings.half_life));
    }
}

impl Health {
    pub fn new(settings: HealthSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Puts a host in service in a partition, or with `None` takes it out. A host out of service
    /// keeps its evidence and its standing, but counts toward no cap.
    pub fn set_host(&mut self, host: HostKey, partition: Option<PartitionKey>) {
        self.move_host(host, Reason::Caps, |state| state.partition = partition);
    }

    /// Takes in one container's end, or one AM that could not be launched or never registered.
    pub fn record(&mut self, now: Time, exit: Exit<'_>) {
        self.now = self.now.max(now);
        if exit.outcome == Outcome::NoEvidence {
            return;
        }
        self.know(exit.host);
        let app = self.records.key(exit.app, exit.user);
        self.changed_users.insert(exit.user);
        self.hosts[exit.host.index()].age_evidence(self.now, &self.settings);
        if exit.outcome == Outcome::Success {
            self.on_success(app, exit);
            self.end_rest(exit.host);
        } else {
            self.on_failure(app, exit);
        }
        for host in self.records.hosts_to_judge_again(app) {
            self.judge(host, Reason::Reweighed);
        }
    }

    /// Ends an application; call it after recording its last exit. Its testimony stays for as long
    /// as some host holds it. An exit recorded afterwards needs another call.
    pub fn forget_app(&mut self, app: AppId) {
        self.records.forget(app);
    }

    /// Lets evidence fade, starts probations, and gives capped places to the worst hosts.
    pub fn tick(&mut self, now: Time) {
        self.now = self.now.max(now);
        while let Some(&(due, host)) = self.reviews.first()
            && due <= self.now
        {
            self.reviews.pop_first();
            self.hosts[host.index()].review_at = None;
            self.judge(host, Reason::Faded);
        }
        self.rank_stale_partitions();
        self.end_due_rests(now);
    }

    /// The next change of standing, for everyone or for one user, oldest first.
    pub fn poll_change(&mut self) -> Option<StandingChange> {
        self.changes.pop_front()
    }

    /// The standing that holds for everyone, after caps and overrides.
    pub fn standing(&self, host: HostKey) -> Standing {
        self.hosts.get(host.index()).map_or(Standing::Healthy, |state| state.shared.in_force)
    }

    /// The worse of [`standing`](Self::standing) and what this user's own evidence says.
    pub fn standing_for(&self, host: HostKey, user: UserKey) -> Standing {
        self.badness(host, user).standing
    }

    /// Every host that is worse than healthy for someone. It may be shorter than the host table.
    pub fn troubled(&self) -> &FixedBitSet {
        &self.troubled
    }

    /// What the evidence says of a host for this user's work, whatever the mode.
    fn badness(&self, host: HostKey, user: UserKey) -> Badness {
        let Some(state) = self.hosts.get(host.index()) else { return Badness::default() };
        if state.overridden == Some(Override::Trust) {
            return Badness::default();
        }
        let own = state.own(user).unwrap_or(&state.shared);
        Badness {
            standing: state.shared.in_force.max(own.in_force),
            quarantined_by_admin: state.overridden == Some(Override::Quarantine),
            points: state.shared.score.max(own.score) as u32,
            failures_in_a_row: state.evidence.failures_in_a_row,
        }
    }

    fn is_on_probation_for_anyone(&self, host: HostKey) -> bool {
        let mut verdicts = self.hosts.get(host.index()).into_iter().flat_map(Host::verdicts);
        verdicts.any(|verdict| verdict.in_force == Standing::Probation)
    }

    /// Since its last success. Unlike a standing, this takes no account of whose fault they were.
    pub fn failures_in_a_row(&self, host: HostKey) -> u32 {
        let untrusted =
            self.hosts.get(host.index()).filter(|state| state.overridden != Some(Override::Trust));
        untrusted.map_or(0, |state| state.evidence.failures_in_a_row)
    }

    /// Oldest first. Before the first mark the host was healthy, with no score.
    pub fn trail(&self, host: HostKey) -> &[Mark] {
        self.hosts.get(host.index()).map_or(&[], |state| state.trail.marks())
    }

    pub fn last_success(&self, host: HostKey) -> Option<Time> {
        self.hosts.get(host.index())?.evidence.last_success
    }

    /// Trusts or quarantines a host whatever its evidence, or with `None` lifts the override.
    pub fn set_override(&mut self, host: HostKey, overridden: Option<Override>) {
        self.move_host(host, Reason::Admin, |state| state.overridden = overridden);
        self.end_rest(host);
        self.openings.anywhere = true;
    }

    /// Forgets a host's evidence, its relapses and any override: the admin has repaired it.
    pub fn clear(&mut self, host: HostKey) {
        self.know(host);
        let state = &mut self.hosts[host.index()];
        state.evidence.dismiss(host, Scope::Everyone, &mut self.records);
        state.shared.reset();
        state.own.iter_mut().for_each(|(_, verdict)| verdict.reset());
        self.set_override(host, None);
        self.hosts[host.index()].mark(self.now);
    }

    fn know(&mut self, host: HostKey) {
        if host.index() >= self.hosts.len() {
            self.hosts.resize_with(host.index() + 1, Host::default);
            self.troubled.grow(host.index() + 1);
        }
    }

    fn on_success(&mut self, app: AppKey, exit: Exit<'_>) {
        let proven_on = self.records.add_success(app, exit.host);
        let state = &mut self.hosts[exit.host.index()];
        let had_witnesses = !state.evidence.witnesses.is_empty();
        if state
            .evidence
            .last_success
            .is_none_or(|at| at.0 / SUCCESS_GRAIN != self.now.0 / SUCCESS_GRAIN)
        {
            self.changed_hosts.insert(exit.host);
        }
        state.evidence.add_success(self.now, app, exit.user);
        if had_witnesses || self.troubled.contains(exit.host.index()) {
            let cleared = state.shared.pass_trial(self.now);
            for (user, verdict) in &mut state.own {
                if cleared {
                    verdict.acquit(self.now);
                } else if *user == exit.user && verdict.pass_trial(self.now) {
                    state.evidence.dismiss(exit.host, Scope::User(*user), &mut self.records);
                }
            }
            if cleared {
                state.evidence.dismiss(exit.host, Scope::Everyone, &mut self.records);
            }
            self.judge(exit.host, Reason::Successes);
        }
        for host in proven_on {
            self.hosts[host.index()].evidence.prove(app);
            self.judge(host, Reason::Failures);
        }
    }

    fn on_failure(&mut self, app: AppKey, exit: Exit<'_>) {
        let state = &mut self.hosts[exit.host.index()];
        let credible = state.evidence.add_failure(self.now, app, exit, &mut self.records);
        if credible {
            if state.shared.fail_trial(self.now, &self.settings) {
                state.evidence.revive(Scope::Everyone);
            }
            for (user, verdict) in &mut state.own {
                if *user == exit.user && verdict.fail_trial(self.now, &self.settings) {
                    state.evidence.revive(Scope::User(*user));
                }
            }
        }
        self.judge(exit.host, Reason::Failures);
    }

    /// Weighs a host's evidence afresh and puts the resulting standings in force.
    fn judge(&mut self, host: HostKey, reason: Reason) {
        self.changed_hosts.insert(host);
        let (now, settings) = (self.now, &self.settings);
        let state = &mut self.hosts[host.index()];
        state.age_evidence(now, settings);
        state.evidence.drop_faded(host, &mut self.records);
        let scores = state.evidence.scores(&self.records);
        state.shared.update(scores.shared, now, settings);
        for (user, score) in scores.own() {
            if score.is_suspicious() && state.own(user).is_none() {
                state.own.push((user, Verdict::default()));
            }
        }
        for (user, verdict) in &mut state.own {
            verdict.update(scores.of(*user), now, settings);
        }
        self.enforce(host, reason);
        self.hosts[host.index()].mark(now);
        self.schedule_review(host);
    }

    fn schedule_review(&mut self, host: HostKey) {
        let state = &mut self.hosts[host.index()];
        state.own.retain(|(_, verdict)| !verdict.is_blank(self.now));
        if state.own.is_empty() && state.shared.score < 1.0 && state.shared.is_blank(self.now) {
            return;
        }
        let ends = state.verdicts().filter_map(Verdict::barred_until);
        let due = ends.fold(self.now + REVIEW_INTERVAL, Time::min);
        if due > self.now && state.review_at.is_none_or(|planned| due < planned) {
            if let Some(planned) = state.review_at.replace(due) {
                self.reviews.remove(&(planned, host));
            }
            self.reviews.insert((due, host));
        }
    }

    fn announce(&mut self, change: StandingChange) {
        self.openings.anywhere = true;
        if change.to == Standing::Probation {
            self.trials.entry(change.host).or_default();
        }
        if self.changes.len() == MAX_UNPOLLED_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
    }
}
