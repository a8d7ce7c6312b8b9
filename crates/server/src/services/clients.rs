//! The client protocol's calls that change something. Those that only read are in `queries`.

use jiff::Timestamp;
use raddle_types::{AppId, Time};
use raddle_wire::proto::operator::*;
use raddle_wire::proto::*;
use raddle_wire::{Auth, Call, Exception, Protocol, Reply, Service, dispatch, required};

use super::{Answer, Clients};
use crate::access::Caller;
use crate::engine::Inbox;
use crate::reports::TIME_FORMAT;
use crate::requests;

impl Service for Clients {
    type Caller = Caller;
    const PROTOCOLS: &[Protocol] = &[Protocol::Client, Protocol::Operator];

    fn auth(&self) -> Auth<Self> {
        Auth::UserName(|_, user, proxy| Caller::new(user, proxy))
    }

    async fn call(&self, caller: &Caller, call: Call) -> Answer<Reply> {
        caller.check_proxy(&self.0).await?;
        // Distributed shell always asks for profiles, and carries on after this class only.
        if matches!(call.method(), "getResourceProfiles" | "getResourceProfile") {
            return Err(Exception::FeatureNotEnabled
                .with("raddle does not support resource profiles; ask for memory and vcores"));
        }
        dispatch!(self, caller, call, {
            GetNewApplicationRequest => new_application,
            SubmitApplicationRequest => submit,
            KillApplicationRequest => kill,
            FailApplicationAttemptRequest => fail_attempt,
            UpdateApplicationPriorityRequest => set_priority,
            UpdateApplicationTimeoutsRequest => set_lifetime,
            SignalContainerRequest => signal,

            GetApplicationReportRequest => application,
            GetApplicationsRequest => applications,
            GetApplicationAttemptReportRequest => attempt,
            GetApplicationAttemptsRequest => attempts,
            GetContainerReportRequest => container,
            GetContainersRequest => containers,
            GetClusterMetricsRequest => cluster_metrics,
            GetClusterNodesRequest => nodes,
            GetQueueInfoRequest => queue,
            GetQueueUserAclsInfoRequest => queue_acls,
            GetAllResourceTypeInfoRequest => resource_types,
            GetClusterNodeLabelsRequest => labels,
            GetNodesToLabelsRequest => nodes_to_labels,
            GetLabelsToNodesRequest => labels_to_nodes,

            ListNodesRequest => list_nodes,
            ExplainRequest => explain,
            OverrideHostRequest => override_host,
        })
    }
}

impl Clients {
    async fn new_application(
        &self,
        _: &Caller,
        _: GetNewApplicationRequest,
    ) -> Answer<GetNewApplicationResponse> {
        self.0
            .engine
            .ask(Inbox::Clients, |core, now| GetNewApplicationResponse {
                application_id: Some(core.on_new_app_id().into()),
                maximum_capability: Some(core.max_container(now).into()),
            })
            .await
    }

    async fn submit(
        &self,
        caller: &Caller,
        request: SubmitApplicationRequest,
    ) -> Answer<SubmitApplicationResponse> {
        let context = request.application_submission_context.unwrap_or_default();
        let submission = requests::submission(context, &caller.user, &self.0.settings)?;
        self.0.engine.try_ask(Inbox::Clients, |core, now| core.on_submit(submission, now)).await?;
        Ok(SubmitApplicationResponse {})
    }

    async fn kill(
        &self,
        caller: &Caller,
        request: KillApplicationRequest,
    ) -> Answer<KillApplicationResponse> {
        let id: AppId = required(request.application_id)?;
        let mut why = format!("Application {id} was killed by user {}", caller.user);
        if !request.diagnostics().trim().is_empty() {
            why += &format!(
                " with diagnostic message: {}",
                requests::clipped(request.diagnostics().trim())
            );
        }
        self.0.engine.try_ask(Inbox::Clients, move |core, now| core.on_kill(id, why, now)).await?;
        Ok(KillApplicationResponse { is_kill_completed: Some(true) })
    }

    async fn fail_attempt(
        &self,
        _: &Caller,
        request: FailApplicationAttemptRequest,
    ) -> Answer<FailApplicationAttemptResponse> {
        let id = required(request.application_attempt_id)?;
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, now| core.on_fail_attempt(id, now))
            .await?;
        Ok(FailApplicationAttemptResponse {})
    }

    async fn set_priority(
        &self,
        _: &Caller,
        request: UpdateApplicationPriorityRequest,
    ) -> Answer<UpdateApplicationPriorityResponse> {
        let (id, wanted) =
            (request.application_id.try_into()?, request.application_priority.priority());
        let priority = self
            .0
            .engine
            .try_ask(Inbox::Clients, move |core, _| core.on_set_priority(id, wanted))
            .await?;
        Ok(UpdateApplicationPriorityResponse { application_priority: Some(priority.into()) })
    }

    async fn set_lifetime(
        &self,
        _: &Caller,
        request: UpdateApplicationTimeoutsRequest,
    ) -> Answer<UpdateApplicationTimeoutsResponse> {
        let UpdateApplicationTimeoutsRequest { application_id, application_timeouts } = request;
        let (id, expiry) = (
            application_id.try_into()?,
            application_timeouts.last().map_or("", |t| t.expire_time()),
        );
        let expiry = Timestamp::strptime(TIME_FORMAT, expiry).map_err(|_| {
            let expiry = requests::clipped(expiry);
            Exception::Yarn
                .with(format!("{expiry:?} is not an expiry time like 2030-01-31T12:00:00.000+0000"))
        })?;
        let deadline = Time(expiry.as_millisecond() - self.0.engine.clock.skew());
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, now| core.on_set_deadline(id, deadline, now))
            .await?;
        Ok(UpdateApplicationTimeoutsResponse { application_timeouts })
    }

    async fn signal(
        &self,
        _: &Caller,
        request: SignalContainerRequest,
    ) -> Answer<SignalContainerResponse> {
        let (id, signal) = (request.container_id.try_into()?, requests::signal(request.command()));
        self.0.engine.try_ask(Inbox::Clients, move |core, _| core.on_signal(id, signal)).await?;
        Ok(SignalContainerResponse {})
    }
}
