//! What users do to an application once it is submitted.

use raddle_types::{Access, AppId, AttemptId, ContainerId, Identity, PartitionKey, QueueKey, Time};

use super::{lifecycle, placement, submit};
use crate::api::{Refusal, Signal, refuse};
use crate::model::Model;
use crate::model::apps::{App, End, FailureCause};

pub fn kill(model: &mut Model, id: AppId, why: String, now: Time) -> Result<(), Refusal> {
    if model.apps.require(id)?.run.end.is_none() {
        lifecycle::abort(model, id, End::killed(why, now));
    }
    Ok(())
}

pub fn fail_attempt(model: &mut Model, id: AttemptId, now: Time) -> Result<(), Refusal> {
    let (app, attempt) = model.apps.require_attempt(id)?;
    if app.run.end.is_none() && !attempt.state.is_over() {
        lifecycle::fail_attempt(model, id.app, FailureCause::FailedByUser, "", now);
    }
    Ok(())
}

/// Moves a live application, with all that it holds, even past the new queue's maximum capacity. As
/// in Hadoop, the Fair Scheduler is stricter.
pub fn move_to_queue(
    model: &mut Model,
    id: AppId,
    target: &str,
    who: &Identity,
) -> Result<(), Refusal> {
    let cannot = |fault: &str| refuse(format!("cannot move {id}: {fault}"));
    let app = model.apps.require(id)?;
    if app.run.end.is_some() {
        return cannot("it has ended");
    }
    let to = match placement::leaf_named(&model.queues, target) {
        Ok(to) if to == app.queue => return Ok(()),
        Ok(to) => to,
        Err(fault) => return cannot(&fault),
    };
    submit::require_submitter(model, to, who, id)?;
    if let Some(objection) = submit::queue_objection(model, to, app.user) {
        return cannot(&objection);
    }
    if let Some(objection) = fair_objection(model, app, to) {
        return cannot(&objection);
    }
    let queue = &model.queues[to].settings;
    let partitions = app.requests.values().map(|request| request.named_partition);
    let mut labels =
        partitions.chain([app.am_claim().partition]).map(|key| &model.cluster[key].label);
    if let Some(label) = labels.find(|label| !queue.may_use(label)) {
        return cannot(&format!(
            "it asks for the label {label}, which queue {} may not use",
            queue.path
        ));
    }
    model.outbox.info(format!("{id} was moved to {} by {}", queue.path, who.user));
    model.move_app(id, to);
    Ok(())
}

fn fair_objection(model: &Model, app: &App, to: QueueKey) -> Option<String> {
    model.settings.queues.fair.as_ref()?;
    let (limits, from) = (model.limits(PartitionKey::DEFAULT), &model.queues[app.queue].lineage);
    let mut entered = model.queues[to].lineage.iter().filter(|key| !from.contains(key));
    entered.find_map(|&key| {
        let queue = &model.queues[key];
        let setting = match () {
            () if queue.runs_its_most() => "max-parallel-apps",
            () if !limits.fits(app.usage.held, limits.room_under_own_maximum(key)) => {
                "maximum-capacity"
            }
            () => return None,
        };
        Some(format!(
            "that would take queue {} past {}",
            queue.settings.path,
            queue.settings.name_of(setting)
        ))
    })
}

/// Returns the priority now in force, which the cluster's maximum caps.
pub fn set_priority(
    model: &mut Model,
    id: AppId,
    priority: i32,
    who: &Identity,
) -> Result<i32, Refusal> {
    let (app, priority) = (model.apps.require(id)?, priority.min(model.settings.max_priority));
    if model.settings.queues.fair.is_some() {
        return refuse(
            "the Fair Scheduler has no priorities; move the application to another queue",
        );
    } else if app.run.end.is_none() {
        model.access().require_priority(who, app.queue, priority)?;
        model.set_priority(id, priority);
    }
    Ok(model.apps[id].priority)
}

/// Returns the deadline now in force, which the queue's maximum lifetime caps.
pub fn set_deadline(
    model: &mut Model,
    id: AppId,
    deadline: Time,
    now: Time,
) -> Result<Time, Refusal> {
    let app = model.apps.require(id)?;
    if app.run.end.is_some() {
        return Ok(deadline);
    } else if deadline < now {
        return refuse("the new expiry time has already passed; to end the application, kill it");
    }
    let deadline = match model.queues[app.queue].settings.max_lifetime {
        Some(longest) => deadline.min(app.submitted + longest),
        None => deadline,
    };
    model.apps.edit(id).deadline = Some(deadline);
    Ok(deadline)
}

pub fn signal(
    model: &mut Model,
    id: ContainerId,
    signal: Signal,
    who: &Identity,
) -> Result<(), Refusal> {
    let Some(node) = model.allocations.find(id).map(|container| container.node) else {
        return refuse(format!("cannot signal {id}: no such container is running"));
    };
    model.access().require(who, Access::Modify, &model.apps[id.app()])?;
    model.allocations.note_signal(id, signal);
    let signals = &mut model.cluster.link_mut(node).actions.signal;
    if !signals.contains(&(id, signal)) {
        signals.push((id, signal));
    }
    Ok(())
}
