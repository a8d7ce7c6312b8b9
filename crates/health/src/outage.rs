//! Cluster-wide outages: no failure counts during one, and operators get one alert for it.

use std::time::Duration;

use raddle_types::{AppId, HostKey, Time, UserKey};

use super::wave::Wave;

/// A majority of a small cluster makes an outage, and this many hosts do in any cluster.
const MOST_HOSTS: usize = 7;
const FEWEST_HOSTS: usize = 3;
/// Fewer failing applications than this may just be buggy, so they raise no alert.
const APPS_FOR_ALERT: usize = 5;
const APPS_OF_ONLY_USER: usize = 10;
const FAILURES_FOR_ALERT: u32 = 10;
/// The share of failures is taken over about this many of the latest exits.
const RECENT_EXITS: f32 = 32.0;
/// A wave lasts only while about this share of containers fails.
const LEAST_SHARE: f32 = 0.2;
/// A host's run of failures that is less likely than this is its own doing, even in a wave.
const UNLIKELY: f32 = 1e-7;
/// The wave and its alert end after this long without a failure, even if nothing has run to show a recovery.
const QUIET: Duration = Duration::from_secs(900);

/// An outage, as operators are told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    pub since: Time,
    pub last_failure: Time,
    pub failures: u32,
    pub is_over: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outages {
    wave: Wave,
    /// The first few applications to fail in the rising wave.
    apps: Vec<AppId>,
    first_user: Option<UserKey>,
    has_several_users: bool,
    failures: u32,
    last_failure: Time,
    failing_share: f32,
    /// The latest that raised an alert.
    pub latest: Option<Outage>,
    /// The beginnings and ends that have yet to be logged.
    pub news: Vec<Outage>,
}

impl Outages {
    pub fn wave(&self) -> &Wave {
        &self.wave
    }

    pub fn current(&self) -> Option<Outage> {
        self.latest.filter(|outage| !outage.is_over)
    }

    /// A host that worked has failed. Returns whether this begins an outage.
    pub fn add_failing_host(&mut self, host: HostKey, in_service: usize, now: Time) -> bool {
        let majority = (in_service / 2 + 1).clamp(FEWEST_HOSTS, MOST_HOSTS);
        self.wave.add_failure(host, majority.min(in_service).max(2), now)
    }

    /// Any failure, after [`Self::add_failing_host`]. One user's failures raise an alert only if
    /// that user `is_only_user`.
    pub fn add_failure(&mut self, app: AppId, user: UserKey, is_only_user: bool, now: Time) {
        if self.wave.hosts().is_empty() {
            return;
        }
        (self.failures, self.last_failure) = (self.failures.saturating_add(1), now);
        if self.apps.len() < APPS_OF_ONLY_USER && !self.apps.contains(&app) {
            self.apps.push(app);
        }
        self.has_several_users |= *self.first_user.get_or_insert(user) != user;
        let is_wide = (self.has_several_users && self.apps.len() >= APPS_FOR_ALERT)
            || (is_only_user && self.apps.len() == APPS_OF_ONLY_USER);
        if self.wave.is_on() && is_wide && self.failures >= FAILURES_FOR_ALERT {
            let (since, failures) = (self.wave.since(), self.failures);
            let outage = Outage { since, last_failure: now, failures, is_over: false };
            if self.current().is_none() {
                self.news.push(outage);
            }
            self.latest = Some(outage);
        }
    }

    pub fn add_exit(&mut self, failed: bool) {
        self.failing_share += (f32::from(failed) - self.failing_share) / RECENT_EXITS;
    }

    /// Whether chance would hardly make so many containers fail in a row, with things as they are.
    /// Without this, a cluster where much fails all the time would never find a broken host.
    pub fn is_unlikely_run(&self, failures: u32) -> bool {
        self.failing_share.max(LEAST_SHARE).powf(failures as f32) < UNLIKELY
    }

    /// A host that worked still does.
    pub fn add_success(&mut self) {
        if self.wave.add_success() {
            self.end_alert();
        }
    }

    /// Returns the hosts of a wave that has died down.
    pub fn tick(&mut self, now: Time) -> Vec<HostKey> {
        if self.wave.hosts().is_empty() || now - self.last_failure < QUIET {
            return Vec::new();
        }
        self.end_alert();
        std::mem::take(&mut self.wave).hosts().to_vec()
    }

    pub fn retain_hosts(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.wave.retain_hosts(stays);
    }

    fn end_alert(&mut self) {
        self.apps.clear();
        (self.first_user, self.has_several_users, self.failures) = (None, false, 0);
        if let Some(outage) = self.latest.as_mut().filter(|outage| !outage.is_over) {
            outage.is_over = true;
            self.news.push(*outage);
        }
    }
}
