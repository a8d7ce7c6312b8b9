//! The client protocol's calls that read one thing, which the core answers itself.

use std::collections::BTreeMap;

use raddle_core::{Access, AttemptState, Identity, Label, Refusal};
use raddle_types::{AttemptId, ContainerId};
use raddle_wire::proto::*;
use raddle_wire::required;

use super::{Answer, Clients};
use crate::engine::Inbox;
use crate::reports::{self, Reporter};

impl Clients {
    pub(super) async fn read<T: Send + 'static>(
        &self,
        caller: &Identity,
        report: impl FnOnce(Reporter<'_>) -> Result<T, Refusal> + Send + 'static,
    ) -> Answer<T> {
        let (rm, viewer) = (self.0.clone(), caller.clone());
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, now| {
                report(Reporter { core, now, viewer: &viewer, settings: &rm.settings })
            })
            .await
    }

    pub(super) async fn application(
        &self,
        caller: &Identity,
        request: GetApplicationReportRequest,
    ) -> Answer<GetApplicationReportResponse> {
        let id = required(request.application_id)?;
        let (mut report, awaited) = self
            .read(caller, move |reporter| {
                let app = reporter.core.app(id)?;
                let awaited = app
                    .attempts
                    .last()
                    .filter(|a| app.is_unmanaged() && a.state == AttemptState::Launched);
                Ok((reporter.app(app), awaited.map(|attempt| attempt.id)))
            })
            .await?;
        // This is how an unmanaged AM gets its token.
        let owned = awaited.filter(|_| report.user() == &*caller.user);
        report.am_rm_token = owned.map(|attempt| self.0.keys.master_token(attempt));
        Ok(GetApplicationReportResponse { application_report: Some(report) })
    }

    pub(super) async fn attempt(
        &self,
        caller: &Identity,
        request: GetApplicationAttemptReportRequest,
    ) -> Answer<GetApplicationAttemptReportResponse> {
        let id: AttemptId = required(request.application_attempt_id)?;
        self.read(caller, move |reporter| {
            reporter.core.app_for(reporter.viewer, Access::View, id.app)?;
            let (app, attempt) = reporter.core.attempt(id)?;
            Ok(GetApplicationAttemptReportResponse {
                application_attempt_report: Some(reporter.attempt(app, attempt)),
            })
        })
        .await
    }

    pub(super) async fn attempts(
        &self,
        caller: &Identity,
        request: GetApplicationAttemptsRequest,
    ) -> Answer<GetApplicationAttemptsResponse> {
        let id = required(request.application_id)?;
        self.read(caller, move |reporter| {
            let app = reporter.core.app_for(reporter.viewer, Access::View, id)?;
            let application_attempts =
                app.attempts.iter().map(|attempt| reporter.attempt(app, attempt)).collect();
            Ok(GetApplicationAttemptsResponse { application_attempts })
        })
        .await
    }

    pub(super) async fn container(
        &self,
        caller: &Identity,
        request: GetContainerReportRequest,
    ) -> Answer<GetContainerReportResponse> {
        let id: ContainerId = required(request.container_id)?;
        self.read(caller, move |Reporter { core, viewer, .. }| {
            let user = &core.app_for(viewer, Access::View, id.app())?.submission.owner.user;
            let report =
                reports::container(&core.container(id)?, user, &core.settings().extra_resources);
            Ok(GetContainerReportResponse { container_report: Some(report) })
        })
        .await
    }

    pub(super) async fn containers(
        &self,
        caller: &Identity,
        request: GetContainersRequest,
    ) -> Answer<GetContainersResponse> {
        let id: AttemptId = required(request.application_attempt_id)?;
        // Like Hadoop, it answers for any of an application's attempts with what it holds now.
        self.read(caller, move |Reporter { core, viewer, .. }| {
            core.app_for(viewer, Access::View, id.app)?;
            let ((app, _), extras) = (core.attempt(id)?, &core.settings().extra_resources);
            let held = app.containers().filter_map(|id| core.container(id).ok());
            Ok(GetContainersResponse {
                containers: held
                    .map(|grant| reports::container(&grant, &app.submission.owner.user, extras))
                    .collect(),
            })
        })
        .await
    }

    pub(super) async fn queue_acls(
        &self,
        caller: &Identity,
        _: GetQueueUserAclsInfoRequest,
    ) -> Answer<GetQueueUserAclsInfoResponse> {
        self.read(caller, |Reporter { core, viewer, .. }| {
            let rights = |key| {
                let all = [
                    (QueueAcl::QaclSubmitApplications, core.may_submit(key, viewer)),
                    (QueueAcl::QaclAdministerQueue, core.may_administer(key, viewer)),
                ];
                QueueUserAclInfo {
                    queue_name: Some(core.queue_settings(key).path.clone()),
                    user_acls: all
                        .into_iter()
                        .filter(|&(_, held)| held)
                        .map(|(right, _)| right.into())
                        .collect(),
                }
            };
            Ok(GetQueueUserAclsInfoResponse {
                queue_user_acls: core.queue_keys().into_iter().map(rights).collect(),
            })
        })
        .await
    }

    pub(super) async fn resource_types(
        &self,
        _: &Identity,
        _: GetAllResourceTypeInfoRequest,
    ) -> Answer<GetAllResourceTypeInfoResponse> {
        Ok(GetAllResourceTypeInfoResponse {
            resource_type_info: ResourceTypeInfo::all(self.0.extras()),
        })
    }

    pub(super) async fn labels(
        &self,
        caller: &Identity,
        _: GetClusterNodeLabelsRequest,
    ) -> Answer<GetClusterNodeLabelsResponse> {
        let labels: Vec<_> =
            self.read(caller, |reporter| Ok(reporter.core.labels().collect())).await?;
        Ok(GetClusterNodeLabelsResponse {
            deprecated_node_labels: labels.iter().map(|label| label.name.clone()).collect(),
            node_labels: (labels.into_iter())
                .map(|Label { name, exclusive }| NodeLabel {
                    name: Some(name),
                    is_exclusive: Some(exclusive),
                })
                .collect(),
        })
    }

    pub(super) async fn nodes_to_labels(
        &self,
        caller: &Identity,
        _: GetNodesToLabelsRequest,
    ) -> Answer<GetNodesToLabelsResponse> {
        let nodes = self.read(caller, |reporter| Ok(reporter.core.labelled_nodes())).await?;
        let pairs = nodes.iter().map(|(id, label)| NodeIdToLabels {
            node_id: Some(id.into()),
            node_labels: vec![label.to_string()],
        });
        Ok(GetNodesToLabelsResponse { node_to_labels: pairs.collect() })
    }

    pub(super) async fn labels_to_nodes(
        &self,
        caller: &Identity,
        request: GetLabelsToNodesRequest,
    ) -> Answer<GetLabelsToNodesResponse> {
        let mut by_label = BTreeMap::<String, Vec<NodeId>>::new();
        for (id, label) in self.read(caller, |reporter| Ok(reporter.core.labelled_nodes())).await? {
            by_label.entry(label.to_string()).or_default().push((&id).into());
        }
        by_label.retain(|label, _| {
            request.node_labels.is_empty() || request.node_labels.contains(label)
        });
        let groups = by_label
            .into_iter()
            .map(|(label, node_id)| LabelsToNodeIds { node_labels: Some(label), node_id });
        Ok(GetLabelsToNodesResponse { labels_to_nodes: groups.collect() })
    }
}
