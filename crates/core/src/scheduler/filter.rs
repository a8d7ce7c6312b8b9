//! Which nodes a request accepts, and what speaks against each host. It reads only the model, so
//! handlers use it too.

use fixedbitset::FixedBitSet;
use raddle_health::{HealthMode, Standing};
use raddle_types::{HostKey, NodeKey, NodeState, PartitionKey, QueueKey, Resource, Time};

use super::constraints::Check;
use crate::model::Model;
use crate::model::apps::{App, Locality, PendingRequest, REFUSES, REPEATED, Suspected};
use crate::model::cluster::Node;

pub(super) static NO_NODES: FixedBitSet = FixedBitSet::new();

/// The partition that a request is served in and charged to. If the operator allows it, a request
/// with no label that is limited to some hosts follows them into their partition.
#[inline]
pub fn partition_for(model: &Model, request: &PendingRequest, queue: QueueKey) -> PartitionKey {
    if !model.settings.strict_requests_follow_hosts
        || request.named_partition != PartitionKey::DEFAULT
        || !request.is_strict()
    {
        return request.named_partition;
    }
    let nodes = request.hosts.keys().flat_map(|&host| model.cluster.nodes_on(host));
    let may_use =
        |&key: &PartitionKey| model.queues[queue].settings.may_use(&model.cluster[key].label);
    nodes.map(|node| node.partition).filter(may_use).min().unwrap_or(PartitionKey::DEFAULT)
}

/// What speaks against a host, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// The host is on probation, and this container would make a cheap test.
    Trial,
    None,
    /// The host is used only if no better one has room now.
    Doubtful,
    /// The host is used only after waiting, or if no better one could ever fit the container.
    Avoided,
}

#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub(super) model: &'a Model,
    pub(super) app: &'a App,
    pub(super) request: &'a PendingRequest,
    pub(super) partition: PartitionKey,
    pub(super) now: Time,
    /// `None` if there is no constraint, or it is left out of account.
    pub(super) constraint: Option<Check<'a>>,
    for_am: bool,
    /// The AM has failed on some of the partition's hosts, but on less than the threshold.
    avoids_failed_hosts: bool,
}

impl<'a> Filter<'a> {
    #[inline]
    pub fn new(model: &'a Model, app: &'a App, request: &'a PendingRequest, now: Time) -> Self {
        if app.awaits_am() {
            return Self::for_am(model, app, request, now);
        }
        let constraint =
            request.placement.as_ref().map(|own| Check::new(model, app.id(), own, now));
        Self { constraint, ..Self::plain(model, app, request, now) }
    }

    #[inline]
    fn plain(model: &'a Model, app: &'a App, request: &'a PendingRequest, now: Time) -> Self {
        let (partition, constraint) = (request.partition, None);
        Self {
            model,
            app,
            request,
            partition,
            now,
            constraint,
            for_am: false,
            avoids_failed_hosts: false,
        }
    }

    pub fn for_am(model: &'a Model, app: &'a App, request: &'a PendingRequest, now: Time) -> Self {
        let (partition, cluster) = (request.partition, &model.cluster);
        let nodes = &cluster[partition].nodes;
        let is_inside =
            |&host: &HostKey| cluster[host].nodes.iter().any(|node| nodes.contains(node.index()));
        let failed = app.run.troubles.am_hosts().filter(is_inside).count();
        let avoids_failed_hosts =
            failed > 0 && (failed as f64) < app.avoidance.threshold * nodes.count_ones(..) as f64;
        Self { for_am: true, avoids_failed_hosts, ..Self::plain(model, app, request, now) }
    }

    /// Looks in another partition than the request's own.
    pub fn within(self, partition: PartitionKey) -> Self {
        Self { partition, ..self }
    }

    pub fn without_constraint(self) -> Self {
        Self { constraint: None, ..self }
    }

    pub fn locality_for(&self, node: &Node) -> Option<Locality> {
        self.request.locality_for(node.host, node.rack)
    }

    #[inline]
    pub fn is_usable(&self, node: &Node) -> bool {
        node.state == NodeState::Running
            && node.partition == self.partition
            && !self.is_blacklisted(node)
            && self.meets_constraint(node)
    }

    #[inline]
    pub(super) fn meets_constraint(&self, node: &Node) -> bool {
        self.constraint.is_none_or(|check| check.admits(node))
    }

    #[inline]
    pub(super) fn is_blacklisted(&self, node: &Node) -> bool {
        let preferences = &self.app.preferences;
        !self.for_am
            && !preferences.blacklist.is_empty()
            && preferences.has_blacklisted(&node.id.host, &self.model.cluster[node.rack].name)
    }

    pub(super) fn could_ever_fit(&self, node: &Node) -> bool {
        self.model.settings.sizes.fits(self.request.size, node.capacity)
    }

    /// Whether some node that the request accepts, and that passes `test`, would fit it when empty.
    pub fn has_node(&self, test: impl Fn(&Node) -> bool) -> bool {
        let Model { settings, cluster, .. } = self.model;
        settings.sizes.fits(self.request.size, cluster.largest())
            && [Locality::Anywhere, Locality::Host, Locality::Rack].into_iter().any(|locality| {
                let will_do = |node| self.could_ever_fit(node) && test(node);
                self.any_at(locality, Resource::ZERO, &NO_NODES, NodeKey(0), will_do)
            })
    }

    /// Goes round the usable nodes that the request accepts at one locality, from `start` until `ends`
    /// returns true. It may leave out those with less than `room` free, and those of `except` that
    /// the request does not name.
    #[inline]
    pub(super) fn any_at(
        &self,
        locality: Locality,
        room: Resource,
        except: &FixedBitSet,
        start: NodeKey,
        mut ends: impl FnMut(&'a Node) -> bool,
    ) -> bool {
        let (request, Model { cluster, health, .. }) = (self.request, self.model);
        let with_room = |among| cluster.room().candidates(room, among, except, start);
        let mut ends = |key: NodeKey| self.is_usable(&cluster[key]) && ends(&cluster[key]);
        match locality {
            Locality::Host => {
                let with_memory = cluster.room().with_memory(room);
                request.hosts.keys().flat_map(|&host| cluster.keys_on(host)).any(|&key| {
                    with_memory.contains(key.index())
                        && request.locality_in(cluster[key].rack, true) == Some(Locality::Host)
                        && ends(key)
                })
            }
            Locality::Rack => request
                .open_racks()
                .any(|(&rack, _)| with_room(&cluster[rack].nodes).any(&mut ends)),
            Locality::Anywhere if !request.anywhere.relax => false,
            // Hosts on probation come first, or in a large cluster the sample would miss them.
            Locality::Anywhere => {
                let untested = health.hosts_awaiting_trial().flat_map(|host| cluster.keys_on(host));
                untested.copied().any(&mut ends)
                    || with_room(&cluster[self.partition].nodes).any(ends)
            }
        }
    }

    #[inline]
    pub(super) fn concern(&self, host: HostKey) -> Concern {
        match (self.own_concern(host), self.shared_concern(host)) {
            (Concern::None, shared) => shared,
            (_, Concern::Trial) => Concern::Avoided,
            (own, shared) => own.max(shared),
        }
    }

    /// From this application's own failures.
    pub(super) fn own_concern(&self, host: HostKey) -> Concern {
        let trouble = self.app.run.troubles.on(host, self.now);
        let unstarted = self.app.unstarted.on(host, self.now);
        let suspected = self.app.inquest.suspects(host);
        let keeps_failing = suspected == Suspected::WasNamed
            || if self.for_am {
                trouble.am_failures > 0 && self.avoids_failed_hosts
            } else {
                trouble.task_failures >= REPEATED || unstarted >= REFUSES
            };
        let has_failed = trouble.am_failures > 0
            || trouble.task_failures > 0
            || unstarted > 0
            || suspected == Suspected::WasUsed
            || (trouble.am_gave_up && self.for_am);
        match (self.app.avoidance.enabled, keeps_failing, has_failed) {
            (true, true, _) => Concern::Avoided,
            (true, false, true) => Concern::Doubtful,
            _ => Concern::None,
        }
    }

    /// From other applications' failures.
    fn shared_concern(&self, host: HostKey) -> Concern {
        let health = &self.model.health;
        let badness = health.rank(host, self.app.work());
        match (badness.standing, self.for_am) {
            _ if self.is_resting(host) => Concern::Avoided,
            _ if self.awaits_probe(host) || self.heeds_implication(host) => Concern::Avoided,
            _ if !badness.is_doubted() => Concern::None,
            // A retry may be the job's last chance, so it is no way to find out more.
            (Standing::Healthy | Standing::Suspect, true)
                if self.is_retry() && health.failures_in_a_row(host) > 0 =>
            {
                Concern::Avoided
            }
            (Standing::Healthy | Standing::Suspect, true) => Concern::Doubtful,
            (Standing::Healthy | Standing::Suspect | Standing::NoMasters, false)
                if self.is_task_of_retry() =>
            {
                if health.failures_in_a_row(host) > 0 {
                    Concern::Avoided
                } else {
                    Concern::Doubtful
                }
            }
            // This container replaces one that did not succeed.
            (Standing::Suspect | Standing::NoMasters, false)
                if !self.app.preferences.setbacks.is_empty() =>
            {
                Concern::Doubtful
            }
            (Standing::Healthy | Standing::Suspect | Standing::NoMasters, false) => Concern::None,
            (Standing::Probation, _) if self.can_test(host) => Concern::Trial,
            (Standing::Probation | Standing::Quarantined, _) | (Standing::NoMasters, true) => {
                Concern::Avoided
            }
        }
    }

    pub(super) fn is_retry(&self) -> bool {
        self.for_am && self.app.run.attempts.len() > 1 && self.app.avoidance.enabled
    }

    /// A host where this application's AM has itself failed is left to its own settings.
    pub(super) fn is_resting(&self, host: HostKey) -> bool {
        self.for_am
            && self.app.avoidance.enabled
            && self.model.health.is_resting(host)
            && self.app.run.troubles.on(host, self.now).am_failures == 0
    }

    fn is_task_of_retry(&self) -> bool {
        !self.for_am && self.app.run.attempts.len() > 1 && self.app.avoidance.enabled
    }

    pub(super) fn heeds_implication(&self, host: HostKey) -> bool {
        let health = &self.model.health;
        health.is_implicated(host)
            && (self.is_task_of_retry()
                || health.is_implicated_for(host, self.app.user) && self.app.avoidance.enabled)
    }

    /// A user's container does not go first where a probe is about to.
    pub(super) fn awaits_probe(&self, host: HostKey) -> bool {
        self.model.health.is_untested(host)
            && self.app.avoidance.enabled
            && self.model.settings.health.mode == HealthMode::Enforce
    }

    /// An AM tests a host only if it can afford to fail there.
    fn can_test(&self, host: HostKey) -> bool {
        let app = self.app;
        let has_spare =
            app.run.attempts.len() == 1 && app.max_attempts > 1 && app.avoidance.enabled;
        let can_afford = if self.for_am { has_spare } else { !self.is_task_of_retry() };
        self.model.health.awaits_trial(host) && can_afford
    }
}
