//! Checks the requests that AMs and submissions make, and refuses what Hadoop refuses.

use std::collections::BTreeMap;

use raddle_types::{
    ANYWHERE, AttemptId, ContainerId, PartitionKey, QueueKey, Resource, Time, text,
};

use crate::api::{AllocateRequest, Refusal, RefusalKind, ResourceRequest};
use crate::model::Model;
use crate::model::apps::{PendingRequest, Target};
use crate::scheduler::{census, partition_for};

fn invalid(kind: RefusalKind, fault: String) -> Refusal {
    kind.because(format!("Invalid resource request: {fault}"))
}

/// Rounds the size of each of an `allocate` call's requests, and returns the keys of what they name.
/// A request that cancels a host which nothing has named has none.
pub fn check_call(
    model: &mut Model,
    attempt: AttemptId,
    call: &mut AllocateRequest,
    now: Time,
) -> Result<Vec<Option<Target>>, Refusal> {
    let mut targets = Vec::with_capacity(call.requests.len());
    for request in &mut call.requests {
        let app = &model.apps[attempt.app];
        let partition =
            check_request(model, request, app.queue, app.submission.label.as_deref(), now)?;
        let place = match request.count > 0 || request.place.starts_with('/') {
            true => Some(model.cluster.place_key(&request.place)),
            false => model.cluster.find_place(&request.place),
        };
        targets.push(place.map(|place| Target { place, partition }));
    }
    let app = &model.apps[attempt.app];
    if model.settings.refuse_impossible_requests {
        let mut changed = BTreeMap::new();
        for (sent, &target) in call.requests.iter().zip(&targets) {
            let Some(target) = target else { continue };
            let new = || PendingRequest::new(sent.size, now).into();
            let before = || app.requests.get(&sent.key).cloned().unwrap_or_else(new);
            changed.entry(sent.key).or_insert_with(before).set(sent, target, now);
        }
        for request in changed.values() {
            refuse_if_impossible(model, request, app.queue, app.may_borrow(request))?;
        }
    }
    if call.blacklist.iter().any(|place| place == ANYWHERE) {
        return Err(
            RefusalKind::BadBlacklist.because("* cannot be blacklisted; name hosts or racks")
        );
    }
    let is_own = |container: &ContainerId| {
        container.attempt == attempt
            || (app.submission.keep_containers && container.app() == attempt.app)
    };
    match call.release.iter().find(|container| !is_own(container)) {
        Some(other) => Err(RefusalKind::BadRelease
            .because(format!("{attempt} cannot release {other}, which it does not own"))),
        None => Ok(targets),
    }
}

/// Rounds a request's size, and returns the partition that its label names.
pub fn check_request(
    model: &Model,
    request: &mut ResourceRequest,
    queue: QueueKey,
    app_label: Option<&str>,
    now: Time,
) -> Result<PartitionKey, Refusal> {
    let maximum = model.max_container_in(queue, now);
    // A request that only cancels must get through even if the largest node has since left.
    if !request.size.fits_in(maximum) && request.count > 0 {
        return Err(invalid(RefusalKind::BadSize, too_large(model, request.size, queue, maximum)));
    }
    request.size = model.settings.sizes.round_up(request.size).min_each(maximum);

    let (queue, place) = (&model.queues[queue], &request.place);
    let label = match request.label.as_deref() {
        Some(own) => own.trim(),
        None if place == ANYWHERE => queue.label_for(app_label).trim(),
        None => "",
    };
    let path = &queue.settings.path;
    let fault = if label.is_empty() {
        return Ok(PartitionKey::DEFAULT);
    } else if !model.settings.labels_enabled {
        format!(
            "it names the label {label:?}, but node labels are off; drop the label, or set \
             yarn.node-labels.enabled"
        )
    } else if place != ANYWHERE {
        format!(
            "the label {label:?} is on the request for {place}; a label goes only on the request for *"
        )
    } else if label.contains("&&") {
        format!("{label:?} names several labels; a node has at most one")
    } else if !queue.settings.may_use(label) {
        format!(
            "queue {path} may not use the label {label:?}; see {}",
            queue.settings.name_of("accessible-node-labels")
        )
    } else if let Some(partition) = model.cluster.partition_named(label) {
        return Ok(partition);
    } else {
        format!(
            "the cluster has no label {label:?}; `yarn cluster --list-node-labels` shows those it has"
        )
    };
    Err(invalid(RefusalKind::BadLabel, fault))
}

/// Names the first resource that is over the maximum, and the setting that the maximum comes from.
fn too_large(model: &Model, asked: Resource, queue: QueueKey, maximum: Resource) -> String {
    let mut pairs = asked.amounts().into_iter().zip(maximum.amounts());
    let at = pairs.position(|(asked, most)| asked > most).expect("some amount is too large");
    let extra = at.checked_sub(2).and_then(|at| model.settings.extra_resources.get(at));
    let amount = |size: Resource| match extra {
        Some(extra) => format!("{}{} of {}", size.amounts()[at], extra.unit, extra.name),
        None if at == 0 => format!("{} MB", size.memory_mb),
        None => text::count(size.vcores, "vcore"),
    };
    let binds = |limit: Resource| limit.amounts()[at] == maximum.amounts()[at];
    let (settings, unit) = (&model.queues[queue].settings, if at == 0 { "mb" } else { "vcores" });
    let limit = match extra {
        _ if binds(settings.max_container) && settings.fair.is_some() => {
            format!("{} allows", settings.name_of("maximum-allocation"))
        }
        _ if binds(settings.max_container) => {
            format!("the maximum-allocation of queue {} allows", settings.path)
        }
        _ if !binds(model.settings.sizes.maximum) => "the largest running node has".into(),
        Some(extra) => format!("yarn.resource-types.{}.maximum-allocation allows", extra.name),
        None => format!("yarn.scheduler.maximum-allocation-{unit} allows"),
    };
    format!("it asks for {} in one container, but {limit} {}", amount(asked), amount(maximum))
}

/// By default a request that no node could serve waits and is explained, because an exception can
/// kill an AM.
pub fn refuse_if_impossible(
    model: &Model,
    request: &PendingRequest,
    queue: QueueKey,
    may_borrow: bool,
) -> Result<(), Refusal> {
    if !model.settings.refuse_impossible_requests || request.wanted() == 0 {
        return Ok(());
    }
    let (cluster, partition) = (&model.cluster, partition_for(model, request, queue));
    let conflicts = Vec::from_iter(census::conflicts(cluster, request, partition, may_borrow));
    let fault = match conflicts.first() {
        Some(conflict) if request.is_strict() && conflicts.len() == request.hosts.len() => {
            conflict.to_string()
        }
        _ if partition != PartitionKey::DEFAULT && cluster[partition].nodes.is_clear() => {
            census::no_nodes_in(cluster, partition).to_string()
        }
        _ => return Ok(()),
    };
    Err(invalid(RefusalKind::BadSize, format!("{fault} (raddle.asks.refuse-impossible)")))
}
