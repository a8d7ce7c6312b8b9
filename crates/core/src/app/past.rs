//! Where an application's containers run and ran, which is where their logs are.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use raddle_types::{AppId, ContainerId, ExitStatus, NodeId, Time};

use super::App;
use crate::Core;
use crate::container::{Completion, Container};
use crate::health::Outcome;
use crate::keys::NodeKey;

/// Of the failed containers, and again of the others.
const KEPT: usize = 64;

#[derive(Debug)]
struct Ended {
    attempt: i32,
    number: i64,
    node: NodeKey,
    status: ExitStatus,
    created: Time,
    ended: Time,
}

/// The containers that ended last. Failures are kept apart, so that no number of successes
/// crowds them out.
#[derive(Debug, Default)]
pub(crate) struct Past {
    failed: VecDeque<Ended>,
    others: VecDeque<Ended>,
    forgotten: u64,
}

impl Past {
    pub fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.failed.iter().chain(&self.others).map(|ended| ended.node)
    }

    pub fn add(&mut self, container: &Container, completion: &Completion, now: Time) {
        let &Completion { id, status, .. } = completion;
        let kept = if is_failure(status) { &mut self.failed } else { &mut self.others };
        if kept.len() == KEPT {
            kept.pop_front();
            self.forgotten += 1;
        }
        let Container { node, created, .. } = *container;
        let (attempt, number) = (id.attempt.number, id.number);
        kept.push_back(Ended { attempt, number, node, status, created, ended: now });
    }
}

fn is_failure(status: ExitStatus) -> bool {
    Outcome::of(status, Duration::ZERO) == Outcome::Failure
        || matches!(status, ExitStatus::OVER_PHYSICAL_MEMORY | ExitStatus::OVER_VIRTUAL_MEMORY)
}

/// A node, and the port that serves its logs if it is still in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSite {
    pub node: NodeId,
    pub http_port: Option<u16>,
}

/// One container's time on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stay {
    pub id: ContainerId,
    pub is_master: bool,
    pub site: LogSite,
    pub created: Time,
    pub ended: Option<Time>,
    /// Unknown for an AM that only its attempt remembers.
    pub status: Option<ExitStatus>,
}

impl Stay {
    pub fn failed(&self) -> bool {
        self.status.is_some_and(is_failure)
    }
}

#[derive(Debug)]
pub struct Stays {
    /// By id.
    pub listed: Vec<Stay>,
    /// Running containers beyond the limit that was asked for.
    pub unlisted: usize,
    /// Ended containers that are no longer remembered.
    pub forgotten: u64,
    /// It was submitted before the last restart, so any number more may have ended.
    pub has_gap: bool,
}

impl Core {
    /// Every AM, the containers that ended last, and the newest `limit` running ones.
    pub fn stays(&self, app: &App, limit: usize) -> Stays {
        let masters = || app.attempts.iter().filter_map(|each| Some((each, each.master.as_ref()?)));
        let stay = |id, node, created, ended, status| Stay {
            id,
            is_master: masters().any(|(_, master)| master.container == id),
            site: self.log_site(node),
            created,
            ended,
            status,
        };
        let running = app.work.containers.descending().take(limit).filter_map(|id| {
            self.containers.get(&id).map(|held| stay(id, held.node, held.created, None, None))
        });
        let ended = app.past.failed.iter().chain(&app.past.others).map(|past| {
            let id = app.id().attempt(past.attempt).container(past.number);
            stay(id, past.node, past.created, Some(past.ended), Some(past.status))
        });
        let mut listed: Vec<_> = running.chain(ended).collect();
        let mut unlisted = app.work.containers.len().saturating_sub(limit);
        let mut forgotten = app.past.forgotten;
        for (attempt, master) in masters() {
            let id = master.container;
            let host = self.cluster.hosts.find(&master.host).map(|key| &self.cluster.hosts[key]);
            let Some(&node) = host.and_then(|host| host.nodes.last()) else { continue };
            if listed.iter().any(|stay| stay.id == id) {
                continue;
            }
            listed.push(match self.containers.get(&id) {
                Some(held) => {
                    unlisted = unlisted.saturating_sub(1);
                    stay(id, held.node, held.created, None, None)
                }
                None => {
                    forgotten = forgotten.saturating_sub(1);
                    let ended = attempt.ended.unwrap_or(attempt.started);
                    stay(id, node, attempt.started, Some(ended), attempt.story().exit_status)
                }
            });
        }
        listed.sort_unstable_by_key(|stay| stay.id);
        Stays { listed, unlisted, forgotten, has_gap: app.submitted < self.started }
    }

    /// Every node that has run one of its containers.
    pub fn log_sites(&self, app: &App) -> Vec<LogSite> {
        app.logs.nodes().map(|node| self.log_site(node)).collect()
    }

    /// How many containers each application has on a host.
    pub fn containers_by_app_on(&self, host: &str) -> BTreeMap<AppId, usize> {
        let mut counts = BTreeMap::new();
        let hosts = &self.cluster.hosts;
        for &node in hosts.find(host).iter().flat_map(|&host| &hosts[host].nodes) {
            for container in &self.cluster[node].containers {
                *counts.entry(container.app()).or_default() += 1;
            }
        }
        counts
    }

    /// A node that came back on another port still has its logs.
    fn log_site(&self, key: NodeKey) -> LogSite {
        let node = &self.cluster[key];
        let on_host = self.cluster.hosts[node.host].nodes.iter().map(|&key| &self.cluster[key]);
        let serving = std::iter::once(node).chain(on_host).find(|node| node.state.is_active());
        LogSite {
            node: node.id.clone(),
            http_port: serving.map(|node| node.http_port).filter(|&port| port != 0),
        }
    }
}
