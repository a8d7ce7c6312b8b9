//! Notices when many hosts that worked begin to fail at once, which is no fault of any of them.
//!
//! Each application and each user has a [`Wave`], which a bug or a lost dependency sets off, and the
//! cluster has one for outages. A wave hears only of exits on hosts whose last exit was not a failure. A broken
//! host therefore adds to it once, and cannot keep it going.

use raddle_types::{HostKey, Time};

/// What a success takes from the level, where a failure adds 1. The level thus rises while more
/// than one container in five fails.
const SUCCESS: f32 = 0.25;
const HOSTS_KEPT: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Wave {
    level: f32,
    /// When the level last left 0.
    since: Time,
    /// The first hosts that have failed since.
    hosts: Vec<HostKey>,
    is_on: bool,
}

impl Wave {
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn since(&self) -> Time {
        self.since
    }

    pub fn hosts(&self) -> &[HostKey] {
        &self.hosts
    }

    /// Returns whether this begins the wave, which takes `threshold` failing hosts.
    pub fn add_failure(&mut self, host: HostKey, threshold: usize, now: Time) -> bool {
        if self.level == 0.0 {
            self.since = now;
        }
        // The ceiling lets it end soon after the failures do.
        self.level = (self.level + 1.0).min(threshold as f32 + 1.0);
        if self.hosts.len() < HOSTS_KEPT && !self.hosts.contains(&host) {
            self.hosts.push(host);
        }
        let begins = !self.is_on && self.level >= threshold as f32 && self.hosts.len() >= threshold;
        self.is_on |= begins;
        begins
    }

    /// Returns whether the level is back at 0, which ends the wave if it was on.
    pub fn add_success(&mut self) -> bool {
        self.level = (self.level - SUCCESS).max(0.0);
        if self.level == 0.0 {
            self.hosts.clear();
            self.is_on = false;
        }
        self.level == 0.0
    }

    pub fn retain_hosts(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.hosts.retain(|&host| stays(host));
    }
}
