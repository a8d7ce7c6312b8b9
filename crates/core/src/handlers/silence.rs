//! Nodes that have stopped calling and have yet to expire.
//!
//! Hadoop places work only on a node's heartbeat, so a dead node gets none. raddle places it at
//! once, and so has to notice.

use raddle_types::{NodeKey, Time, text};

use super::containers::{self, Ending};
use crate::model::Model;
use crate::model::cluster::Presence;

/// Takes a node's room off offer if its heartbeat is overdue. Returns whether it is silent now.
pub fn check(model: &mut Model, key: NodeKey, now: Time) -> bool {
    let (node, limit) = (&model.cluster[key], model.settings.node_silence);
    if node.presence == Presence::Here && node.is_overdue(limit, now) {
        model.outbox.warn(format!(
            "node {} has sent no heartbeat for {}, and gets no containers until it does",
            node.id,
            text::span(now - node.link.last_heard)
        ));
        withdraw_room(model, key, now);
    }
    model.cluster[key].is_silent(limit, now)
}

/// A NodeManager that returns on a new port leaves a dead node behind. If the host really has
/// several, the others' next heartbeats show it.
pub fn doubt_other_nodes_of_host(model: &mut Model, key: NodeKey, now: Time) {
    for other in model.cluster[model.cluster[key].host].nodes.clone() {
        if other != key && model.cluster[other].presence == Presence::Here {
            withdraw_room(model, other, now);
        }
    }
}

/// Takes back the grants that no AM has seen. What the node may be running stays until it expires.
fn withdraw_room(model: &mut Model, key: NodeKey, now: Time) {
    model.cluster.set_presence(key, Presence::Silent);
    for id in model.cluster[key].containers.clone().into_keys() {
        if model.allocations[id].is_undelivered() {
            containers::end_task(model, id, Ending::NodeLost, now);
        }
    }
}

pub fn hear_from(model: &mut Model, key: NodeKey, now: Time) {
    let silence = now - std::mem::replace(&mut model.cluster.link_mut(key).last_heard, now);
    let node = &model.cluster[key];
    if node.presence != Presence::Silent {
        return;
    }
    if silence > model.settings.node_silence {
        model.outbox.info(format!(
            "node {} is back after {} of silence",
            node.id,
            text::span(silence)
        ));
    }
    model.cluster.missed_starts_mut(node.host).clear(now);
    model.cluster.set_presence(key, Presence::Here);
}
