//! ApplicationMasters, behaving as those built on Hadoop's AMRMClient do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use raddle_core::{AllocateRequest, AllocateResponse, Grant, RefusalKind, ResourceRequest};
use raddle_types::{ANYWHERE, AttemptId, ContainerId, ExitStatus, RequestKey, Resource, Time};
use rand::Rng;

use super::rm::{Call, Reply};
use super::{Caller, Event, TURN, World};

const FAILURES_TOLERATED: u32 = 12;
/// Frameworks watch their tasks themselves, and give up on one that is silent for this long.
const TASK_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Am {
    /// Its node and container, unless its client runs it.
    home: Option<(usize, ContainerId)>,
    size: Resource,
    to_do: u32,
    failures: u32,
    /// Each with its node, and when it was last seen alive.
    pub tasks: BTreeMap<ContainerId, (usize, Time)>,
    /// Sent with every call, until they are reported complete.
    releases: BTreeSet<ContainerId>,
    /// `None` while it has to register.
    response_id: Option<i32>,
    pending: Option<(u64, Call)>,
}

pub fn anywhere(size: Resource, count: u32) -> ResourceRequest {
    let key = RequestKey { priority: 1, request_id: 0 };
    ResourceRequest { key, place: ANYWHERE.into(), size, count, relax: true, label: None }
}

impl Am {
    fn wanted(&self) -> u32 {
        self.to_do.saturating_sub(self.tasks.len() as u32)
    }

    fn next_call(&self, id: AttemptId) -> Call {
        match self.response_id {
            None => Call::Register(id),
            Some(_) if self.to_do == 0 => Call::Finish(id),
            Some(response_id) => {
                let requests = vec![anywhere(self.size, self.wanted())];
                let release = self.releases.iter().copied().collect();
                Call::Allocate(
                    id,
                    AllocateRequest {
                        response_id,
                        requests,
                        release,
                        ..AllocateRequest::default()
                    },
                )
            }
        }
    }
}

impl World {
    pub(super) fn add_am(&mut self, id: AttemptId, home: Option<(usize, ContainerId)>) {
        let Some(job) = self.job_of(id.app) else { return };
        let am = Am {
            home,
            size: job.task_size,
            to_do: job.tasks,
            failures: if job.is_buggy { FAILURES_TOLERATED + 1 } else { 0 },
            tasks: BTreeMap::new(),
            releases: BTreeSet::new(),
            response_id: None,
            pending: None,
        };
        if self.ams.insert(id, am).is_none() {
            let start_up = self.up_to(TURN);
            self.after(start_up, Event::Turn(Caller::Am(id)));
        }
    }

    pub(super) fn end_am(&mut self, id: AttemptId, status: ExitStatus) {
        if let Some((node, container)) = self.ams.remove(&id).and_then(|am| am.home) {
            self.nodes[node].end(container, status);
        }
    }

    pub(super) fn am_turn(&mut self, id: AttemptId) -> bool {
        let (serial, now) = (self.next_serial(), self.now);
        let Some(am) = self.ams.get_mut(&id) else { return false };
        let is_dead = am.home.is_some_and(|(node, own)| !self.nodes[node].is_running(own));
        if is_dead || am.failures > FAILURES_TOLERATED {
            self.end_am(id, ExitStatus(1));
            return false;
        }
        let silent = am.tasks.extract_if(.., |&task, (node, seen)| {
            if self.nodes[*node].is_running(task) {
                *seen = now;
            }
            now - *seen > TASK_TIMEOUT
        });
        am.releases.extend(silent.map(|(task, _)| task));
        if am.home.is_none_or(|(node, _)| !self.nodes[node].is_cut_off) {
            let call = am.pending.take().unwrap_or_else(|| (serial, am.next_call(id)));
            am.pending = Some(call.clone());
            self.send(Caller::Am(id), call);
        }
        true
    }

    pub(super) fn am_hears(&mut self, id: AttemptId, serial: u64, reply: Reply) {
        let Some(am) = self.ams.get_mut(&id) else { return };
        let Some((_, call)) = am.pending.take_if(|(sent, _)| *sent == serial) else { return };
        match reply {
            Reply::Registered(inherited) => {
                am.response_id = Some(0);
                self.inherit(id, &inherited);
            }
            Reply::Allocated(allocation) => {
                am.response_id = Some(allocation.response_id);
                self.inherit(id, &allocation.inherited);
                self.take_allocation(id, &allocation);
            }
            Reply::Unstored => {}
            Reply::Done => self.end_am(id, ExitStatus::SUCCESS),
            Reply::Refused(refusal) if refusal.kind == RefusalKind::NotRegistered => {
                am.response_id = None;
                self.count("AM registered again", ());
            }
            // The reply to an earlier try was lost.
            Reply::Refused(refusal)
                if matches!(call, Call::Register(_)) && refusal.message.contains("already") =>
            {
                am.response_id = Some(0);
            }
            _ => self.end_am(id, ExitStatus(1)),
        }
    }

    fn inherit(&mut self, id: AttemptId, grants: &[Grant]) {
        for grant in grants {
            let task = (self.node_named(&grant.node), self.now);
            let am = self.ams.get_mut(&id);
            if let Some(am) = am.filter(|am| !am.releases.contains(&grant.id)) {
                am.tasks.insert(grant.id, task);
            }
        }
    }

    fn take_allocation(&mut self, id: AttemptId, allocation: &AllocateResponse) {
        for grant in &allocation.granted {
            let (node, rm) = (self.node_named(&grant.node), self.ledger.granted_by(grant.id));
            let fate = (self.now + self.up_to(Duration::from_secs(25)), ExitStatus::SUCCESS);
            let Some(am) = self.ams.get_mut(&id) else { return };
            if am.wanted() > 0 && self.nodes[node].start(grant, rm, Some(fate)) {
                am.tasks.insert(grant.id, (node, self.now));
            } else {
                am.releases.insert(grant.id);
            }
        }
        let Some(am) = self.ams.get_mut(&id) else { return };
        for completion in &*allocation.completed {
            am.releases.remove(&completion.id);
            match (am.tasks.remove(&completion.id), completion.status) {
                (Some(_), ExitStatus::SUCCESS) => am.to_do = am.to_do.saturating_sub(1),
                (Some(_), ExitStatus(1..)) => am.failures += 1,
                _ => {}
            }
        }
        // It changes its mind about a task now and then.
        if self.rng.random_bool(0.02) {
            am.releases.extend(am.tasks.pop_first().map(|(task, _)| task));
        }
    }
}
