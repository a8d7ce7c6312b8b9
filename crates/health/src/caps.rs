//! Puts earned standings in force, within each partition's caps and under admins' overrides.

use std::collections::BTreeSet;

use raddle_types::{HostKey, PartitionKey};
use rustc_hash::FxHashMap;

use super::{Health, HealthSettings, Host, Override, Reason, Scope, Standing, StandingChange};

/// With more accused hosts than this, ranking them waits for the next tick.
const RANK_AT_ONCE: usize = 32;
/// The lead that a barred host has over one that wants its place, so that they do not take turns.
const INCUMBENT_POINTS: f32 = 5.0;

#[derive(Debug, Default)]
pub(super) struct Partition {
    hosts: usize,
    /// The hosts that have earned a bar, for everyone or for some user.
    accused: BTreeSet<HostKey>,
    /// Whether the accused are due to be ranked.
    stale: bool,
    /// Whether the caps held some host back at the last ranking.
    crowded: bool,
}

/// How many more hosts may be avoided.
#[derive(Clone, Copy)]
struct Room {
    bars: usize,
    quarantines: usize,
}

impl Room {
    fn of(hosts: usize, settings: &HealthSettings) -> Self {
        // The small addend keeps a product such as 0.29 * 100 from rounding down to 28.
        let places = |share: f64| match share > 0.0 {
            true => ((hosts as f64 * share + 1e-9) as usize).max(1).min(hosts.saturating_sub(1)),
            false => 0,
        };
        let bars = places(settings.max_barred_share);
        Self { bars, quarantines: places(settings.max_quarantined_share).min(bars) }
    }

    /// Grants as much of `earned` as fits, to a host that already has a place for `held`.
    fn grant(&mut self, earned: Standing, held: Standing) -> Standing {
        if !held.bars_ams() && !take(&mut self.bars) {
            Standing::Suspect
        } else if earned == Standing::Quarantined && held != earned && !take(&mut self.quarantines)
        {
            Standing::NoMasters
        } else {
            earned
        }
    }
}

fn take(places: &mut usize) -> bool {
    places.checked_sub(1).map(|left| *places = left).is_some()
}

/// A verdict that has earned a bar.
struct Claim {
    scope: Scope,
    host: HostKey,
    earned: Standing,
    points: f32,
}

impl Host {
    pub(super) fn is_accused(&self) -> bool {
        self.overridden.is_none() && self.verdicts().any(|verdict| verdict.earned().bars_ams())
    }
}

impl Health {
    /// Changes where a host serves or its override, and with that the caps of its partitions.
    pub(super) fn move_host(&mut self, host: HostKey, reason: Reason, edit: impl Fn(&mut Host)) {
        self.know(host);
        let state = &mut self.hosts[host.index()];
        let from = state.capped_in();
        edit(state);
        let to = state.capped_in();
        if from != to {
            if let Some(from) = from {
                let partition = &mut self.partitions[from.index()];
                partition.hosts -= 1;
                partition.accused.remove(&host);
                self.rank_if_tight(from);
            }
            if let Some(to) = to {
                if to.index() >= self.partitions.len() {
                    self.partitions.resize_with(to.index() + 1, Partition::default);
                }
                let partition = &mut self.partitions[to.index()];
                partition.hosts += 1;
                partition.stale |= partition.crowded;
            }
        }
        self.enforce(host, reason);
        if let Some(to) = to
            && self.hosts[host.index()].is_accused()
        {
            self.rank_if_tight(to);
        }
    }

    /// Brings the standings in force on one host into line with its verdicts.
    pub(super) fn enforce(&mut self, host: HostKey, reason: Reason) {
        let state = &self.hosts[host.index()];
        let Some(key) = state.capped_in() else { return self.apply(host, reason, true) };
        let partition = &mut self.partitions[key.index()];
        let involved = if state.is_accused() {
            partition.accused.insert(host);
            true
        } else {
            partition.accused.remove(&host)
        };
        let contested = involved && self.is_tight(key);
        self.apply(host, reason, !contested);
        if contested {
            self.partitions[key.index()].stale = true;
            if self.partitions[key.index()].accused.len() <= RANK_AT_ONCE {
                self.rank_accused(key, Some((host, reason)));
            }
        }
    }

    pub(super) fn rank_stale_partitions(&mut self) {
        for index in 0..self.partitions.len() {
            if self.partitions[index].stale {
                self.rank_accused(index.into(), None);
            }
        }
    }

    /// Whether a cap could hold some host back, or did when last ranked.
    fn is_tight(&self, key: PartitionKey) -> bool {
        let partition = &self.partitions[key.index()];
        partition.crowded
            || partition.stale
            || partition.accused.len() > Room::of(partition.hosts, &self.settings).quarantines
    }

    fn rank_if_tight(&mut self, key: PartitionKey) {
        if self.is_tight(key) {
            self.rank_accused(key, None);
        }
    }

    /// Applies what one host has earned. Without `may_bar`, only what takes no more of a cap.
    fn apply(&mut self, host: HostKey, reason: Reason, may_bar: bool) {
        for index in 0..=self.hosts[host.index()].own.len() {
            let state = &self.hosts[host.index()];
            let Some((scope, verdict)) = state.scopes().nth(index) else { break };
            let scope = scope.clone();
            let (earned, held) = (verdict.earned(), verdict.in_force);
            let to = match state.overridden {
                Some(Override::Quarantine) if scope == Scope::Everyone => Standing::Quarantined,
                Some(_) => Standing::Healthy,
                None if may_bar || !earned.bars_ams() => earned,
                None if held.bars_ams() => earned.min(held.max(Standing::NoMasters)),
                None if self.will_rank_at_once(state) => held,
                None => Standing::Suspect,
            };
            self.put_in_force(host, scope, to, reason);
        }
        let state = &self.hosts[host.index()];
        let troubled = state.verdicts().any(|verdict| verdict.in_force != Standing::Healthy);
        self.troubled.set(host.index(), troubled);
    }

    fn will_rank_at_once(&self, state: &Host) -> bool {
        state
            .capped_in()
            .is_some_and(|key| self.partitions[key.index()].accused.len() <= RANK_AT_ONCE)
    }

    /// Hands out a partition's places, worst host first. Bars that hold for everyone come first,
    /// and the bars of each user or type share what is left.
    fn rank_accused(&mut self, key: PartitionKey, cause: Option<(HostKey, Reason)>) {
        let partition = &self.partitions[key.index()];
        let mut claims = Vec::new();
        for &host in &partition.accused {
            for (scope, verdict) in self.hosts[host.index()].scopes() {
                let lead = if verdict.in_force.bars_ams() { INCUMBENT_POINTS } else { 0.0 };
                if verdict.earned().bars_ams() {
                    let (earned, points) = (verdict.earned(), verdict.score + lead);
                    claims.push(Claim { scope: scope.clone(), host, earned, points });
                }
            }
        }
        claims.sort_by(|a, b| a.scope.cmp(&b.scope).then(b.points.total_cmp(&a.points)));
        let mut shared_room = Room::of(partition.hosts, &self.settings);
        let mut own_rooms = FxHashMap::default();
        let mut crowded = false;
        for Claim { scope, host, earned, .. } in claims {
            let granted = match scope {
                Scope::Everyone => shared_room.grant(earned, Standing::Healthy),
                Scope::Type(_) | Scope::User(_) => own_rooms
                    .entry(scope.clone())
                    .or_insert(shared_room)
                    .grant(earned, self.standing(host)),
            };
            crowded |= granted != earned;
            let reason = cause.filter(|(moved, _)| *moved == host).map(|(_, reason)| reason);
            self.put_in_force(host, scope, granted, reason.unwrap_or(Reason::Caps));
            self.troubled.insert(host.index());
        }
        let partition = &mut self.partitions[key.index()];
        (partition.stale, partition.crowded) = (false, crowded);
    }

    fn put_in_force(&mut self, host: HostKey, scope: Scope, to: Standing, reason: Reason) {
        let state = &mut self.hosts[host.index()];
        let shared = state.shared.in_force;
        let own = state.own.iter_mut().find(|(known, _)| *known == scope);
        let verdict = own.map_or(&mut state.shared, |(_, verdict)| verdict);
        let from = std::mem::replace(&mut verdict.in_force, to);
        state.mark(self.now);
        // A narrower standing is news only where it is worse than everyone's.
        let floor = if scope != Scope::Everyone { shared } else { Standing::Healthy };
        let (from, to) = (from.max(floor), to.max(floor));
        let reason = match (from, to, reason) {
            (_, _, Reason::Admin | Reason::Caps | Reason::Probe | Reason::Returned) => reason,
            (_, Standing::Probation, _) => Reason::TrialDue,
            (Standing::Probation, _, Reason::Failures) if to > from => Reason::Relapse,
            (_, _, Reason::Failures) if to < from => Reason::Reweighed,
            _ => reason,
        };
        if from != to {
            self.announce(StandingChange { host, scope, from, to, reason });
        }
    }
}
