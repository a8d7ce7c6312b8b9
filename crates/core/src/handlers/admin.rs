//! What `yarn rmadmin` refreshes: the lists of hosts, and the queues.

use std::time::Duration;

use raddle_types::{NodeKey, NodeState, QueueTree, Time, text};

use super::node_states;
use crate::api::{Admission, Decommission, HostRules, Refusal, refuse};
use crate::model::Model;
use crate::model::cluster::Drain;
use crate::model::queues::{DeadEnd, Queues};

pub fn refresh_nodes(model: &mut Model, rules: HostRules, how: Decommission, now: Time) {
    model.cluster.host_rules = rules;
    for key in model.cluster.keys() {
        if model.cluster[key].state.is_active() {
            apply_host_rules(model, key, how, now);
        }
    }
}

fn apply_host_rules(model: &mut Model, key: NodeKey, how: Decommission, now: Time) {
    let node = &model.cluster[key];
    let is_draining = node.state == NodeState::Decommissioning;
    let (state, why) =
        match (model.cluster.host_rules.admission(&node.id.host, node.address.as_deref()), how) {
            (Admission::Admitted, _) if is_draining => {
                let state = if node.link.health.unhealthy {
                    NodeState::Unhealthy
                } else {
                    NodeState::Running
                };
                model.cluster.set_drain(key, None);
                (state, "it is admitted again")
            }
            (Admission::Admitted, _) => return,
            (Admission::NeedsAddress, _) => {
                return model.outbox.warn(format!(
                "node {} stays as it is: the include file lists addresses, and no name server has \
                 given this host's; refresh again once one answers",
                node.id
            ));
            }
            (Admission::NotIncluded, Decommission::Now) => {
                (NodeState::Shutdown, "it is not in the include file")
            }
            (Admission::Excluded { .. }, Decommission::Now) => {
                (NodeState::Decommissioned, "it is in the exclude file")
            }
            (admission, Decommission::Gracefully { timeout }) => {
                let seconds = match admission {
                    Admission::Excluded { timeout: Some(own) } => own,
                    _ => timeout,
                };
                let since = node.drain.map_or(now, |drain| drain.since);
                let timeout = seconds.try_into().ok().map(Duration::from_secs);
                model.cluster.set_drain(key, Some(Drain { since, timeout }));
                if is_draining {
                    return;
                }
                (NodeState::Decommissioning, "it is no longer admitted")
            }
        };
    node_states::change(model, key, state, why, now);
}

/// Stops waiting for the nodes that are draining.
pub fn force_decommission(model: &mut Model, now: Time) {
    for key in model.cluster.keys() {
        if model.cluster[key].state == NodeState::Decommissioning {
            node_states::change(
                model,
                key,
                NodeState::Decommissioned,
                "an admin stopped waiting for it",
                now,
            );
        }
    }
}

/// Applies the whole tree or nothing.
pub fn refresh_queues(model: &mut Model, tree: QueueTree) -> Result<(), Refusal> {
    let has_file = |tree: &QueueTree| tree.fair.as_ref().is_some_and(|it| it.has_file);
    if has_file(&model.settings.queues) && !has_file(&tree) {
        return refuse(
            "nothing was changed: the allocation file is gone, and every limit and ACL would go \
             with it; put it back",
        );
    }
    let new = Queues::new(&tree, &model.cluster);
    let busy = model.queues.keys().map(|key| &model.queues[key]).filter(|it| !it.apps.is_empty());
    for queue in busy {
        let path = &*queue.settings.path;
        let change = match new.destination(path, false) {
            Ok(_) => continue,
            Err(DeadEnd::Parent(_)) => "get child queues",
            Err(_) => "be removed",
        };
        let apps: Vec<_> = queue.apps.values().flatten().collect();
        return refuse(format!(
            "nothing was changed: queue {path} cannot {change} while it holds {}; stop the queue \
             and let it drain, or move them",
            text::some_of(apps.iter(), 3)
        ));
    }
    model.configure_queues(tree);
    Ok(())
}
