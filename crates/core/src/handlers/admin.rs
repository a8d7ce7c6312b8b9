//! What operators ask for.

use std::time::Duration;

use raddle_types::{NodeId, Time};

use crate::Core;
use crate::cluster::host_rules::{HostRules, Verdict};
use crate::cluster::node::{Drain, NodeState};
use crate::cluster::{DEFAULT_PARTITION, Partition};
use crate::health::Override;
use crate::keys::PartitionKey;
use crate::refusal::{Refusal, RefusalKind};

const MAX_LABEL_LENGTH: usize = 255;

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
                    self.move_node(key, NodeState::Running, "it is admitted again");
                }
                (Verdict::Admitted, _) => {}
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
        self.lines.wake_all();
        Ok(())
    }

    fn require_labels(&self) -> Result<(), Refusal> {
        let off = "node labels are off; set yarn.node-labels.enabled and restart";
        self.settings.labels_enabled.then_some(()).ok_or_else(|| RefusalKind::Other.because(off))
    }

    fn existing_label(&self, label: &str) -> Result<PartitionKey, Refusal> {
        self.cluster.partition_named(label).filter(|&key| key != DEFAULT_PARTITION).ok_or_else(|| {
            RefusalKind::Other.because(format!(
                "the cluster has no label {label:?}; `yarn rmadmin -addToClusterNodeLabels` adds one"
            ))
        })
    }

    /// Adds exclusive partitions. Like the two below, it applies all or nothing.
    pub fn on_add_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        self.require_labels()?;
        let is_valid = |label: &str| {
            label.len() <= MAX_LABEL_LENGTH
                && label.starts_with(|c: char| c.is_ascii_alphanumeric())
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        if let Some(bad) = labels.iter().find(|label| !is_valid(label)) {
            return Err(RefusalKind::Other.because(format!(
                "{bad:?} is not a label; use up to {MAX_LABEL_LENGTH} letters, digits, - and _, \
                 starting with a letter or digit"
            )));
        }
        for label in labels {
            let partitions = &mut self.cluster.partitions;
            let key =
                partitions.find_or_add(label, |label| Partition { label, ..Partition::default() });
            partitions[key].exists = true;
        }
        Ok(())
    }

    pub fn on_remove_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        self.require_labels()?;
        let removed: Vec<_> =
            labels.iter().map(|label| self.existing_label(label)).collect::<Result<_, _>>()?;
        self.cluster.labels.retain(|_, partition| !removed.contains(partition));
        for partition in removed {
            self.cluster.partitions[partition].exists = false;
        }
        self.relabel_nodes();
        Ok(())
    }

    /// Port 0 stands for every node of a host, and `None` takes the label off.
    pub fn on_label_nodes(
        &mut self,
        nodes: &[(NodeId, Option<String>)],
        known_only: bool,
    ) -> Result<(), Refusal> {
        self.require_labels()?;
        let mut partitions = Vec::new();
        for (id, label) in nodes {
            let host = self.cluster.hosts.find(&id.host);
            if known_only && !(self.cluster.find(id).is_some() || (id.port == 0 && host.is_some()))
            {
                return Err(RefusalKind::Other.because(format!("no node {id} has registered")));
            }
            partitions
                .push(label.as_deref().map_or(Ok(DEFAULT_PARTITION), |l| self.existing_label(l))?);
        }
        for ((id, _), partition) in nodes.iter().zip(partitions) {
            if id.port == 0 {
                let on_host = id.clone()..=NodeId { port: u16::MAX, ..id.clone() };
                self.cluster.labels.extract_if(on_host, |_, _| true).for_each(drop);
            }
            self.cluster.labels.insert(id.clone(), partition);
        }
        self.relabel_nodes();
        Ok(())
    }

    fn relabel_nodes(&mut self) {
        for key in self.cluster.keys() {
            self.cluster.relabel(key);
            self.on_host_changed(self.cluster[key].host);
        }
    }
}
