//! What ApplicationMasters ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use raddle_types::{AppId, AttemptId, ContainerId, Resource, Time};

use crate::app::attempt::{AttemptState, Registration};
use crate::app::submission::Opaque;
use crate::app::{App, AppState, FinalStatus};
use crate::cluster::node::{NodeReport, NodeState};
use crate::constraints::{ConstrainedAsk, Placements};
use crate::container::{Completion, Ending, Grant, Stage};
use crate::health::Outcome;
use crate::keys::PartitionKey;
use crate::refusal::{Refusal, RefusalKind};
use crate::schedule::asks::{ANYWHERE, Ask, AskKey, AskRow};
use crate::schedule::search::Search;
use crate::stored::Entry;
use crate::{Core, explain};

/// Of the text with which an AM unregisters, as `yarn.app.attempt.diagnostics.limit.kc` has it.
const DIAGNOSTICS_KEPT: usize = 64 << 10;

/// The rest follow in the next. Clients refuse a reply over 128 MB, and would get it again for ever.
const GRANTS_PER_REPLY: usize = 50_000;
/// The same for reports of nodes, which every AM gets at once when many nodes come or go.
pub(crate) const NODES_PER_REPLY: usize = 500;

pub struct Welcome {
    pub queue: String,
    pub max_container: Resource,
    /// Containers that earlier attempts left running.
    pub inherited: Vec<Grant>,
    pub user: Arc<str>,
    pub launch: Opaque,
}

/// One `allocate` call.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// The id of the last reply that the AM received.
    pub response_id: i32,
    pub progress: f32,
    pub tracking_url: Option<String>,
    pub rows: Vec<AskRow>,
    pub constrained: Vec<ConstrainedAsk>,
    /// Why one of the call's scheduling requests is being handed back.
    pub rejection: Option<String>,
    pub release: Vec<ContainerId>,
    pub blacklist: Vec<String>,
    pub unblacklist: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    pub response_id: i32,
    /// When it was first sent. Its containers expire counting from then.
    pub sent: Time,
    pub granted: Vec<Grant>,
    /// Earlier attempts' containers, whose nodes came back only after the AM had registered.
    pub inherited: Vec<Grant>,
    pub completed: Arc<[Completion]>,
    pub changed_nodes: Vec<NodeReport>,
    pub headroom: Resource,
    pub cluster_nodes: usize,
    pub priority: i32,
    /// These two go into the containers' tokens.
    pub user: Arc<str>,
    pub log_aggregation: Option<Opaque>,
}

/// Response ids wrap from 2^31 - 1 to 0.
pub(crate) fn next_response_id(id: i32) -> i32 {
    id.wrapping_add(1) & i32::MAX
}

// AMRMClientUtils and MapReduce's RMCommunicator match on the wording of these refusals.
fn not_in_cache(kind: RefusalKind, id: AttemptId) -> Refusal {
    kind.because(format!(
        "Application attempt {id} doesn't exist in ApplicationMasterService cache."
    ))
}

fn already_registered(id: AttemptId) -> Refusal {
    RefusalKind::OutOfTurn.because(format!("Application Master is already registered : {}", id.app))
}

fn wrong_response_id(id: AttemptId, expected: i32, got: i32) -> Refusal {
    RefusalKind::OutOfTurn.because(format!(
        "Invalid responseId in AllocateRequest from application attempt: {id} expect responseId \
         to be {expected} but get {got}"
    ))
}

fn not_registered(id: AttemptId) -> Refusal {
    RefusalKind::NotRegistered.because(format!("the AM of {id} has not registered; register first"))
}

impl Core {
    /// The application, if `id` is its current attempt. Counts as a sign of life.
    fn hear_from(&mut self, id: AttemptId, now: Time) -> Option<&mut App> {
        let app = self.apps.get_mut(&id.app)?;
        app.live_attempt().filter(|live| live.id == id && live.state != AttemptState::Waiting)?;
        app.work.session.last_heard = now;
        Some(app)
    }

    pub fn on_register(
        &mut self,
        id: AttemptId,
        registration: Registration,
        now: Time,
    ) -> Result<Welcome, Refusal> {
        let app =
            self.hear_from(id, now).ok_or_else(|| not_in_cache(RefusalKind::OutOfTurn, id))?;
        // Such an AM has no other way to pick up its containers after its own restart.
        let may_repeat = app.is_unmanaged() && app.submission.keep_containers;
        if app.work.session.last_reply.is_some() && !may_repeat {
            return Err(already_registered(id));
        }
        app.work.session.last_reply = Some(Arc::default());
        app.work.session.seen_change_before = app.work.seen_change;
        app.work.session.node_tokens.clear();
        app.work.session.inherited.clear();
        app.work.repeat_last_completions();
        app.launched.get_or_insert(now);
        let gets_further =
            app.attempts.len() > 1 && app.attempts.iter().all(|a| a.registration.is_none());
        let (user, launch) = (app.submission.owner.user.clone(), app.submission.launch.clone());
        // After a restart an AM registers again, and those that it then holds are its own.
        let held: Vec<_> = app.containers().filter(|_| app.submission.keep_containers).collect();
        let (queue, has_unregistered) = (app.queue, app.end.is_some());
        let Some(attempt) = app.live_attempt() else { return Err(not_registered(id)) };
        if !has_unregistered {
            (attempt.state, attempt.registration) = (AttemptState::Running, Some(registration));
        }
        if let Some(master) = attempt.master.as_mut().filter(|_| gets_further) {
            master.credited = true;
            let node = master.node;
            // The job starts here and did not elsewhere. That need not wait for its exit, hours off.
            self.record(id.app, self.cluster[node].host, Outcome::Success, "", now);
        }
        self.journal.touch(Entry::App(id.app));
        let delivered_task = |id: &ContainerId| {
            (self.containers.get(id))
                .is_some_and(|c| !c.is_master && !matches!(c.stage, Stage::Granted(_)))
        };
        let inherited = held.into_iter().filter(delivered_task).collect();
        Ok(Welcome {
            queue: self.queues[queue].settings.path.clone(),
            max_container: self.max_container_in(queue, now),
            inherited: self.hand_over(id.app, inherited),
            user,
            launch,
        })
    }

    /// A call that repeats the last one gets the same reply again, and changes nothing.
    pub fn on_allocate(
        &mut self,
        id: AttemptId,
        mut demand: Demand,
        now: Time,
    ) -> Result<Arc<Allocation>, Refusal> {
        let app =
            self.hear_from(id, now).ok_or_else(|| not_in_cache(RefusalKind::UnknownAttempt, id))?;
        let last = app.work.session.last_reply.as_ref().ok_or_else(|| not_registered(id))?;
        if next_response_id(demand.response_id) == last.response_id {
            let (last, changes) = (last.clone(), app.work.last_changes());
            return Ok(self.with_changed_nodes(last, changes));
        } else if demand.response_id != last.response_id {
            return Err(wrong_response_id(id, last.response_id, demand.response_id));
        }
        let (unregistered, last) = (app.end.is_some(), last.clone());
        let placements = self.check_constrained(id.app, &mut demand, now)?;
        if let Some(app) = self.apps.get_mut(&id.app) {
            self.settings.ask_limits.check(&mut app.work, &demand)?;
        }
        let partitions = self.check_demand(id, &mut demand, now)?;
        let response_id = next_response_id(demand.response_id);
        let mut held_back = self.maybe_counted_twice(id.app, &last, &demand);
        if !unregistered {
            self.apply_demand(id.app, demand, partitions, placements, now);
            self.schedule(now);
        }
        self.reply(id.app, response_id, &mut held_back, now)
            .ok_or_else(|| not_in_cache(RefusalKind::UnknownAttempt, id))
    }

    /// How many grants of each ask to keep out of this reply. An AM that handles its grants on
    /// another thread still counts those of the last reply as wanted. Its next call will be right,
    /// and any grant that it then does not need is taken back.
    fn maybe_counted_twice(
        &mut self,
        id: AppId,
        last: &Allocation,
        demand: &Demand,
    ) -> BTreeMap<AskKey, usize> {
        let restated: BTreeSet<_> =
            demand.rows.iter().filter(|row| row.place == ANYWHERE).map(|row| row.key).collect();
        let mut counts = BTreeMap::new();
        let Some(session) = self.apps.get_mut(&id).map(|app| &mut app.work.session) else {
            return counts;
        };
        // A prompt client lowers its count in the very next call.
        session.lags |= last.granted.iter().any(|grant| !restated.contains(&grant.shape.ask));
        for grant in
            last.granted.iter().filter(|grant| session.lags && restated.contains(&grant.shape.ask))
        {
            *counts.entry(grant.shape.ask).or_default() += 1;
        }
        counts
    }

    /// Returns each row's partition.
    fn check_demand(
        &self,
        id: AttemptId,
        demand: &mut Demand,
        now: Time,
    ) -> Result<Vec<PartitionKey>, Refusal> {
        let app @ App { submission, .. } = self.app(id.app)?;
        let check = |row| self.check_row(row, app.queue, submission.label.as_deref(), now);
        let partitions: Vec<_> = demand.rows.iter_mut().map(check).collect::<Result<_, _>>()?;
        if self.settings.refuse_impossible_asks {
            let mut changed = BTreeMap::new();
            for (row, &partition) in demand.rows.iter().zip(&partitions) {
                let before = || {
                    app.work.asks.get(&row.key).cloned().unwrap_or(Ask::new(row.size, now).into())
                };
                changed.entry(row.key).or_insert_with(before).set(row, partition, now);
            }
            changed.values().try_for_each(|ask| {
                self.refuse_if_impossible(ask, app.queue, app.may_borrow(ask))
            })?;
        }
        if demand.blacklist.iter().any(|place| place == ANYWHERE) {
            return Err(
                RefusalKind::BadBlacklist.because("* cannot be blacklisted; name hosts or racks")
            );
        }
        let is_own = |container: &ContainerId| match submission.keep_containers {
            true => container.app() == id.app,
            false => container.attempt == id,
        };
        match demand.release.iter().find(|container| !is_own(container)) {
            Some(other) => Err(RefusalKind::BadRelease
                .because(format!("{id} cannot release {other}, which it does not own"))),
            None => Ok(partitions),
        }
    }

    fn apply_demand(
        &mut self,
        id: AppId,
        demand: Demand,
        partitions: Vec<PartitionKey>,
        placements: Placements,
        now: Time,
    ) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if let Some(attempt) = app.live_attempt() {
            attempt.progress =
                if demand.progress.is_nan() { 0.0 } else { demand.progress.clamp(0.0, 1.0) };
            if let (Some(url), Some(registration)) =
                (demand.tracking_url, &mut attempt.registration)
                && registration.tracking_url != url
            {
                registration.tracking_url = url;
                self.journal.touch(Entry::App(id));
            }
        }
        app.work.session.rejection = demand.rejection.or(app.work.session.rejection.take());
        let blacklist_changed = !demand.blacklist.is_empty() || !demand.unblacklist.is_empty();
        app.work.blacklist.extend(demand.blacklist);
        for place in &demand.unblacklist {
            app.work.blacklist.remove(place);
        }

        let mut risen = BTreeSet::new();
        if blacklist_changed || !demand.rows.is_empty() {
            // The AM counted without the grants it has not seen, so its counts include them. Take
            // them back, apply its counts, and keep those that still match.
            let undelivered = std::mem::take(&mut app.work.undelivered);
            let mut changed: BTreeSet<_> = demand.rows.iter().map(|row| row.key).collect();
            changed.extend(app.work.asks.keys().filter(|_| blacklist_changed));
            for container in &undelivered {
                if let Some(container) = self.containers.get(container).cloned() {
                    self.refund(id, &container);
                    changed.insert(container.shape.ask);
                }
            }
            for (row, partition) in demand.rows.iter().zip(partitions) {
                risen.extend(self.set_row(id, row, partition, now).then_some(row.key.priority));
            }
            let replaced = self.set_placements(id, placements);
            for container in undelivered {
                let is_void = self
                    .containers
                    .get(&container)
                    .is_some_and(|c| replaced.contains(&c.shape.ask));
                if is_void || self.charge_again(container, now).is_none() {
                    self.remove_container(container, now);
                }
            }
            changed.into_iter().for_each(|key| self.wake(id, key));
        }
        for container in demand.release {
            match self.containers.get(&container) {
                Some(held) if held.is_master => {}
                Some(_) => self.end_container(container, Ending::Released, now),
                None => self.release_unreported(container),
            }
        }
        if let Some(app) = self.apps.get_mut(&id) {
            app.work.unstarted.after_call(&risen, now);
        }
    }

    /// `None` if the ask, as it now stands, would not have been given this container.
    fn charge_again(&mut self, id: ContainerId, now: Time) -> Option<()> {
        let (app, container) = (self.apps.get(&id.app())?, self.containers.get(&id)?);
        let ask = app
            .work
            .asks
            .get(&container.shape.ask)
            .filter(|ask| ask.size == container.shape.size)?;
        let node = &self.cluster[container.node];
        let is_borrowed = self.cluster.partitions[node.partition].shared && app.may_borrow(ask);
        // A constraint held when the grant was made, and its own tags must not now count against it.
        let is_named =
            ask.placement.as_ref().is_some_and(|own| own.partitions.contains(&node.partition));
        let partition = if is_borrowed || is_named {
            node.partition
        } else {
            self.partition_for(ask, app.queue)
        };
        let search = Search::new(self, app, ask, now).within(partition).with_outlook(None);
        let level = search.level_for(node).filter(|_| search.is_usable(node))?;

        let (work, container) =
            (&mut self.apps.get_mut(&id.app())?.work, self.containers.get_mut(&id)?);
        work.asks.get_mut(&container.shape.ask)?.charge(
            level,
            &node.id.host,
            &self.cluster.racks[node.rack].name,
        );
        container.stage = Stage::Granted(level);
        work.undelivered.push(id);
        Some(())
    }

    fn reply(
        &mut self,
        id: AppId,
        response_id: i32,
        held_back: &mut BTreeMap<AskKey, usize>,
        now: Time,
    ) -> Option<Arc<Allocation>> {
        let work = &mut self.apps.get_mut(&id)?.work;
        let is_due = |id: &mut ContainerId| {
            let left = self
                .containers
                .get(id)
                .and_then(|container| held_back.get_mut(&container.shape.ask));
            left.filter(|left| **left > 0).map(|left| *left -= 1).is_none()
        };
        let undelivered: Vec<_> =
            work.undelivered.extract_if(.., is_due).take(GRANTS_PER_REPLY).collect();
        let acknowledged = work.tell_completions();
        let completed = work.unacknowledged.completions.clone();
        let told_up_to = self.cluster.change_after(work.seen_change, NODES_PER_REPLY);
        work.session.seen_change_before = std::mem::replace(&mut work.seen_change, told_up_to);
        let changes = work.last_changes();
        if work.undelivered.is_empty() {
            work.asks.retain(|_, ask| !ask.is_spent());
        }
        let inherited = std::mem::take(&mut work.session.inherited);
        self.acknowledge(&acknowledged);
        for id in &undelivered {
            if let Some(container) = self.containers.get_mut(id) {
                container.stage = Stage::Delivered(now);
            }
        }
        let granted = self.hand_over(id, undelivered);
        let inherited = self.hand_over(id, inherited);

        let app = self.apps.get(&id)?;
        let reply = Arc::new(Allocation {
            response_id,
            sent: now,
            granted,
            inherited,
            completed,
            changed_nodes: Vec::new(),
            headroom: self.headroom(app),
            cluster_nodes: self.cluster.serving,
            priority: app.priority,
            user: app.submission.owner.user.clone(),
            log_aggregation: app.submission.log_aggregation.clone(),
        });
        self.apps.get_mut(&id)?.work.session.last_reply = Some(reply.clone());
        Some(self.with_changed_nodes(reply, changes))
    }

    fn with_changed_nodes(&self, reply: Arc<Allocation>, changes: Range<u64>) -> Arc<Allocation> {
        if changes.is_empty() {
            return reply;
        }
        let changed_nodes = self.cluster.changed(changes).map(|key| self.cluster.report(key));
        Arc::new(Allocation { changed_nodes: changed_nodes.collect(), ..(*reply).clone() })
    }

    /// Notes which nodes the AM needs an NM token for.
    fn hand_over(&mut self, app: AppId, containers: Vec<ContainerId>) -> Vec<Grant> {
        let grant = |id| {
            let node = self.containers.get(&id)?.node;
            let is_first_there = self.apps.get_mut(&app)?.work.session.node_tokens.insert(node);
            self.grant_of(id, is_first_there)
        };
        // Exact, since the reply is kept until the next.
        let mut grants = Vec::with_capacity(containers.len());
        grants.extend(containers.into_iter().filter_map(grant));
        grants
    }

    /// As Hadoop's `CapacityHeadroomProvider` has it: summed over the partitions that the attempt
    /// has asked for, its AM's included.
    fn headroom(&self, app: &App) -> Resource {
        let asked = &app.work.session.partitions;
        let unlisted = match app.master {
            Some((_, partition)) => Some(partition).filter(|own| !asked.contains(own)),
            None => asked.is_empty().then(|| self.home_partition(app)),
        };
        asked
            .iter()
            .copied()
            .chain(unlisted)
            .map(|partition| self.headroom_in(app, partition))
            .sum()
    }

    /// What the application's user could take now, on nodes that it has not blacklisted.
    fn headroom_in(&self, app: &App, partition: PartitionKey) -> Resource {
        let (cluster, blacklist) = (&self.cluster, &app.work.blacklist);
        let racks = blacklist.iter().filter_map(|name| cluster.racks.find(name));
        let on_racks = racks.flat_map(|rack| cluster.racks[rack].nodes.ones().map(Into::into));
        let hosts = blacklist.iter().filter_map(|name| cluster.hosts.find(name));
        let on_hosts = (hosts.flat_map(|host| cluster.hosts[host].nodes.iter().copied()))
            .filter(|&key| !blacklist.contains(&*cluster.racks[cluster[key].rack].name));
        let blacklisted = (on_racks.chain(on_hosts).map(|key| &cluster[key]))
            .filter(|node| node.state == NodeState::Running && node.partition == partition);
        let open = cluster.partitions[partition].free - blacklisted.map(|node| node.free()).sum();
        open.min_each(self.user_room(app.queue, partition, app.user))
    }

    /// The AM's word decides the outcome, whatever its exit code will be.
    pub fn on_unregister(
        &mut self,
        id: AttemptId,
        status: FinalStatus,
        diagnostics: &str,
        tracking_url: String,
        now: Time,
    ) -> Result<(), Refusal> {
        if self.apps.get(&id.app).is_some_and(|app| app.end.is_some()) {
            return Ok(());
        }
        let app =
            self.hear_from(id, now).ok_or_else(|| not_in_cache(RefusalKind::OutOfTurn, id))?;
        let unmanaged = app.is_unmanaged();
        let Some(attempt) = app.live_attempt() else { return Ok(()) };
        attempt.registration.as_mut().ok_or_else(|| not_registered(id))?.tracking_url =
            tracking_url;
        (attempt.state, attempt.progress) = (AttemptState::Finishing, 1.0);

        let mut diagnostics = explain::abridge(diagnostics, DIAGNOSTICS_KEPT);
        if status == FinalStatus::Failed {
            diagnostics.extend(self.fault_note(id.app).map(|note| format!("\n{note}")));
        }
        self.conclude(id.app, AppState::Finished, status, diagnostics, now);
        self.drop_asks(id.app);
        if unmanaged {
            self.close(id.app, AttemptState::Finished, now);
        }
        Ok(())
    }
}
