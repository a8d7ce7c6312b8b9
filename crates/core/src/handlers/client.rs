//! What users ask for.

use raddle_types::{AppId, AttemptId, ContainerId, Resource, Time, text};

use crate::Core;
use crate::app::attempt::{AttemptState, Cause};
use crate::app::logs::NodeLogs;
use crate::app::submission::Submission;
use crate::app::{App, AppState, FinalStatus, Usage, Work};
use crate::container::Signal;
use crate::keys::PartitionKey;
use crate::refusal::{Refusal, RefusalKind};
use crate::schedule::asks::{ANYWHERE, AskRow};
use crate::schedule::queue::{QUEUE, Queue};

impl Core {
    pub fn on_new_app_id(&mut self) -> AppId {
        self.last_app_number = self.last_app_number.wrapping_add(1);
        AppId { cluster: self.started.0, number: self.last_app_number }
    }

    /// Repeating a submission does nothing. As in Hadoop, one that the queue turns away is
    /// accepted and fails at once, and its client reads the cause from the diagnostics.
    pub fn on_submit(&mut self, mut submission: Submission, now: Time) -> Result<(), Refusal> {
        let id = submission.id;
        if self.apps.contains_key(&id) {
            return Ok(());
        }
        let avoidance = submission.avoidance(self.settings.avoidance)?;
        let master = match &mut submission.master {
            Some(rows) => Some(self.check_master(rows, submission.label.as_deref(), now)?),
            None => None,
        };
        let Submission { user, name, .. } = &submission;
        self.info(format!("{id} submitted by {user}: {}", text::head(name, 200)));
        for key in submission.unknown_properties() {
            self.warn(format!(
                "{id}: the scheduling property {} has no effect",
                text::head(key, 200)
            ));
        }
        let objection = self.queue_objection(&submission);
        if objection.is_none() {
            submission.queue = QUEUE.into();
        }

        let attempts = submission.max_attempts.unwrap_or(self.settings.default_max_attempts);
        let app = App {
            submitted: now,
            launched: None,
            priority: submission.priority.min(self.settings.max_priority),
            deadline: submission.lifetime.map(|lifetime| now + lifetime),
            attempts: Vec::new(),
            end: None,
            user: self.users.find_or_add(&submission.user, |name| name),
            max_attempts: attempts.min(self.settings.most_attempts),
            free_launches_used: 0,
            avoidance,
            master,
            usage: Usage::default(),
            logs: NodeLogs::default(),
            work: Work { seen_change: self.cluster.latest_change(), ..Work::default() },
            submission,
        };
        self.apps.insert(id, app);
        self.live_apps.insert(id);
        self.queue.submitted += 1;
        match objection {
            None => self.start_attempt(id, now),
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
        app_label: Option<&str>,
        now: Time,
    ) -> Result<(Resource, PartitionKey), Refusal> {
        let mut anywhere = Vec::new();
        for row in rows {
            // Unlike a container's, an AM's empty label means "the application's".
            row.label.take_if(|label| label.trim().is_empty());
            let partition = self.check_row(row, app_label, now)?;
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

    fn queue_objection(&self, Submission { id, user, queue, .. }: &Submission) -> Option<String> {
        let limit = self.settings.max_live_apps;
        if !Queue::accepts(queue) {
            Some(format!(
                "Application {id} submitted by user {user} to unknown queue: {queue}. The only \
                 queue is {QUEUE}."
            ))
        } else if self.live_apps.len() >= limit {
            Some(format!(
                "Queue {QUEUE} already has {}, which is all that \
                 yarn.scheduler.capacity.maximum-applications allows. Submit {id} again later.",
                text::count(limit, "application")
            ))
        } else {
            None
        }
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
        self.leave_lines(id);
        if let Some(app) = self.apps.get_mut(&id) {
            let was_waiting = self.queue.withdraw(app);
            app.priority = priority;
            if was_waiting {
                self.queue.enqueue(app);
            }
        }
        self.wake_app(id);
        Ok(priority)
    }

    pub fn on_set_deadline(&mut self, id: AppId, deadline: Time, now: Time) -> Result<(), Refusal> {
        if self.app(id)?.end.is_some() {
            return Ok(());
        }
        if deadline < now {
            return Err(RefusalKind::Other.because(
                "the new expiry time has already passed; to end the application, kill it",
            ));
        }
        if let Some(app) = self.apps.get_mut(&id) {
            app.deadline = Some(deadline);
        }
        Ok(())
    }

    pub fn on_signal(&mut self, id: ContainerId, signal: Signal) -> Result<(), Refusal> {
        let container = self.containers.get(&id).ok_or_else(|| {
            RefusalKind::Other.because(format!("cannot signal {id}: no such container is running"))
        })?;
        let signals = &mut self.cluster[container.node].orders.signal;
        if !signals.contains(&(id, signal)) {
            signals.push((id, signal));
        }
        Ok(())
    }
}
