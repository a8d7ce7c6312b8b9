//! An ApplicationMaster's `allocate` call.
//!
//! The call is checked in full before anything is changed. Then its requests and releases are
//! applied, the scheduler runs, and the response carries whatever is due to the AM.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use raddle_types::{
    ANYWHERE, AppId, AttemptId, ContainerId, NodeState, PartitionKey, RequestKey, Resource, Time,
};
use rustc_hash::FxHashSet;

use super::containers::{self, Ending};
use super::scheduling_requests::{self, Placements};
use super::{
    am, inquest, lifecycle, preemption, recovered, request_checks, request_limits, scheduling,
};
use crate::api::{
    AllocateRequest, AllocateResponse, Refusal, RefusalKind, ResourceRequest, next_response_id,
};
use crate::model::Model;
use crate::model::apps::{App, Target};
use crate::persist::Journal;
use crate::scheduler::{Filter, Scheduler, partition_for};

/// The most containers in one response; the rest go in the next. Hadoop's client rejects a response
/// over 128 MB, and heartbeats wait while one is put together.
const GRANTS_PER_RESPONSE: usize = 10_000;
/// The same for node reports, which every AM gets at once when many nodes come or go.
pub const NODES_PER_RESPONSE: usize = 500;

/// A call that repeats the last one gets the same response again, and changes nothing.
pub fn allocate(
    model: &mut Model,
    scheduler: &mut Scheduler,
    journal: &mut Journal,
    attempt: AttemptId,
    mut call: AllocateRequest,
    now: Time,
) -> Result<Arc<AllocateResponse>, Refusal> {
    am::hear_from(model, attempt, RefusalKind::UnknownAttempt, now)?;
    let (id, app) = (attempt.app, &model.apps[attempt.app]);
    let last =
        app.channel.session.last_response.clone().ok_or_else(|| am::not_registered(attempt))?;
    let response_id = next_response_id(call.response_id);
    if response_id == last.response_id {
        return Ok(with_updated_nodes(model, last, app.channel.last_updates()));
    } else if call.response_id != last.response_id {
        // AMRMClientUtils reads the expected id out of this wording.
        return Err(RefusalKind::OutOfTurn.because(format!(
            "Invalid responseId in AllocateRequest from application attempt: {attempt} expect \
             responseId to be {} but get {}",
            last.response_id, call.response_id
        )));
    }

    let has_unregistered = app.run.end.is_some();
    let placements = scheduling_requests::convert(model, app, &mut call, now)?;
    request_limits::check(model, id, &call)?;
    let targets = request_checks::check_call(model, attempt, &mut call, now)?;

    let held_back = maybe_counted_twice(model, id, &last, &call);
    if !has_unregistered {
        apply(model, id, call, targets, placements, now);
        // Otherwise each call would do a step of everyone's work, and the calls behind it would
        // collect their grants so late that waits for locality run out.
        if !scheduler.is_behind() {
            scheduling::schedule(model, scheduler, journal, now);
        }
    }
    Ok(respond(model, id, response_id, held_back, now))
}

/// An asynchronous AM may send counts from which it has not yet subtracted the last response's
/// grants. Returns how many new grants of each request to withhold until its next call. That call
/// will be right, and any grant that it then does not need is taken back.
fn maybe_counted_twice(
    model: &mut Model,
    id: AppId,
    last: &AllocateResponse,
    call: &AllocateRequest,
) -> BTreeMap<RequestKey, usize> {
    let totals = call.requests.iter().filter(|request| request.place == ANYWHERE);
    let restated: BTreeSet<_> = totals.map(|request| request.key).collect();
    let last_granted = || last.granted.iter().map(|grant| grant.shape.key);
    let session = &mut model.apps.channel_mut(id).session;
    // A prompt AM lowers its count in the very next call.
    session.lags |= last_granted().any(|key| !restated.contains(&key));
    let mut counts = BTreeMap::new();
    if session.lags {
        for key in last_granted().filter(|key| restated.contains(key)) {
            *counts.entry(key).or_default() += 1;
        }
    }
    counts
}

/// Applies the call's progress, blacklist, requests and releases.
/// `targets` has one for each of the call's requests.
fn apply(
    model: &mut Model,
    id: AppId,
    call: AllocateRequest,
    targets: Vec<Option<Target>>,
    placements: Placements,
    now: Time,
) {
    let progress = if call.progress.is_nan() { 0.0 } else { call.progress.clamp(0.0, 1.0) };
    model.apps.set_progress(id, progress);
    let registered = model.apps[id].run.current().registration.as_ref();
    if let Some(url) =
        call.tracking_url.filter(|url| registered.is_some_and(|am| am.tracking_url != *url))
        && let Some(registration) = &mut model.apps.edit(id).current_mut().registration
    {
        registration.tracking_url = url;
    }
    if call.rejection.is_some() {
        model.apps.channel_mut(id).session.rejection = call.rejection;
    }

    let blacklist_changes = !call.blacklist.is_empty() || !call.unblacklist.is_empty();
    if blacklist_changes {
        inquest::note_blacklisted(model, id, &call.blacklist, now);
        let blacklist = &mut model.apps.edit_preferences(id).blacklist;
        blacklist.extend(call.blacklist);
        call.unblacklist.iter().for_each(|place| _ = blacklist.remove(place));
    }
    let mut wanting_more = BTreeSet::new();
    if blacklist_changes || !call.requests.is_empty() {
        let restated = FxHashSet::from_iter(call.requests.iter().map(|request| request.key));
        let affects_all = blacklist_changes || !placements.is_empty();
        let unseen = take_undelivered(model, id, |key| affects_all || restated.contains(&key));
        let requests =
            call.requests.iter().zip(targets).filter_map(|(sent, target)| Some((sent, target?)));
        wanting_more = update_requests(model, id, requests, placements, unseen, now);
    }

    for container in call.release {
        match model.allocations.find(container) {
            Some(held) if held.is_am => {}
            Some(_) => containers::end_task(model, container, Ending::Released, now),
            None => recovered::release_unreported(model, container),
        }
    }
    model.apps.unstarted_mut(id).after_call(&wanting_more, now);
}

/// Takes the grants of some requests out of the next response.
fn take_undelivered(
    model: &mut Model,
    id: AppId,
    is_taken: impl Fn(RequestKey) -> bool,
) -> Vec<ContainerId> {
    let mut taken = Vec::new();
    model.apps.channel_mut(id).undelivered.retain(|&container| {
        let Some(held) = model.allocations.find(container) else { return false };
        let is_taken = is_taken(held.shape.key);
        taken.extend(is_taken.then_some(container));
        !is_taken
    });
    taken
}

/// Returns the priorities at which the AM now wants more than before.
///
/// The AM's counts include the grants that it has not seen yet. So those are refunded first, then
/// its counts replace ours, and each grant that still matches is charged again. The others are
/// taken back, which is why an AM gets no containers that it no longer needs.
fn update_requests<'a>(
    model: &mut Model,
    id: AppId,
    requests: impl Iterator<Item = (&'a ResourceRequest, Target)>,
    placements: Placements,
    undelivered: Vec<ContainerId>,
    now: Time,
) -> BTreeSet<i32> {
    for &container in &undelivered {
        containers::refund(model, container, &model.allocations[container].clone(), now);
    }

    let mut wanting_more = BTreeSet::new();
    for (sent, target) in requests {
        model.edit_request(id, sent.key, now, |request| {
            let before = request.wanted();
            request.set(sent, target, now);
            if request.wanted() > before {
                wanting_more.insert(sent.key.priority);
            }
        });
    }
    let newly_constrained = scheduling_requests::set_placements(model, id, placements, now);

    for container in undelivered {
        let key = model.allocations[container].shape.key;
        if newly_constrained.contains(&key) || !charge_again(model, container, now) {
            model.remove_container(container, now);
        }
    }
    wanting_more
}

/// Returns false if the request, as it now stands, would not have been given this container.
fn charge_again(model: &mut Model, id: ContainerId, now: Time) -> bool {
    let (app, container) = (&model.apps[id.app()], &model.allocations[id]);
    let (key, node) = (container.shape.key, &model.cluster[container.node]);
    let Some(request) =
        app.requests.get(&key).filter(|request| request.size == container.shape.size)
    else {
        return false;
    };
    let is_borrowed = model.cluster[node.partition].shared && app.may_borrow(request);
    let is_named =
        request.placement.as_ref().is_some_and(|own| own.partitions.contains(&node.partition));
    let partition = if is_borrowed || is_named {
        node.partition
    } else {
        partition_for(model, request, app.queue)
    };
    // The constraint held when the grant was made, and the grant's own tags must not now break it.
    let filter = Filter::new(model, app, request, now).within(partition).without_constraint();
    let Some(locality) = filter.locality_for(node).filter(|_| filter.is_usable(node)) else {
        return false;
    };

    let (host, rack) = (node.host, node.rack);
    model.edit_request(id.app(), key, now, |request| request.charge(locality, host, rack));
    model.allocations.set_locality(id, locality);
    model.apps.channel_mut(id.app()).undelivered.push(id);
    true
}

fn respond(
    model: &mut Model,
    id: AppId,
    response_id: i32,
    mut held_back: BTreeMap<RequestKey, usize>,
    now: Time,
) -> Arc<AllocateResponse> {
    let channel = model.apps.channel_mut(id);
    let is_due = |container: &mut ContainerId| {
        let key = || Some(model.allocations.find(*container)?.shape.key);
        let to_hold =
            if held_back.is_empty() { None } else { key().and_then(|key| held_back.get_mut(&key)) };
        match to_hold {
            None | Some(0) => true,
            Some(left) => {
                *left -= 1;
                false
            }
        }
    };
    let due: Vec<_> =
        channel.undelivered.extract_if(.., is_due).take(GRANTS_PER_RESPONSE).collect();
    let inherited = std::mem::take(&mut channel.session.inherited);
    let acknowledged = channel.send_completions();
    let completed = channel.unacknowledged.completions.clone();
    let told_up_to = model.cluster.update_after(channel.seen_update, NODES_PER_RESPONSE);
    channel.session.seen_update_before = std::mem::replace(&mut channel.seen_update, told_up_to);
    // An undelivered grant may yet be refunded to its request.
    if channel.undelivered.is_empty() {
        model.apps.drop_spent_requests(id);
    }
    lifecycle::acknowledge(model, &acknowledged);

    let (granted, inherited) = (am::hand_over(model, id, due), am::hand_over(model, id, inherited));
    granted.iter().for_each(|grant| model.allocations.deliver(grant.id, now));
    let preemption = preemption::take_warning(model, id);
    let app = &model.apps[id];
    let response = Arc::new(AllocateResponse {
        response_id,
        sent: now,
        granted,
        inherited,
        completed,
        updated_nodes: Vec::new(),
        preemption,
        headroom: headroom(model, app),
        cluster_nodes: model.cluster.serving(),
        priority: app.priority,
        user: app.submission.owner.user.clone(),
        log_aggregation: app.submission.log_aggregation.clone(),
    });
    let updates = app.channel.last_updates();
    model.apps.channel_mut(id).session.last_response = Some(response.clone());
    with_updated_nodes(model, response, updates)
}

fn with_updated_nodes(
    Model { cluster, .. }: &Model,
    response: Arc<AllocateResponse>,
    updates: Range<u64>,
) -> Arc<AllocateResponse> {
    if updates.is_empty() {
        return response;
    }
    let updated_nodes = cluster.updated(updates).map(|node| cluster.report(node)).collect();
    Arc::new(AllocateResponse { updated_nodes, ..(*response).clone() })
}

/// As Hadoop's `CapacityHeadroomProvider` has it: summed over the partitions that the attempt has
/// asked for, its AM's included.
fn headroom(model: &Model, app: &App) -> Resource {
    let asked = &app.channel.session.partitions;
    let one_more = match app.am {
        Some(am) => (!asked.contains(&am.partition)).then_some(am.partition),
        None => asked.is_empty().then(|| model.home_partition(app)),
    };
    asked.iter().copied().chain(one_more).map(|partition| headroom_in(model, app, partition)).sum()
}

/// What the application's user could take now, on nodes that the AM has not blacklisted.
fn headroom_in(model: &Model, app: &App, partition: PartitionKey) -> Resource {
    let (cluster, blacklist) = (&model.cluster, &app.preferences.blacklist);
    let on_racks = blacklist.iter().flat_map(|name| cluster.nodes_in_named(name));
    let on_hosts = (blacklist.iter().flat_map(|name| cluster.nodes_on_named(name)))
        .filter(|node| !blacklist.contains(&*cluster[node.rack].name));
    let blacklisted = on_racks
        .chain(on_hosts)
        .filter(|node| node.state == NodeState::Running && node.partition == partition);
    let open = cluster[partition].free - blacklisted.map(|node| node.free()).sum();
    open.min_each(model.limits(partition).user_room(app.queue, app.user))
}
