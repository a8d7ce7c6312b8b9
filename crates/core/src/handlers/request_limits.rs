//! How much one application may have the scheduler remember.

use std::collections::BTreeSet;

use raddle_types::{ANYWHERE, AppId, PlaceKey};
use rustc_hash::FxHashSet;

use crate::api::{AllocateRequest, Refusal, RefusalKind, ResourceRequest};
use crate::model::Model;
use crate::model::apps::App;
use crate::model::cluster::Cluster;

/// A call that adds nothing always passes, so an AM at a limit can still cancel and release.
pub fn check(model: &mut Model, id: AppId, call: &AllocateRequest) -> Result<(), Refusal> {
    let (app, limits) = (&model.apps[id], model.settings.request_limits);
    check_blacklist(app, call, limits.blacklist)?;
    let at_most = check_requests(&model.cluster, app, &call.requests, limits.requests)?;
    model.apps.channel_mut(id).requests_at_most = at_most;
    Ok(())
}

fn check_blacklist(app: &App, call: &AllocateRequest, limit: usize) -> Result<(), Refusal> {
    let listed = &app.preferences.blacklist;
    if listed.len() + call.blacklist.len() <= limit {
        return Ok(());
    }
    let added: FxHashSet<_> =
        call.blacklist.iter().filter(|place| !listed.contains(*place)).collect();
    let is_there = |place: &&String| listed.contains(*place) || added.contains(place);
    let removed: FxHashSet<_> = call.unblacklist.iter().filter(is_there).collect();
    let total = listed.len() + added.len() - removed.len();
    if total <= limit {
        return Ok(());
    }
    Err(RefusalKind::BadBlacklist.because(format!(
        "the blacklist would have {total} entries, but raddle.limits.blacklist allows {limit}; \
         remove some, or name racks instead of hosts"
    )))
}

/// Returns an upper bound on how many `ResourceRequest`s the application has with these.
fn check_requests(
    cluster: &Cluster,
    app: &App,
    sent: &[ResourceRequest],
    limit: usize,
) -> Result<usize, Refusal> {
    // Counting takes a pass over every request, so it waits until the limit could be in reach.
    // A request for a host may bring one for `*` with it.
    let at_most = app.channel.requests_at_most.saturating_add(2 * sent.len());
    let added = if at_most > limit { count_new(cluster, app, sent) } else { 0 };
    if added == 0 {
        return Ok(at_most);
    }
    let pending: usize =
        app.requests.values().map(|one| 1 + one.hosts.len() + one.racks.len()).sum();
    let total = pending + added;
    if total <= limit {
        return Ok(total);
    }
    Err(RefusalKind::BadSize.because(format!(
        "Invalid resource request: the application would have {total} pending resource requests, \
         but raddle.limits.ask-rows allows {limit}; cancel some, or ask for equal containers in \
         one request"
    )))
}

fn count_new(cluster: &Cluster, app: &App, sent: &[ResourceRequest]) -> usize {
    let mut added = BTreeSet::new();
    for ResourceRequest { key, place, count, .. } in sent {
        let pending = app.requests.get(key);
        let is_new = match (cluster.find_place(place), pending) {
            (_, None) => *count > 0,
            (Some(PlaceKey::Anywhere), Some(_)) => false,
            // Even a rack's zero is kept.
            (Some(PlaceKey::Rack(rack)), Some(pending)) => !pending.racks.contains_key(&rack),
            (Some(PlaceKey::Host(host)), Some(pending)) => {
                *count > 0 && !pending.hosts.contains_key(&host)
            }
            (None, Some(_)) => *count > 0 || place.starts_with('/'),
        };
        if is_new {
            added.insert((key, &place[..]));
            added.extend(pending.is_none().then_some((key, ANYWHERE)));
        }
    }
    added.len()
}
