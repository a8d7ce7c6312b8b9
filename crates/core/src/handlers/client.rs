//! What users ask for.

use raddle_types::{AppId, AttemptId, ContainerId, Resource, Time, text};

use crate::Core;
use crate::app::attempt::{AttemptState, Cause};
use crate::app::logs::NodeLogs;
use crate::app::submission::Submission;
use crate::app::{App, AppState, FinalStatus, Usage, Work};
use crate::container::Signal;
use crate::keys::{PartitionKey, QueueKey, UserKey};
use crate::queues::ROOT;
use crate::queues::access::{Access, Identity};
use crate::refusal::{Refusal, RefusalKind};
use crate::schedule::asks::{ANYWHERE, AskRow};
use crate::stored::Entry;

impl Core {
    pub fn on_new_app_id(&mut self) -> AppId {
        self.last_app_number = self.last_app_number.wrapping_add(1);
        AppId { cluster: self.started.0, number: self.last_app_number }
    }

    /// Repeating a submission does nothing. As in Hadoop, one that the queue turns away is
    /// accepted and fails at once, and its client reads the cause from the diagnostics.
    pub fn on_submit(&mut self, mut submission: Submission, now: Time) -> Result<(), Refusal> {
        let id = submission.id;
        match self.apps.get(&id) {
            Some(known) if known.submission.owner.user == submission.owner.user => return Ok(()),
            Some(_) => {
                return Err(RefusalKind::Other.because(format!(
                    "{id} was not accepted: another user has submitted an application with that \
                     id; get a new one from getNewApplication"
                )));
            }
            None => {}
        }
        let avoidance = submission.avoidance(self.settings.avoidance)?;
        submission.queue = self.mapped_queue(&submission.queue, &submission.owner);
        let leaf = self.leaf_named(&submission.queue);
        let queue = *leaf.as_ref().unwrap_or(&ROOT);
        let master = match &mut submission.master {
            Some(rows) => Some(self.check_master(rows, queue, submission.label.as_deref(), now)?),
            None => None,
        };
        let Submission { owner, name, .. } = &submission;
        let user = self.users.find_or_add(&owner.user, |name| name);
        let objection = match leaf {
            Ok(leaf) => {
                self.require_submitter(leaf, owner, id)?;
                self.submission_objection(leaf, user)
            }
            Err(fault) => {
                Some(format!("Application {id} submitted by user {} to {fault}", owner.user))
            }
        };
        self.info(format!(
            "{id} submitted by {} to {}: {}",
            owner.user,
            submission.queue,
            text::head(name, 200)
        ));
        for key in submission.unknown_properties() {
            self.warn(format!(
                "{id}: the scheduling property {} has no effect",
                text::head(key, 200)
            ));
        }

        let rules = &self.queues[queue].settings;
        if queue != ROOT {
            submission.queue = rules.path.clone();
        }
        let lifetime = submission
            .lifetime
            .or(rules.default_lifetime)
            .into_iter()
            .chain(rules.max_lifetime)
            .min();
        let attempts = submission.max_attempts.unwrap_or(self.settings.default_max_attempts);
        let app = App {
            submitted: now,
            launched: None,
            queue,
            priority: submission
                .priority
                .unwrap_or(rules.default_app_priority)
                .min(self.settings.max_priority),
            deadline: lifetime.map(|lifetime| now + lifetime),
            attempts: Vec::new(),
            end: None,
            user,
            max_attempts: attempts.min(self.settings.most_attempts),
            free_launches_used: 0,
            avoidance,
            master,
            usage: Usage::default(),
            logs: NodeLogs::default(),
            past: Default::default(),
            pruned_from_store: false,
            work: Work { seen_change: self.cluster.latest_change(), ..Work::default() },
            submission,
        };
        if let Some(ask) = app.master_ask(now) {
            self.refuse_if_impossible(&ask, queue, false)?;
        }
        self.require_storable(&app, now)?;
        self.apps.insert(id, app.into());
        match objection {
            None => {
                self.journal.touch(Entry::Launch(id));
                self.live_apps.insert(id);
                self.queues[queue].tally.submitted += 1;
                self.enter_queue(id);
                self.start_attempt(id, now);
            }
            Some(objection) => {
                self.conclude(id, AppState::Failed, FinalStatus::Failed, objection, now);
                self.close(id, AttemptState::Failed, now);
            }
        }
        Ok(())
    }

    fn check_master(
        &self,
        rows: &mut [AskRow],
        queue: QueueKey,
        app_label: Option<&str>,
        now: Time,
    ) -> Result<(Resource, PartitionKey), Refusal> {
        let (mut anywhere, app_label) =
            (Vec::new(), self.settings.master_label.as_deref().or(app_label));
        for row in rows {
            // Unlike a container's, an AM's empty label means "the application's".
            row.label.take_if(|label| label.trim().is_empty());
            row.count = 1;
            let partition = self.check_row(row, queue, app_label, now)?;
            anywhere.extend((row.place == ANYWHERE).then_some((row.size, partition)));
        }
        match anywhere[..] {
            [only] => Ok(only),
            _ => Err(RefusalKind::BadSize.because(
                "Invalid resource request: the AM needs a size, given either as the submission's \
                 resource or in exactly one request for *",
            )),
        }
    }

    fn submission_objection(&self, leaf: QueueKey, user: UserKey) -> Option<String> {
        let most = self.settings.queues.max_apps;
        self.objection_of(leaf, user).or_else(|| {
            (self.live_apps.len() >= most).then(|| {
                format!(
                    "The cluster already has {}, the most that \
                     yarn.scheduler.capacity.maximum-applications allows. Submit again later.",
                    text::count(most, "application")
                )
            })
        })
    }

    /// Moves a live application, with all that it holds, even past the new queue's ceiling.
    pub fn on_move(&mut self, id: AppId, target: &str, who: &Identity) -> Result<(), Refusal> {
        let refuse =
            |fault: String| RefusalKind::Other.because(format!("cannot move {id}: {fault}"));
        let app = self.app(id)?;
        if app.end.is_some() {
            return Err(refuse("it has ended".into()));
        }
        let (from, user) = (app.queue, app.user);
        let to = self.leaf_named(target).map_err(refuse)?;
        if to == from {
            return Ok(());
        }
        self.require_submitter(to, who, id)?;
        self.objection_of(to, user).map_or(Ok(()), |objection| Err(refuse(objection)))?;
        let rules = &self.queues[to].settings;
        let asked =
            app.work.asks.values().map(|ask| ask.named_partition).chain([app.master_claim().1]);
        if let Some(label) =
            asked.map(|key| &self.cluster.partitions[key].label).find(|label| !rules.may_use(label))
        {
            return Err(refuse(format!(
                "it asks for the label {label}, which queue {} may not use",
                rules.path
            )));
        }

        let path = rules.path.clone();
        self.info(format!("{id} was moved to {path} by {}", who.user));
        self.leave_queue(id);
        let Some(app) = self.apps.get_mut(&id) else { return Ok(()) };
        (app.queue, app.submission.queue) = (to, path);
        self.journal.touch(Entry::App(id));
        for container in app.containers().filter_map(|id| self.containers.get(&id)) {
            let partition = self.cluster[container.node].partition;
            self.queues.discharge(from, partition, user, container.shape.size);
            self.queues.charge(to, partition, user, container.shape.size);
        }
        self.enter_queue(id);
        self.lines.wake_all = true;
        self.wake_app(id);
        Ok(())
    }

    pub fn on_kill(&mut self, id: AppId, why: String, now: Time) -> Result<(), Refusal> {
        self.app(id)?;
        self.kill(id, why, now);
        Ok(())
    }

    pub fn on_fail_attempt(&mut self, id: AttemptId, now: Time) -> Result<(), Refusal> {
        let (app, attempt) = self.attempt(id)?;
        if app.end.is_none() && !attempt.state.is_over() {
            self.fail_attempt(id.app, Cause::FailedByUser, "", now);
        }
        Ok(())
    }

    /// Returns the priority now in force, which the cluster's maximum caps.
    pub fn on_set_priority(&mut self, id: AppId, priority: i32) -> Result<i32, Refusal> {
        let app = self.app(id)?;
        if app.end.is_some() {
            return Ok(app.priority);
        }
        let priority = priority.min(self.settings.max_priority);
        self.leave_queue(id);
        if let Some(app) = self.apps.get_mut(&id) {
            app.priority = priority;
            self.journal.touch(Entry::App(id));
        }
        self.enter_queue(id);
        self.wake_app(id);
        Ok(priority)
    }

    /// Returns the deadline now in force, which the queue's maximum lifetime caps.
    pub fn on_set_deadline(
        &mut self,
        id: AppId,
        deadline: Time,
        now: Time,
    ) -> Result<Time, Refusal> {
        let app = self.app(id)?;
        if app.end.is_some() {
            return Ok(deadline);
        }
        if deadline < now {
            return Err(RefusalKind::Other.because(
                "the new expiry time has already passed; to end the application, kill it",
            ));
        }
        let latest = self.queues[app.queue].settings.max_lifetime.map(|most| app.submitted + most);
        let deadline = deadline.min(latest.unwrap_or(deadline));
        if let Some(app) = self.apps.get_mut(&id) {
            app.deadline = Some(deadline);
            self.journal.touch(Entry::App(id));
        }
        Ok(deadline)
    }

    pub fn on_signal(
        &mut self,
        id: ContainerId,
        signal: Signal,
        who: &Identity,
    ) -> Result<(), Refusal> {
        let node = self.containers.get(&id).map(|container| container.node).ok_or_else(|| {
            RefusalKind::Other.because(format!("cannot signal {id}: no such container is running"))
        })?;
        self.app_for(who, Access::Modify, id.app())?;
        let strongest = &mut self.containers[&id].signal;
        *strongest = Some(signal).max(*strongest);
        let signals = &mut self.cluster[node].orders.signal;
        if !signals.contains(&(id, signal)) {
            signals.push((id, signal));
        }
        Ok(())
    }
}
