//! Where one application has itself been failing.

use std::collections::BTreeMap;
use std::time::Duration;

use raddle_types::{HostKey, Time};

/// A long-running application gives a host another chance after this.
pub(super) const TASK_MEMORY: Duration = Duration::from_secs(600);
/// One failed container is bad luck; this many on one host, with no success between, is not.
pub const REPEATED: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trouble {
    pub am_failures: u32,
    /// An AM failed here, but probably because of its containers on other hosts, or because its
    /// NodeManager had died.
    pub am_gave_up: bool,
    pub task_failures: u32,
    pub last_task_failure: Time,
}

impl Trouble {
    fn as_of(mut self, now: Time) -> Self {
        if now - self.last_task_failure > TASK_MEMORY {
            self.task_failures = 0;
        }
        self
    }
}

#[derive(Default)]
pub struct Troubles(BTreeMap<HostKey, Trouble>);

impl FromIterator<(HostKey, Trouble)> for Troubles {
    fn from_iter<I: IntoIterator<Item = (HostKey, Trouble)>>(troubles: I) -> Self {
        Self(troubles.into_iter().collect())
    }
}

impl Troubles {
    /// Up to `most` of the hosts whose failures still count, the worst first.
    pub fn worst(&self, most: usize, now: Time) -> Vec<(HostKey, Trouble)> {
        let weight = |t: &Trouble| (t.am_failures, t.task_failures, t.am_gave_up);
        let current = self.0.iter().map(|(&host, trouble)| (host, trouble.as_of(now)));
        let mut worst: Vec<_> = current.filter(|(_, t)| weight(t) != (0, 0, false)).collect();
        worst.sort_by_key(|(_, trouble)| std::cmp::Reverse(weight(trouble)));
        worst.truncate(most);
        worst
    }

    pub fn on(&self, host: HostKey, now: Time) -> Trouble {
        self.0.get(&host).map_or_else(Trouble::default, |trouble| trouble.as_of(now))
    }

    pub fn am_failed(&mut self, host: HostKey, gave_up: bool) {
        let trouble = self.0.entry(host).or_default();
        trouble.am_gave_up |= gave_up;
        trouble.am_failures += u32::from(!gave_up);
    }

    pub fn task_failed(&mut self, host: HostKey, now: Time) {
        let trouble = self.0.entry(host).or_default();
        trouble.task_failures = trouble.as_of(now).task_failures.saturating_add(1);
        trouble.last_task_failure = now;
    }

    /// Returns whether this changes the application's opinion of the host.
    pub fn task_succeeded(&mut self, host: HostKey) -> bool {
        self.0.get_mut(&host).is_some_and(|trouble| std::mem::take(&mut trouble.task_failures) > 0)
    }

    pub fn retain(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.0.retain(|&host, _| stays(host));
    }

    pub fn am_hosts(&self) -> impl Iterator<Item = HostKey> {
        self.0.iter().filter(|(_, trouble)| trouble.am_failures > 0).map(|(&host, _)| host)
    }

    pub fn tasks_fail_away_from(&self, host: HostKey, now: Time) -> bool {
        let others = self.0.iter().filter(|&(&other, _)| other != host);
        others.map(|(_, trouble)| trouble.as_of(now).task_failures).sum::<u32>() >= REPEATED
    }
}
