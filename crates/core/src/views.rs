//! Reading the state.

use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AppId, AttemptId, ContainerId, NodeId, Resource, Time};

use crate::Core;
use crate::app::App;
use crate::app::attempt::Attempt;
use crate::app::logs::LogStatus;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::NodeReport;
use crate::container::Grant;
use crate::health::Explanation;
use crate::keys::{HostKey, NodeKey, QueueKey, UserKey};
use crate::refusal::{Refusal, RefusalKind};
use crate::settings::{Label, Settings};

/// Until nodes have had this long to register, the first few say nothing about the largest.
const SETTLING: Duration = Duration::from_secs(10);

impl Core {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// When this run started. No two runs on one store share it.
    pub fn started(&self) -> Time {
        self.started
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// The configured maximum, or the largest running node if that is smaller.
    pub fn max_container(&self, now: Time) -> Resource {
        let (configured, largest) = (self.settings.sizes.maximum, self.cluster.largest);
        let is_known = largest != Resource::ZERO && now - self.started >= SETTLING;
        if is_known { configured.min_each(largest) } else { configured }
    }

    pub(crate) fn max_container_in(&self, queue: QueueKey, now: Time) -> Resource {
        self.max_container(now).min_each(self.queues[queue].settings.max_container)
    }

    pub fn app(&self, id: AppId) -> Result<&App, Refusal> {
        self.apps.get(&id).map(Box::as_ref).ok_or_else(|| {
            RefusalKind::UnknownApp.because(format!(
                "{id} is not known here: it was never submitted, or ended long enough ago to be \
                 forgotten"
            ))
        })
    }

    pub fn attempt(&self, id: AttemptId) -> Result<(&App, &Attempt), Refusal> {
        let app = self.app(id.app)?;
        let unknown = || RefusalKind::UnknownAttempt.because(format!("there is no attempt {id}"));
        Ok((app, app.attempt(id).ok_or_else(unknown)?))
    }

    /// A container that has not completed.
    pub fn container(&self, id: ContainerId) -> Result<Grant, Refusal> {
        self.attempt(id.attempt)?;
        self.grant_of(id, false).ok_or_else(|| {
            RefusalKind::UnknownContainer.because(format!("{id} has completed, or never existed"))
        })
    }

    /// Oldest first.
    pub fn apps(&self) -> Vec<&App> {
        let mut apps: Vec<_> = self.apps.values().map(Box::as_ref).collect();
        apps.sort_unstable_by_key(|app| app.id());
        apps
    }

    pub fn live_apps(&self) -> impl Iterator<Item = &App> {
        self.live_apps.iter().filter_map(|id| self.apps.get(id)).map(Box::as_ref)
    }

    pub fn log_status(&self, app: &App, now: Time) -> LogStatus {
        let Some(timeout) = self.settings.log_aggregation_timeout else {
            return LogStatus::Disabled;
        };
        let closed = app.finished().filter(|_| !self.live_apps.contains(&app.id()));
        app.logs.overall(closed.is_some(), closed.is_some_and(|at| now - at > timeout))
    }

    /// Every node that is in the cluster, is expected back from the last run, or left lately.
    pub fn nodes(&self) -> impl Iterator<Item = NodeReport> {
        self.cluster.listed_from(NodeKey(0)).map(|node| self.cluster.report(node.key))
    }

    /// The partition of a managed AM.
    pub fn master_label(&self, app: &App) -> Option<&str> {
        app.master.map(|(_, partition)| &*self.cluster.partitions[partition].label)
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> {
        let partitions = self.cluster.partitions.iter();
        let labelled =
            partitions.filter(|&(key, partition)| key != DEFAULT_PARTITION && partition.exists);
        labelled.map(|(_, partition)| Label {
            name: partition.label.to_string(),
            exclusive: !partition.shared,
        })
    }

    /// As Hadoop lists them: a labelled host under port 0 until it has nodes, then its nodes.
    pub fn labelled_nodes(&self) -> Vec<(NodeId, Arc<str>)> {
        let cluster = &self.cluster;
        let active = cluster.nodes().filter(|node| node.state.is_active());
        let absent = cluster.labels.iter().filter(|(id, _)| match id.port {
            0 => {
                cluster.hosts.find(&id.host).is_none_or(|host| cluster.hosts[host].nodes.is_empty())
            }
            _ => cluster.find(id).is_none_or(|key| !cluster[key].state.is_active()),
        });
        (active.map(|node| (&node.id, &node.partition)).chain(absent))
            .filter(|&(_, &key)| key != DEFAULT_PARTITION && cluster.partitions[key].exists)
            .map(|(id, &partition)| (id.clone(), cluster.partitions[partition].label.clone()))
            .collect()
    }

    pub(crate) fn host(&self, name: &str) -> Result<HostKey, Refusal> {
        self.cluster.hosts.find(name).ok_or_else(|| {
            RefusalKind::Other.because(format!(
                "no host {name:?} has registered; `raddle nodes` lists those that have"
            ))
        })
    }

    pub fn host_health(&self, name: &str, now: Time) -> Result<Explanation, Refusal> {
        Ok(self.health.explain(self.host(name)?, now))
    }

    pub fn host_trail(&self, name: &str) -> Result<&[crate::health::Mark], Refusal> {
        Ok(self.health.trail(self.host(name)?))
    }

    pub fn user_name(&self, user: UserKey) -> &str {
        &self.users[user]
    }
}
