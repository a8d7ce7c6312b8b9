//! When a host is due a probe, and what a probe's result means.
//!
//! No job can forge a probe, so one failure is enough to quarantine a host. But it must be the host
//! that is broken and not the probe, so the probe has to pass elsewhere at about the same time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use raddle_types::{HostKey, Time};

use super::{Fault, Health, Override, Reason};

/// The least time between two probes of a host that is suspected, or that has failed its last.
const AGAIN_AFTER: Duration = Duration::from_secs(60);
/// The same while it is the probe that seems broken.
const BROKEN_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// A pass on another host confirms a failure only if it follows within this long.
const SAME_TIME: Duration = Duration::from_secs(60);
/// How many other hosts are probed in turn, to confirm a failure.
const CONTROLS: u8 = 3;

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
    running: BTreeSet<HostKey>,
    /// The hosts whose node died before it had finished its probe.
    owed: BTreeSet<HostKey>,
    /// The hosts that get no work for now: they have joined or gone on probation and their probe is not
    /// done, or it has failed and that has yet to be confirmed.
    untested: FixedBitSet,
    /// The barred hosts that may have been repaired, so that a pass starts their probation.
    maybe_repaired: BTreeSet<HostKey>,
    passed: FixedBitSet,
    failed: BTreeSet<HostKey>,
    /// Those of them for which it is still open whether the host or the probe is at fault.
    unsettled: BTreeSet<HostKey>,
    /// How many hosts have been probed for that, since the last pass.
    controls: u8,
    /// The last failures could not be confirmed, and no probe has passed since.
    is_broken: bool,
}

impl Probes {
    pub fn forget(&mut self, host: HostKey) {
        let Self { due, running, owed, maybe_repaired, failed, unsettled, .. } = self;
        for hosts in [due, running, owed, maybe_repaired, failed, unsettled] {
            hosts.remove(&host);
        }
        for hosts in [&mut self.untested, &mut self.passed] {
            hosts.grow(host.index() + 1);
            hosts.remove(host.index());
        }
    }
}

impl Health {
    pub fn request_probe(&mut self, host: HostKey, holds_back_work: bool) {
        if self.settings.probes {
            self.know(host);
            self.probes.due.insert(host);
            self.probes.owed.remove(&host);
            if holds_back_work && !self.probes.is_broken {
                self.probes.untested.grow_and_insert(host.index());
            }
        }
    }

    /// The host may be repaired, or its name given to a new machine, before it is next tested. If it
    /// is barred, its probation then starts at once.
    pub fn expect_repair(&mut self, host: HostKey) {
        if self.troubled.contains(host.index()) {
            self.probes.maybe_repaired.insert(host);
        }
    }

    /// A node that `has_work` is in use already, as after a restart without a store.
    pub fn on_node_join(&mut self, host: HostKey, has_work: bool, now: Time) {
        self.request_probe(host, !has_work);
        if !self.settings.probes && self.probes.maybe_repaired.remove(&host) {
            self.end_bars(host, now, Reason::Returned);
        }
    }

    fn end_bars(&mut self, host: HostKey, now: Time, reason: Reason) {
        self.now = self.now.max(now);
        let state = &mut self.hosts[host.index()];
        state.shared.end_bar(now);
        state.own.iter_mut().for_each(|(_, verdict)| verdict.end_bar(now));
        self.judge(host, reason);
    }

    pub(super) fn probe_on_suspicion(&mut self, host: HostKey) {
        let suspected = &mut self.hosts[host.index()].suspected_at;
        if self.settings.probes && suspected.is_none_or(|at| self.now - at >= AGAIN_AFTER) {
            *suspected = Some(self.now);
            self.probes.due.insert(host);
        }
    }

    pub(super) fn probe_failed_hosts_again(&mut self) {
        for host in Vec::from_iter(self.probes.failed.iter().copied()) {
            let state = &mut self.hosts[host.index()];
            let last = state.probe.as_ref().map(|probe| probe.at).max(state.suspected_at);
            let is_in_service = state.partition.is_some();
            let is_urgent = state.fails_probe() || self.probes.unsettled.contains(&host);
            let wait = match is_in_service {
                true if is_urgent => AGAIN_AFTER,
                true => BROKEN_AGAIN_AFTER,
                false => self.settings.half_life,
            };
            if last.is_some_and(|at| self.now - at < wait) {
                continue;
            } else if is_in_service {
                state.suspected_at = Some(self.now);
                self.probes.due.insert(host);
            } else {
                // It has left, and is probed again if it comes back.
                state.probe = None;
                self.probes.forget(host);
                self.judge(host, Reason::Faded);
            }
        }
    }

    #[inline]
    pub fn hosts_due_a_probe(&self) -> impl Iterator<Item = HostKey> {
        self.probes.due.iter().copied()
    }

    /// Enough to get round a cluster that has just started in a few seconds, since work waits for it.
    pub fn most_probes_at_once(&self) -> usize {
        (self.in_service / 8).max(16)
    }

    /// Each is due a probe once its node is back.
    pub fn hosts_owed_a_probe(&self) -> impl Iterator<Item = HostKey> {
        self.probes.owed.iter().copied()
    }

    pub fn on_probe_started(&mut self, host: HostKey) {
        self.probes.due.remove(&host);
        self.probes.running.insert(host);
    }

    #[inline]
    pub fn is_untested(&self, host: HostKey) -> bool {
        self.probes.untested.contains(host.index())
            && self.hosts[host.index()].overridden != Some(Override::Trust)
    }

    fn release(&mut self, host: HostKey) {
        if self.probes.untested.contains(host.index()) {
            self.probes.untested.remove(host.index());
            self.openings.hosts.push(host);
        }
    }

    /// The probe could not be run, or ended in a way that says nothing of the host.
    pub fn on_probe_void(&mut self, host: HostKey, node_is_gone: bool) {
        self.probes.due.remove(&host);
        self.probes.running.remove(&host);
        if node_is_gone {
            self.probes.owed.insert(host);
        }
        self.release(host);
    }

    pub fn on_probe(&mut self, now: Time, host: HostKey, failure: Option<(Fault, Arc<str>)>) {
        self.now = self.now.max(now);
        self.on_probe_void(host, false);
        let (probes, state) = (&mut self.probes, &mut self.hosts[host.index()]);
        let (had_failed, passed) = (state.fails_probe(), failure.is_none());
        let maybe_repaired = probes.maybe_repaired.remove(&host) || had_failed;
        state.probe = Some(ProbeReport { at: now, failure, is_confirmed: had_failed && !passed });
        probes.passed.grow(host.index() + 1);
        probes.passed.set(host.index(), passed);
        if !passed {
            probes.failed.insert(host);
            if !had_failed {
                probes.unsettled.insert(host);
                probes.untested.grow(host.index() + 1);
                probes.untested.set(host.index(), !probes.is_broken);
            }
            return;
        }
        probes.failed.remove(&host);
        probes.unsettled.remove(&host);
        // A pass says nothing of Python, so only failures to start are forgiven.
        if had_failed {
            state.evidence.dismiss_refusals(host, &mut self.records);
        }
        if maybe_repaired {
            self.end_bars(host, now, Reason::Probe);
        }
        self.confirm_failures(now);
    }

    fn most_hosts_pass(&self) -> bool {
        let in_service = |host: &&HostKey| self.hosts[host.index()].partition.is_some();
        self.probes.failed.iter().filter(in_service).count() <= self.probes.passed.count_ones(..)
    }

    /// A probe has just passed.
    fn confirm_failures(&mut self, now: Time) {
        if self.probes.failed.is_empty() || self.most_hosts_pass() {
            (self.probes.is_broken, self.probes.controls) = (false, 0);
        } else {
            return;
        }
        for host in Vec::from_iter(self.probes.failed.iter().copied()) {
            let probe = self.hosts[host.index()].probe.as_mut().expect("it has failed one");
            if probe.is_confirmed {
                continue;
            } else if now - probe.at <= SAME_TIME {
                probe.is_confirmed = true;
                self.probes.unsettled.remove(&host);
                self.release(host);
                self.judge(host, Reason::Probe);
            } else if !self.probes.running.contains(&host) {
                self.probes.due.insert(host);
            }
        }
    }

    /// Gets another host probed where that could confirm a failure, and otherwise stops waiting for
    /// that. When it first finds that the probe itself is broken, it returns a host that shows it.
    pub fn settle_failed_probes(&mut self) -> Option<(HostKey, Arc<str>)> {
        let Probes { due, running, failed, unsettled, passed, .. } = &self.probes;
        let example = *unsettled.first()?;
        // Failures tend to come sooner than passes, so those that are under way get their say.
        let may_yet_pass = due.iter().chain(running).any(|host| !failed.contains(host));
        let fails_all_over = passed.is_clear() && unsettled.len() >= self.most_probes_at_once();
        if may_yet_pass && !fails_all_over {
            return None;
        }
        let has_tried_enough = self.probes.controls >= CONTROLS;
        if !fails_all_over && !has_tried_enough && self.probe_another_host() {
            return None;
        }
        self.probes.controls = 0;
        self.probes.unsettled.clear();
        self.openings.hosts.extend(self.probes.untested.ones().map(HostKey::from));
        self.probes.untested.clear();
        let failure = self.hosts[example.index()].probe.as_ref()?.failure.as_ref()?;
        let is_news = !std::mem::replace(&mut self.probes.is_broken, true);
        is_news.then(|| (example, failure.1.clone()))
    }

    /// If enough hosts have passed before, one of them need only pass again. Hosts take turns, since
    /// the one that is chosen may have died. Returns false if there is none to try.
    fn probe_another_host(&mut self) -> bool {
        let enough_have_passed = self.most_hosts_pass();
        let others = (0..self.hosts.len()).map(HostKey::from).filter(|host| {
            self.hosts[host.index()].partition.is_some()
                && !self.probes.failed.contains(host)
                && !self.probes.owed.contains(host)
                && self.probes.passed.contains(host.index()) == enough_have_passed
        });
        let chosen = others.min_by_key(|host| self.hosts[host.index()].suspected_at);
        if let Some(host) = chosen {
            self.hosts[host.index()].suspected_at = Some(self.now);
            self.probes.controls += 1;
            self.request_probe(host, false);
        }
        chosen.is_some()
    }
}
