//! What NodeManagers report.

use std::sync::Arc;

use raddle_types::{AppId, ContainerId, ExitStatus, NodeId, Resource, Time};

use super::master::next_response_id;
use super::returning::Origin;
use crate::Core;
use crate::app::logs::LogStatus;
use crate::cluster::Place;
use crate::cluster::host_rules::Verdict;
use crate::cluster::node::{NodeState, Orders, Presence, Vitals};
use crate::container::{Ending, Stage};
use crate::keys::NodeKey;
use crate::stored::Entry;

#[derive(Clone, Debug)]
pub struct ContainerNews {
    pub id: ContainerId,
    /// With the node's diagnostics. `None` while it runs.
    pub exit: Option<(ExitStatus, String)>,
    /// Needed only if it is of an earlier epoch.
    pub origin: Option<Box<Origin>>,
}

/// A node's registration.
#[derive(Clone, Debug)]
pub struct Enrolment {
    pub id: NodeId,
    /// What its host name resolves to, or the name itself if it has no address. `None` if no name
    /// server answered.
    pub address: Option<Arc<str>>,
    pub http_port: u16,
    pub rack: String,
    pub capacity: Resource,
    pub vitals: Vitals,
    pub containers: Vec<ContainerNews>,
    pub apps: Vec<AppId>,
    pub logs: Vec<(AppId, LogStatus)>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub id: NodeId,
    /// The id of the last reply that the node received.
    pub response_id: i32,
    pub vitals: Vitals,
    /// All that are live, and those completed that it has not been told to forget.
    pub containers: Vec<ContainerNews>,
    pub logs: Vec<(AppId, LogStatus)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HeartbeatReply {
    Orders { response_id: i32, orders: Orders },
    RegisterAgain(String),
    ShutDown(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeRefusal {
    ShutDown(String),
    TryAgain(String),
}

impl Core {
    /// What a host's name last resolved to, to stand in while no name server answers. An address
    /// that would turn the node away may be out of date, and is not offered.
    pub fn last_address(&self, id: &NodeId) -> Option<Arc<str>> {
        let address = self.cluster.hosts[self.cluster.hosts.find(&id.host)?].address.clone()?;
        let is_draining =
            self.cluster.find(id).is_some_and(|key| self.cluster[key].drain.is_some());
        (is_draining || self.host_rules.verdict(&id.host, Some(&address)) == Verdict::Admitted)
            .then_some(address)
    }

    /// Why a node that no name server answered for can be neither admitted nor turned away.
    fn doubt_about(&self, host: &str) -> Option<&'static str> {
        let last = self.cluster.hosts.find(host).map(|key| &self.cluster.hosts[key]);
        let last = last.and_then(|host| host.address.as_deref());
        match (self.host_rules.verdict(host, None), self.host_rules.verdict(host, last)) {
            (Verdict::NeedsAddress, _) => Some("include-path lists addresses"),
            (Verdict::Admitted, Verdict::Excluded { .. }) => {
                Some("exclude-path lists the address that it last had")
            }
            _ => None,
        }
    }

    /// The active nodes that registered while no name server answered.
    pub fn nodes_without_address(&self) -> Vec<NodeId> {
        let active = self.cluster.nodes().filter(|node| node.state.is_active());
        active.filter(|node| node.address.is_none()).map(|node| node.id.clone()).collect()
    }

    pub fn on_node_address(&mut self, id: &NodeId, address: Arc<str>) {
        if let Some(key) = self.cluster.find(id) {
            self.cluster.set_address(key, Some(address));
            self.touch_host(self.cluster[key].host);
        }
    }

    pub fn on_node_register(&mut self, node: Enrolment, now: Time) -> Result<(), NodeRefusal> {
        if node.address.is_none()
            && let Some(doubt) = self.doubt_about(&node.id.host)
        {
            let why = format!(
                "no name server has given the ResourceManager the address of {}, and the file \
                 named by yarn.resourcemanager.nodes.{doubt}",
                node.id.host
            );
            self.warn(format!("node {} must try again: {why}", node.id));
            return Err(NodeRefusal::TryAgain(why));
        }
        let known = self.cluster.find(&node.id).filter(|&key| self.cluster[key].state.is_active());
        let draining = known.filter(|&key| self.cluster[key].state == NodeState::Decommissioning);
        if let Some(key) = draining.filter(|_| node.apps.is_empty()) {
            self.retire(
                key,
                NodeState::Decommissioned,
                "it restarted with nothing left to finish",
                now,
            );
        }
        if let Some(objection) =
            self.objection_to(&node, draining.is_some() && !node.apps.is_empty())
        {
            self.warn(format!("node {} was turned away: {objection}", node.id));
            return Err(NodeRefusal::ShutDown(objection));
        }
        let returns = known.is_some_and(|key| {
            matches!(self.cluster[key].presence, Presence::Awaited | Presence::Returning)
        });
        if let Some(key) = known.filter(|_| node.apps.is_empty() && !returns) {
            self.lose_containers(key, now);
        }

        let Enrolment { id, address, http_port, rack, capacity, vitals, containers, apps, logs } =
            node;
        self.info(format!("node {id} registered with {capacity} in rack {rack}"));
        // Then NM tokens may have been issued for it, which it no longer takes.
        let was_here_before = self
            .cluster
            .find(&id)
            .is_some_and(|key| self.cluster[key].presence != Presence::Awaited);
        let key = self.cluster.enrol(Place { id, rack: &rack, capacity });
        self.cluster.set_presence(key, if returns { Presence::Returning } else { Presence::Here });
        self.cluster.set_address(key, address);
        let host = self.cluster[key].host;
        self.cluster.hosts[host].misses.clear(now);
        let node = &mut self.cluster[key];
        (node.http_port, node.last_heard) = (http_port, now);
        // It may have missed the last reply, and there will be no asking for it again.
        node.orders.absorb(std::mem::take(&mut node.last_orders));
        node.response_id = 0;
        if was_here_before {
            for app in self.apps.values_mut() {
                app.work.session.node_tokens.remove(key);
            }
        }
        if known.is_none() {
            let state = if vitals.unhealthy { NodeState::Unhealthy } else { NodeState::Running };
            self.cluster.set_state(key, state);
            self.doubt_other_nodes_of_host(key, now);
        }
        self.on_host_changed(host);
        self.take_vitals(key, vitals, now);
        for app in apps {
            self.note_app_on(key, app);
        }
        self.adopt_inherited(key, &containers, now);
        self.take_news(key, containers, now);
        self.take_logs(key, logs);
        Ok(())
    }

    fn objection_to(&self, node: &Enrolment, draining: bool) -> Option<String> {
        let (host, minimum) = (&node.id.host, self.settings.sizes.minimum);
        let verdict = self.host_rules.verdict(host, node.address.as_deref());
        verdict.objection(host).filter(|_| !draining).or_else(|| {
            (!minimum.fits_in(node.capacity)).then(|| {
                format!(
                    "NodeManager {host} offers {}, less than the smallest container of {minimum}. \
                     Raise its yarn.nodemanager.resource.* keys, or lower \
                     yarn.scheduler.minimum-allocation-*.",
                    node.capacity
                )
            })
        })
    }

    /// A heartbeat that repeats the last one gets the same reply again. Only its exits are taken.
    pub fn on_heartbeat(&mut self, beat: Heartbeat, now: Time) -> HeartbeatReply {
        let known = self.cluster.find(&beat.id);
        let Some(key) = known.filter(|&key| self.cluster[key].state.is_active()) else {
            return self.reply_to_stranger(&beat.id, known);
        };
        if self.cluster[key].presence == Presence::Awaited {
            return HeartbeatReply::RegisterAgain("the ResourceManager has restarted".into());
        }
        self.hear_from_node(key, now);
        let node = &self.cluster[key];
        if next_response_id(beat.response_id) == node.response_id {
            let (response_id, orders) = (node.response_id, node.last_orders.clone());
            self.take_unseen_exits(key, beat.containers, now);
            return HeartbeatReply::Orders { response_id, orders };
        } else if beat.response_id != node.response_id {
            let why = format!("it answered reply {}, not {}", beat.response_id, node.response_id);
            self.retire(key, NodeState::Rebooted, &why, now);
            return HeartbeatReply::RegisterAgain(why);
        }

        self.take_vitals(key, beat.vitals, now);
        self.adopt_inherited(key, &beat.containers, now);
        self.take_news(key, beat.containers, now);
        self.charge_misses(self.cluster[key].host, now);
        if self.cluster[key].presence == Presence::Returning {
            self.on_node_back(key, now);
        }
        self.take_logs(key, beat.logs);
        // A drained node first gets its last orders, which start the final log upload.
        if self.cluster[key].orders.clean_up.is_empty() && self.finish_drain(key, now) {
            return self.reply_to_stranger(&beat.id, known);
        }
        let node = &mut self.cluster[key];
        node.response_id = next_response_id(node.response_id);
        let orders = node.orders.take(|app| self.journal.unsaved(app).is_some());
        // The copy stays, since it has no spare capacity.
        node.last_orders = orders.clone();
        HeartbeatReply::Orders { response_id: node.response_id, orders }
    }

    fn reply_to_stranger(&self, id: &NodeId, known: Option<NodeKey>) -> HeartbeatReply {
        let known = known.filter(|&key| self.cluster[key].is_listed());
        let address = known.and_then(|key| self.cluster[key].address.as_deref());
        let verdict = self.host_rules.verdict(&id.host, address);
        // An unknown node may be included by its address, which only registering will show.
        match verdict.objection(&id.host).filter(|_| known.is_some()) {
            Some(objection) => HeartbeatReply::ShutDown(objection),
            None => HeartbeatReply::RegisterAgain(format!("node {id} is not registered")),
        }
    }

    pub fn on_node_unregister(&mut self, id: &NodeId, now: Time) {
        if let Some(key) = self.cluster.find(id).filter(|&key| self.cluster[key].state.is_active())
        {
            self.retire(key, NodeState::Shutdown, "it unregistered", now);
        }
    }

    /// NM tokens are now signed with a new key, so every AM needs new ones.
    pub fn on_node_key_change(&mut self) {
        self.apps.values_mut().for_each(|app| app.work.session.node_tokens.clear());
    }

    fn take_vitals(&mut self, key: NodeKey, vitals: Vitals, now: Time) {
        let node = &mut self.cluster[key];
        node.vitals = vitals;
        match (node.state, node.vitals.unhealthy) {
            (NodeState::Running, true) => {
                let why = node.vitals.report.clone();
                self.move_node(key, NodeState::Unhealthy, &why);
                self.lose_containers(key, now);
            }
            (NodeState::Unhealthy, false) => {
                self.move_node(key, NodeState::Running, "it recovered")
            }
            _ => {}
        }
    }

    fn take_news(&mut self, key: NodeKey, news: Vec<ContainerNews>, now: Time) {
        let mut running = Vec::with_capacity(news.len());
        for ContainerNews { id, exit, .. } in news {
            let container = self.containers.get_mut(&id).filter(|held| held.may_run_on(key));
            match (container, exit) {
                (Some(container), None) => {
                    running.push(id);
                    if let Stage::Delivered(_) = container.stage {
                        container.stage = Stage::Running(now);
                        let granted = container.created;
                        self.cluster[key].running += 1;
                        self.note_app_on(key, id.app());
                        self.note_start(id.app(), key, granted, now);
                    }
                }
                (Some(_), Some(exit)) => self.take_exit(key, id, exit, now),
                (None, _) if self.cluster[key].unacknowledged.contains(&id) => {}
                (None, exit) => {
                    self.note_app_on(key, id.app());
                    // Its AM may have started and released it between two heartbeats.
                    self.note_start(id.app(), key, Time::default(), now);
                    let orders = &mut self.cluster[key].orders;
                    if exit.is_some() { orders.forget.push(id) } else { orders.kill.push(id) }
                }
            }
        }
        if running.len() < self.cluster[key].running {
            running.sort_unstable();
            for id in self.cluster[key].containers.clone() {
                let was_running =
                    self.containers.get(&id).is_some_and(|c| matches!(c.stage, Stage::Running(_)));
                if was_running && running.binary_search(&id).is_err() {
                    let why =
                        format!("Container {id} was running, but its node no longer reports it");
                    self.end_container(id, Ending::Exited(ExitStatus::ABORTED, why), now);
                }
            }
        }
    }

    /// A heartbeat can bear the last one's number and still say more, and an exit is told only once.
    fn take_unseen_exits(&mut self, key: NodeKey, news: Vec<ContainerNews>, now: Time) {
        for ContainerNews { id, exit, .. } in news {
            let is_held = self.containers.get(&id).is_some_and(|held| held.may_run_on(key));
            if let Some(exit) = exit.filter(|_| is_held) {
                self.take_exit(key, id, exit, now);
            }
        }
    }

    fn take_exit(&mut self, key: NodeKey, id: ContainerId, exit: (ExitStatus, String), now: Time) {
        self.note_app_on(key, id.app());
        if let Some(held) = self.containers.get(&id)
            && matches!(held.stage, Stage::Delivered(_))
        {
            self.note_start(id.app(), key, held.created, now);
        }
        self.end_container(id, Ending::Exited(exit.0, exit.1), now);
    }

    /// The node keeps an application's files and shuffle data until it is told that it is over.
    fn note_app_on(&mut self, key: NodeKey, id: AppId) {
        let node = &mut self.cluster[key];
        if node.apps.contains(id) {
            return;
        }
        match self.apps.get_mut(&id).filter(|_| self.live_apps.contains(&id)) {
            Some(app) => {
                node.apps.insert(id);
                app.logs.add(key);
            }
            None => node.orders.clean_up.push(id),
        }
    }

    fn take_logs(&mut self, key: NodeKey, reports: Vec<(AppId, LogStatus)>) {
        for (id, status) in reports {
            if let Some(app) = self.apps.get_mut(&id) {
                app.logs.report(key, status);
                let has_ended = !self.live_apps.contains(&id);
                if has_ended && status.is_final() && app.logs.overall(true, false).is_final() {
                    self.journal.touch(Entry::App(id));
                }
            }
        }
    }

    /// Returns whether a draining node was done, and has now left.
    pub(crate) fn finish_drain(&mut self, key: NodeKey, now: Time) -> bool {
        let node = &self.cluster[key];
        let Some(drain) = node.drain.filter(|_| node.state == NodeState::Decommissioning) else {
            return false;
        };
        let why = if node.containers.is_empty() && node.apps.is_empty() {
            "its work has finished"
        } else if drain.is_overdue(now) {
            "its work did not finish in time"
        } else {
            return false;
        };
        self.retire(key, NodeState::Decommissioned, why, now);
        true
    }

    pub(crate) fn move_node(&mut self, key: NodeKey, state: NodeState, why: &str) {
        self.cluster.set_state(key, state);
        self.on_host_changed(self.cluster[key].host);
        let why = raddle_types::text::head(why, 500);
        let line = format!("node {} is {}: {why}", self.cluster[key].id, state.name());
        match state {
            NodeState::Unhealthy | NodeState::Lost | NodeState::Rebooted => self.warn(line),
            _ => self.info(line),
        }
    }

    /// Takes a node out of the cluster. If it comes back, it will report what it still holds.
    pub(crate) fn retire(&mut self, key: NodeKey, state: NodeState, why: &str, now: Time) {
        self.move_node(key, state, why);
        self.lose_containers(key, now);
        self.stop_awaiting(key);
        let node = &mut self.cluster[key];
        (node.orders, node.last_orders, node.drain) = Default::default();
        node.unacknowledged.clear();
        node.apps.clear();
    }

    pub(crate) fn lose_containers(&mut self, key: NodeKey, now: Time) {
        for id in self.cluster[key].containers.clone() {
            self.end_container(id, Ending::NodeLost, now);
        }
    }
}
