//! The node's side of ResourceTracker: registering, heartbeats, and the orders that come back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use raddle_config::login_name;
use raddle_types::{AppId, ContainerId, ExitStatus, Time, text};
use raddle_wire::proto::{
    NodeAction, NodeAttribute, NodeAttributes, NodeHealthStatus, NodeHeartbeatRequest,
    NodeHeartbeatResponse, NodeLabel, NodeLabels, NodeStatus, RegisterNodeManagerRequest,
    UnRegisterNodeManagerRequest,
};
use raddle_wire::{CallError, Client, Exception, Login, Protocol, Request};
use tokio::time::{sleep, timeout};

use crate::diagnostics::Outcome;
use crate::state::Shared;
use crate::{Ended, lock};

/// The Hadoop release whose NodeManager this stands in for. An RM may demand a minimum.
const HADOOP_VERSION: &str = "3.4.2";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// After this a frozen RM is given up for the next one.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(2);
/// Refusals that no retry can change.
const FINAL: [Exception; 6] = [
    Exception::AccessControl,
    Exception::Authorization,
    Exception::FeatureNotEnabled,
    Exception::NoSuchMethod,
    Exception::NoSuchProtocol,
    Exception::VersionMismatch,
];

pub(crate) struct Tracker {
    node: Arc<Shared>,
    /// One for each RM; the first is the one in use.
    clients: Vec<Client>,
    /// An RM may know the node from the moment a registration is sent.
    may_be_known: bool,
}

impl Tracker {
    pub(crate) fn new(node: Arc<Shared>) -> Self {
        let login = Login::User(login_name());
        let client = |rm: &raddle_config::Address| {
            Client::new(&rm.host, rm.port, Protocol::Tracker, login.clone())
                .with_timeout(CALL_TIMEOUT)
        };
        Self {
            clients: node.settings.trackers.iter().map(client).collect(),
            node,
            may_be_known: false,
        }
    }

    pub(crate) async fn run(&mut self, on_registered: impl Fn()) -> Ended {
        let stay: Result<Infallible, Ended> = async {
            loop {
                self.register().await?;
                on_registered();
                self.beat_until_resync().await?;
            }
        }
        .await;
        let Err(reason) = stay;
        reason
    }

    /// A failure is no matter: the RM then finds the node lost.
    pub(crate) async fn unregister(&mut self) {
        let request = UnRegisterNodeManagerRequest { node_id: Some((&self.node.id).into()) };
        if let Some(client) = self.clients.first_mut().filter(|_| self.may_be_known) {
            let _ = timeout(UNREGISTER_TIMEOUT, client.call(&request)).await;
        }
    }

    async fn register(&mut self) -> Result<(), Ended> {
        let node = self.node.clone();
        // No container may start between taking the inventory and the RM's answer.
        lock(&node.keys).rm = None;
        self.may_be_known = true;
        let (container_statuses, running_applications) = node.inventory();
        let attributes = node.settings.attributes.iter();
        let label = |name: &String| NodeLabel { name: Some(name.clone()), is_exclusive: None };
        let request = RegisterNodeManagerRequest {
            node_id: Some((&node.id).into()),
            http_port: Some(node.settings.http_port.into()),
            resource: Some(node.settings.capacity.into()),
            nm_version: Some(HADOOP_VERSION.into()),
            container_statuses,
            running_applications,
            node_labels: (node.settings.label.as_ref())
                .map(|name| NodeLabels { node_labels: vec![label(name)] }),
            node_attributes: Some(NodeAttributes {
                node_attributes: attributes
                    .map(|(name, value)| NodeAttribute::new(name, value))
                    .collect(),
            }),
            node_status: Some(self.status(0)),
            ..RegisterNodeManagerRequest::default()
        };
        let response = self.call(&request).await?;
        if response.node_action() == NodeAction::Shutdown {
            return Err(Ended::Dismissed(response.diagnostics_message().into()));
        }
        if request.node_labels.is_some() && !response.are_node_labels_accepted_by_rm() {
            tracing::warn!(
                "{}: the ResourceManager did not accept the node's label: {}; add the label to \
                 the cluster and set yarn.node-labels.configuration-type to distributed",
                node.id,
                text::printable(response.diagnostics_message()),
            );
        }
        if !node.settings.attributes.is_empty() && !response.are_node_attributes_accepted_by_rm() {
            let why = text::printable(response.diagnostics_message());
            tracing::warn!(
                "{}: the ResourceManager did not accept the node's attributes: {why}",
                node.id
            );
        }
        let mut keys = lock(&node.keys);
        keys.rm = Some(response.rm_identifier());
        keys.container.roll(response.container_token_master_key);
        keys.node.roll(response.nm_token_master_key);
        tracing::debug!("{}: registered with {}", node.id, node.settings.capacity);
        Ok(())
    }

    /// With no disk checker and no health script, the node is healthy as long as it runs.
    fn status(&self, response_id: i32) -> NodeStatus {
        NodeStatus {
            node_id: Some((&self.node.id).into()),
            response_id: Some(response_id),
            node_health_status: Some(NodeHealthStatus {
                is_node_healthy: Some(true),
                health_report: Some(String::new()),
                last_health_report_time: Some(Time::from(SystemTime::now()).0),
            }),
            ..NodeStatus::default()
        }
    }

    async fn beat_until_resync(&mut self) -> Result<(), Ended> {
        let node = self.node.clone();
        let mut response_id = 0;
        loop {
            let request = self.heartbeat(response_id);
            let response = self.call(&request).await?;
            let why = response.diagnostics_message();
            match response.node_action() {
                NodeAction::Shutdown => return Err(Ended::Dismissed(why.into())),
                NodeAction::Resync => {
                    tracing::info!("{}: registering again: {}", node.id, text::printable(why));
                    // An RM that keeps asking for this must not make the node spin.
                    if response_id == 0 {
                        sleep(DEFAULT_INTERVAL / 10).await;
                    }
                    return Ok(());
                }
                NodeAction::Normal => {}
            }
            response_id = response.response_id();
            let interval = u64::try_from(response.next_heart_beat_interval()).unwrap_or(0);
            let interval = Some(Duration::from_millis(interval)).filter(|i| !i.is_zero());
            self.obey(request, response);
            let _ = timeout(interval.unwrap_or(DEFAULT_INTERVAL), node.news.notified()).await;
        }
    }

    fn heartbeat(&self, response_id: i32) -> NodeHeartbeatRequest {
        let (containers_statuses, utilisation) = self.node.report();
        let keys = lock(&self.node.keys);
        NodeHeartbeatRequest {
            node_status: Some(NodeStatus {
                containers_statuses,
                containers_utilization: Some(utilisation),
                // Without it, `NodeInfo` fails the Java ResourceManager's whole list of nodes.
                node_utilization: Some(utilisation),
                ..self.status(response_id)
            }),
            last_known_container_token_master_key: keys.container.current(),
            last_known_nm_token_master_key: keys.node.current(),
            ..NodeHeartbeatRequest::default()
        }
    }

    fn obey(&self, request: NodeHeartbeatRequest, response: NodeHeartbeatResponse) {
        let node = &self.node;
        {
            let mut keys = lock(&node.keys);
            keys.container.roll(response.container_token_master_key);
            keys.node.roll(response.nm_token_master_key);
        }
        for id in response.containers_to_cleanup.into_iter().flat_map(ContainerId::try_from) {
            let why = "Container Killed by ResourceManager";
            node.kill(id, Outcome::new(ExitStatus::KILLED_BY_RESOURCE_MANAGER, why));
        }
        for order in response.containers_to_signal {
            if let Ok(id) = order.container_id.try_into() {
                node.signal(id, order.command());
            }
        }
        for app in response.applications_to_cleanup.into_iter().flat_map(AppId::try_from) {
            node.finish_app(app);
        }
        let heard = request.node_status.unwrap_or_default().containers_statuses;
        let released = response.containers_to_be_removed_from_nm.into_iter();
        node.acknowledge(&heard, released.flat_map(ContainerId::try_from));
    }

    /// Tries each RM in turn until one answers. Every try sends the very same request: an RM whose
    /// answer was lost repeats it without reading the heartbeat, so news added to it would be lost.
    async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Ended> {
        let (id, settings) = (&self.node.id, &self.node.settings);
        let started = Instant::now();
        let mut pause = FIRST_RETRY;
        let mut has_warned = false;
        loop {
            let mut cause = String::new();
            for _ in 0..self.clients.len() {
                match self.clients[0].call(request).await {
                    Ok(response) => {
                        if has_warned {
                            tracing::info!("{id}: the ResourceManager answers now");
                        }
                        return Ok(response);
                    }
                    Err(CallError::Refused(error)) if FINAL.iter().any(|&e| error.is(e)) => {
                        return Err(Ended::Refused(error.to_string()));
                    }
                    Err(error) => cause = error.to_string(),
                }
                self.clients.rotate_left(1);
            }
            let waited = started.elapsed();
            if settings.rm_max_wait.is_some_and(|limit| waited >= limit) {
                return Err(Ended::RmGone { waited, cause });
            }
            if !has_warned && waited >= DEFAULT_INTERVAL {
                has_warned = true;
                tracing::warn!(
                    "{id}: waiting for the ResourceManager: {}",
                    text::printable(&cause)
                );
            }
            sleep(pause).await;
            pause =
                (pause * 2).min(settings.rm_retry_interval.clamp(FIRST_RETRY, DEFAULT_INTERVAL));
        }
    }
}
