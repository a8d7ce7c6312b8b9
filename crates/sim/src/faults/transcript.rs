//! The lines of the simulator's log. They name no Rust type, so that a rename changes none.

use std::hash::BuildHasher;

use raddle_core::{Change, Effect, Grant, HeartbeatReply};
use rustc_hash::FxBuildHasher;

use super::rm::Reply;

fn list<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(write)).join(", "))
}

fn grant(Grant { id, node, shape, created, needs_node_token, .. }: &Grant) -> String {
    format!("{id} on {node}, {} at {}, token {needs_node_token}", shape.size, created.0)
}

pub fn reply(reply: &Reply) -> String {
    match reply {
        Reply::Enrolled(rm) => format!("node registered with {rm:?}"),
        Reply::Beat(HeartbeatReply::Orders { response_id, orders }) => format!(
            "heartbeat {response_id}: kill {}, forget {}, clean up {}",
            list(&orders.kill, ToString::to_string),
            list(&orders.forget, ToString::to_string),
            list(&orders.clean_up, ToString::to_string),
        ),
        Reply::Beat(HeartbeatReply::RegisterAgain(why)) => format!("register again: {why}"),
        Reply::Beat(HeartbeatReply::ShutDown(why)) => format!("shut down: {why}"),
        Reply::Registered(inherited) => format!("AM registered: {}", list(inherited, grant)),
        Reply::Allocated(reply) => format!(
            "allocate {}: granted {}, inherited {}, completed {}, nodes {}, headroom {}",
            reply.response_id,
            list(&reply.granted, grant),
            list(&reply.inherited, grant),
            list(&reply.completed, |end| format!("{} {}", end.id, end.status)),
            list(&reply.changed_nodes, |node| format!("{} {}", node.id, node.state.name())),
            reply.headroom,
        ),
        Reply::Id(id) => format!("new id {id}"),
        Reply::State(state) => format!("report: {state:?}"),
        Reply::Done => "done".into(),
        Reply::Refused(refusal) => format!("refused: {}", refusal.message),
        Reply::Unstored => "not stored".into(),
    }
}

pub fn effect(effect: &Effect) -> String {
    match effect {
        Effect::Launch(launch) => format!("launch {}", grant(&launch.grant)),
        Effect::StopMaster { container, .. } => format!("stop {container}"),
        Effect::AttemptStarted(id) => format!("{id} started"),
        Effect::AttemptEnded(id) => format!("{id} ended"),
        Effect::Info(line) => format!("INFO {line}"),
        Effect::Warning(line) => format!("WARN {line}"),
    }
}

pub fn writes(changes: &[Change]) -> String {
    let write = |(key, value): &Change| match value {
        Some(value) => format!("{key}={:x}", FxBuildHasher.hash_one(value)),
        None => format!("{key} deleted"),
    };
    format!("write {}", list(changes, write))
}
