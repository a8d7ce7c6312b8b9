//! Folds the nodes' log aggregation reports into one status. The nodes move the logs.

use std::collections::BTreeMap;

use raddle_types::{LogStatus, NodeKey};

use crate::collections::SparseSet;

/// Every node that ran the application, with how its upload stands.
#[derive(Debug, Default)]
pub struct LogUploads {
    nodes: SparseSet<NodeKey>,
    /// A node that is missing here has not started its upload.
    reports: BTreeMap<NodeKey, LogStatus>,
    /// The overall status of an application that ended before the last restart.
    recalled: Option<LogStatus>,
    /// The few nodes that were stored with such an application.
    recalled_nodes: Vec<NodeKey>,
    /// How the uploads stood on nodes that have since been forgotten, each status once.
    forgotten: Vec<LogStatus>,
}

impl LogUploads {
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

    /// Drops nodes without changing the overall status.
    pub fn forget(&mut self, gone: &SparseSet<NodeKey>) {
        for node in self.nodes.remove_all(gone).iter() {
            let status = self.reports.remove(&node).unwrap_or(LogStatus::NotStarted);
            if !self.forgotten.contains(&status) {
                self.forgotten.push(status);
            }
        }
    }

    /// Takes every node that this refers to out of `nodes`.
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
