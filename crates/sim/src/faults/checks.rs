//! The promises, and the ledger of what the ResourceManager has told the world.

use std::collections::{BTreeMap, BTreeSet};

use raddle_core::{Core, Grant, NodeActions, View};
use raddle_health::{Adjustment, Explanation, Standing};
use raddle_types::{AppId, AppState, AttemptId, ContainerId, Identity, NodeState, Resource, Time};
use raddle_view::Detail;

use super::nodes::{CAPACITY, Process};
use super::rm::{Call, Reply, Setting};
use super::{Caller, Checked, LONGEST_DELAY, World};

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

#[derive(Default)]
pub struct Ledger {
    ids: BTreeSet<AppId>,
    accepted: BTreeSet<AppId>,
    /// As told to a client or an AM.
    ends: BTreeMap<AppId, AppState>,
    /// Those that some run has held as ended, told or not, and so may have pruned.
    ended: BTreeSet<AppId>,
    preempted: BTreeSet<ContainerId>,
    launches: BTreeMap<AttemptId, ContainerId>,
    starts: BTreeMap<AttemptId, Time>,
    /// Each with the run that granted it, and when it was first sent.
    grants: BTreeMap<ContainerId, (i64, Time)>,
    /// For each thing that admins set: the last value acknowledged, and those tried since.
    settings: BTreeMap<String, Vec<Setting>>,
    acknowledged: BTreeSet<String>,
    /// Until when a node was out of the cluster, or may have seemed so.
    disturbed: BTreeMap<usize, Time>,
    /// The run that each node last registered with.
    enrolled: BTreeMap<usize, i64>,
}

impl Ledger {
    /// Its late messages can confuse things for a while yet.
    pub fn disturb(&mut self, node: usize, now: Time) {
        self.disturbed.insert(node, now + LONGEST_DELAY * 2);
    }

    pub fn granted_by(&self, id: ContainerId) -> i64 {
        self.grants.get(&id).map_or(0, |&(rm, _)| rm)
    }

    /// One step can end so many that the first is pruned before it is seen to have ended.
    fn note_ended(&mut self, view: View<'_>) {
        let mut ended = view.app_ids();
        ended.retain(|&id| view.app_state(id).is_ok_and(has_ended));
        let all_are_new = ended.iter().all(|id| !self.ended.contains(id));
        if all_are_new && ended.len() == view.settings().max_finished_apps {
            self.ended.extend(self.accepted.iter().filter(|&&id| view.app_state(id).is_err()));
        }
        self.ended.extend(ended);
    }

    fn is_calm_since(&self, node: usize, since: Time) -> bool {
        self.disturbed.get(&node).is_none_or(|&until| until < since)
    }
}

impl Setting {
    fn subject(&self) -> String {
        match self {
            Self::Label(node, _) => format!("the label of {node}"),
            Self::Override(node, _) => format!("the override of {node}"),
            Self::Keys(_) => "the keys".into(),
        }
    }

    fn holds_in(&self, core: &Core, now: Time) -> bool {
        match self {
            Self::Label(node, on) => {
                core.view(now).labelled_nodes().iter().any(|(id, _)| id == node) == *on
            }
            Self::Override(node, standing) => {
                let adjustment = health(core.view(now), &node.host).adjustment;
                adjustment.filter(|by| matches!(by, Adjustment::Admin(_)))
                    == standing.map(Adjustment::Admin)
            }
            Self::Keys(keys) => core.keys() == Some(&keys.to_be_bytes()),
        }
    }
}

fn has_ended(state: AppState) -> bool {
    !matches!(state, AppState::Accepted | AppState::Running)
}

fn health(view: View<'_>, host: &str) -> Explanation {
    view.host(host, &Identity::default()).map(|host| host.health).unwrap_or_default()
}

impl World {
    fn view(&self) -> Option<View<'_>> {
        Some(self.rm.core()?.view(self.rm.clock(self.now)))
    }

    /// Returns false for a repeated call that the ResourceManager cannot be expected to know as one.
    pub(super) fn before_call(&mut self, caller: Caller, call: &Call) -> bool {
        let Some(core) = self.rm.core() else { return false };
        match (caller, call) {
            // Once an application is pruned, nothing tells its late submission from a new one.
            (_, Call::Submit(submission)) => return !self.may_be_pruned(submission.id),
            (_, Call::Set(setting)) => {
                self.ledger.settings.entry(setting.subject()).or_default().push(setting.clone());
            }
            (Caller::Node(node), Call::RegisterNode(_)) => {
                let rm = core.started().0;
                if self.ledger.enrolled.insert(node, rm) == Some(rm) {
                    self.ledger.disturb(node, self.now);
                }
            }
            _ => {}
        }
        true
    }

    fn may_be_pruned(&self, id: AppId) -> bool {
        self.ledger.ended.contains(&id)
            && self.ledger.ended.len() > self.rm.settings.max_finished_apps
    }

    pub(super) fn record_promise(&mut self, call: &Call, reply: &Reply) -> Checked {
        match (call, reply) {
            (Call::Submit(submission), Reply::Done) => {
                self.ledger.accepted.insert(submission.id);
            }
            (Call::Set(setting), Reply::Done) => {
                self.ledger.acknowledged.insert(setting.subject());
                let values = self.ledger.settings.entry(setting.subject()).or_default();
                values.drain(..values.iter().position(|value| value == setting).unwrap_or(0));
            }
            (Call::Report(_), Reply::State(AppState::Accepted | AppState::Running)) => {}
            (Call::Report(id), &Reply::State(state)) => return self.record_end(*id, state),
            (&Call::Kill(id) | &Call::Finish(AttemptId { app: id, .. }), Reply::Done) => {
                if let Some(state) = self.view().and_then(|view| view.app_state(id).ok()) {
                    require!(has_ended(state), "{id} was said to be over, and is not");
                    return self.record_end(id, state);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn record_end(&mut self, id: AppId, state: AppState) -> Checked {
        let first = *self.ledger.ends.entry(id).or_insert(state);
        require!(first == state, "{id} was {first:?}, and is now {state:?}");
        Ok(())
    }

    pub(super) fn check_ids(&mut self, reply: &Reply) -> Checked {
        match reply {
            Reply::Id(id) => require!(self.ledger.ids.insert(*id), "{id} was issued twice"),
            Reply::Allocated(allocation) => {
                let rm = self.rm.identifier().unwrap_or(0);
                for Grant { id, .. } in &allocation.granted {
                    let (first, _) = *self.ledger.grants.entry(*id).or_insert((rm, self.now));
                    require!(first == rm, "{id} was granted by two runs");
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn record_launch(&mut self, Grant { id, .. }: &Grant) -> Checked {
        let first = *self.ledger.launches.entry(id.attempt).or_insert(*id);
        require!(first == *id, "{} has two AMs, {first} and {id}", id.attempt);
        let (rm, now) = (self.rm.identifier().unwrap_or(0), self.now);
        self.ledger.grants.entry(*id).or_insert((rm, now));
        Ok(())
    }

    /// Only if node and ResourceManager both lost their memory is there no telling.
    pub(super) fn check_first_start(&mut self, Grant { id, .. }: &Grant, node: usize) -> Checked {
        let earlier = self.ledger.starts.insert(id.attempt, self.now);
        require!(
            earlier.is_none_or(|at| !self.ledger.is_calm_since(node, at)),
            "the AM in {id} ran twice"
        );
        Ok(())
    }

    /// The log must own up to each victim, or ending it counts as a kill without cause.
    pub(super) fn note_if_preemption(&mut self, line: &str) -> Checked {
        let Some((victim, _)) = line.split_once(" is preempted for ") else { return Ok(()) };
        require!(self.rm.settings.queues.preemption.is_some(), "{line}, but preemption is off");
        self.ledger
            .preempted
            .extend(victim.split(' ').find_map(|word| word.parse::<ContainerId>().ok()));
        self.count("container preempted", Ok(()))
    }

    /// Whether nothing has happened that could justify ending a container, or losing its exit.
    fn is_wanted(&self, node: usize, id: ContainerId) -> bool {
        let Some(am) = self.ams.get(&id.attempt) else { return false };
        let is_am = self.ledger.launches.get(&id.attempt) == Some(&id);
        (is_am || am.tasks.contains_key(&id))
            && !self.ledger.preempted.contains(&id)
            && self.view().is_some_and(|view| {
                view.attempt(id.attempt).is_ok_and(|story| !story.attempt.state.is_over())
            })
            && self
                .ledger
                .grants
                .get(&id)
                .is_some_and(|&(_, at)| self.ledger.is_calm_since(node, at))
    }

    pub(super) fn check_actions(&mut self, node: usize, actions: &NodeActions) -> Checked {
        self.note_disturbances();
        if let Some(id) = actions.kill.iter().find(|&&id| self.is_wanted(node, id)) {
            return Err(format!("{id} is killed, though its AM wants it"));
        }
        if let Some(id) = actions.forget.iter().find(|&&id| self.is_wanted(node, id)) {
            return Err(format!("the exit of {id} is dropped before its AM has heard of it"));
        }
        for id in &actions.clean_up {
            let launch = format!("launch/{id}");
            let is_stored = self.rm.disk.contains_key(&format!("app/{id}"))
                && self.rm.disk.contains_key(&launch);
            let is_unsaved = self.rm.has_unsaved(*id, self.now);
            require!(
                !(is_stored && is_unsaved),
                "{id} is cleaned up while a restart would revive it"
            );
        }
        Ok(())
    }

    fn note_disturbances(&mut self) {
        let Some(view) = self.view() else { return };
        let serving: Vec<_> =
            view.nodes().filter(|node| node.state == NodeState::Running).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            if !serving.iter().any(|report| report.id == node.id) {
                self.ledger.disturb(index, self.now);
            }
        }
    }

    pub(super) fn check_step(&mut self) -> Checked {
        self.note_disturbances();
        let Some(core) = self.rm.core() else { return Ok(()) };
        let view = core.view(self.rm.clock(self.now));
        self.ledger.note_ended(view);
        // What the last run left on a node is not this one's booking.
        let held =
            view.app_ids().into_iter().flat_map(|id| view.containers(id).unwrap_or_default());
        let booked: BTreeSet<_> =
            held.filter(|held| held.id.epoch() == core.epoch()).map(|held| held.node).collect();
        for report in view.nodes().filter(|report| booked.contains(&report.id)) {
            let node = self.node_named(&report.id);
            let is_off_the_books = |Process { grant, exit, .. }: &&Process| {
                exit.is_none()
                    && view.container(grant.id).is_err()
                    && self.is_wanted(node, grant.id)
            };
            let unbooked = self.nodes[node].processes.values().filter(is_off_the_books);
            let used =
                report.used + unbooked.map(|process| process.grant.shape.size).sum::<Resource>();
            require!(used.memory_mb <= CAPACITY.memory_mb, "{} is double-booked", report.id);
        }
        Ok(())
    }

    pub(super) fn check_recovered(&mut self, core: &Core) -> Checked {
        core.check_invariants();
        let view = core.view(self.rm.clock(self.now));
        // Recovery may itself end an application, and so prune an older one.
        self.ledger.note_ended(view);
        for &id in self.ledger.accepted.iter().filter(|&&id| !self.may_be_pruned(id)) {
            require!(view.app_state(id).is_ok(), "{id} was accepted, and is lost");
        }
        for id in view.app_ids() {
            let (Ok(state), Ok(submission)) = (view.app_state(id), view.submission(id)) else {
                return Err(format!("{id} is listed, and is unknown"));
            };
            let told = self.ledger.ends.get(&id).unwrap_or(&state);
            require!(*told == state, "{id} was {told:?}, and is recovered as {state:?}");
            let is_intact = has_ended(state) || *submission.launch == *id.to_string().as_bytes();
            require!(is_intact, "{id} has lost its launch context");
            for (&attempt, &container) in
                self.ledger.launches.range(id.attempt(0)..id.attempt(i32::MAX))
            {
                let am = view.attempt(attempt).ok().and_then(|story| story.attempt.am);
                require!(
                    am.is_some_and(|am| am.container == container),
                    "{attempt} was launched, and is lost"
                );
            }
        }
        for subject in &self.ledger.acknowledged {
            let values = &self.ledger.settings[subject];
            let holds = values.iter().any(|value| value.holds_in(core, self.now));
            require!(holds, "{subject} is none of {values:?}");
        }
        Ok(())
    }

    /// Something that is not yet over.
    pub(super) fn unfinished(&self) -> Option<String> {
        let Some(view) = self.view() else { return Some("no ResourceManager runs".into()) };
        let mut apps = view.app_ids().into_iter().flat_map(|id| view.app(id, Detail::Full));
        let app = apps
            .find(|app| app.is_live)
            .map(|app| format!("{} never ends: {}", app.id, app.diagnostics()));
        let client = self.jobs.iter().find(|job| job.end.is_none());
        let node = self.nodes.iter().find(|node| !node.apps.is_empty());
        let running = view.nodes().filter(|node| node.state == NodeState::Running).count();
        app.or(client.map(|job| format!("the client of {:?} still waits", job.id)))
            .or(node.map(|node| format!("{} never cleans up {:?}", node.id, node.apps)))
            .or((running < self.nodes.len()).then(|| "a node never comes back".into()))
    }

    pub(super) fn check_healed(&mut self) -> Checked {
        let last = self.jobs.last().and_then(|job| job.end).flatten();
        require!(last == Some(AppState::Finished), "a sound job on a healed cluster is {last:?}");
        let stored = |kind| self.rm.disk.keys().filter(|key| key.starts_with(kind)).count();
        require!(stored("launch/") == 0, "a launch context outlives its application");
        require!(stored("app/") <= self.rm.settings.max_finished_apps, "the store is not pruned");
        let view = self.view().ok_or("no ResourceManager runs")?;
        require!(view.nodes().all(|node| node.used == Resource::ZERO), "room is still booked");
        if self.nodes.iter().any(|node| health(view, &node.id.host).standing > Standing::Healthy) {
            self.count("host in bad standing", ());
        }
        Ok(())
    }
}
