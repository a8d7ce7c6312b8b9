//! Folds the nodes' log aggregation reports into one status. The nodes move the logs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keys::NodeKey;
use crate::sparse::SparseSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogStatus {
    Disabled,
    NotStarted,
    Running,
    RunningWithFailure,
    Succeeded,
    Failed,
    TimedOut,
}

impl LogStatus {
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Every node that ran the application, with how its upload stands.
#[derive(Debug, Default)]
pub(crate) struct NodeLogs {
    nodes: SparseSet<NodeKey>,
    /// The other nodes have not started.
    reports: BTreeMap<NodeKey, LogStatus>,
    /// How it stood overall, for one that ended before a restart.
    recalled: Option<LogStatus>,
    /// Some of the nodes that such a one ran on.
    recalled_nodes: Vec<NodeKey>,
    /// How the uploads stood on nodes that have since been forgotten, each status once.
    forgotten: Vec<LogStatus>,
}

impl NodeLogs {
    pub fn recalled(status: Option<LogStatus>, nodes: Vec<NodeKey>) -> Self {
        Self { recalled: status, recalled_nodes: nodes, ..Self::default() }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        let recalled =
            self.recalled_nodes.iter().copied().filter(|&node| !self.nodes.contains(node));
        self.nodes.iter().chain(recalled)
    }

    pub fn add(&mut self, node: NodeKey) {
        self.nodes.insert(node);
    }

    pub fn report(&mut self, node: NodeKey, status: LogStatus) {
        self.nodes.insert(node);
        let known = self.reports.entry(node).or_insert(status);
        // A later round of a rolling upload does not undo an earlier round's failure.
        if (*known, status) != (LogStatus::RunningWithFailure, LogStatus::Running) {
            *known = status;
        }
    }

    /// The overall status stays as it is.
    pub fn forget(&mut self, gone: &SparseSet<NodeKey>) {
        for node in self.nodes.remove_all(gone).iter() {
            let status = self.reports.remove(&node).unwrap_or(LogStatus::NotStarted);
            if !self.forgotten.contains(&status) {
                self.forgotten.push(status);
            }
        }
    }

    pub fn remove_own_from(&self, nodes: &mut SparseSet<NodeKey>) {
        nodes.remove_all(&self.nodes);
        self.recalled_nodes.iter().for_each(|&node| _ = nodes.remove(node));
    }

    pub fn overall(&self, app_ended: bool, overdue: bool) -> LogStatus {
        let statuses = || self.reports.values().chain(&self.forgotten).copied();
        let any = |wanted| statuses().any(|status| status == wanted);
        let all_final =
            self.reports.len() == self.nodes.len() && statuses().all(LogStatus::is_final);
        if self.nodes.is_empty() && self.forgotten.is_empty() {
            match self.recalled {
                Some(LogStatus::Running | LogStatus::RunningWithFailure) if overdue => {
                    LogStatus::TimedOut
                }
                recalled => recalled.unwrap_or(LogStatus::NotStarted),
            }
        } else if app_ended && (all_final || overdue) {
            match (any(LogStatus::Failed), all_final) {
                (true, _) => LogStatus::Failed,
                (false, true) => LogStatus::Succeeded,
                (false, false) => LogStatus::TimedOut,
            }
        } else if statuses().all(|status| status == LogStatus::NotStarted) {
            LogStatus::NotStarted
        } else if any(LogStatus::RunningWithFailure) {
            LogStatus::RunningWithFailure
        } else {
            LogStatus::Running
        }
    }
}
