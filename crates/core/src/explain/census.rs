//! Counts why each node was passed over.

use std::collections::BTreeMap;

use raddle_types::{Time, text};

use super::waits::NAMED;
use crate::Core;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::{NodeState, Presence};
use crate::keys::{NodeKey, PartitionKey};
use crate::schedule::asks::Ask;
use crate::schedule::search::{Concern, Search};

/// In the order in which they are told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Full,
    Silent,
    NotBack,
    Reserved,
    TooSmall,
    FailedHere,
    Resting,
    Standing,
    Blacklisted,
    NotAskedFor,
    RuledOut,
    Decommissioning,
    Unhealthy,
}

impl Core {
    pub(super) fn census(&self, search: &Search<'_>, ask: &Ask, now: Time) -> String {
        let mut passed_over = BTreeMap::<Obstacle, Vec<NodeKey>>::new();
        for node in self.cluster.nodes() {
            let key = node.key;
            let obstacle = match node.state {
                _ if node.partition != ask.partition || !node.state.is_active() => continue,
                NodeState::Unhealthy => Obstacle::Unhealthy,
                NodeState::Decommissioning => Obstacle::Decommissioning,
                _ if search.level_for(node).is_none() => Obstacle::NotAskedFor,
                _ if search.is_blacklisted(node) => Obstacle::Blacklisted,
                _ if !search.meets_constraint(node) => Obstacle::RuledOut,
                _ if !search.could_ever_fit(node) => Obstacle::TooSmall,
                _ if node.presence == Presence::Silent => Obstacle::Silent,
                _ if node.presence != Presence::Here => Obstacle::NotBack,
                _ if !self.settings.sizes.fits(ask.size, node.free()) => Obstacle::Full,
                _ if search.is_reserved(key) => Obstacle::Reserved,
                _ if search.own_concern(node.host) == Concern::Avoided => Obstacle::FailedHere,
                _ if search.is_resting(node.host) => Obstacle::Resting,
                _ if search.concern(node.host) == Concern::Avoided => Obstacle::Standing,
                _ => continue,
            };
            passed_over.entry(obstacle).or_default().push(key);
        }
        let partition = self.partition_name(ask.partition);
        let total: usize = passed_over.values().map(Vec::len).sum();
        match passed_over.get(&Obstacle::Blacklisted) {
            _ if total == 0 => self.no_nodes_in(ask.partition),
            Some(all) if all.len() == total => {
                format!("The AM's own blacklist covers the whole of {partition}.")
            }
            _ => {
                let counts = passed_over
                    .iter()
                    .map(|(&obstacle, nodes)| self.describe(obstacle, nodes, now));
                format!(
                    "Of the {} in {partition}, {}.",
                    text::count(total, "node"),
                    text::in_words(counts.collect())
                )
            }
        }
    }

    fn describe(&self, obstacle: Obstacle, nodes: &[NodeKey], now: Time) -> String {
        let some = |name: &dyn Fn(NodeKey) -> String| {
            text::some_of(nodes.iter().map(|&key| name(key)), NAMED)
        };
        let hosts = || some(&|key| self.cluster[key].id.host.to_string());
        let what = match obstacle {
            Obstacle::Full => "full".into(),
            Obstacle::Silent => {
                let silence = |key: NodeKey| {
                    let node = &self.cluster[key];
                    format!(
                        "{} has sent no heartbeat for {}",
                        node.id,
                        text::span(now - node.last_heard)
                    )
                };
                format!("silent ({})", some(&silence))
            }
            Obstacle::NotBack => {
                format!("not back since the ResourceManager restarted ({})", hosts())
            }
            Obstacle::Reserved => {
                let holder = |key| {
                    self.reservations
                        .get(&key)
                        .map_or(String::new(), |r| r.ticket.turn.app.to_string())
                };
                format!("reserved for a larger container that is ahead in line ({})", some(&holder))
            }
            Obstacle::TooSmall => "too small".into(),
            Obstacle::FailedHere => {
                format!("avoided because this application failed there ({})", hosts())
            }
            Obstacle::Standing => {
                format!("avoided because of a bad standing ({}; see `raddle why HOST`)", hosts())
            }
            Obstacle::Resting => {
                format!("resting for a few seconds because AMs just failed there ({})", hosts())
            }
            Obstacle::Blacklisted => "on the AM's own blacklist".into(),
            Obstacle::NotAskedFor => "not where it strictly asked to run".into(),
            Obstacle::RuledOut => "ruled out by its constraint".into(),
            Obstacle::Decommissioning => "being decommissioned".into(),
            Obstacle::Unhealthy => {
                let report = |key: NodeKey| {
                    let node = &self.cluster[key];
                    format!(
                        "{}: {}",
                        node.id.host,
                        text::printable(text::head(&node.vitals.report, 300))
                    )
                };
                format!("unhealthy ({})", some(&report))
            }
        };
        format!("{} {} {what}", nodes.len(), if nodes.len() == 1 { "is" } else { "are" })
    }

    pub(crate) fn no_nodes_in(&self, partition: PartitionKey) -> String {
        let name = self.partition_name(partition);
        match partition {
            _ if self.cluster.nodes().next().is_none() => {
                "No node has registered; start a NodeManager.".into()
            }
            DEFAULT_PARTITION => format!("No node of {name} is running."),
            _ => format!(
                "No node of {name} is running; `yarn rmadmin -replaceLabelsOnNode` labels one."
            ),
        }
    }

    /// A sentence for each host that an ask insists on and can never have as things stand.
    pub(crate) fn strict_host_conflicts(
        &self,
        ask: &Ask,
        asked: PartitionKey,
        may_borrow: bool,
    ) -> Vec<String> {
        let conflict = |name: &str| {
            let fault = match self
                .cluster
                .hosts
                .find(name)
                .map(|host| self.cluster.hosts[host].nodes.first())
            {
                None => "has never registered; check the name".into(),
                Some(None) => "is not running".into(),
                Some(Some(&node)) => match self.cluster[node].partition {
                    actual
                        if actual == asked
                            || (may_borrow && self.cluster.partitions[actual].shared) =>
                    {
                        return None;
                    }
                    actual => format!(
                        "is in {}, but asks for {}; change the ask's label or the host's",
                        self.partition_name(actual),
                        self.partition_name(asked)
                    ),
                },
            };
            Some(format!("It insists on {}, which {fault}.", text::printable(name)))
        };
        ask.hosts.keys().filter(|_| !ask.anywhere.relax).filter_map(|name| conflict(name)).collect()
    }
}
