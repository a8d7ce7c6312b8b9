//! Chooses the node for one container, or says why there is none.

use std::cell::LazyCell;
use std::time::Duration;

use raddle_types::{Resource, Time};

use super::asks::{Ask, Level};
use crate::Core;
use crate::app::App;
use crate::app::trouble::REPEATED;
use crate::app::unstarted::REFUSES;
use crate::cluster::node::{Node, NodeState, Presence};
use crate::constraints::Outlook;
use crate::health::{Badness, Standing};
use crate::keys::{HostKey, NodeKey, PartitionKey, QueueKey};

/// The search stops once it has compared this many nodes that nothing speaks against.
const SAMPLE: usize = 8;
/// A node that has been silent for less may only be collecting garbage, and is worth waiting for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    NotAdmitted,
    /// This queue, its own or one above, would pass its ceiling.
    Ceiling(QueueKey),
    UserLimit,
    /// No node that it admits would fit it even when empty.
    NoNode,
    NoRoom,
    /// There is room, but further away than it would like: at this level of this partition.
    Locality {
        until: Time,
        level: Level,
        partition: PartitionKey,
    },
    /// A higher priority of the same application waits for locality.
    Outranked,
    /// There is room only on avoided hosts, and a better one could free up.
    Avoiding {
        until: Time,
    },
}

impl Wait {
    /// When it is tried again even if nothing has changed.
    pub fn until(self) -> Option<Time> {
        match self {
            Self::NotAdmitted
            | Self::Ceiling(_)
            | Self::UserLimit
            | Self::NoNode
            | Self::Outranked
            | Self::NoRoom => None,
            Self::Locality { until, .. } | Self::Avoiding { until } => Some(until),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Concern {
    /// On probation, and this container would make a cheap test.
    Trial,
    None,
    /// Used only if nothing better has room now.
    Doubtful,
    /// Used only after waiting, or if nothing better could ever fit.
    Avoided,
}

/// The placement policy: the least rank wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub concern: Concern,
    /// Many applications' evidence outweighs this one's.
    barred_by_standing: bool,
    master_failures: u32,
    task_failures: u32,
    badness: Badness,
    /// For a retry, a host known to work beats one about which nothing is known.
    unproven: bool,
    /// See [`Search::order`].
    order: u64,
}

impl Rank {
    fn is_flawless(&self) -> bool {
        self.concern <= Concern::None && !self.unproven
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    pub node: NodeKey,
    pub level: Level,
    pub concern: Concern,
}

#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    core: &'a Core,
    app: &'a App,
    ask: &'a Ask,
    partition: PartitionKey,
    now: Time,
    for_master: bool,
    /// Its AM has failed on some of the partition, but less than the threshold.
    insists: bool,
    /// `None` if there is no constraint, or it is left out of account.
    outlook: Option<Outlook>,
}

impl<'a> Search<'a> {
    pub fn new(core: &'a Core, app: &'a App, ask: &'a Ask, now: Time) -> Self {
        match app.awaits_master() {
            true => Self::for_master(core, app, ask, now),
            false => Self {
                core,
                app,
                ask,
                partition: ask.partition,
                now,
                for_master: false,
                insists: false,
                outlook: ask.placement.as_ref().map(|placement| placement.outlook(now)),
            },
        }
    }

    pub fn for_master(core: &'a Core, app: &'a App, ask: &'a Ask, now: Time) -> Self {
        let partition = &core.cluster.partitions[ask.partition].nodes;
        let inside = |host: &HostKey| {
            core.cluster.hosts[*host].nodes.iter().any(|node| partition.contains(node.index()))
        };
        let failed = app.work.troubles.master_hosts().filter(inside).count();
        let insists = failed > 0
            && (failed as f64) < app.avoidance.threshold * partition.count_ones(..) as f64;
        Self {
            core,
            app,
            ask,
            partition: ask.partition,
            now,
            for_master: true,
            insists,
            outlook: None,
        }
    }

    /// Looks in a partition that the ask may borrow from.
    pub fn within(self, partition: PartitionKey) -> Self {
        Self { partition, ..self }
    }

    pub fn with_outlook(self, outlook: Option<Outlook>) -> Self {
        Self { outlook, ..self }
    }

    /// `patience_ends` is when an avoided host becomes acceptable.
    pub fn decide(&self, patience_ends: Time) -> Result<Pick, Wait> {
        let hopes = LazyCell::new(|| self.hopes());
        let mut hold = None;
        let mut fallback: Option<(Rank, Pick)> = None;
        for level in [Level::Host, Level::Rack, Level::Anywhere] {
            let Some((rank, node)) = self.best(level) else { continue };
            let pick = Pick { node, level, concern: rank.concern };
            if let Some(until) = self.held_until(level, &hopes) {
                hold = hold.or(Some(Wait::Locality { until, level, partition: self.partition }));
            } else if rank.concern <= Concern::None {
                return Ok(pick);
            } else if fallback.is_none_or(|(best, _)| rank < best) {
                fallback = Some((rank, pick));
            }
        }
        match (hold, fallback) {
            (Some(wait), _) => Err(wait),
            (None, None) if self.has_alternative(|_, _| true) => Err(Wait::NoRoom),
            (None, None) => Err(Wait::NoNode),
            (None, Some((_, pick)))
                if pick.concern == Concern::Avoided
                    && self.now < patience_ends
                    && self.with_outlook(self.outlook.map(Outlook::hopeful)).has_alternative(
                        |concern, node| concern < Concern::Avoided && self.may_be_alive(node),
                    ) =>
            {
                Err(Wait::Avoiding { until: patience_ends })
            }
            (None, Some((_, pick))) => Ok(pick),
        }
    }

    fn may_be_alive(&self, node: &Node) -> bool {
        node.presence == Presence::Here || self.now - node.last_heard < LONGEST_PAUSE
    }

    /// Whether a node that the ask admits, and that passes `test`, would fit it when empty.
    pub fn has_alternative(&self, test: impl Fn(Concern, &Node) -> bool) -> bool {
        [Level::Anywhere, Level::Host, Level::Rack].into_iter().any(|level| {
            self.nodes_at(level, Resource::ZERO)
                .map(|key| &self.core.cluster[key])
                .any(|node| self.could_ever_fit(node) && test(self.concern(node.host), node))
        })
    }

    fn best(&self, level: Level) -> Option<(Rank, NodeKey)> {
        let mut best: Option<(Rank, NodeKey)> = None;
        // With a container to come for each host that is named, their order does not matter.
        let all_are_served =
            level == Level::Host && self.ask.hosts.len() <= self.ask.wanted() as usize;
        let (sample, mut flawless) = (if all_are_served { 1 } else { SAMPLE }, 0);
        for key in self.nodes_at(level, self.ask.size) {
            let node = &self.core.cluster[key];
            if !self.core.settings.sizes.fits(self.ask.size, node.free()) || self.is_reserved(key) {
                continue;
            }
            let rank = self.rank(node);
            if best.is_none_or(|(best, _)| rank < best) {
                best = Some((rank, key));
            }
            flawless += usize::from(rank.is_flawless());
            if flawless == sample {
                break;
            }
        }
        best
    }

    /// Of the nodes with some room, the one closest to having enough. It keeps its own on a tie.
    pub fn node_to_reserve(&self) -> Option<NodeKey> {
        let (core, cluster) = (self.core, &self.core.cluster);
        let with_room = [Level::Host, Level::Rack, Level::Anywhere]
            .into_iter()
            .flat_map(|level| self.nodes_at(level, core.settings.sizes.minimum))
            .filter(|&key| {
                core.settings.sizes.fits(core.settings.sizes.minimum, cluster[key].free())
            });
        let is_worth_it = |&key: &NodeKey| {
            let node = &cluster[key];
            !self.is_reserved(key)
                && self.concern(node.host) < Concern::Avoided
                && core.could_drain_to(node, self.ask.size)
        };
        let own = self.ask.reserved.filter(is_worth_it);
        with_room
            .filter(is_worth_it)
            .take(SAMPLE)
            .chain(own)
            .max_by_key(|&key| cluster[key].free().memory_mb)
    }

    pub fn is_reserved(&self, node: NodeKey) -> bool {
        self.ask.spot.is_some_and(|spot| self.core.is_reserved_against(node, spot))
    }

    /// The usable nodes that the ask admits at a level. It may leave out those with less room
    /// than `room`.
    fn nodes_at(&self, level: Level, room: Resource) -> impl Iterator<Item = NodeKey> {
        let (core, ask, cluster) = (self.core, self.ask, &self.core.cluster);
        let with_room = move |among| cluster.room.candidates(room, among, core.next_node);
        let hosts = (level == Level::Host).then(|| {
            let named = ask.hosts.keys().filter_map(|name| cluster.hosts.find(name));
            (named.flat_map(|host| cluster.hosts[host].nodes.iter().copied()))
                .filter(move |&node| cluster.room.may_fit(room, node))
                .filter(|&node| self.level_for(&cluster[node]) == Some(Level::Host))
        });
        let racks = (level == Level::Rack).then(|| {
            (ask.open_racks().filter_map(|(name, _)| cluster.racks.find(name)))
                .flat_map(move |rack| with_room(&cluster.racks[rack].nodes))
        });
        let anywhere = (level == Level::Anywhere && ask.anywhere.relax).then(|| {
            // Hosts on probation come first, or in a large cluster the sample would miss them.
            let untested = core.trials.iter().filter(|(_, container)| container.is_none());
            (untested.flat_map(|(&host, _)| cluster.hosts[host].nodes.iter().copied()))
                .chain(with_room(&cluster.partitions[self.partition].nodes))
        });
        (hosts.into_iter().flatten())
            .chain(racks.into_iter().flatten())
            .chain(anywhere.into_iter().flatten())
            .filter(|&key| self.is_usable(&cluster[key]))
    }

    pub fn level_for(&self, node: &Node) -> Option<Level> {
        self.ask.level_for(&node.id.host, &self.core.cluster.racks[node.rack].name)
    }

    pub fn is_usable(&self, node: &Node) -> bool {
        node.state == NodeState::Running
            && node.partition == self.partition
            && !self.is_blacklisted(node)
            && self.meets_constraint(node)
    }

    pub fn meets_constraint(&self, node: &Node) -> bool {
        let (Some(outlook), Some(placement)) = (self.outlook, &self.ask.placement) else {
            return true;
        };
        self.core.admits(self.app.id(), placement, node, outlook)
    }

    pub fn is_blacklisted(&self, node: &Node) -> bool {
        let blacklist = &self.app.work.blacklist;
        !self.for_master
            && !blacklist.is_empty()
            && (blacklist.contains(&*node.id.host)
                || blacklist.contains(&*self.core.cluster.racks[node.rack].name))
    }

    pub fn could_ever_fit(&self, node: &Node) -> bool {
        self.core.settings.sizes.fits(self.ask.size, node.capacity)
    }

    /// Until when a level stays closed, because all that is wanted at it could yet be served closer.
    fn held_until(
        &self,
        level: Level,
        hopes: &LazyCell<Hopes, impl FnOnce() -> Hopes>,
    ) -> Option<Time> {
        let (host_wait, rack_wait) = (self.core.settings.host_wait, self.core.settings.rack_wait);
        if level == Level::Host || self.now >= self.ask.since + host_wait + rack_wait {
            return None;
        }
        let Hopes { on_hosts, on_racks } = **hopes;
        let wanted = u64::from(self.ask.wanted());
        let (for_hosts, for_racks) = match level {
            Level::Rack => (on_hosts > 0 && on_hosts >= on_racks.min(wanted), false),
            _ if on_hosts.max(on_racks) < wanted => (false, false),
            _ => (on_hosts > 0, on_racks > 0),
        };
        let until = self.ask.since + host_wait * for_hosts.into() + rack_wait * for_racks.into();
        (self.now < until).then_some(until)
    }

    fn hopes(&self) -> Hopes {
        let (ask, cluster) = (self.ask, &self.core.cluster);
        let hopeful = |node: &Node| {
            self.is_usable(node)
                && node.presence == Presence::Here
                && self.could_ever_fit(node)
                && self.concern(node.host) <= Concern::None
        };
        let hosts = ask.hosts.iter().filter(|(_, row)| ask.is_current(row)).filter(|(name, _)| {
            let nodes = cluster.hosts.find(name).map_or(&[][..], |host| &cluster.hosts[host].nodes);
            (nodes.iter().map(|&key| &cluster[key]))
                .any(|node| hopeful(node) && self.level_for(node) == Some(Level::Host))
        });
        let racks = ask.open_racks().filter(|(_, row)| ask.is_current(row)).filter(|(name, _)| {
            (cluster.racks.find(name).iter().flat_map(|&rack| cluster.racks[rack].nodes.ones()))
                .any(|key| hopeful(&cluster[NodeKey::from(key)]))
        });
        Hopes {
            on_hosts: hosts.map(|(_, row)| u64::from(row.count)).sum(),
            on_racks: racks.map(|(_, row)| u64::from(row.count)).sum(),
        }
    }

    pub fn rank(&self, node: &Node) -> Rank {
        let concern = self.concern(node.host);
        let unproven = self.is_retry() && !self.core.is_known_to_work(node.host, self.now);
        let (trouble, unstarted, badness) = match concern {
            Concern::Trial | Concern::None => Default::default(),
            Concern::Doubtful | Concern::Avoided => (
                self.app.work.troubles.on(node.host, self.now),
                self.app.work.unstarted.on(node.host, self.now),
                self.core.badness(node.host, self.app.user),
            ),
        };
        Rank {
            concern,
            barred_by_standing: badness.standing.bars_masters(),
            master_failures: trouble.master_failures,
            task_failures: trouble.task_failures.saturating_add(unstarted),
            badness,
            unproven,
            order: self.order(node),
        }
    }

    /// Among equal nodes the least loaded wins. But a node that ends every container is always the
    /// least loaded, whether or not those ends count as failures. So a replacement takes the next
    /// node after its predecessor's, and one that keeps ending comes round to every node.
    fn order(&self, node: &Node) -> u64 {
        match self.app.work.setbacks.front() {
            Some(last) => node.key.0.wrapping_sub(last.0 + 1).into(),
            None => node.used.memory_mb.saturating_mul(1000) / node.capacity.memory_mb.max(1),
        }
    }

    pub fn concern(&self, host: HostKey) -> Concern {
        match (self.own_concern(host), self.shared_concern(host)) {
            (Concern::None, shared) => shared,
            (_, Concern::Trial) => Concern::Avoided,
            (own, shared) => own.max(shared),
        }
    }

    /// From this application's own failures.
    pub fn own_concern(&self, host: HostKey) -> Concern {
        let trouble = self.app.work.troubles.on(host, self.now);
        let unstarted = self.app.work.unstarted.on(host, self.now);
        let repeats = match self.for_master {
            true => trouble.master_failures > 0 && self.insists,
            false => trouble.task_failures >= REPEATED || unstarted >= REFUSES,
        };
        let any = trouble.master_failures > 0
            || trouble.task_failures > 0
            || unstarted > 0
            || (trouble.master_gave_up && self.for_master);
        match (self.app.avoidance.enabled, repeats, any) {
            (true, true, _) => Concern::Avoided,
            (true, false, true) => Concern::Doubtful,
            _ => Concern::None,
        }
    }

    fn is_retry(&self) -> bool {
        self.for_master && self.app.attempts.len() > 1 && self.app.avoidance.enabled
    }

    /// A host where it has itself failed is left to the application's own settings.
    pub fn is_resting(&self, host: HostKey) -> bool {
        self.for_master
            && self.app.avoidance.enabled
            && self.core.resting.contains_key(&host)
            && self.app.work.troubles.on(host, self.now).master_failures == 0
    }

    /// From other applications' failures.
    fn shared_concern(&self, host: HostKey) -> Concern {
        match (self.core.badness(host, self.app.user).standing, self.for_master) {
            _ if self.is_resting(host) => Concern::Avoided,
            (Standing::Healthy, _) | (Standing::Suspect | Standing::NoMasters, false) => {
                Concern::None
            }
            // A retry may be the job's last chance, so it is no way to find out more.
            (Standing::Suspect, true)
                if self.is_retry() && self.core.health.failures_in_a_row(host) > 0 =>
            {
                Concern::Avoided
            }
            (Standing::Suspect, true) => Concern::Doubtful,
            (Standing::Probation, _) if self.can_test(host) => Concern::Trial,
            (Standing::Probation | Standing::Quarantined, _) | (Standing::NoMasters, true) => {
                Concern::Avoided
            }
        }
    }

    /// An AM tests a host only if it can afford to fail there.
    fn can_test(&self, host: HostKey) -> bool {
        let app = self.app;
        let has_spare = app.attempts.len() == 1 && app.max_attempts > 1 && app.avoidance.enabled;
        self.core.trials.get(&host) == Some(&None) && (!self.for_master || has_spare)
    }
}

/// How many containers are asked for on hosts, and on racks, that could serve them.
#[derive(Clone, Copy)]
struct Hopes {
    on_hosts: u64,
    on_racks: u64,
}
