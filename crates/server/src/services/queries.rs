//! The client protocol's calls that only read.

use std::collections::BTreeMap;

use raddle_core::{App, AttemptState, Detail, QUEUE, Refusal};
use raddle_types::{AttemptId, ContainerId};
use raddle_wire::proto::*;
use raddle_wire::required;

use super::{Answer, Clients};
use crate::access::Caller;
use crate::engine::Inbox;
use crate::reports::{self, Reporter};

const ROOT: &str = "root";

fn queue_path(name: &str) -> Option<&'static str> {
    match name {
        ROOT => Some(ROOT),
        "default" | QUEUE => Some(QUEUE),
        _ => None,
    }
}

fn matches(filter: &GetApplicationsRequest, caller: &str, app: &App) -> bool {
    fn any_or_all<T>(choices: &[T], test: impl Fn(&T) -> bool) -> bool {
        choices.is_empty() || choices.iter().any(test)
    }
    let within = |time: i64, from: Option<i64>, to: Option<i64>| {
        (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&time)
    };
    let (submission, state) = (&app.submission, i32::from(reports::app_state(app.state())));
    let in_queue = |name: &String| match queue_path(name) {
        Some(ROOT) => app.finished().is_none(),
        path => path.unwrap_or(name) == submission.queue,
    };
    any_or_all(&filter.application_types, |kind| kind.eq_ignore_ascii_case(&submission.kind))
        && any_or_all(&filter.application_states, |&wanted| wanted == state)
        && any_or_all(&filter.users, |user| **user == *submission.user)
        && any_or_all(&filter.queues, in_queue)
        && any_or_all(&filter.application_tags, |tag| submission.tags.contains(tag))
        && within(app.submitted.0, filter.start_begin, filter.start_end)
        && within(app.finished().map_or(0, |at| at.0), filter.finish_begin, filter.finish_end)
        && filter.name.as_ref().is_none_or(|name| *name == submission.name)
        && (filter.scope() != ApplicationsRequestScope::Own || caller == &*submission.user)
}

impl Clients {
    async fn read<T: Send + 'static>(
        &self,
        report: impl FnOnce(Reporter<'_>) -> Result<T, Refusal> + Send + 'static,
    ) -> Answer<T> {
        let rm = self.0.clone();
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, now| {
                report(Reporter { core, now, web_proxy: rm.settings.web_proxy.as_ref() })
            })
            .await
    }

    pub(super) async fn application(
        &self,
        caller: &Caller,
        request: GetApplicationReportRequest,
    ) -> Answer<GetApplicationReportResponse> {
        let id = required(request.application_id)?;
        let (mut report, awaited) = self
            .read(move |reporter| {
                let app = reporter.core.app(id)?;
                let awaited = app
                    .attempts
                    .last()
                    .filter(|a| app.is_unmanaged() && a.state == AttemptState::Launched);
                Ok((reporter.app(app, Detail::Full), awaited.map(|attempt| attempt.id)))
            })
            .await?;
        // This is how an unmanaged AM gets its token.
        let owned = awaited.filter(|_| report.user() == caller.user);
        report.am_rm_token = owned.map(|attempt| self.0.keys.master_token(attempt));
        Ok(GetApplicationReportResponse { application_report: Some(report) })
    }

    pub(super) async fn applications(
        &self,
        caller: &Caller,
        filter: GetApplicationsRequest,
    ) -> Answer<GetApplicationsResponse> {
        let caller = caller.user.clone();
        let limit = filter.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
        self.read(move |reporter| {
            let apps =
                reporter.core.apps().into_iter().filter(|app| matches(&filter, &caller, app));
            let applications =
                apps.take(limit).map(|app| reporter.app(app, Detail::Brief)).collect();
            Ok(GetApplicationsResponse { applications })
        })
        .await
    }

    pub(super) async fn attempt(
        &self,
        _: &Caller,
        request: GetApplicationAttemptReportRequest,
    ) -> Answer<GetApplicationAttemptReportResponse> {
        let id = required(request.application_attempt_id)?;
        self.read(move |reporter| {
            let (app, attempt) = reporter.core.attempt(id)?;
            Ok(GetApplicationAttemptReportResponse {
                application_attempt_report: Some(reporter.attempt(app, attempt)),
            })
        })
        .await
    }

    pub(super) async fn attempts(
        &self,
        _: &Caller,
        request: GetApplicationAttemptsRequest,
    ) -> Answer<GetApplicationAttemptsResponse> {
        let id = required(request.application_id)?;
        self.read(move |reporter| {
            let app = reporter.core.app(id)?;
            let application_attempts =
                app.attempts.iter().map(|attempt| reporter.attempt(app, attempt)).collect();
            Ok(GetApplicationAttemptsResponse { application_attempts })
        })
        .await
    }

    pub(super) async fn container(
        &self,
        _: &Caller,
        request: GetContainerReportRequest,
    ) -> Answer<GetContainerReportResponse> {
        let id: ContainerId = required(request.container_id)?;
        self.read(move |Reporter { core, .. }| {
            let report =
                reports::container(&core.container(id)?, &core.app(id.app())?.submission.user);
            Ok(GetContainerReportResponse { container_report: Some(report) })
        })
        .await
    }

    pub(super) async fn containers(
        &self,
        _: &Caller,
        request: GetContainersRequest,
    ) -> Answer<GetContainersResponse> {
        let id: AttemptId = required(request.application_attempt_id)?;
        // Like Hadoop, it answers for any of an application's attempts with what it holds now.
        self.read(move |Reporter { core, .. }| {
            let (app, _) = core.attempt(id)?;
            let held = app.containers().filter_map(|id| core.container(id).ok());
            Ok(GetContainersResponse {
                containers: held
                    .map(|grant| reports::container(&grant, &app.submission.user))
                    .collect(),
            })
        })
        .await
    }

    pub(super) async fn cluster_metrics(
        &self,
        _: &Caller,
        _: GetClusterMetricsRequest,
    ) -> Answer<GetClusterMetricsResponse> {
        self.read(|reporter| {
            Ok(GetClusterMetricsResponse { cluster_metrics: Some(reporter.cluster()) })
        })
        .await
    }

    pub(super) async fn nodes(
        &self,
        _: &Caller,
        request: GetClusterNodesRequest,
    ) -> Answer<GetClusterNodesResponse> {
        let nodes: Vec<_> = self.read(|reporter| Ok(reporter.core.nodes().collect())).await?;
        let states = request.node_states;
        let reports = nodes.iter().map(reports::node);
        let wanted =
            reports.filter(|node| states.is_empty() || states.contains(&node.node_state().into()));
        Ok(GetClusterNodesResponse { node_reports: wanted.collect() })
    }

    pub(super) async fn queue(
        &self,
        _: &Caller,
        request: GetQueueInfoRequest,
    ) -> Answer<GetQueueInfoResponse> {
        let Some(path) = queue_path(request.queue_name()) else {
            return Ok(GetQueueInfoResponse::default());
        };
        self.read(move |reporter| {
            let mut queue = reporter.queue(path);
            if path == ROOT && request.include_child_queues() {
                queue.child_queues.push(reporter.queue(QUEUE));
            }
            if request.include_applications() {
                queue
                    .applications
                    .extend(reporter.core.live_apps().map(|app| reporter.app(app, Detail::Brief)));
            }
            Ok(GetQueueInfoResponse { queue_info: Some(queue) })
        })
        .await
    }

    /// With ACLs off, everyone may do everything.
    pub(super) async fn queue_acls(
        &self,
        _: &Caller,
        _: GetQueueUserAclsInfoRequest,
    ) -> Answer<GetQueueUserAclsInfoResponse> {
        let everything = |path: &str| QueueUserAclInfo {
            queue_name: Some(path.into()),
            user_acls: vec![
                QueueAcl::QaclSubmitApplications.into(),
                QueueAcl::QaclAdministerQueue.into(),
            ],
        };
        Ok(GetQueueUserAclsInfoResponse { queue_user_acls: [ROOT, QUEUE].map(everything).into() })
    }

    pub(super) async fn resource_types(
        &self,
        _: &Caller,
        _: GetAllResourceTypeInfoRequest,
    ) -> Answer<GetAllResourceTypeInfoResponse> {
        Ok(GetAllResourceTypeInfoResponse {
            resource_type_info: ResourceTypeInfo::standard().into(),
        })
    }

    pub(super) async fn labels(
        &self,
        _: &Caller,
        _: GetClusterNodeLabelsRequest,
    ) -> Answer<GetClusterNodeLabelsResponse> {
        let names: Vec<String> = self
            .read(|reporter| Ok(reporter.core.labels().map(|label| label.to_string()).collect()))
            .await?;
        let label =
            |name: &String| NodeLabel { name: Some(name.clone()), is_exclusive: Some(true) };
        Ok(GetClusterNodeLabelsResponse {
            node_labels: names.iter().map(label).collect(),
            deprecated_node_labels: names,
        })
    }

    pub(super) async fn nodes_to_labels(
        &self,
        _: &Caller,
        _: GetNodesToLabelsRequest,
    ) -> Answer<GetNodesToLabelsResponse> {
        let nodes = self.read(|reporter| Ok(reporter.core.labelled_nodes())).await?;
        let pairs = nodes.iter().map(|(id, label)| NodeIdToLabels {
            node_id: Some(id.into()),
            node_labels: vec![label.to_string()],
        });
        Ok(GetNodesToLabelsResponse { node_to_labels: pairs.collect() })
    }

    pub(super) async fn labels_to_nodes(
        &self,
        _: &Caller,
        request: GetLabelsToNodesRequest,
    ) -> Answer<GetLabelsToNodesResponse> {
        let mut by_label = BTreeMap::<String, Vec<NodeId>>::new();
        for (id, label) in self.read(|reporter| Ok(reporter.core.labelled_nodes())).await? {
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
