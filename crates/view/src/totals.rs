//! The cluster in a few numbers.

use std::collections::{BTreeMap, HashSet};

use raddle_health::Standing;
use raddle_types::{NodeState, Resource};

use crate::{NodeRow, QueueCounters, QueuePartitionRow, Queues};

/// Sizes and containers are over all partitions.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Of the running nodes.
    pub capacity: Resource,
    pub used: Resource,
    pub pending: Resource,
    pub reserved: Resource,
    pub containers: usize,
    pub pending_containers: u64,
    pub reserved_containers: usize,
    pub counters: QueueCounters,
    pub pending_apps: usize,
    pub running_apps: usize,
    /// What containers really use, as their nodes measure it.
    pub utilized_mb: u64,
    pub utilized_cores: f64,
    nodes: BTreeMap<&'static str, usize>,
    hosts: BTreeMap<Standing, usize>,
}

impl Totals {
    pub fn of(nodes: &[NodeRow], queues: &Queues) -> Self {
        let capacity = queues.partitions.iter().map(|partition| partition.capacity).sum();
        let mut totals = Self { capacity, ..Self::default() };
        if let Some(root) = queues.rows.first() {
            (totals.counters, totals.pending_apps) = (root.counters, root.pending_apps);
            totals.running_apps = root.running_apps;
            root.partitions.iter().for_each(|share| totals.add(share));
        }
        let mut hosts = HashSet::new();
        for NodeRow { report, standing, .. } in nodes {
            *totals.nodes.entry(report.state.name()).or_default() += 1;
            if !report.state.is_active() {
                continue;
            }
            if hosts.insert(&report.id.host) {
                *totals.hosts.entry(*standing).or_default() += 1;
            }
            if let Some(used) = report.health.containers_use {
                totals.utilized_mb += u64::try_from(used.physical_mb).unwrap_or(0);
                totals.utilized_cores += f64::from(used.cores.max(0.0));
            }
        }
        totals
    }

    fn add(&mut self, share: &QueuePartitionRow) {
        self.used += share.used;
        self.pending += share.pending;
        self.reserved += share.reserved;
        self.containers += share.containers;
        self.pending_containers += share.pending_containers;
        self.reserved_containers += share.reserved_containers;
    }

    pub fn nodes(&self, state: NodeState) -> usize {
        self.nodes.get(state.name()).copied().unwrap_or(0)
    }

    /// Counts only hosts that have a live node.
    pub fn hosts(&self, standing: Standing) -> usize {
        self.hosts.get(&standing).copied().unwrap_or(0)
    }
}
