//! A new application: which queue it goes to, and whether that queue takes it.

use raddle_types::{ANYWHERE, AppId, Identity, QueueKey, QueueTree, Time, UserKey, Who, text};

use super::lifecycle;
use super::request_checks::{check_request, refuse_if_impossible};
use crate::api::{Refusal, RefusalKind, ResourceRequest, Submission, refuse};
use crate::model::Model;
use crate::model::apps::{AmNeeds, App, End};
use crate::model::queues::Queues;
use crate::persist::Journal;

const DEFAULT_QUEUE: &str = "default";

/// Repeating a submission does nothing. As in Hadoop, one that its queue rejects is accepted and
/// fails at once, and its client reads the cause from the diagnostics.
pub fn submit(
    model: &mut Model,
    journal: &Journal,
    mut submission: Submission,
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
    let avoidance = submission.avoidance(model.settings.avoidance)?;
    submission.queue = mapped_queue(model, &submission.queue, &submission.owner);
    let leaf = leaf_named(&model.queues, &submission.queue);
    let queue = *leaf.as_ref().unwrap_or(&QueueKey::ROOT);
    let am = match &mut submission.am_requests {
        Some(requests) => Some(check_am(model, requests, queue, submission.label.as_deref(), now)?),
        None => None,
    };
    let Submission { owner, name, .. } = &submission;
    let user = model.user_key(&owner.user);
    let rejection = match leaf {
        Ok(leaf) => {
            require_submitter(model, leaf, owner, id)?;
            queue_objection(model, leaf, user).or_else(|| cluster_objection(model))
        }
        Err(fault) => Some(format!("Application {id} submitted by user {} to {fault}", owner.user)),
    };
    let name = text::head(name, 200);
    model.outbox.info(format!("{id} submitted by {} to {}: {name}", owner.user, submission.queue));
    for key in submission.unknown_properties() {
        model
            .outbox
            .warn(format!("{id}: the scheduling property {} has no effect", text::head(key, 200)));
    }

    let (settings, rules) = (&model.settings, &model.queues[queue].settings);
    if queue != QueueKey::ROOT {
        submission.queue = rules.path.clone();
    }
    let priority = submission.priority.unwrap_or(rules.default_app_priority);
    let attempts = submission.max_attempts.unwrap_or(settings.default_max_attempts);
    submission.priority = Some(priority.min(settings.max_priority));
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

/// The queue that `queue-mappings` gives, or else the one that was asked for.
fn mapped_queue(Model { settings, queues, .. }: &Model, asked: &str, owner: &Identity) -> String {
    let QueueTree { mappings, mappings_override, .. } = &settings.queues;
    let asked = if asked.is_empty() { DEFAULT_QUEUE } else { asked };
    let mapping = mappings.iter().find(|mapping| match &mapping.who {
        Who::Anyone => true,
        Who::User(user) => **user == *owner.user,
        Who::Group(group) => owner.groups.contains(group),
    });
    let Some(mapping) = mapping.filter(|_| asked == DEFAULT_QUEUE || *mappings_override) else {
        return asked.into();
    };
    // A dot would read as a step down the tree.
    let plain = |name: &str| name.replace('.', "_dot_");
    let has_queue = |group: &&String| queues.named(&plain(group)).next().is_some();
    let (primary, secondary) = (owner.groups.first(), owner.groups.iter().skip(1).find(has_queue));
    let target = (mapping.queue.replace("%user", &plain(&owner.user)))
        .replace("%primary_group", &plain(primary.map_or("", String::as_str)))
        .replace("%secondary_group", &plain(secondary.map_or("", String::as_str)));
    // `parent.leaf` may start with a short name too.
    let below_parent = || {
        let (parent, rest) = target.split_once('.')?;
        queues.find(&format!("{}.{rest}", queues[queues.find(parent)?].settings.path))
    };
    match queues.find(&target).or_else(below_parent) {
        Some(key) if queues[key].is_leaf() => queues[key].settings.path.clone(),
        _ => DEFAULT_QUEUE.into(),
    }
}

/// An error completes "submitted to ...".
pub(super) fn leaf_named(queues: &Queues, name: &str) -> Result<QueueKey, String> {
    let some_of = |paths: Vec<&String>| text::some_of(paths.iter(), 10);
    let leaves_under = |top| {
        let leaves = queues.subtree(top).filter(|queue| queue.exists && queue.is_leaf());
        some_of(leaves.map(|leaf| &leaf.settings.path).collect())
    };
    match queues.find(name) {
        Some(key) if queues[key].is_leaf() => Ok(key),
        Some(key) => Err(format!("non-leaf queue: {name}. Name one of {}.", leaves_under(key))),
        None if queues.named(name).next().is_some() => {
            let paths = queues.named(name).map(|key| &queues[key].settings.path).collect();
            Err(format!("ambiguous queue: {name}. Name one of {}.", some_of(paths)))
        }
        None => {
            Err(format!("unknown queue: {name}. The queues are {}.", leaves_under(QueueKey::ROOT)))
        }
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
    let (user, path) = (&who.user, &model.queues[leaf].settings.path);
    Err(RefusalKind::Forbidden.because(format!(
        "User {user} does not have permission to submit {id} to queue {path}; see \
         yarn.scheduler.capacity.{path}.acl_submit_applications"
    )))
}

/// Why a leaf would not take one more of this user's applications.
pub(super) fn queue_objection(model: &Model, leaf: QueueKey, user: UserKey) -> Option<String> {
    let queue = &model.queues[leaf];
    let (path, limits) = (&queue.settings.path, queue.app_limits(model.settings.queues.max_apps));
    let full = |count: usize, whose: &str, keys: &str| {
        Some(format!(
            "Queue {path} already has {}{whose}, the most that yarn.scheduler.capacity.{path}.{keys} \
             allows. Submit again later.",
            text::count(count, "application")
        ))
    };
    if let Some(stopped) = model.queues.lineage(leaf).find(|queue| queue.settings.stopped) {
        let key = format!("yarn.scheduler.capacity.{}.state", stopped.settings.path);
        Some(format!("Queue {path} is STOPPED ({key}), and takes no new applications."))
    } else if queue.apps.values().map(|apps| apps.len()).sum::<usize>() >= limits.total {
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
