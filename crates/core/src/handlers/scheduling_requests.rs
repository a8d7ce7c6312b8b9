//! Turns each `SchedulingRequest` of an `allocate` call into a `ResourceRequest` for `*` and a
//! [`Placement`] that goes with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use raddle_types::{ANYWHERE, AppId, RequestKey, Time};

use super::request_checks::check_request;
use crate::api::{
    AllocateRequest, Constraint, ConstraintHandler, Refusal, RefusalKind, ResourceRequest,
    SchedulingRequest,
};
use crate::model::Model;
use crate::model::apps::{App, Placement};

/// For each key that a call changes, its placement, or `None` if it is to have none any more.
pub type Placements = BTreeMap<RequestKey, Option<Arc<Placement>>>;

const SHARED_KEY: &str = "another request with that priority and id is still waiting, and only \
                          its count may change; cancel it, or use another id";

fn invalid(RequestKey { priority, request_id }: RequestKey, fault: &str) -> Refusal {
    RefusalKind::BadSize.because(format!(
        "Invalid scheduling request (priority {priority}, allocation request id {request_id}): {fault}"
    ))
}

/// Replaces the call's scheduling requests with resource requests, and changes nothing else.
pub fn convert(
    model: &Model,
    app: &App,
    call: &mut AllocateRequest,
    now: Time,
) -> Result<Placements, Refusal> {
    let mut placements = Placements::new();
    if model.settings.constraints == ConstraintHandler::Disabled {
        return Ok(placements);
    }
    for &ResourceRequest { key, .. } in &call.requests {
        match app.requests.get(&key).filter(|pending| pending.placement.is_some()) {
            Some(pending) if pending.wanted() > 0 => return Err(invalid(key, SHARED_KEY)),
            Some(_) => _ = placements.insert(key, None),
            None => {}
        }
    }
    if call.scheduling_requests.is_empty() {
        return Ok(placements);
    }

    // Grants that the AM has not seen are still part of what it asked for.
    let mut undelivered = BTreeMap::<RequestKey, u32>::new();
    for container in app.channel.undelivered.iter().filter_map(|&id| model.allocations.find(id)) {
        *undelivered.entry(container.shape.key).or_default() += 1;
    }
    let unconstrained: BTreeSet<_> = call.requests.iter().map(|request| request.key).collect();
    let mut converted = BTreeMap::<RequestKey, ResourceRequest>::new();
    for sent in std::mem::take(&mut call.scheduling_requests) {
        let (key, pending) = (sent.key, app.requests.get(&sent.key));
        let wanted_before = match converted.get(&key) {
            Some(earlier_in_call) => earlier_in_call.count,
            None => pending
                .map_or(0, |pending| pending.wanted())
                .saturating_add(*undelivered.get(&key).unwrap_or(&0)),
        };
        let (mut placement, mut request) = split(model, app, sent, now)?;
        let current = match placements.get(&key) {
            Some(earlier_in_call) => earlier_in_call.as_ref(),
            None => pending.and_then(|pending| pending.placement.as_ref()),
        };
        match current
            .filter(|current| current.tags == placement.tags && current.rule == placement.rule)
        {
            _ if unconstrained.contains(&key) => return Err(invalid(key, SHARED_KEY)),
            _ if wanted_before == 0 => {}
            // Its delays count from when it began to wait.
            Some(same) => placement = same.clone(),
            None if request.count > 0 => return Err(invalid(key, SHARED_KEY)),
            None => {}
        }
        if model.settings.constraints == ConstraintHandler::Processor && request.count > 0 {
            request.count = request.count.saturating_add(wanted_before);
        }
        placements.insert(key, Some(placement));
        converted.insert(key, request);
    }
    call.requests.extend(converted.into_values());
    Ok(placements)
}

fn split(
    model: &Model,
    app: &App,
    sent: SchedulingRequest,
    now: Time,
) -> Result<(Arc<Placement>, ResourceRequest), Refusal> {
    let SchedulingRequest { key, size, count, tags, constraint } = sent;
    let registered = app.channel.session.constraints.iter();
    let registered = registered.filter(|(source, _)| source.iter().all(|tag| tags.contains(tag)));
    let mut rules: Vec<_> =
        constraint.into_iter().chain(registered.map(|(_, rule)| rule.clone())).collect();
    let rule = if rules.len() == 1 { rules.remove(0) } else { Constraint::All(rules.into()) };

    let request_in = |label: Option<&str>| ResourceRequest {
        key,
        place: ANYWHERE.into(),
        size,
        count,
        relax: true,
        label: label.map(Into::into),
    };
    let labels = rule.partitions();
    let Some(request) = labels.first().map(|&label| request_in(label)) else {
        return Err(invalid(key, "it needs two partitions at once, and a node is in one"));
    };
    let partition = |label| {
        check_request(
            model,
            &mut request_in(label),
            app.queue,
            app.submission.label.as_deref(),
            now,
        )
    };
    let partitions: IndexSet<_> = labels.into_iter().map(partition).collect::<Result<_, _>>()?;

    let nodes = model.cluster.serving().try_into().unwrap_or(u32::MAX);
    let mut stages = BTreeSet::new();
    rule.walk(nodes, Duration::ZERO, &mut |_, opens| _ = stages.insert(opens));
    let placement = Placement {
        tags,
        rule,
        own_partition: model.home_partition(app),
        partitions: partitions.into_iter().collect(),
        since: now,
        nodes,
        stages: stages.into_iter().collect(),
    };
    Ok((placement.into(), request))
}

/// Returns the keys whose placement is new, so that their undelivered grants no longer hold.
pub fn set_placements(
    model: &mut Model,
    id: AppId,
    placements: Placements,
    now: Time,
) -> BTreeSet<RequestKey> {
    let mut replaced = BTreeSet::new();
    for (key, placement) in placements {
        model.edit_request(id, key, now, |request| {
            if request.placement.as_ref().map(Arc::as_ptr) != placement.as_ref().map(Arc::as_ptr) {
                request.placement = placement;
                replaced.insert(key);
            }
        });
    }
    replaced
}
