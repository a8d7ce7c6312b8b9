//! An ApplicationMaster's first and last calls: `registerApplicationMaster` and
//! `finishApplicationMaster`.

use std::sync::Arc;

use raddle_health::Outcome;
use raddle_types::{AppId, AppState, AttemptId, AttemptState, ContainerId, FinalStatus, Time};
use raddle_view::AmRegistration;

use super::{evidence, inquest, lifecycle};
use crate::api::{AmRegistered, Constraint, Grant, Refusal, RefusalKind, Tags};
use crate::model::Model;
use crate::model::apps::{End, abridge};

/// How many bytes of an AM's final diagnostics are kept, as in `yarn.app.attempt.diagnostics.limit.kc`.
const DIAGNOSTICS_KEPT: usize = 64 << 10;

/// Counts a call as a sign of life. Unless `id` is a current attempt with an AM, it is refused with
/// the given kind.
pub(super) fn hear_from(
    model: &mut Model,
    id: AttemptId,
    kind: RefusalKind,
    now: Time,
) -> Result<(), Refusal> {
    let current = model.apps.find(id.app).filter(|app| app.is_live()).map(|app| app.run.current());
    if !current.is_some_and(|attempt| attempt.id == id && attempt.state != AttemptState::Waiting) {
        // AMRMClientUtils and MapReduce's RMCommunicator match on this wording.
        return Err(kind.because(format!(
            "Application attempt {id} doesn't exist in ApplicationMasterService cache."
        )));
    }
    model.apps.channel_mut(id.app).session.last_heard = now;
    Ok(())
}

pub(super) fn not_registered(id: AttemptId) -> Refusal {
    RefusalKind::NotRegistered.because(format!("the AM of {id} has not registered; register first"))
}

/// Each of the `constraints` holds for every later scheduling request that has all of its tags.
pub fn register(
    model: &mut Model,
    attempt: AttemptId,
    registration: AmRegistration,
    constraints: Vec<(Tags, Constraint)>,
    now: Time,
) -> Result<AmRegistered, Refusal> {
    hear_from(model, attempt, RefusalKind::OutOfTurn, now)?;
    let (id, app) = (attempt.app, &model.apps[attempt.app]);
    // Such an AM has no other way to pick up its containers after its own restart.
    let may_repeat = app.is_unmanaged() && app.submission.keep_containers;
    if app.channel.session.last_response.is_some() && !may_repeat {
        // AMRMClientUtils matches on this wording.
        return Err(RefusalKind::OutOfTurn
            .because(format!("Application Master is already registered : {id}")));
    }

    let channel = model.apps.channel_mut(id);
    channel.repeat_last_completions();
    let session = &mut channel.session;
    (session.last_response, session.seen_update_before) =
        (Some(Arc::default()), channel.seen_update);
    session.constraints = constraints;
    session.node_tokens.clear();
    session.inherited.clear();

    let run = model.apps.edit(id);
    run.launched.get_or_insert(now);
    let is_first_to_register =
        run.attempts.len() > 1 && run.attempts.iter().all(|each| each.registration.is_none());
    // After a restart, an AM that has unregistered may register again.
    if run.end.is_none() {
        let current = run.current_mut();
        (current.state, current.registration) = (AttemptState::Running, Some(registration));
    }
    // The job starts on this host and did not on others. That need not wait for its exit, hours off.
    if let Some(am) = run.current_mut().am.as_mut().filter(|_| is_first_to_register) {
        am.credited = true;
        let host = model.cluster[am.node].host;
        evidence::record(model, id, host, Outcome::Success, "", now);
    }

    let app = &model.apps[id];
    let is_inherited = |&container: &ContainerId| {
        let held = &model.allocations[container];
        app.submission.keep_containers && !held.is_am && !held.is_undelivered()
    };
    let inherited = app.containers.iter().filter(is_inherited).collect();
    Ok(AmRegistered {
        queue: model.queues[app.queue].settings.path.clone(),
        max_container: model.max_container_in(app.queue, now),
        user: app.submission.owner.user.clone(),
        launch: app.submission.launch.clone(),
        inherited: hand_over(model, id, inherited),
    })
}

/// The grants for those of the containers that still exist. The first on each node is marked as
/// needing an NM token.
pub(super) fn hand_over(model: &mut Model, id: AppId, containers: Vec<ContainerId>) -> Vec<Grant> {
    let node_tokens = &mut model.apps.channel_mut(id).session.node_tokens;
    // The capacity is exact, since the response is kept until the next.
    let mut grants = Vec::with_capacity(containers.len());
    for container in containers {
        if let Some(held) = model.allocations.find(container) {
            grants.push(model.allocations.grant(
                container,
                &model.cluster,
                node_tokens.insert(held.node),
            ));
        }
    }
    grants
}

/// The AM's word decides the application's outcome, whatever its exit code will be.
pub fn unregister(
    model: &mut Model,
    attempt: AttemptId,
    status: FinalStatus,
    diagnostics: &str,
    tracking_url: String,
    now: Time,
) -> Result<(), Refusal> {
    let id = attempt.app;
    if model.apps.find(id).is_some_and(|app| app.run.end.is_some()) {
        return Ok(());
    }
    hear_from(model, attempt, RefusalKind::OutOfTurn, now)?;
    let Some(registration) = model.apps[id].run.current().registration.clone() else {
        return Err(not_registered(attempt));
    };
    let mut diagnostics = abridge(diagnostics, DIAGNOSTICS_KEPT);
    if status == FinalStatus::Succeeded {
        inquest::blame_suspects(model, id, now);
    } else if status == FinalStatus::Failed {
        let app = &model.apps[id];
        if app.inquest.has_tasks()
            && app.run.troubles.worst(1, now).iter().all(|(_, it)| it.task_failures == 0)
        {
            inquest::open(model, id, String::new(), &diagnostics, now);
        }
        diagnostics.extend(inquest::verdict(model, id).map(|note| format!("\n{note}")));
    }

    let run = model.apps.edit(id);
    run.end = Some(End { at: now, state: AppState::Finished, status, diagnostics });
    let current = run.current_mut();
    current.registration = Some(AmRegistration { tracking_url, ..registration });
    (current.state, current.progress) = (AttemptState::Finishing, 1.0);
    model.drop_requests(id);
    // A managed application is closed when its AM's container exits.
    if model.apps[id].is_unmanaged() {
        lifecycle::close(model, id, AttemptState::Finished, now);
    }
    Ok(())
}
