//! What operators ask for.

use std::time::Duration;

use raddle_types::{Time, text};

use crate::Core;
use crate::cluster::host_rules::{HostRules, Verdict};
use crate::cluster::node::{Drain, NodeState};
use crate::health::Override;
use crate::queues::access::Acl;
use crate::queues::settings::QueueTree;
use crate::refusal::{Refusal, RefusalKind};
use crate::stored::Entry;

/// What happens to nodes that the new lists do not admit.
#[derive(Clone, Copy, Debug)]
pub enum Decommission {
    Now,
    /// They get this many seconds to finish their work. Negative is no limit.
    Gracefully {
        timeout: i32,
    },
}

impl Core {
    pub fn on_host_rules(&mut self, rules: HostRules, how: Decommission, now: Time) {
        self.host_rules = rules;
        for key in self.cluster.keys() {
            let node = &mut self.cluster[key];
            let draining = node.state == NodeState::Decommissioning;
            match (self.host_rules.verdict(&node.id.host, node.address.as_deref()), how) {
                _ if !node.state.is_active() => {}
                (Verdict::Admitted, _) if draining => {
                    node.drain = None;
                    let state = if node.vitals.unhealthy {
                        NodeState::Unhealthy
                    } else {
                        NodeState::Running
                    };
                    self.move_node(key, state, "it is admitted again");
                    if state == NodeState::Unhealthy {
                        self.lose_containers(key, now);
                    }
                }
                (Verdict::Admitted, _) => {}
                (Verdict::NeedsAddress, _) => {
                    let line = format!(
                        "node {} stays as it is: the include file lists addresses, and no name \
                         server has given this host's; refresh again once one answers",
                        node.id
                    );
                    self.warn(line);
                }
                (Verdict::NotIncluded, Decommission::Now) => {
                    self.retire(key, NodeState::Shutdown, "it is not in the include file", now);
                }
                (Verdict::Excluded { .. }, Decommission::Now) => {
                    self.retire(key, NodeState::Decommissioned, "it is in the exclude file", now);
                }
                (verdict, Decommission::Gracefully { timeout }) => {
                    let seconds = match verdict {
                        Verdict::Excluded { timeout: Some(own) } => own,
                        _ => timeout,
                    };
                    let timeout = seconds.try_into().ok().map(Duration::from_secs);
                    node.drain =
                        Some(Drain { since: node.drain.map_or(now, |d| d.since), timeout });
                    self.journal.touch(Entry::Host(node.id.host.clone()));
                    if !draining {
                        self.move_node(key, NodeState::Decommissioning, "it is no longer admitted");
                    }
                }
            }
        }
    }

    /// Stops waiting for the nodes that are draining.
    pub fn on_force_decommission(&mut self, now: Time) {
        for key in self.cluster.keys() {
            if self.cluster[key].state == NodeState::Decommissioning {
                self.retire(key, NodeState::Decommissioned, "an admin stopped waiting for it", now);
            }
        }
    }

    /// With `None`, forgets the host's evidence and lifts any override.
    pub fn on_override(&mut self, host: &str, standing: Option<Override>) -> Result<(), Refusal> {
        let host = self.host(host)?;
        match standing {
            Some(_) => self.health.set_override(host, standing),
            None => self.health.clear(host),
        }
        self.touch_host(host);
        self.end_rest(host);
        self.lines.wake_all = true;
        Ok(())
    }

    pub fn on_admins(&mut self, admins: Acl) {
        self.settings.admins = admins;
    }

    /// Applies the whole tree or nothing. What queues already hold stays, even past new limits.
    pub fn on_queues(
        &mut self,
        tree: QueueTree,
        locality_waits: (Duration, Duration),
    ) -> Result<(), Refusal> {
        for queue in
            self.queues.keys().map(|key| &self.queues[key]).filter(|queue| !queue.apps.is_empty())
        {
            let path = &*queue.settings.path;
            let change = if !tree.queues.iter().any(|new| new.path == path) {
                "be removed"
            } else if tree.queues.iter().any(|new| new.parent_path() == Some(path)) {
                "get child queues"
            } else {
                continue;
            };
            let apps: Vec<_> = queue.apps.values().flatten().collect();
            return Err(RefusalKind::Other.because(format!(
                "nothing was changed: queue {path} cannot {change} while it holds {}; stop the \
                 queue and let it drain, or move them",
                text::some_of(apps.iter(), 3)
            )));
        }
        self.queues.configure(&tree, &self.cluster);
        self.settings.queues = tree;
        (self.settings.host_wait, self.settings.rack_wait) = locality_waits;
        self.lines.wake_all = true;
        Ok(())
    }
}
