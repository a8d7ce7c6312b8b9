//! One try of one request: first the limits of its queue and user, then a search of each partition
//! that it may use.

use raddle_types::{PartitionKey, Time};

use super::constraints::Check;
use super::filter::{Concern, Filter};
use super::search::{Pick, Search};
use crate::model::apps::{Blocked, Phase};

/// `patience_ends` is when an avoided host becomes acceptable.
#[inline]
pub fn decide(search: Search<'_>, patience_ends: Time) -> Result<Pick, Blocked> {
    let Search { scheduler, filter, position } = search;
    let first = scheduler.first_awaiting_locality(filter.app.id(), position.partition);
    if filter.app.phase != Phase::Activated {
        Err(Blocked::NotActivated)
    } else if first.is_some_and(|first| first.priority < position.order.key.priority) {
        Err(Blocked::Outranked)
    } else if let Some(check) = filter.constraint {
        decide_constrained(search, check, patience_ends)
    } else {
        decide_in(search, position.partition, patience_ends)
    }
}

/// The limit of its queue or its user that keeps a request from one more container in a partition.
pub fn limit_in_the_way(search: &Search<'_>, partition: PartitionKey) -> Option<Blocked> {
    let (Filter { model, app, request, .. }, position) = (&search.filter, &search.position);
    let limits = model.limits(partition);
    let leaf = search.scheduler.index.leaf((partition, position.queue));
    let kept = leaf.map(|leaf| leaf.keeper().keeps_from(position.order)).unwrap_or_default();
    match limits.maximum_in_the_way(position.queue, request.size + kept) {
        Some(queue) => Some(Blocked::MaxCapacity(queue)),
        None => limits.is_over_user_limit(position.queue, app.user).then_some(Blocked::UserLimit),
    }
}

/// Looks in one partition, and then in those that the request may borrow from.
fn decide_in(
    search: Search<'_>,
    partition: PartitionKey,
    patience_ends: Time,
) -> Result<Pick, Blocked> {
    let Filter { model, app, request, now, .. } = search.filter;
    let pick_in = |partition| {
        Search { filter: search.filter.within(partition), ..search }.pick(patience_ends)
    };
    let mut blocked = match limit_in_the_way(&search, partition) {
        Some(limit) => limit,
        None => match pick_in(partition) {
            settled @ (Ok(_) | Err(Blocked::Locality { .. })) => return settled,
            Err(blocked) => blocked,
        },
    };
    if !app.may_borrow(request) {
        return Err(blocked);
    }
    // Room that a non-exclusive partition's own work has left is anyone's, whatever their limits.
    for (shared, _) in model.cluster.partitions().iter().filter(|(_, each)| each.shared) {
        let blocked_there = match pick_in(shared) {
            // The request's own partition may free up, which that search could not see.
            Ok(pick)
                if pick.concern == Concern::Avoided
                    && blocked != Blocked::NoNode
                    && now < patience_ends =>
            {
                Blocked::Avoiding { until: patience_ends }
            }
            Ok(pick) => return Ok(pick),
            Err(blocked_there) => blocked_there,
        };
        if blocked.until().is_none() && blocked_there.until().is_some() {
            blocked = blocked_there;
        }
    }
    Err(blocked)
}

/// Earlier alternatives of a delayed constraint keep their lead over later ones, unless they offer
/// only a host that is in doubt.
fn decide_constrained<'a>(
    mut search: Search<'a>,
    check: Check<'a>,
    patience_ends: Time,
) -> Result<Pick, Blocked> {
    let (placement, now) = (check.placement, search.filter.now);
    let mut outcome: Result<Pick, Blocked> = Err(Blocked::NoNode);
    for &age in placement.stages.iter().take_while(|&&age| age <= check.age) {
        search.filter.constraint = Some(Check { age, ..check });
        outcome = Err(Blocked::NoNode);
        for &partition in &placement.partitions {
            let here = decide_in(search, partition, patience_ends);
            match (here, outcome) {
                (Ok(pick), _) if pick.concern <= Concern::None => return here,
                (Ok(pick), Ok(best)) if best.concern <= pick.concern => {}
                (Ok(_), _) => outcome = here,
                // The reason that counts is the one in the partition where the request is filed.
                (Err(_), Err(_)) if partition == search.position.partition => outcome = here,
                (Err(_), _) => {}
            }
        }
    }
    match (outcome, placement.widens(now)) {
        (Ok(pick), Some(until)) if pick.concern == Concern::Avoided && now < patience_ends => {
            Err(Blocked::Avoiding { until: until.min(patience_ends) })
        }
        _ => outcome,
    }
}
