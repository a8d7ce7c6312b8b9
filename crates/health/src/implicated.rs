//! The hosts that a failed attempt points to, while nothing is proven yet.
//!
//! The proof is a whole retry away. Until then a host whose executors end at once is the emptiest in
//! the cluster, and would draw the containers of every job and every retry.

use std::time::Duration;

use raddle_types::{AppId, HostKey, Time, UserKey};

use super::{Exit, Health, HealthMode, Host, Override};

const IMPLICATED_FOR: Duration = Duration::from_secs(120);
/// An attempt that points to more hosts than this describes the job's own failure.
pub const MOST_NAMED: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Implication {
    until: Time,
    first: (AppId, UserKey),
    pub reach: Reach,
}

/// Whose containers keep off the host, besides those of retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Retries,
    /// A second application of the same user has failed there.
    User,
    Everyone,
}

impl Health {
    /// An attempt has failed, and its tasks on this host may be why. If it `is_singled_out`, the
    /// failure is also a sign of an outage.
    pub fn implicate(&mut self, now: Time, exit: Exit<'_>, is_singled_out: bool) {
        let (host, first) = (exit.host, (exit.app, exit.work.user));
        self.know(host);
        self.now = self.now.max(now);
        let app = self.records.key(exit.app, exit.work);
        if is_singled_out && self.is_part_of_wave(app, exit) {
            return;
        }
        self.probe_on_suspicion(host);
        let is_trusted = self.hosts[host.index()].overridden == Some(Override::Trust);
        if is_trusted || self.settings.mode == HealthMode::Observe {
            return;
        }
        // Buggy jobs implicate sound hosts, so this is limited as barring is.
        let most = ((self.in_service as f64 * self.settings.max_barred_share) as usize).max(1);
        let count = |test: &dyn Fn(&Implication) -> bool| {
            self.implicated.values().filter(|known| test(known)).count()
        };
        let may_widen = count(&|known| known.reach > Reach::Retries) < most;
        let may_add = count(&|known| known.first.1 == exit.work.user) < most.max(MOST_NAMED);
        let until = now + IMPLICATED_FOR;
        match self.implicated.get_mut(&host) {
            None if may_add => {
                self.implicated.insert(host, Implication { until, first, reach: Reach::Retries });
            }
            Some(known)
                if known.first.0 != exit.app && (may_widen || known.reach > Reach::Retries) =>
            {
                let is_same_user = known.first.1 == exit.work.user;
                let reach = if is_same_user { Reach::User } else { Reach::Everyone };
                if reach > known.reach {
                    (known.reach, known.until) = (reach, until);
                }
            }
            _ => {}
        }
    }

    #[inline]
    pub fn is_implicated(&self, host: HostKey) -> bool {
        self.implicated.contains_key(&host)
    }

    /// Whether even the containers of this user's first attempts should keep off the host.
    #[inline]
    pub fn is_implicated_for(&self, host: HostKey, user: UserKey) -> bool {
        self.implicated.get(&host).is_some_and(|known| match known.reach {
            Reach::Retries => false,
            Reach::User => known.first.1 == user,
            Reach::Everyone => true,
        })
    }

    /// Whether a success there would forgive anything.
    #[inline]
    pub fn is_in_question(&self, host: HostKey) -> bool {
        let has_witnesses = |state: &Host| !state.evidence.witnesses.is_empty();
        self.is_implicated(host) || self.hosts.get(host.index()).is_some_and(has_witnesses)
    }

    pub(super) fn end_implication(&mut self, host: HostKey) {
        if self.implicated.remove(&host).is_some() {
            self.openings.hosts.push(host);
        }
    }

    pub(super) fn end_due_implications(&mut self, now: Time) {
        let over = self.implicated.extract_if(.., |_, known| known.until <= now);
        self.openings.hosts.extend(over.map(|(host, _)| host));
    }
}
