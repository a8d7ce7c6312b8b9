//! The protocol that NodeManagers speak.

use raddle_core::{Enrolment, Heartbeat, HeartbeatReply, Signal};
use raddle_wire::proto::*;
use raddle_wire::{Auth, Call, Protocol, Reply, Service, dispatch, required};

use super::{Answer, Nodes};
use crate::engine::Inbox;
use crate::requests::{container_news, log_reports, vitals};

impl Service for Nodes {
    type Caller = ();
    const PROTOCOLS: &[Protocol] = &[Protocol::Tracker];

    fn auth(&self) -> Auth<Self> {
        Auth::UserName(|_, _, _| Ok(()))
    }

    async fn call(&self, (): &(), call: Call) -> Answer<Reply> {
        dispatch!(self, (), call, {
            RegisterNodeManagerRequest => register,
            NodeHeartbeatRequest => heartbeat,
            UnRegisterNodeManagerRequest => unregister,
        })
    }
}

/// The node logs this beside its own note that they were not accepted.
fn declined(labels: Option<&NodeLabels>, attributes: Option<&NodeAttributes>) -> Option<String> {
    let reported = labels.is_some_and(|labels| !labels.node_labels.is_empty())
        || attributes.is_some_and(|attributes| !attributes.node_attributes.is_empty());
    reported.then(|| "raddle does not support labels or attributes reported by nodes".into())
}

impl Nodes {
    async fn register(
        &self,
        (): (),
        request: RegisterNodeManagerRequest,
    ) -> Answer<RegisterNodeManagerResponse> {
        let rm = &self.0;
        let id: raddle_types::NodeId = required(request.node_id.clone())?;
        let (address, rack) = rm.racks.locate(&id.host).await;
        let declined = declined(request.node_labels.as_ref(), request.node_attributes.as_ref());
        if let Some(declined) = &declined {
            tracing::warn!("node {id}: {declined}");
        }
        let news = |status: &NmContainerStatus| {
            container_news(
                status.container_id,
                status.container_state(),
                status.container_exit_status(),
                status.diagnostics(),
            )
        };
        let enrolment = Enrolment {
            id,
            address,
            http_port: request.http_port().try_into().unwrap_or(0),
            rack,
            capacity: required(request.resource)?,
            vitals: vitals(&request.node_status.unwrap_or_default()),
            containers: request.container_statuses.iter().map(news).collect::<Result<_, _>>()?,
            apps: request
                .running_applications
                .into_iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            logs: log_reports(&request.log_aggregation_reports_for_apps)?,
        };
        Ok(
            match rm
                .engine
                .ask(Inbox::Nodes, |core, now| core.on_node_register(enrolment, now))
                .await?
            {
                Ok(()) => RegisterNodeManagerResponse {
                    container_token_master_key: Some(rm.keys.container.current()),
                    nm_token_master_key: Some(rm.keys.node.current()),
                    node_action: Some(NodeAction::Normal.into()),
                    rm_identifier: Some(rm.keys.rm_identifier()),
                    rm_version: Some(rm.settings.hadoop_version.clone()),
                    diagnostics_message: declined,
                    are_node_labels_accepted_by_rm: None,
                },
                Err(objection) => RegisterNodeManagerResponse {
                    node_action: Some(NodeAction::Shutdown.into()),
                    diagnostics_message: Some(objection),
                    ..RegisterNodeManagerResponse::default()
                },
            },
        )
    }

    async fn heartbeat(
        &self,
        (): (),
        request: NodeHeartbeatRequest,
    ) -> Answer<NodeHeartbeatResponse> {
        let (rm, status) = (&self.0, request.node_status.unwrap_or_default());
        let news = |status: &ContainerStatus| {
            container_news(
                status.container_id,
                status.state(),
                status.exit_status(),
                status.diagnostics(),
            )
        };
        let beat = Heartbeat {
            response_id: status.response_id(),
            vitals: vitals(&status),
            containers: status.containers_statuses.iter().map(news).collect::<Result<_, _>>()?,
            logs: log_reports(&request.log_aggregation_reports_for_apps)?,
            id: required(status.node_id)?,
        };
        let order = |action: NodeAction, why| NodeHeartbeatResponse {
            node_action: Some(action.into()),
            diagnostics_message: why,
            next_heart_beat_interval: rm.settings.heartbeat_interval.as_millis().try_into().ok(),
            ..NodeHeartbeatResponse::default()
        };
        Ok(match rm.engine.ask(Inbox::Nodes, |core, now| core.on_heartbeat(beat, now)).await? {
            HeartbeatReply::RegisterAgain(why) => order(NodeAction::Resync, Some(why)),
            HeartbeatReply::ShutDown(why) => order(NodeAction::Shutdown, Some(why)),
            HeartbeatReply::Orders { response_id, orders } => NodeHeartbeatResponse {
                response_id: Some(response_id),
                container_token_master_key: (rm.keys.container)
                    .update_for(request.last_known_container_token_master_key.as_ref()),
                nm_token_master_key: rm
                    .keys
                    .node
                    .update_for(request.last_known_nm_token_master_key.as_ref()),
                containers_to_cleanup: orders.kill.into_iter().map(Into::into).collect(),
                containers_to_be_removed_from_nm: orders
                    .forget
                    .into_iter()
                    .map(Into::into)
                    .collect(),
                applications_to_cleanup: orders.clean_up.into_iter().map(Into::into).collect(),
                containers_to_signal: orders.signal.into_iter().map(signal).collect(),
                ..order(
                    NodeAction::Normal,
                    declined(request.node_labels.as_ref(), request.node_attributes.as_ref()),
                )
            },
        })
    }

    async fn unregister(
        &self,
        (): (),
        request: UnRegisterNodeManagerRequest,
    ) -> Answer<UnRegisterNodeManagerResponse> {
        let id = required(request.node_id)?;
        self.0.engine.ask(Inbox::Nodes, move |core, now| core.on_node_unregister(&id, now)).await?;
        Ok(UnRegisterNodeManagerResponse {})
    }
}

fn signal((id, signal): (raddle_types::ContainerId, Signal)) -> SignalContainerRequest {
    let command = match signal {
        Signal::ThreadDump => SignalContainerCommand::OutputThreadDump,
        Signal::Terminate => SignalContainerCommand::GracefulShutdown,
        Signal::Kill => SignalContainerCommand::ForcefulShutdown,
    };
    SignalContainerRequest { container_id: id.into(), command: command.into() }
}
