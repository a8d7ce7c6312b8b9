//! Words for the reason that the scheduler parked an ask under.

use std::collections::BTreeMap;

use raddle_types::{Resource, Time, text};

use super::Detail;
use crate::Core;
use crate::app::App;
use crate::app::attempt::AttemptState;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::{Node, NodeState};
use crate::keys::PartitionKey;
use crate::schedule::asks::Ask;
use crate::schedule::search::{Concern, Search, Wait};

/// How many asks, hosts or applications one explanation names.
const NAMED: usize = 3;

/// Why a node was passed over, in the order in which they are told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Full,
    TooSmall,
    FailedHere,
    Standing,
    Blacklisted,
    NotAskedFor,
    Decommissioning,
    Unhealthy,
}

impl Obstacle {
    fn describe(self, nodes: &[&Node]) -> String {
        let hosts = || some_of(nodes.iter().map(|node| &node.id.host));
        let what = match self {
            Self::Full => "full".into(),
            Self::TooSmall => "too small".into(),
            Self::FailedHere => {
                format!("avoided because this application failed there ({})", hosts())
            }
            Self::Standing => {
                format!("avoided because of a bad standing ({}; see `raddle why HOST`)", hosts())
            }
            Self::Blacklisted => "on the AM's own blacklist".into(),
            Self::NotAskedFor => "not where it strictly asked to run".into(),
            Self::Decommissioning => "being decommissioned".into(),
            Self::Unhealthy => {
                let report = |node: &&Node| {
                    format!(
                        "{}: {}",
                        node.id.host,
                        text::printable(text::head(&node.vitals.report, 300))
                    )
                };
                format!("unhealthy ({})", some_of(nodes.iter().map(report)))
            }
        };
        format!("{} {} {what}", nodes.len(), if nodes.len() == 1 { "is" } else { "are" })
    }
}

/// "a, b, c and 4 more".
fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = items.len().saturating_sub(NAMED);
    let named = items.take(NAMED).map(|item| item.to_string());
    in_words(named.chain((more > 0).then(|| format!("{more} more"))).collect())
}

fn in_words(mut items: Vec<String>) -> String {
    match (items.pop(), items.is_empty()) {
        (Some(last), false) => format!("{} and {last}", items.join(", ")),
        (last, _) => last.unwrap_or_default(),
    }
}

impl Core {
    /// A paragraph for each thing that the application is waiting for.
    pub fn waits(&self, app: &App, detail: Detail, now: Time) -> Vec<String> {
        if self.queue.keeps_waiting(app) {
            return self.share_wait(app, detail, now).into_iter().collect();
        }
        if let Some(attempt) = app.attempts.last()
            && let Some(master) = &attempt.master
            && matches!(attempt.state, AttemptState::Launching | AttemptState::Launched)
        {
            return vec![format!("The AM is starting on {} and has yet to register.", master.host)];
        }
        let waiting = app.work.asks.values().filter(|ask| ask.wanted() > 0);
        let explained =
            waiting.filter_map(|ask| Some(self.ask_wait(app, ask, ask.wait?, detail, now)));
        explained.take(NAMED).collect()
    }

    fn amount(&self, size: Resource) -> String {
        if self.settings.sizes.count_vcores {
            size.to_string()
        } else {
            text::memory(size.memory_mb)
        }
    }

    fn partition_name(&self, partition: PartitionKey) -> String {
        match partition {
            DEFAULT_PARTITION if self.labels().next().is_none() => "the cluster".into(),
            DEFAULT_PARTITION => "the default partition".into(),
            _ => format!("partition {}", self.cluster.partitions[partition].label),
        }
    }

    fn share_wait(&self, app: &App, detail: Detail, now: Time) -> Option<String> {
        let ask = app.master_ask(now)?;
        if self.cluster.partitions[ask.partition].nodes.is_clear() {
            // Then the share is nothing, and raising it would not help.
            return Some(self.ask_wait(app, &ask, Wait::NoRoom, detail, now));
        }
        let share = self.queue.shares.get(&ask.partition)?;
        Some(format!(
            "Waiting to start its AM, which needs {}. AMs may hold {} of {}, and {} is held by {}. \
             It starts when its turn comes; to let more run at once, raise \
             yarn.scheduler.capacity.maximum-am-resource-percent from {}.",
            self.amount(ask.size),
            self.amount(self.master_limit(ask.partition)),
            self.partition_name(ask.partition),
            self.amount(share.held),
            some_of(share.holders.iter()),
            self.settings.master_share,
        ))
    }

    fn ask_wait(&self, app: &App, ask: &Ask, wait: Wait, detail: Detail, now: Time) -> String {
        let size = self.amount(ask.size);
        let mut told = vec![match app.awaits_master() {
            true => format!("Waiting for {size} for its AM."),
            false => format!("Waiting for {} of {size}.", text::count(ask.wanted(), "container")),
        }];
        if detail == Detail::Full && !matches!(wait, Wait::Locality { .. }) {
            told.push(self.census(&Search::new(self, app, ask, now), ask));
            told.extend(self.strict_host_conflicts(ask));
        }
        told.extend(match wait {
            Wait::NoRoom => None,
            Wait::Locality { until } => Some(format!(
                "The hosts it prefers are full; it looks further afield in {}.",
                text::span(until - now)
            )),
            Wait::Avoiding { until } => Some(format!(
                "Only avoided hosts have room; it takes the least bad in {} if no other frees up \
                 (raddle.avoidance.max-wait).",
                text::span(until - now)
            )),
        });
        told.join(" ")
    }

    fn census(&self, search: &Search<'_>, ask: &Ask) -> String {
        let mut passed_over = BTreeMap::<Obstacle, Vec<&Node>>::new();
        let members = self.cluster.nodes().filter(|node| node.partition == ask.partition);
        for node in members.filter(|node| node.state.is_active()) {
            let obstacle = match node.state {
                NodeState::Unhealthy => Obstacle::Unhealthy,
                NodeState::Decommissioning => Obstacle::Decommissioning,
                _ if search.level_for(node).is_none() => Obstacle::NotAskedFor,
                _ if search.is_blacklisted(node) => Obstacle::Blacklisted,
                _ if !search.could_ever_fit(node) => Obstacle::TooSmall,
                _ if !self.settings.sizes.fits(ask.size, node.free()) => Obstacle::Full,
                _ if search.own_concern(node.host) == Concern::Avoided => Obstacle::FailedHere,
                _ if search.concern(node.host) == Concern::Avoided => Obstacle::Standing,
                _ => continue,
            };
            passed_over.entry(obstacle).or_default().push(node);
        }
        let partition = self.partition_name(ask.partition);
        let total: usize = passed_over.values().map(Vec::len).sum();
        match (total, passed_over.get(&Obstacle::Blacklisted).map(Vec::len)) {
            (0, _) if self.cluster.nodes().next().is_none() => {
                "No node has registered; start a NodeManager.".into()
            }
            (0, _) if ask.partition == DEFAULT_PARTITION => {
                format!("No node of {partition} is running.")
            }
            (0, _) => format!(
                "No node of {partition} is running; `yarn rmadmin -replaceLabelsOnNode` labels one."
            ),
            (_, Some(all)) if all == total => {
                format!("The AM's own blacklist covers the whole of {partition}.")
            }
            _ => {
                let counts = passed_over.iter().map(|(obstacle, nodes)| obstacle.describe(nodes));
                let nodes = text::count(total, "node");
                format!("Of the {nodes} in {partition}, {}.", in_words(counts.collect()))
            }
        }
    }

    fn strict_host_conflicts<'a>(&'a self, ask: &'a Ask) -> impl Iterator<Item = String> + 'a {
        let conflict = |name: &std::sync::Arc<str>| {
            let Some(host) = self.cluster.hosts.find(name) else {
                return Some(format!(
                    "It insists on {name}, which has never registered; check the name."
                ));
            };
            let Some(&node) = self.cluster.hosts[host].nodes.first() else {
                return Some(format!("It insists on {name}, which is not running."));
            };
            let (actual, asked) = (self.cluster[node].partition, ask.partition);
            (actual != asked).then(|| {
                format!(
                    "It insists on {name}, which is in {}, but asks for {}; change the ask's label \
                     or the host's.",
                    self.partition_name(actual),
                    self.partition_name(asked)
                )
            })
        };
        ask.hosts.keys().filter(|_| !ask.anywhere.relax).filter_map(conflict).take(NAMED)
    }
}
