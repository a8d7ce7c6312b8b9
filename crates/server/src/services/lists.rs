//! The client protocol's lists. They are read from the snapshot, and encoded off the async workers.

use raddle_types::Identity;
use raddle_view::{Queues, Totals};
use raddle_wire::proto::*;
use raddle_wire::{Call, Exception, Reply, Request};

use super::{Answer, Clients};
use crate::reports::{self, AppReporter};
use crate::services::active::Active;
use crate::services::active::Denial;

pub(super) fn is_list(method: &str) -> bool {
    [
        GetApplicationsRequest::METHOD,
        GetClusterNodesRequest::METHOD,
        GetClusterMetricsRequest::METHOD,
        GetQueueInfoRequest::METHOD,
    ]
    .contains(&method)
}

fn unavailable(denial: Denial) -> raddle_wire::RemoteError {
    Exception::Retriable.with(denial.message)
}

impl Clients {
    pub(super) async fn call_list(&self, caller: &Identity, call: Call) -> Answer<Reply> {
        match call.method() {
            GetApplicationsRequest::METHOD => {
                let reply = |applications| {
                    Reply::to::<GetApplicationsRequest>(&GetApplicationsResponse { applications })
                };
                self.applications(caller, call.request()?, reply).await
            }
            GetQueueInfoRequest::METHOD => self.queue(caller, call.request()?).await,
            GetClusterNodesRequest::METHOD => self.nodes(call.request()?).await,
            GetClusterMetricsRequest::METHOD => self.cluster_metrics().await,
            _ => Err(call.unsupported()),
        }
    }

    async fn applications(
        &self,
        caller: &Identity,
        request: GetApplicationsRequest,
        reply: impl FnOnce(Vec<ApplicationReport>) -> Reply + Send + 'static,
    ) -> Answer<Reply> {
        let filter = Active(self.0.clone()).filter(caller, request).await.map_err(unavailable)?;
        let (rm, apps) = (self.0.clone(), self.0.engine.apps().await?);
        let encode = move || {
            let reporter = AppReporter::new(&rm.settings, rm.engine.clock.now());
            let listed = apps.iter().filter(|app| filter.admits(app)).take(filter.limit());
            reply(listed.map(|app| reporter.app(app, filter.clearance.may_view(app))).collect())
        };
        Ok(self.0.engine.offload(encode).await)
    }

    async fn queue(&self, caller: &Identity, request: GetQueueInfoRequest) -> Answer<Reply> {
        let depth = match (request.include_child_queues(), request.recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        let with_apps = request.include_applications();
        let rows = self.0.engine.read(move |view| {
            let top = view.queue_named(request.queue_name());
            let keys = top.into_iter().flat_map(|top| view.queue_keys(top, depth));
            keys.map(|key| view.queue(key)).collect()
        });
        let all = Queues { rows: rows.await?, ..Queues::default() };
        let queue = all.rows.first().map(|top| reports::queue(top, &all, self.0.extras()));
        let reply =
            |queue_info| Reply::to::<GetQueueInfoRequest>(&GetQueueInfoResponse { queue_info });
        match queue {
            Some(queue) if with_apps => {
                let live = [YarnApplicationState::Accepted, YarnApplicationState::Running];
                let filter = GetApplicationsRequest {
                    queues: vec![queue.queue_path().into()],
                    application_states: live.map(i32::from).into(),
                    scope: Some(ApplicationsRequestScope::Viewable.into()),
                    ..GetApplicationsRequest::default()
                };
                let reply = move |applications| reply(Some(QueueInfo { applications, ..queue }));
                self.applications(caller, filter, reply).await
            }
            queue => Ok(reply(queue)),
        }
    }

    async fn nodes(
        &self,
        GetClusterNodesRequest { node_states }: GetClusterNodesRequest,
    ) -> Answer<Reply> {
        let (rm, nodes) = (self.0.clone(), self.0.engine.nodes().await?);
        let encode = move || {
            let is_wanted = |state| {
                node_states.is_empty() || node_states.contains(&reports::node_state(state).into())
            };
            let wanted = nodes.iter().filter(|node| is_wanted(node.report.state));
            let node_reports =
                wanted.map(|node| reports::node(&node.report, rm.extras())).collect();
            Reply::to::<GetClusterNodesRequest>(&GetClusterNodesResponse { node_reports })
        };
        Ok(self.0.engine.offload(encode).await)
    }

    async fn cluster_metrics(&self) -> Answer<Reply> {
        let nodes = self.0.engine.nodes().await?;
        let totals = self.0.engine.offload(move || Totals::of(&nodes, &Default::default())).await;
        let cluster_metrics = Some(reports::cluster(&totals));
        Ok(Reply::to::<GetClusterMetricsRequest>(&GetClusterMetricsResponse { cluster_metrics }))
    }
}
