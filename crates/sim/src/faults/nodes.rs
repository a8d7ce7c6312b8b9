//! NodeManagers, behaving as Hadoop's do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use raddle_core::{
    ContainerStatus, Grant, Heartbeat, HeartbeatReply, Launch, LaunchFault, NodeActions,
    NodeRegistration, RecoveredContainer,
};
use raddle_types::{AppId, ContainerId, ExitStatus, NodeId, Resource, Time};
use raddle_view::NodeHealth;
use rand::Rng;

use super::rm::{Call, Input, Reply};
use super::{Caller, Checked, Event, World};

pub const CAPACITY: Resource = Resource::new(6144, 8);

pub struct Process {
    pub grant: Grant,
    /// When and how it ends, if it is left alone. An AM decides for itself.
    fate: Option<(Time, ExitStatus)>,
    pub exit: Option<ExitStatus>,
    /// An exit is reported once, and then only at a registration.
    reported: bool,
}

pub struct Node {
    pub id: NodeId,
    pub is_on: bool,
    pub is_cut_off: bool,
    /// Fails every container, and reports healthy.
    pub is_sick: bool,
    pub is_unhealthy: bool,
    pub processes: BTreeMap<ContainerId, Process>,
    pub apps: BTreeSet<AppId>,
    /// The only one whose tokens it takes.
    rm: Option<i64>,
    /// `None` while it has to register.
    response_id: Option<i32>,
    pending: Option<(u64, Call)>,
}

impl Node {
    pub fn new(number: usize) -> Self {
        Self {
            id: NodeId::new(&format!("n{number}"), 8041),
            is_on: true,
            is_cut_off: false,
            is_sick: false,
            is_unhealthy: false,
            processes: BTreeMap::new(),
            apps: BTreeSet::new(),
            rm: None,
            response_id: None,
            pending: None,
        }
    }

    pub fn switch_off(&mut self) {
        (self.is_on, self.rm, self.response_id, self.pending) = Default::default();
        (self.processes, self.apps) = Default::default();
    }

    pub fn is_running(&self, id: ContainerId) -> bool {
        self.processes.get(&id).is_some_and(|process| process.exit.is_none())
    }

    pub fn end(&mut self, id: ContainerId, status: ExitStatus) {
        if let Some(process) = self.processes.get_mut(&id) {
            process.exit.get_or_insert(status);
        }
    }

    /// `fate` is when and how it would end on a sound node.
    pub fn start(&mut self, grant: &Grant, rm: i64, fate: Option<(Time, ExitStatus)>) -> bool {
        if self.is_cut_off || self.rm != Some(rm) || self.processes.contains_key(&grant.id) {
            return false;
        }
        let exit = self.is_sick.then_some(ExitStatus(1));
        self.processes
            .insert(grant.id, Process { grant: grant.clone(), fate, exit, reported: false });
        self.apps.insert(grant.id.app());
        true
    }

    fn next_call(&self) -> Call {
        let status = |Process { grant, exit, .. }: &Process| ContainerStatus {
            id: grant.id,
            exit: exit.map(|status| (status, String::new())),
            recovered: Some(Box::new(RecoveredContainer {
                size: grant.shape.size,
                key: grant.shape.key,
                created: Some(grant.created),
                tags: grant.tags.clone(),
            })),
        };
        let (id, all) = (self.id.clone(), self.processes.values());
        let health = NodeHealth { unhealthy: self.is_unhealthy, ..NodeHealth::default() };
        match self.response_id {
            Some(response_id) => {
                let containers = all.filter(|process| !process.reported).map(status).collect();
                Call::Beat(Heartbeat { id, response_id, health, containers, logs: Vec::new() })
            }
            None => Call::RegisterNode(NodeRegistration {
                id,
                address: None,
                http_port: 8042,
                rack: "/r".into(),
                capacity: CAPACITY,
                version: "".into(),
                machine: None,
                health,
                containers: all.map(status).collect(),
                apps: self.apps.iter().copied().collect(),
                logs: Vec::new(),
            }),
        }
    }

    fn obey(&mut self, sent: &[ContainerStatus], actions: NodeActions) {
        for status in sent.iter().filter(|status| status.exit.is_some()) {
            self.processes.entry(status.id).and_modify(|process| process.reported = true);
        }
        for id in actions.kill {
            self.end(id, ExitStatus::KILLED_BY_RESOURCE_MANAGER);
        }
        self.apps.retain(|app| !actions.clean_up.contains(app));
        self.processes.retain(|id, process| {
            self.apps.contains(&id.app())
                && !(process.exit.is_some() && actions.forget.contains(id))
        });
    }
}

impl World {
    pub(super) fn node_named(&self, id: &NodeId) -> usize {
        self.nodes.iter().position(|node| node.id == *id).expect("grants name simulated nodes")
    }

    pub(super) fn node_turn(&mut self, index: usize) -> bool {
        let (serial, now) = (self.next_serial(), self.now);
        let node = &mut self.nodes[index];
        for process in node.processes.values_mut() {
            let due = process.fate.filter(|&(at, _)| at <= now);
            process.exit = process.exit.or(due.map(|(_, status)| status));
        }
        if node.is_on && !node.is_cut_off {
            let call = node.pending.take().unwrap_or_else(|| (serial, node.next_call()));
            node.pending = Some(call.clone());
            self.send(Caller::Node(index), call);
        }
        true
    }

    pub(super) fn node_hears(&mut self, index: usize, serial: u64, reply: Reply) {
        let node = &mut self.nodes[index];
        let Some((_, call)) = node.pending.take_if(|(sent, _)| *sent == serial) else { return };
        match (call, reply) {
            (_, Reply::NodeRegistered(Some(rm))) => {
                (node.rm, node.response_id) = (Some(rm), Some(0))
            }
            (_, Reply::Beat(HeartbeatReply::RegisterAgain(_))) => node.response_id = None,
            (Call::Beat(sent), Reply::Beat(HeartbeatReply::Actions { response_id, actions })) => {
                node.response_id = Some(response_id);
                return node.obey(&sent.containers, actions);
            }
            _ => return self.power_off(index),
        }
        self.node_turn(index);
    }

    pub(super) fn power_off(&mut self, node: usize) {
        self.nodes[node].switch_off();
        self.ledger.disturb(node, self.now);
    }

    pub(super) fn launch(&mut self, rm: i64, Launch { grant, .. }: &Launch) -> Checked {
        let node = self.node_named(&grant.node);
        let is_lost = self.rng.random_bool(self.weather.network);
        let arrives = !is_lost || self.rng.random_bool(0.5);
        let started = arrives && self.nodes[node].start(grant, rm, None);
        if started {
            self.check_first_start(grant, node)?;
            self.add_am(grant.id.attempt, Some((node, grant.id)));
        }
        let result = match (is_lost, started) {
            (true, _) => Err((LaunchFault::Unanswered, "no answer".into())),
            (false, false) => Err((LaunchFault::Refused, "refused".into())),
            (false, true) => Ok(()),
        };
        let delay = self.up_to(Duration::from_millis(if is_lost { 5000 } else { 50 }));
        self.after(delay, Event::ForRm(rm, Input::Launched(grant.id, result)));
        Ok(())
    }
}
