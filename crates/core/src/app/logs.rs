//! Folds the nodes' log aggregation reports into one status. The nodes move the logs.

use std::collections::BTreeMap;

use crate::keys::NodeKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Every node that ran the application, with how its upload stands.
#[derive(Debug, Default)]
pub(crate) struct NodeLogs(BTreeMap<NodeKey, LogStatus>);

impl NodeLogs {
    pub fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.0.keys().copied()
    }

    pub fn add(&mut self, node: NodeKey) {
        self.0.entry(node).or_insert(LogStatus::NotStarted);
    }

    pub fn report(&mut self, node: NodeKey, status: LogStatus) {
        let known = self.0.entry(node).or_insert(status);
        // A later round of a rolling upload does not undo an earlier round's failure.
        if (*known, status) != (LogStatus::RunningWithFailure, LogStatus::Running) {
            *known = status;
        }
    }

    pub fn overall(&self, app_ended: bool, overdue: bool) -> LogStatus {
        let any = |wanted| self.0.values().any(|&status| status == wanted);
        let all_final = self.0.values().all(|status| status.is_final());
        if self.0.is_empty() {
            LogStatus::NotStarted
        } else if app_ended && (all_final || overdue) {
            match (any(LogStatus::Failed), all_final) {
                (true, _) => LogStatus::Failed,
                (false, true) => LogStatus::Succeeded,
                (false, false) => LogStatus::TimedOut,
            }
        } else if self.0.values().all(|&status| status == LogStatus::NotStarted) {
            LogStatus::NotStarted
        } else if any(LogStatus::RunningWithFailure) {
            LogStatus::RunningWithFailure
        } else {
            LogStatus::Running
        }
    }
}
