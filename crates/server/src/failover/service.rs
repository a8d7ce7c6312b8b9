//! The admin port of a ResourceManager that may be a standby.

use std::sync::Arc;

use raddle_types::Identity;
use raddle_wire::proto::failover::*;
use raddle_wire::{Auth, Call, Exception, Protocol, RemoteError, Reply, Service, dispatch};

use super::Elector;
use crate::reports::audit::{Event, UNAUTHORIZED};
use crate::rm::access::{Caller, admits};
use crate::rm::group_rules::Purpose;
use crate::services::Admins;

type Answer<T> = Result<T, RemoteError>;

pub struct AdminPort(pub Arc<Elector>);

impl Service for AdminPort {
    type Caller = Caller;
    const PROTOCOLS: &[Protocol] = &[Protocol::Admin, Protocol::Failover];

    fn auth(&self) -> Auth<Self> {
        Auth::UserName(|_, user, proxy| Caller::new(user, proxy))
    }

    async fn call(&self, caller: &Caller, call: Call) -> Answer<Reply> {
        if !call.is_of(Protocol::Failover) {
            return self.pass_on(caller, call).await;
        }
        crate::rm::access::check_owner(&call)?;
        let caller = caller.identify(&self.0.settings, call.peer()).await?;
        if !self.is_admin(caller).await? {
            let (names, failure) = ((call.method(), "AdminService"), Some((UNAUTHORIZED, "")));
            let event = Event::new(&caller.user, Some(call.peer()), names, failure);
            event.log(&self.0.settings);
            let refusal = format!("{} is not in yarn.admin.acl", caller.user);
            return Err(Exception::AccessControl.with(refusal));
        }
        dispatch!(self, caller, call, {
            GetServiceStatusRequest => status,
            MonitorHealthRequest => health,
            TransitionToActiveRequest => to_active,
            TransitionToStandbyRequest => to_standby,
        })
    }
}

impl AdminPort {
    async fn pass_on(&self, caller: &Caller, call: Call) -> Answer<Reply> {
        let standby = || Exception::Standby.with(format!("{} is a standby", self.0.id()));
        let admins = Admins(self.0.rm().ok_or_else(standby)?);
        let answer = admins.call(caller, call).await;
        if admins.0.lease.holds() { answer } else { Err(standby()) }
    }

    /// Only a core hears of `-refreshAdminAcls`. A standby goes by the ACL that it started with.
    async fn is_admin(&self, who: &Identity) -> Answer<bool> {
        if let Some(rm) = self.0.rm() {
            let who = rm.with_groups(who, Purpose::Administer).await?;
            if let Ok(is_admin) = rm.engine.read(move |view| view.is_admin(&who)).await {
                return Ok(is_admin);
            }
        }
        admits(&self.0.settings, &self.0.settings.core.admins, who).await
    }

    async fn status(
        &self,
        _: &Identity,
        _: GetServiceStatusRequest,
    ) -> Answer<GetServiceStatusResponse> {
        let state = self.0.rm().map_or(HaServiceState::Standby, |_| HaServiceState::Active);
        let trouble = self.0.election.borrow().trouble.clone();
        Ok(GetServiceStatusResponse {
            state: state.into(),
            ready_to_become_active: Some(trouble.is_none()),
            not_ready_reason: trouble,
        })
    }

    /// A standby is healthy if it could take over.
    async fn health(&self, _: &Identity, _: MonitorHealthRequest) -> Answer<MonitorHealthResponse> {
        let mut trouble = self.0.election.borrow().trouble.clone();
        if trouble.is_none() && self.0.rm().is_none() {
            trouble = self.0.read_files().await.err();
        }
        match trouble {
            Some(trouble) => Err(Exception::HealthCheckFailed.with(trouble)),
            None => Ok(MonitorHealthResponse {}),
        }
    }

    async fn to_active(
        &self,
        caller: &Identity,
        request: TransitionToActiveRequest,
    ) -> Answer<TransitionToActiveResponse> {
        self.permit(&request.req_info)?;
        tracing::info!("{} asks {} to become active", caller.user, self.0.id());
        self.0.step_up().await.map_err(|why| Exception::TransitionFailed.with(why))?;
        Ok(TransitionToActiveResponse {})
    }

    async fn to_standby(
        &self,
        caller: &Identity,
        request: TransitionToStandbyRequest,
    ) -> Answer<TransitionToStandbyResponse> {
        self.permit(&request.req_info)?;
        tracing::info!("{} asks {} to become a standby", caller.user, self.0.id());
        self.0.step_down().await;
        Ok(TransitionToStandbyResponse {})
    }

    fn permit(&self, request: &HaStateChangeRequestInfo) -> Answer<()> {
        let refusal = match request.req_source() {
            _ if self.0.settings.failover.is_none() => {
                "high availability is off, so no other ResourceManager could take over"
            }
            HaRequestSource::RequestByUser if self.0.is_automatic() => {
                "failover is automatic in this cluster; to change roles all the same, add --forcemanual"
            }
            HaRequestSource::RequestByZkfc => {
                "raddle holds its own election and takes no orders from a failover controller"
            }
            _ => return Ok(()),
        };
        Err(Exception::AccessControl.with(refusal))
    }
}
