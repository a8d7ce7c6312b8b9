//! raddle's own calls.

use std::time::Duration;

use raddle_core::{Core, Refusal, View};
use raddle_health::Override;
use raddle_types::{Access, AppId, Identity, Time};
use raddle_view::{Detail, HostDrain, Order};
use raddle_wire::Exception;
use raddle_wire::proto::operator::*;
use serde::Serialize;

use super::active::Active;
use super::{Answer, Clients};
use crate::engine::Inbox;
use crate::preview::InForce;
use crate::reports::api::{self, Why};
use crate::reports::log_locations::LogLocations;
use crate::reports::usage::{Usage, UsageQuery};

/// How many running containers `raddle logs` is told of. It bounds the core's time on one call.
const MAX_RUNNING: usize = 5000;
pub(super) const LONGEST_REASON: usize = 500;

pub(super) fn why_app(
    view: View<'_>,
    id: AppId,
    viewer: &Identity,
) -> Result<api::Application, Refusal> {
    view.require(viewer, Access::View, id)?;
    Ok(api::application(&view.app_explained(id)?, view.attempts(id)?))
}

fn json(value: impl Serialize) -> Answer<JsonResponse> {
    let json =
        serde_json::to_string(&value).map_err(|error| Exception::Yarn.with(error.to_string()))?;
    Ok(JsonResponse { json: Some(json) })
}

impl Clients {
    pub(super) async fn list_nodes(
        &self,
        _: &Identity,
        _: ListNodesRequest,
    ) -> Answer<JsonResponse> {
        let (rows, now) = (self.0.engine.nodes().await?, self.0.engine.clock.now());
        self.0.engine.offload(move || json(api::nodes(&rows, now))).await
    }

    pub(super) async fn list_queues(
        &self,
        _: &Identity,
        _: ListQueuesRequest,
    ) -> Answer<JsonResponse> {
        json(api::queues(&*self.0.engine.queues().await?, self.0.extras()))
    }

    pub(super) async fn explain(
        &self,
        caller: &Identity,
        request: ExplainRequest,
    ) -> Answer<JsonResponse> {
        let why = self.read(caller, move |view, viewer| match request.subject().parse() {
            Ok(app) => why_app(view, app, viewer).map(Why::Application),
            Err(_) => Ok(Why::Host(api::host(&view.host(request.subject(), viewer)?, view.now))),
        });
        json(why.await?)
    }

    pub(super) async fn list_containers(
        &self,
        caller: &Identity,
        request: ListContainersRequest,
    ) -> Answer<JsonResponse> {
        let id = request.application().parse::<AppId>();
        let id = id.map_err(|error| Exception::Yarn.with(error.to_string()))?;
        let locations = self.read(caller, move |view, viewer| {
            view.require(viewer, Access::View, id)?;
            let history = view.container_history(id, MAX_RUNNING)?;
            Ok(LogLocations::new(&view.app(id, Detail::Brief)?, history, view.log_locations(id)?))
        });
        json(locations.await?)
    }

    pub(super) async fn usage(
        &self,
        caller: &Identity,
        request: GetUsageRequest,
    ) -> Answer<JsonResponse> {
        let rm = Active(self.0.clone());
        let query = UsageQuery::parse(request.since(), request.until(), request.by(), rm.now());
        let query = query.map_err(|why| Exception::Yarn.with(why))?;
        let rows = async { rm.usage(query, &rm.viewer(caller).await?.1).await };
        let rows = rows.await.map_err(|denial| Exception::Yarn.with(denial.message))?;
        rm.offload(move || json(Usage::new(&rows))).await
    }

    pub(super) async fn settings(
        &self,
        caller: &Identity,
        _: GetSettingsRequest,
    ) -> Answer<JsonResponse> {
        if self.0.settings.security.hides_metrics() {
            self.require_admin(caller, "getSettings").await?;
        }
        let in_force =
            self.0.engine.call(Inbox::Clients, |core, now| InForce::of(core, now)).await?;
        let configuration = self.0.refreshed().configuration.clone();
        self.0.engine.offload(move || json(in_force.value.with_keys(&configuration))).await
    }

    async fn require_admin(&self, caller: &Identity, method: &str) -> Answer<()> {
        if self.0.guard.authority.is_admin(caller).await? {
            return Ok(());
        }
        Err(Exception::Yarn.with(format!(
            "only admins may call {method}, and {} is not in yarn.admin.acl",
            caller.user
        )))
    }

    /// Answers as `explain` does.
    pub(super) async fn override_host(
        &self,
        caller: &Identity,
        request: OverrideHostRequest,
    ) -> Answer<JsonResponse> {
        self.require_admin(caller, "overrideHost").await?;
        let (action, admin) = (check(&request)?, caller.clone());
        let order = move |core: &mut Core, now| {
            apply(core, &request, &admin, now)?;
            Ok(api::host(&core.view(now).host(request.host(), &admin)?, now))
        };
        let host = self.0.engine.call(Inbox::Clients, order).await?.committed()?;
        tracing::info!(
            "{} overrode host {}: {}",
            caller.user,
            host.host,
            action.as_str_name().to_lowercase()
        );
        json(Why::Host(host))
    }
}

fn check(request: &OverrideHostRequest) -> Answer<HostOverride> {
    use HostOverride::{Drain, Quarantine, Trust};
    let action = request.action.map_or(Ok(HostOverride::Clear), HostOverride::try_from);
    let has_order = request.reason.is_some() || request.expires_in_ms.is_some();
    let fault: String = match action {
        Err(_) => "this ResourceManager does not know that action; upgrade it".into(),
        Ok(action) if request.deadline_in_ms.is_some() && action != Drain => {
            "only a drain has a deadline".into()
        }
        Ok(action) if has_order && ![Drain, Quarantine, Trust].contains(&action) => {
            "only drain, quarantine and trust take a reason or expire".into()
        }
        Ok(_) if request.reason().len() > LONGEST_REASON => {
            format!("the reason is longer than {LONGEST_REASON} bytes; shorten it")
        }
        Ok(_) if request.expires_in_ms.is_some_and(|ms| ms <= request.deadline_in_ms()) => {
            "it would expire at once, or by its deadline; let it last longer".into()
        }
        Ok(action) => return Ok(action),
    };
    Err(Exception::Yarn.with(fault))
}

fn apply(
    core: &mut Core,
    request: &OverrideHostRequest,
    admin: &Identity,
    now: Time,
) -> Result<(), Refusal> {
    let (host, from_now) = (request.host(), |ms| now + Duration::from_millis(ms));
    let (expires, deadline) =
        (request.expires_in_ms.map(from_now), request.deadline_in_ms.map(from_now));
    let order = Order {
        by: admin.user.clone(),
        reason: request.reason().trim().into(),
        since: now,
        expires,
    };
    match request.action() {
        HostOverride::Clear => core.on_override(host, None),
        HostOverride::Trust => core.on_override(host, Some((Override::Trust, order))),
        HostOverride::Quarantine => core.on_override(host, Some((Override::Quarantine, order))),
        HostOverride::Probe => core.on_probe_request(host),
        HostOverride::Drain => core.on_drain(host, Some(HostDrain { order, deadline }), now),
        HostOverride::Resume => core.on_drain(host, None, now),
    }
}
