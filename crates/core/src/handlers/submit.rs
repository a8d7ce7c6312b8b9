//! A new application, and whether its queue takes it.

use raddle_types::{ANYWHERE, AppId, Identity, QueueKey, Resource, Time, UserKey, text};

use super::lifecycle;
use super::placement::{self, Unplaced};
use super::request_checks::{check_request, refuse_if_impossible};
use crate::api::{Refusal, RefusalKind, ResourceRequest, Submission, refuse};
use crate::model::Model;
use crate::model::apps::{AmNeeds, App, End};
use crate::model::queues::Destination;
use crate::persist::Journal;

/// Repeating a submission does nothing. As in Hadoop, one that its queue rejects is accepted and
/// fails at once, and its client reads the cause from the diagnostics.
pub fn submit(
    model: &mut Model,
    journal: &Journal,
    submission: Submission,
    now: Time,
) -> Result<(), Refusal> {
    let id = submission.id;
    match model.apps.find(id) {
        Some(known) if known.submission.owner.user == submission.owner.user => return Ok(()),
        Some(_) => {
            return refuse(format!(
                "{id} was not accepted: another user has submitted an application with that id; \
                 get a new one from getNewApplication"
            ));
        }
        None => {}
    }
    let whose = |why| format!("Application {id} submitted by user {} {why}", submission.owner.user);
    let (leaf, created_below) = match placement::place(model, &submission) {
        Ok(Destination::Leaf(leaf)) => (Ok(leaf), None),
        Ok(new @ Destination::New { parent, .. }) => (Ok(model.reach_queue(new)), Some(parent)),
        Err(Unplaced::Failed(why)) => (Err(whose(why)), None),
        Err(Unplaced::Refused(why)) => return refuse(whose(why)),
    };
    let created = created_below.zip(leaf.as_ref().ok().copied());
    let outcome = admit(model, journal, submission, leaf, now);
    if let Some((parent, leaf)) = created.filter(|_| !model.apps.is_live(id)) {
        model.unmake_queue(parent, leaf);
    }
    outcome
}

fn admit(
    model: &mut Model,
    journal: &Journal,
    mut submission: Submission,
    leaf: Result<QueueKey, String>,
    now: Time,
) -> Result<(), Refusal> {
    let (id, avoidance) = (submission.id, submission.avoidance(model.settings.avoidance)?);
    let queue = *leaf.as_ref().unwrap_or(&QueueKey::ROOT);
    if queue != QueueKey::ROOT {
        submission.queue = model.queues[queue].settings.path.clone();
    } else if submission.queue.is_empty() {
        submission.queue = "default".into();
    }
    let am = match &mut submission.am_requests {
        Some(requests) => Some(check_am(model, requests, queue, submission.label.as_deref(), now)?),
        None => None,
    };
    let Submission { owner, name, .. } = &submission;
    let user = model.user_key(&owner.user);
    let own_default = || model.access().priorities_of(owner, queue)?.last()?.default;
    let priority = (submission.priority.or_else(own_default))
        .unwrap_or(model.queues[queue].settings.default_app_priority)
        .min(model.settings.max_priority);
    // The Fair Scheduler has no priorities.
    let priority = if model.settings.queues.fair.is_some() { 0 } else { priority };
    let rejection = match leaf {
        Ok(leaf) => {
            require_submitter(model, leaf, owner, id)?;
            model.access().require_priority(owner, leaf, priority)?;
            queue_objection(model, leaf, user).or_else(|| cluster_objection(model))
        }
        Err(fault) => Some(fault),
    };
    let name = text::head(name, 200);
    model.outbox.info(format!("{id} submitted by {} to {}: {name}", owner.user, submission.queue));
    for key in submission.unknown_properties() {
        model
            .outbox
            .warn(format!("{id}: the scheduling property {} has no effect", text::head(key, 200)));
    }

    let (settings, rules) = (&model.settings, &model.queues[queue].settings);
    let attempts = submission.max_attempts.unwrap_or(settings.default_max_attempts);
    submission.priority = Some(priority);
    submission.max_attempts = Some(attempts.min(settings.most_attempts));
    let lifetimes = [submission.lifetime.or(rules.default_lifetime), rules.max_lifetime];
    let mut app = App::new(submission, now, user, queue, am, avoidance);
    app.run.deadline = lifetimes.into_iter().flatten().min().map(|lifetime| now + lifetime);
    app.am_places = model.am_places(&app.submission);
    if let Some(request) = app.am_request(now) {
        refuse_if_impossible(model, &request, queue, false)?;
    }
    journal.require_storable(model, &app, now)?;

    if let Some(rejection) = rejection {
        app.run.end = Some(End::failed(rejection, now));
        model.add_rejected_app(app);
        lifecycle::log_end(model, id);
    } else {
        model.add_app(app, false);
        lifecycle::start_attempt(model, id, now);
    }
    Ok(())
}

fn check_am(
    model: &Model,
    requests: &mut [ResourceRequest],
    queue: QueueKey,
    app_label: Option<&str>,
    now: Time,
) -> Result<AmNeeds, Refusal> {
    let (mut anywhere, app_label) = (Vec::new(), model.settings.am_label.as_deref().or(app_label));
    for request in requests {
        // Unlike a container's, an AM's empty label means "the application's".
        request.label.take_if(|label| label.trim().is_empty());
        request.count = 1;
        let partition = check_request(model, request, queue, app_label, now)?;
        if request.place == ANYWHERE {
            anywhere.push(AmNeeds { size: request.size, partition });
        }
    }
    match anywhere[..] {
        [only] => Ok(only),
        _ => Err(RefusalKind::BadSize.because(
            "Invalid resource request: the AM needs a size, given either as the submission's \
             resource or in exactly one request for *",
        )),
    }
}

pub(super) fn require_submitter(
    model: &Model,
    leaf: QueueKey,
    who: &Identity,
    id: AppId,
) -> Result<(), Refusal> {
    if model.access().may_submit(who, leaf) {
        return Ok(());
    }
    let (user, queue) = (&who.user, &model.queues[leaf].settings);
    Err(RefusalKind::Forbidden.because(format!(
        "User {user} does not have permission to submit {id} to queue {}; see {}",
        queue.path,
        queue.name_of("acl_submit_applications"),
    )))
}

/// Why a leaf would not take one more of this user's applications.
pub(super) fn queue_objection(model: &Model, leaf: QueueKey, user: UserKey) -> Option<String> {
    let queue = &model.queues[leaf];
    let (path, limits) = (&queue.settings.path, queue.app_limits(model.settings.queues.max_apps));
    let full = |count: usize, whose: &str, keys: &str| {
        Some(format!(
            "Queue {path} already has {}{whose}, the most that {} allows. Submit again later.",
            text::count(count, "application"),
            queue.settings.name_of(keys),
        ))
    };
    if let Some(stopped) = model.queues.lineage(leaf).find(|queue| queue.settings.stopped) {
        let key = stopped.settings.name_of("state");
        Some(format!("Queue {path} is STOPPED ({key}), and takes no new applications."))
    } else if queue
        .settings
        .fair
        .is_some_and(|fair| !Resource::new(1, 1).fits_in(fair.maximum_in(Resource::UNLIMITED)))
    {
        let key = queue.settings.name_of("maximum-capacity");
        Some(format!("Queue {path} may hold nothing ({key}), and takes no applications."))
    } else if queue.live >= limits.total {
        full(limits.total, "", "maximum-applications, or its part of maximum-applications,")
    } else if queue.apps.get(&user).map_or(0, |apps| apps.len()) >= limits.per_user {
        let whose = format!(" from user {}", model.users()[user]);
        full(limits.per_user, &whose, "minimum-user-limit-percent with user-limit-factor")
    } else {
        None
    }
}

fn cluster_objection(model: &Model) -> Option<String> {
    let most = model.settings.queues.max_apps;
    (model.apps.live_ids().len() >= most).then(|| {
        format!(
            "The cluster already has {}, the most that yarn.scheduler.capacity.maximum-applications \
             allows. Submit again later.",
            text::count(most, "application")
        )
    })
}
