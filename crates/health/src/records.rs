//! How each application and user does across the cluster: the baseline for their failures.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use raddle_types::{AppId, HostKey, UserKey};
use rustc_hash::FxHashMap;

use super::Work;
use super::pace::Peers;
use super::wave::Wave;

/// No application is believed to fail less often than this.
const MIN_FAILURE_RATE: f32 = 0.001;
/// A user's failure rate stands in for this many exits of each of their applications.
const USER_PRIOR_EXITS: f32 = 30.0;
/// The cluster's failure rate stands in for this many exits of each user.
const CLUSTER_PRIOR_EXITS: f32 = 100.0;
/// Counts of exits are halved at this many, so that they follow a change of habits.
const MEMORY_EXITS: f32 = 2000.0;
/// For how many application types it is known whether more than one user runs them.
const TYPES_KEPT: usize = 64;
/// How many hosts an application's record names, for its successes and for its failures.
const NAMED_HOSTS: usize = 16;
/// An application's testimony is weighed again when its weight has moved by this many points.
const NOTABLE_SHIFT: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AppKey(u32);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub successes: u32,
    pub failures: u32,
    /// The failures on hosts that worked until then, which make up the failure rate.
    pub own_failures: u32,
}

impl Tally {
    pub fn add_failure(&mut self, is_own: bool) {
        self.failures = self.failures.saturating_add(1);
        self.own_failures = self.own_failures.saturating_add(u32::from(is_own));
    }

    pub fn without(self, part: Self) -> Self {
        Self {
            successes: self.successes.saturating_sub(part.successes),
            failures: self.failures.saturating_sub(part.failures),
            own_failures: self.own_failures.saturating_sub(part.own_failures),
        }
    }
}

#[derive(Debug)]
pub(super) struct AppRecord {
    pub id: AppId,
    pub user: UserKey,
    pub app_type: Arc<str>,
    pub tally: Tally,
    /// While it is on, the application fails on too many hosts to say anything of one.
    pub wave: Wave,
    pub peers: Peers,
    /// The first hosts it failed on.
    pub failed_on: Vec<HostKey>,
    /// The first hosts it succeeded on, and how often.
    succeeded_on: Vec<(HostKey, u32)>,
    /// The hosts that hold its testimony.
    witness_on: BTreeSet<HostKey>,
    /// Those of them where it has failed since its last success elsewhere.
    unproven_on: BTreeSet<HostKey>,
    /// Its tally and weight when those hosts were last judged.
    judged_at: (Tally, f32),
    ended: bool,
}

impl AppRecord {
    fn is_unused(&self) -> bool {
        self.ended && self.witness_on.is_empty()
    }

    pub fn work(&self) -> Work<'_> {
        Work { user: self.user, app_type: &self.app_type }
    }

    pub fn successes_on(&self, host: HostKey) -> u32 {
        self.succeeded_on.iter().find(|(named, _)| *named == host).map_or(0, |(_, count)| *count)
    }
}

/// Recent exits, and the failures among them.
#[derive(Clone, Copy, Debug, Default)]
struct Habits {
    exits: f32,
    failures: f32,
}

impl Habits {
    fn add(&mut self, failed: bool) {
        self.exits += 1.0;
        self.failures += f32::from(failed);
        if self.exits >= MEMORY_EXITS {
            (self.exits, self.failures) = (self.exits / 2.0, self.failures / 2.0);
        }
    }

    /// The failure rate without `left_out` failures, starting from `exits` exits at the `prior` rate.
    fn rate(self, left_out: u32, prior: f32, exits: f32) -> f32 {
        ((self.failures - left_out as f32).max(0.0) + prior * exits) / (self.exits + exits)
    }
}

/// Holds running applications, and ended ones while some host holds their testimony.
#[derive(Debug, Default)]
pub(super) struct Records {
    running: FxHashMap<AppId, AppKey>,
    apps: Vec<AppRecord>,
    vacant: Vec<AppKey>,
    users: Vec<Habits>,
    /// While a user's is on, that user's applications fail on too many hosts to say anything of one.
    user_waves: FxHashMap<UserKey, Wave>,
    cluster: Habits,
    /// The one user who runs each application type, or `None` if there are several.
    type_users: FxHashMap<Box<str>, Option<UserKey>>,
}

impl Index<AppKey> for Records {
    type Output = AppRecord;

    fn index(&self, key: AppKey) -> &AppRecord {
        &self.apps[key.0 as usize]
    }
}

impl Records {
    pub fn running(&self, id: AppId) -> Option<&AppRecord> {
        self.running.get(&id).map(|&key| &self[key])
    }

    /// How many records are in use, and how many were at the peak.
    #[cfg(test)]
    pub fn size(&self) -> (usize, usize) {
        (self.apps.len() - self.vacant.len(), self.apps.len())
    }

    /// Finds a running application's record, or starts one.
    pub fn key(&mut self, id: AppId, Work { user, app_type }: Work<'_>) -> AppKey {
        if let Some(&key) = self.running.get(&id) {
            return key;
        }
        self.know(user);
        self.note_user_of(app_type, user);
        let record = AppRecord {
            id,
            user,
            app_type: app_type.into(),
            tally: Tally::default(),
            wave: Wave::default(),
            peers: Peers::default(),
            failed_on: Vec::new(),
            succeeded_on: Vec::new(),
            witness_on: BTreeSet::new(),
            unproven_on: BTreeSet::new(),
            judged_at: (Tally::default(), 0.0),
            ended: false,
        };
        let key = self.vacant.pop().unwrap_or(AppKey(self.apps.len() as u32));
        match self.apps.get_mut(key.0 as usize) {
            Some(vacant) => *vacant = record,
            None => self.apps.push(record),
        }
        self.running.insert(id, key);
        key
    }

    fn note_user_of(&mut self, app_type: &str, user: UserKey) {
        if let Some(only) = self.type_users.get_mut(app_type) {
            *only = only.filter(|&only| only == user);
        } else if self.type_users.len() < TYPES_KEPT {
            self.type_users.insert(app_type.into(), Some(user));
        }
    }

    pub fn has_one_user(&self, app_type: &str) -> bool {
        self.type_users.get(app_type).is_some_and(Option::is_some)
    }

    pub fn is_only_user(&self, user: UserKey) -> bool {
        self.type_users.values().all(|&only| only == Some(user))
    }

    pub fn user_wave(&mut self, user: UserKey) -> &mut Wave {
        self.user_waves.entry(user).or_default()
    }

    /// Returns whether the user's wave was on.
    pub fn calm_user_wave(&mut self, user: UserKey) -> bool {
        let Some(wave) = self.user_waves.get_mut(&user) else { return false };
        let was_on = wave.is_on();
        if wave.add_success() {
            self.user_waves.remove(&user);
        }
        was_on
    }

    pub fn forget_user(&mut self, user: UserKey) {
        self.user_waves.remove(&user);
        self.restore_habits(user, (0.0, 0.0));
        self.type_users.retain(|_, only| *only != Some(user));
    }

    fn know(&mut self, user: UserKey) {
        if user.index() >= self.users.len() {
            self.users.resize(user.index() + 1, Habits::default());
        }
    }

    /// A user's recent exits, and the failures among them.
    pub fn habits(&self, user: UserKey) -> (f32, f32) {
        self.users.get(user.index()).map_or((0.0, 0.0), |user| (user.exits, user.failures))
    }

    pub fn restore_habits(&mut self, user: UserKey, (exits, failures): (f32, f32)) {
        self.know(user);
        self.users[user.index()] = Habits { exits, failures };
    }

    /// Each host stores its own copy of a witness's record. The fullest is the latest.
    pub fn restore_app(&mut self, key: AppKey, tally: Tally, failed_on: Vec<HostKey>) {
        let exits = |tally: Tally| tally.successes.saturating_add(tally.failures);
        let app = self.app_mut(key);
        if exits(tally) >= exits(app.tally) {
            (app.tally, app.failed_on) = (tally, failed_on);
        }
    }

    pub fn forget(&mut self, id: AppId) {
        if let Some(key) = self.running.remove(&id) {
            let app = self.app_mut(key);
            (app.ended, app.wave, app.peers) = (true, Wave::default(), Peers::default());
            self.vacate_if_unused(key);
        }
    }

    /// The users of the applications that it holds.
    pub fn owners(&self) -> impl Iterator<Item = UserKey> {
        self.apps.iter().filter(|app| !app.is_unused()).map(|app| app.user)
    }

    pub fn retain_hosts(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.user_waves.values_mut().for_each(|wave| wave.retain_hosts(&stays));
        for app in &mut self.apps {
            app.failed_on.retain(|&host| stays(host));
            app.succeeded_on.retain(|&(host, _)| stays(host));
            app.wave.retain_hosts(&stays);
        }
    }

    /// Returns the hosts whose failures this success turns into proof.
    pub fn add_success(&mut self, key: AppKey, host: HostKey) -> BTreeSet<HostKey> {
        self.add_exit(key, false);
        let app = self.app_mut(key);
        app.tally.successes = app.tally.successes.saturating_add(1);
        if let Some((_, count)) = app.succeeded_on.iter_mut().find(|(named, _)| *named == host) {
            *count = count.saturating_add(1);
        } else if app.succeeded_on.len() < NAMED_HOSTS {
            app.succeeded_on.push((host, 1));
        }
        let mut proven_on = std::mem::take(&mut app.unproven_on);
        if proven_on.remove(&host) {
            app.unproven_on.insert(host);
        }
        proven_on
    }

    /// One that `is_own` goes into the failure rates.
    pub fn add_failure(&mut self, key: AppKey, host: HostKey, is_own: bool) {
        if is_own {
            self.add_exit(key, true);
        }
        let app = self.app_mut(key);
        app.tally.add_failure(is_own);
        if app.failed_on.len() < NAMED_HOSTS && !app.failed_on.contains(&host) {
            app.failed_on.push(host);
        }
    }

    /// Takes one failure back out of the failure rates.
    pub fn refund_failure(&mut self, key: AppKey) {
        let (user, tally) = (self[key].user, &mut self.app_mut(key).tally);
        tally.own_failures = tally.own_failures.saturating_sub(1);
        for habits in [&mut self.users[user.index()], &mut self.cluster] {
            habits.failures = (habits.failures - 1.0).max(0.0);
        }
    }

    /// Notes that a host holds a new failure of this application.
    pub fn testify(&mut self, key: AppKey, host: HostKey) {
        let app = self.app_mut(key);
        app.witness_on.insert(host);
        app.unproven_on.insert(host);
    }

    /// Notes that a host no longer holds this application's testimony.
    pub fn withdraw(&mut self, key: AppKey, host: HostKey) {
        let app = self.app_mut(key);
        app.witness_on.remove(&host);
        app.unproven_on.remove(&host);
        self.vacate_if_unused(key);
    }

    /// The points that one failure is worth, judging by all but the exits in `here`: the log of
    /// how much likelier it is on a host that breaks half of its containers than on a sound one.
    pub fn weight(&self, key: AppKey, here: Tally) -> f32 {
        let app = &self[key];
        let elsewhere = app.tally.without(here);
        if elsewhere.successes == 0 && elsewhere.own_failures > 0 {
            return 0.0;
        }
        let cluster = self.cluster.rate(here.own_failures, MIN_FAILURE_RATE, CLUSTER_PRIOR_EXITS);
        let user =
            self.users[app.user.index()].rate(here.own_failures, cluster, CLUSTER_PRIOR_EXITS);
        let failures = elsewhere.own_failures as f32;
        let own = Habits { exits: failures + elsewhere.successes as f32, failures };
        // A job that has not failed elsewhere may just have been luckier than its user's others.
        let rate = own.rate(0, user, USER_PRIOR_EXITS).max(user).max(MIN_FAILURE_RATE);
        (0.5 * (1.0 - rate) / rate).ln_1p()
    }

    /// The hosts whose scores this application's latest exits may have moved. They are named only
    /// when one of its counts has grown by half, which keeps the average cost of an exit constant.
    pub fn hosts_to_judge_again(&mut self, key: AppKey) -> Vec<HostKey> {
        let app = &self[key];
        let (then, old_weight) = app.judged_at;
        let grown = |now: u32, then: u32| now > then.saturating_add(then / 2);
        if app.witness_on.is_empty()
            || !grown(app.tally.successes, then.successes)
                && !grown(app.tally.own_failures, then.own_failures)
        {
            return Vec::new();
        }
        let weight = self.weight(key, Tally::default());
        let app = self.app_mut(key);
        app.judged_at.0 = app.tally;
        if app.witness_on.len() > NAMED_HOSTS && (weight - old_weight).abs() < NOTABLE_SHIFT {
            return Vec::new();
        }
        app.judged_at.1 = weight;
        app.witness_on.iter().copied().collect()
    }

    pub fn app_mut(&mut self, key: AppKey) -> &mut AppRecord {
        &mut self.apps[key.0 as usize]
    }

    fn add_exit(&mut self, key: AppKey, failed: bool) {
        let user = self[key].user;
        self.users[user.index()].add(failed);
        // A job that has never succeeded is no measure of how often other users' containers fail.
        if !failed || self[key].tally.successes > 0 {
            self.cluster.add(failed);
        }
    }

    fn vacate_if_unused(&mut self, key: AppKey) {
        if self[key].is_unused() {
            self.vacant.push(key);
        }
    }
}
