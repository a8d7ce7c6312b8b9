//! After a restart: nodes come back, and with them the containers that kept running.

use std::collections::BTreeSet;

use raddle_types::{ContainerId, ExitStatus, Resource, Time, text};

use super::node::ContainerNews;
use crate::Core;
use crate::app::attempt::AttemptState;
use crate::cluster::node::{Node, NodeState, Presence};
use crate::constraints::Tags;
use crate::container::{Container, Ending, Shape, Stage};
use crate::keys::NodeKey;
use crate::schedule::asks::AskKey;

/// How many releases of unknown containers one application is taken at its word for.
const MAX_SETTLED: usize = 1 << 20;

/// What a node knows of a container from an earlier epoch.
#[derive(Clone, Debug)]
pub struct Origin {
    pub size: Resource,
    pub ask: AskKey,
    pub created: Option<Time>,
    pub tags: Option<Tags>,
}

/// Until the nodes are back, queues seem to hold less than they do, so nothing is granted.
pub(crate) struct Hold {
    awaited: BTreeSet<NodeKey>,
    pub until: Time,
}

impl Core {
    pub(crate) fn await_nodes(&mut self, now: Time) {
        let awaited = self.cluster.keys().filter(|&key| self.cluster[key].state.holds_containers());
        let hold = Hold { awaited: awaited.collect(), until: now + self.settings.recovery_wait };
        if self.epoch > 0 {
            self.info(format!(
                "recovered {} and {} ended ones, and expecting {} back",
                text::count(self.live_apps.len(), "live application"),
                self.ended_apps.len(),
                text::count(hold.awaited.len(), "node"),
            ));
        }
        let any_ran = self.live_apps().any(|app| app.work.admitted || app.launched.is_some());
        self.hold = Some(hold).filter(|hold| any_ran && !hold.awaited.is_empty());
    }

    pub(crate) fn end_overdue_hold(&mut self, now: Time) {
        if self.hold.as_ref().is_some_and(|hold| now >= hold.until) {
            self.warn(format!("scheduling resumes without {}", self.absentees()));
            self.hold = None;
        }
    }

    fn absentees(&self) -> String {
        let awaited: Vec<_> = self.hold.iter().flat_map(|hold| &hold.awaited).collect();
        let names = text::some_of(awaited.iter().map(|&&key| &self.cluster[key].id), 3);
        format!("{} ({names})", text::count(awaited.len(), "node"))
    }

    /// Why nothing is being granted, if that is so.
    pub fn recovery_wait(&self, now: Time) -> Option<String> {
        Some(format!(
            "Waiting because the ResourceManager has restarted, and has yet to hear from {}. It \
             waits {} more at most.",
            self.absentees(),
            text::span(self.hold.as_ref()?.until - now),
        ))
    }

    /// Call when a node has said all that it holds, or will not be back.
    pub(crate) fn stop_awaiting(&mut self, key: NodeKey) {
        self.cluster.set_presence(key, Presence::Here);
        self.offer_room(key);
        if self
            .hold
            .as_mut()
            .is_some_and(|hold| hold.awaited.remove(&key) && hold.awaited.is_empty())
        {
            self.hold = None;
            self.info("no node is awaited any more, so scheduling resumes".into());
        }
    }

    /// For nodes that are known to have ended with the last run.
    pub fn on_nodes_gone(&mut self, now: Time) {
        for key in self.cluster.keys() {
            if self.cluster[key].presence == Presence::Awaited {
                self.retire(key, NodeState::Shutdown, "it stopped with the last run", now);
                self.cluster.set_presence(key, Presence::Remembered);
            }
        }
    }

    /// A container can slip in between a node's inventory and its learning of the restart, so it
    /// is back only with its first heartbeat. From then on it refuses the last run's tokens.
    pub(crate) fn on_node_back(&mut self, key: NodeKey, now: Time) {
        for id in self.cluster[key].containers.clone() {
            let (Some(container), Some(app)) =
                (self.containers.get_mut(&id), self.apps.get(&id.app()))
            else {
                continue;
            };
            match (container.stage, app.attempt_state()) {
                (Stage::Delivered(_), Some(AttemptState::Launching)) => {
                    (container.created, container.stage) = (now, Stage::Delivered(now));
                    self.launch(id);
                }
                (Stage::Delivered(_), _) => {
                    let why = format!("Container {id} was gone when its node reported back");
                    self.end_container(id, Ending::Exited(ExitStatus::ABORTED, why), now);
                }
                (_, Some(AttemptState::Launching)) if container.is_master => {
                    self.on_launch_result(id, Ok(()), now);
                }
                _ => {}
            }
        }
        self.stop_awaiting(key);
    }

    /// Whether an unknown container is a task that an earlier run granted, and still wanted.
    fn is_inherited(&self, id: ContainerId) -> bool {
        let Some(app) = self.apps.get(&id.app()).filter(|_| id.epoch() != self.epoch) else {
            return false;
        };
        let mut masters = app.attempts.iter().filter_map(|attempt| attempt.master.as_ref());
        let is_current = app.attempts.last().is_some_and(|last| last.id == id.attempt);
        self.live_apps.contains(&id.app())
            && (is_current || app.submission.keep_containers)
            && !masters.any(|master| master.container == id)
            && !app.work.settled.contains(&id)
            && !self.containers.contains_key(&id)
    }

    /// Takes on the inherited containers among those that a node reports.
    pub(crate) fn adopt_inherited(&mut self, key: NodeKey, news: &[ContainerNews], now: Time) {
        for ContainerNews { id, exit, origin } in news {
            let Some(origin) = origin.as_deref().filter(|_| self.is_inherited(*id)) else {
                continue;
            };
            let node = &self.cluster[key];
            // Otherwise it has turned up after its room was given away.
            let has_room = self.holds_only_inherited(node)
                || self.settings.sizes.fits(origin.size, node.free());
            let stays = exit.is_none() && has_room && node.state.holds_containers();
            let size = if stays { origin.size } else { Resource::ZERO };
            let created = origin.created.unwrap_or(now).min(now);
            let (shape, stage) = (Shape { size, ask: origin.ask }.into(), Stage::Running(created));
            self.adopt(*id, Container::new(shape, created, key, false, stage), now);
            self.tag(*id, origin.tags.clone());
            if !stays && exit.is_none() {
                self.end_container(*id, Ending::NodeLost, now);
            }
        }
    }

    /// Such a node may be over-committed: the last run can have given away the room of a container
    /// whose order to die never arrived. There is no telling which, so all of them stay.
    pub(crate) fn holds_only_inherited(&self, node: &Node) -> bool {
        node.containers.iter().all(|id| id.epoch() != self.epoch)
    }

    pub(crate) fn adopt(&mut self, id: ContainerId, container: Container, now: Time) {
        self.let_in(id.app(), now);
        let Some(app) = self.apps.get_mut(&id.app()) else { return };
        app.usage.catch_up(container.shape.size, container.created, now);
        let is_from_earlier_attempt = app.attempts.last().is_some_and(|last| last.id != id.attempt);
        app.work.session.inherited.extend(is_from_earlier_attempt.then_some(id));
        self.cluster[container.node].running +=
            usize::from(matches!(container.stage, Stage::Running(_)));
        self.add_container(id, container, now);
        self.on_usage_changed(id.app());
    }

    /// An AM may release a container before its node is back.
    pub(crate) fn release_unreported(&mut self, id: ContainerId) {
        let is_inherited = self.is_inherited(id);
        let Some(app) = self.apps.get_mut(&id.app()) else { return };
        if is_inherited && app.work.settled.len() < MAX_SETTLED {
            app.work.settled.insert(id);
            app.work.completions.push((None, Ending::Released.completion(id)));
        }
    }
}
