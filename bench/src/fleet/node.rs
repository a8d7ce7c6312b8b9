//! A simulated NodeManager. AMs start containers on it by a plain call, since that traffic never
//! reaches the ResourceManager.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use raddle_types::{AppId, ContainerId, ExitStatus, NodeId, Resource};
use raddle_wire::proto::{
    self, ContainerState, ContainerStatus, ContainerTokenIdentifier, MasterKey, NmContainerStatus,
    NodeAction, NodeHealthStatus, NodeHeartbeatRequest, NodeHeartbeatResponse, NodeStatus,
    RegisterNodeManagerRequest, Token, UnRegisterNodeManagerRequest,
};
use raddle_wire::{Identifier, SigningKey, required};
use tokio::time::Instant;

use super::asks::PRIORITY;
use super::{World, ticks};
use crate::layout::{self, NODE_SIZE};

/// A node ends at most this many tasks in one heartbeat to make room.
const MOST_ENDED_FOR_ROOM: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Ends {
    At(Instant),
    /// When the cluster is too full.
    ForRoom,
    WhenStopped,
}

/// The memory in use on one node, and on all together.
struct Used {
    here: Resource,
    cluster_mb: Rc<Cell<u64>>,
}

struct Task {
    id: ContainerId,
    size: Resource,
    ends: Ends,
    exit: Option<ExitStatus>,
    /// Until the ResourceManager can have heard of its end, its room is not free to be granted.
    holds_room: bool,
}

pub struct Node {
    id: NodeId,
    /// `None` until it is registered.
    response_id: Option<i32>,
    container_key: Option<MasterKey>,
    node_key: Option<MasterKey>,
    tasks: Vec<Task>,
    used: Used,
}

impl Node {
    pub fn new(number: usize, port: u16, cluster_mb: Rc<Cell<u64>>) -> Self {
        Self {
            id: NodeId::new(&layout::host(number), port),
            response_id: None,
            container_key: None,
            node_key: None,
            tasks: Vec::new(),
            used: Used { here: Resource::ZERO, cluster_mb },
        }
    }

    pub fn is_registered(&self) -> bool {
        self.response_id.is_some()
    }

    pub fn node_key(&self) -> Option<MasterKey> {
        self.node_key.clone()
    }

    pub fn start(&mut self, id: ContainerId, size: Resource, ends: Ends) -> anyhow::Result<()> {
        self.used.here += size;
        self.used.cluster_mb.update(|mb| mb + size.memory_mb);
        let used = self.used.here;
        ensure!(used.fits_in(NODE_SIZE), "{id} over-commits {}: {used} is in use", self.id);
        self.tasks.push(Task { id, size, ends, exit: None, holds_room: true });
        Ok(())
    }

    pub fn check_token(&self, id: ContainerId, token: &Token) -> anyhow::Result<()> {
        let key = SigningKey::from(self.container_key.clone().context("a node has no key")?);
        let says = ContainerTokenIdentifier::parse(&token.identifier)?;
        let is_for_this =
            says.container_id == Some(id.into()) && says.nm_host_addr() == self.id.to_string();
        ensure!(key.signed(token) && is_for_this, "{} would refuse the token of {id}", self.id);
        Ok(())
    }

    /// Its AM is about to give it back. It runs on until the ResourceManager has it killed.
    pub fn release(&mut self, id: ContainerId) {
        if let Some(task) = self.tasks.iter_mut().find(|task| task.id == id) {
            task.give_up_room(&mut self.used);
        }
    }

    pub fn stop(&mut self, id: ContainerId, now: Instant) {
        self.tasks
            .iter_mut()
            .filter(|task| task.id == id)
            .for_each(|task| task.ends = Ends::At(now));
    }

    fn status(&self) -> NodeStatus {
        NodeStatus {
            node_id: Some((&self.id).into()),
            response_id: Some(self.response_id.unwrap_or(0)),
            node_health_status: Some(NodeHealthStatus {
                is_node_healthy: Some(true),
                health_report: Some(String::new()),
                last_health_report_time: Some(0),
            }),
            ..NodeStatus::default()
        }
    }

    fn registration(&self) -> RegisterNodeManagerRequest {
        let status = |task: &Task| NmContainerStatus {
            container_id: Some(task.id.into()),
            container_state: Some(task.state().into()),
            resource: Some(task.size.into()),
            priority: Some(PRIORITY.into()),
            container_exit_status: task.exit.map(|status| status.0),
            // RMContainerImpl ends the Java ResourceManager if they are absent.
            diagnostics: Some(String::new()),
            node_label_expression: Some(String::new()),
            allocation_request_id: Some(0),
            ..NmContainerStatus::default()
        };
        let mut apps: Vec<AppId> = self.tasks.iter().map(|task| task.id.app()).collect();
        apps.sort_unstable();
        apps.dedup();
        RegisterNodeManagerRequest {
            node_id: Some((&self.id).into()),
            http_port: Some(8042),
            resource: Some(NODE_SIZE.into()),
            nm_version: Some("3.4.2".into()),
            container_statuses: self.tasks.iter().map(status).collect(),
            running_applications: apps.into_iter().map(Into::into).collect(),
            node_status: Some(self.status()),
            ..RegisterNodeManagerRequest::default()
        }
    }

    /// Reports every container, and an ended one until it is told to forget it. While the cluster has
    /// more than `full_mb` in use, its oldest tasks end.
    fn heartbeat(&mut self, now: Instant, full_mb: u64) -> NodeHeartbeatRequest {
        let mut ended_for_room = 0;
        for task in self.tasks.iter_mut().filter(|task| task.exit.is_none()) {
            let is_too_full =
                self.used.cluster_mb.get() > full_mb && ended_for_room < MOST_ENDED_FOR_ROOM;
            match task.ends {
                Ends::At(end) if end <= now => {}
                Ends::ForRoom if is_too_full => ended_for_room += 1,
                _ => continue,
            }
            task.exit = Some(ExitStatus(0));
            task.give_up_room(&mut self.used);
        }
        let status = |task: &Task| ContainerStatus {
            container_id: Some(task.id.into()),
            state: Some(task.state().into()),
            exit_status: task.exit.map(|status| status.0),
            diagnostics: Some(String::new()),
            capability: Some(task.size.into()),
            ..ContainerStatus::default()
        };
        let containers_statuses = self.tasks.iter().map(status).collect();
        NodeHeartbeatRequest {
            node_status: Some(NodeStatus { containers_statuses, ..self.status() }),
            last_known_container_token_master_key: self.container_key.clone(),
            last_known_nm_token_master_key: self.node_key.clone(),
            ..NodeHeartbeatRequest::default()
        }
    }

    fn obey(&mut self, orders: NodeHeartbeatResponse) -> anyhow::Result<()> {
        self.response_id = Some(orders.response_id());
        self.take_keys(orders.container_token_master_key, orders.nm_token_master_key);
        let sorted = |ids: Vec<proto::ContainerId>| -> anyhow::Result<Vec<ContainerId>> {
            let mut ids =
                ids.into_iter().map(|id| required(Some(id))).collect::<Result<Vec<_>, _>>()?;
            ids.sort_unstable();
            Ok(ids)
        };
        let kill = sorted(orders.containers_to_cleanup)?;
        let forget = sorted(orders.containers_to_be_removed_from_nm)?;
        let ended_apps = orders.applications_to_cleanup;
        self.tasks.retain_mut(|task| {
            let app_ended = ended_apps.contains(&task.id.app().into());
            if app_ended || kill.binary_search(&task.id).is_ok() {
                task.exit.get_or_insert(ExitStatus::KILLED_BY_RESOURCE_MANAGER);
                task.give_up_room(&mut self.used);
            }
            !app_ended && (task.exit.is_none() || forget.binary_search(&task.id).is_err())
        });
        Ok(())
    }

    fn take_keys(&mut self, container: Option<MasterKey>, node: Option<MasterKey>) {
        self.container_key = container.or(self.container_key.take());
        self.node_key = node.or(self.node_key.take());
    }
}

impl Task {
    fn state(&self) -> ContainerState {
        if self.exit.is_some() { ContainerState::CComplete } else { ContainerState::CRunning }
    }

    fn give_up_room(&mut self, used: &mut Used) {
        if std::mem::take(&mut self.holds_room) {
            used.here -= self.size;
            used.cluster_mb.update(|mb| mb - self.size.memory_mb);
        }
    }
}

pub async fn visit(world: &World, numbers: Range<usize>) -> anyhow::Result<()> {
    let mut link = world.tracker();
    for node in numbers.map(|number| Node::new(number, world.node_port, Rc::default())) {
        let welcome = link.call(&node.registration()).await?;
        ensure!(welcome.node_action() == NodeAction::Normal, "{} was refused", node.id);
        link.call(&UnRegisterNodeManagerRequest { node_id: Some((&node.id).into()) }).await?;
    }
    Ok(())
}

/// Registers some nodes at once, then has them take turns on one connection.
pub async fn run(world: Rc<World>, numbers: Range<usize>) -> anyhow::Result<()> {
    let mut link = world.tracker();
    let mut turns = ticks(world.heartbeat / numbers.len() as u32, numbers.start / numbers.len());
    let mut has_begun = false;
    loop {
        for node in &world.nodes[numbers.clone()] {
            if node.borrow().is_registered() {
                continue;
            }
            let request = node.borrow().registration();
            let welcome = link.call(&request).await?;
            ensure!(
                welcome.node_action() == NodeAction::Normal,
                "a node was refused: {}",
                welcome.diagnostics_message()
            );
            let mut node = node.borrow_mut();
            node.response_id = Some(0);
            node.take_keys(welcome.container_token_master_key, welcome.nm_token_master_key);
            // As a stock node does, it sends a heartbeat as soon as it has registered again.
            if has_begun {
                turns.reset_immediately();
            }
        }
        has_begun = true;
        for node in &world.nodes[numbers.clone()] {
            turns.tick().await;
            if !world.nodes_beat.get() {
                continue;
            }
            let request = node.borrow_mut().heartbeat(Instant::now(), world.full_mb());
            let orders = link.call(&request).await?;
            let mut tally = world.tally.borrow_mut();
            tally.heartbeats += 1;
            match orders.node_action() {
                NodeAction::Normal => node.borrow_mut().obey(orders)?,
                NodeAction::Resync => {
                    node.borrow_mut().response_id = None;
                    tally.resyncs += 1;
                }
                NodeAction::Shutdown => {
                    bail!("a node was shut down: {}", orders.diagnostics_message())
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_free_only_once_the_end_has_been_reported() {
        let (mut node, now) = (Node::new(0, 8041, Rc::default()), Instant::now());
        let id = |number| AppId { cluster: 1, number: 1 }.attempt(1).container(number);
        node.start(id(1), NODE_SIZE, Ends::At(now)).unwrap();
        node.heartbeat(now, u64::MAX);
        node.start(id(2), NODE_SIZE, Ends::At(now)).unwrap();
        let error = node.start(id(3), Resource::new(1, 1), Ends::WhenStopped).unwrap_err();
        assert!(error.to_string().contains("over-commits 127.1.0.1:8041"), "{error}");
    }
}
