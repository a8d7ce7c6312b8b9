//! When a host is due a probe, and what a probe's result means.
//!
//! No job can forge a probe, so one failure is enough to quarantine a host. But it must be the host
//! that is broken and not the probe, so the probe has to pass elsewhere at about the same time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use raddle_types::{HostKey, Time};

use super::{Fault, Health, Reason};

/// The least time between two probes of a host that is suspected, or that has failed its last.
const AGAIN_AFTER: Duration = Duration::from_secs(60);
/// A pass on another host confirms a failure only if it is this recent.
const SAME_TIME: Duration = Duration::from_secs(60);
/// After this many failures that nothing confirms, it is the probe that is broken.
const UNCONFIRMED: usize = 3;

/// A host's latest probe.
#[derive(Clone, Debug, PartialEq)]
pub struct ProbeReport {
    pub at: Time,
    /// `None` if it passed. The text is from the node.
    pub failure: Option<(Fault, Arc<str>)>,
    /// Whether the failure is held against the host, because the probe passes elsewhere.
    pub is_confirmed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Probes {
    due: BTreeSet<HostKey>,
    /// The hosts that get no AM for now: they have joined or gone on probation and their probe is not
    /// done, or it has failed and that has yet to be confirmed.
    untested: FixedBitSet,
    /// The barred hosts that may have been repaired, so that a pass starts their probation.
    maybe_repaired: BTreeSet<HostKey>,
    passed: FixedBitSet,
    failed: BTreeSet<HostKey>,
    last_pass: Option<Time>,
    has_warned: bool,
}

impl Probes {
    pub fn forget(&mut self, host: HostKey) {
        self.due.remove(&host);
        self.maybe_repaired.remove(&host);
        self.failed.remove(&host);
        for hosts in [&mut self.untested, &mut self.passed] {
            hosts.grow(host.index() + 1);
            hosts.remove(host.index());
        }
    }
}

impl Health {
    /// For a host whose node has just joined, or that an admin wants tested.
    pub fn request_probe(&mut self, host: HostKey, has_joined: bool) {
        if self.settings.probes {
            self.know(host);
            self.probes.due.insert(host);
            self.probes.maybe_repaired.insert(host);
            if has_joined {
                self.probes.untested.grow_and_insert(host.index());
            }
        }
    }

    pub(super) fn probe_before_trial(&mut self, host: HostKey) {
        if self.settings.probes {
            self.probes.due.insert(host);
            self.probes.untested.grow_and_insert(host.index());
        }
    }

    pub(super) fn probe_on_suspicion(&mut self, host: HostKey) {
        let suspected = &mut self.hosts[host.index()].suspected_at;
        if self.settings.probes && suspected.is_none_or(|at| self.now - at >= AGAIN_AFTER) {
            *suspected = Some(self.now);
            self.probes.due.insert(host);
        }
    }

    pub(super) fn probe_failed_hosts_again(&mut self) {
        for &host in &self.probes.failed {
            let state = &mut self.hosts[host.index()];
            let last = state.probe.as_ref().map(|probe| probe.at).max(state.suspected_at);
            // A probe that is itself broken is not sent round the cluster every minute.
            let wait = if state.fails_probe() { AGAIN_AFTER } else { self.settings.half_life };
            if state.partition.is_some() && last.is_none_or(|at| self.now - at >= wait) {
                state.suspected_at = Some(self.now);
                self.probes.due.insert(host);
            }
        }
    }

    #[inline]
    pub fn hosts_due_a_probe(&self) -> impl Iterator<Item = HostKey> {
        self.probes.due.iter().copied()
    }

    pub fn on_probe_started(&mut self, host: HostKey) {
        self.probes.due.remove(&host);
    }

    #[inline]
    pub fn is_untested(&self, host: HostKey) -> bool {
        self.probes.untested.contains(host.index())
    }

    /// The probe could not be run, or ended in a way that says nothing of the host.
    pub fn on_probe_void(&mut self, host: HostKey) {
        self.probes.due.remove(&host);
        if self.is_untested(host) {
            self.probes.untested.remove(host.index());
            self.openings.hosts.push(host);
        }
    }

    /// Returns true when it first finds that the probe itself is broken.
    pub fn on_probe(
        &mut self,
        now: Time,
        host: HostKey,
        failure: Option<(Fault, Arc<str>)>,
    ) -> bool {
        self.now = self.now.max(now);
        self.on_probe_void(host);
        let (probes, state) = (&mut self.probes, &mut self.hosts[host.index()]);
        let (had_failed, passed) = (state.fails_probe(), failure.is_none());
        let maybe_repaired = probes.maybe_repaired.remove(&host) || had_failed;
        state.probe = Some(ProbeReport { at: now, failure, is_confirmed: had_failed && !passed });
        probes.passed.grow(host.index() + 1);
        probes.passed.set(host.index(), passed);
        if passed {
            probes.failed.remove(&host);
            probes.last_pass = Some(now);
            // A pass says nothing of Python, so only failures to start are forgiven.
            if had_failed {
                state.evidence.dismiss_refusals(host, &mut self.records);
            }
            if maybe_repaired {
                state.shared.end_bar(now);
                state.own.iter_mut().for_each(|(_, verdict)| verdict.end_bar(now));
                self.judge(host, Reason::Probe);
            }
        } else {
            probes.failed.insert(host);
            probes.untested.grow(host.index() + 1);
            probes.untested.set(host.index(), !had_failed);
        }
        self.confirm_failures()
    }

    fn confirm_failures(&mut self) -> bool {
        let in_service = |host: &HostKey| self.hosts[host.index()].partition.is_some();
        let failed = Vec::from_iter(self.probes.failed.iter().copied().filter(in_service));
        let is_believed =
            failed.len() <= self.probes.passed.count_ones(..) && !self.outages.wave().is_on();
        let mut unconfirmed = 0;
        for host in failed {
            let Some(probe) = self.hosts[host.index()].probe.as_mut().filter(|it| !it.is_confirmed)
            else {
                continue;
            };
            if is_believed && self.probes.last_pass.is_some_and(|pass| pass + SAME_TIME >= probe.at)
            {
                probe.is_confirmed = true;
                self.probes.untested.remove(host.index());
                self.judge(host, Reason::Probe);
            } else {
                unconfirmed += 1;
            }
        }
        let is_broken = unconfirmed >= UNCONFIRMED.min(self.in_service).max(1);
        if is_broken {
            self.probes.failed.iter().for_each(|host| self.probes.untested.remove(host.index()));
            self.openings.anywhere = true;
        }
        if unconfirmed > 0 && is_believed && !is_broken {
            let control = self
                .probes
                .passed
                .ones()
                .map(HostKey::from)
                .find(|host| self.hosts[host.index()].partition.is_some());
            self.probes.due.extend(control);
        }
        !std::mem::replace(&mut self.probes.has_warned, is_broken) && is_broken
    }
}
