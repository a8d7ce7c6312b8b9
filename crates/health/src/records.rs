//! How each application and user does across the cluster: the baseline for their failures.

use std::collections::BTreeSet;
use std::ops::Index;

use raddle_types::{AppId, HostKey, UserKey};
use rustc_hash::FxHashMap;

/// No application is believed to fail less often than this.
const MIN_FAILURE_RATE: f32 = 0.01;
/// A user's failure rate stands in for this many exits of each of their applications.
const USER_PRIOR_EXITS: f32 = 2.0;
/// A new user is taken to have had this many exits, at the least failure rate.
const NEW_USER_EXITS: f32 = 50.0;
/// A user's counts are halved at this many exits, so that they follow a change of habits.
const USER_MEMORY_EXITS: f32 = 400.0;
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
    /// The failures that no fault of their host could excuse.
    pub own_failures: u32,
}

impl Tally {
    pub fn add_failure(&mut self, excused: bool) {
        self.failures = self.failures.saturating_add(1);
        self.own_failures = self.own_failures.saturating_add(u32::from(!excused));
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
    pub tally: Tally,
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

    pub fn successes_on(&self, host: HostKey) -> u32 {
        self.succeeded_on.iter().find(|(named, _)| *named == host).map_or(0, |(_, count)| *count)
    }
}

#[derive(Clone, Debug, Default)]
struct UserRecord {
    exits: f32,
    failures: f32,
    /// Where applications that failed on several hosts have failed since the user's last success.
    failing_on: Vec<HostKey>,
}

/// Holds running applications, and ended ones while some host holds their testimony.
#[derive(Debug, Default)]
pub(super) struct Records {
    running: FxHashMap<AppId, AppKey>,
    apps: Vec<AppRecord>,
    vacant: Vec<AppKey>,
    users: Vec<UserRecord>,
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
    pub fn key(&mut self, id: AppId, user: UserKey) -> AppKey {
        if let Some(&key) = self.running.get(&id) {
            return key;
        }
        self.know(user);
        let record = AppRecord {
            id,
            user,
            tally: Tally::default(),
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

    fn know(&mut self, user: UserKey) {
        if user.index() >= self.users.len() {
            self.users.resize(user.index() + 1, UserRecord::default());
        }
    }

    /// A user's recent exits, and the failures among them.
    pub fn habits(&self, user: UserKey) -> (f32, f32) {
        self.users.get(user.index()).map_or((0.0, 0.0), |user| (user.exits, user.failures))
    }

    pub fn restore_habits(&mut self, user: UserKey, (exits, failures): (f32, f32)) {
        self.know(user);
        self.users[user.index()] = UserRecord { exits, failures, failing_on: Vec::new() };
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
            self.app_mut(key).ended = true;
            self.vacate_if_unused(key);
        }
    }

    /// The users of the applications that it holds.
    pub fn owners(&self) -> impl Iterator<Item = UserKey> {
        self.apps.iter().filter(|app| !app.is_unused()).map(|app| app.user)
    }

    pub fn retain_hosts(&mut self, stays: impl Fn(HostKey) -> bool) {
        for app in &mut self.apps {
            app.failed_on.retain(|&host| stays(host));
            app.succeeded_on.retain(|&(host, _)| stays(host));
        }
        self.users.iter_mut().for_each(|user| user.failing_on.retain(|&host| stays(host)));
    }

    /// Returns the hosts whose failures this success turns into proof.
    pub fn add_success(&mut self, key: AppKey, host: HostKey) -> BTreeSet<HostKey> {
        self.add_user_exit(key, 0.0);
        self.user_mut(key).failing_on.clear();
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

    pub fn add_failure(&mut self, key: AppKey, host: HostKey, excused: bool) {
        if !excused {
            self.add_user_exit(key, 1.0);
        }
        let app = self.app_mut(key);
        app.tally.add_failure(excused);
        if app.failed_on.len() < NAMED_HOSTS && !app.failed_on.contains(&host) {
            app.failed_on.push(host);
        }
        let is_spreading = app.failed_on.len() > 1;
        let failing_on = &mut self.user_mut(key).failing_on;
        if is_spreading && failing_on.len() < NAMED_HOSTS && !failing_on.contains(&host) {
            failing_on.push(host);
        }
    }

    /// On how many hosts this application's user has had retries fail, with no success since.
    pub fn user_is_failing_on(&self, key: AppKey) -> usize {
        self.users[self[key].user.index()].failing_on.len()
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
        let user = &self.users[app.user.index()];
        let user_failures = (user.failures - here.own_failures as f32).max(0.0);
        let user_rate =
            (user_failures + NEW_USER_EXITS * MIN_FAILURE_RATE) / (user.exits + NEW_USER_EXITS);
        let failures = elsewhere.own_failures as f32;
        let rate = (failures + USER_PRIOR_EXITS * user_rate)
            / (failures + elsewhere.successes as f32 + USER_PRIOR_EXITS);
        let rate = rate.max(MIN_FAILURE_RATE);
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

    fn app_mut(&mut self, key: AppKey) -> &mut AppRecord {
        &mut self.apps[key.0 as usize]
    }

    fn user_mut(&mut self, key: AppKey) -> &mut UserRecord {
        let user = self[key].user;
        &mut self.users[user.index()]
    }

    fn add_user_exit(&mut self, key: AppKey, failures: f32) {
        let user = self.user_mut(key);
        user.exits += 1.0;
        user.failures += failures;
        if user.exits >= USER_MEMORY_EXITS {
            (user.exits, user.failures) = (user.exits / 2.0, user.failures / 2.0);
        }
    }

    fn vacate_if_unused(&mut self, key: AppKey) {
        if self[key].is_unused() {
            self.vacant.push(key);
        }
    }
}
