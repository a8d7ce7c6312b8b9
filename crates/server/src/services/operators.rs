//! raddle's own calls.

use raddle_core::health::Override;
use raddle_core::{Core, Identity};
use raddle_types::AppId;
use raddle_wire::Exception;
use raddle_wire::proto::operator::*;
use serde::Serialize;

use super::{Answer, Clients};
use crate::access::not_an_admin;
use crate::api::{self, Why};
use crate::engine::Inbox;
use crate::reports::Reporter;
use crate::whereabouts::Whereabouts;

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
        let rows = self.0.nodes().await?;
        self.0.offload(move || json(api::nodes(&rows))).await
    }

    pub(super) async fn list_queues(
        &self,
        _: &Identity,
        _: ListQueuesRequest,
    ) -> Answer<JsonResponse> {
        json(api::queues(&*self.0.queues().await?, self.0.extras()))
    }

    pub(super) async fn explain(
        &self,
        caller: &Identity,
        request: ExplainRequest,
    ) -> Answer<JsonResponse> {
        let why = self.read(caller, move |Reporter { core, now, viewer, .. }| {
            match request.subject().parse() {
                Ok(app) => api::application(core, app, viewer, now).map(Why::Application),
                Err(_) => api::host(core, request.subject(), viewer, now).map(Why::Host),
            }
        });
        json(why.await?)
    }

    pub(super) async fn list_containers(
        &self,
        caller: &Identity,
        request: ListContainersRequest,
    ) -> Answer<JsonResponse> {
        let (id, viewer) = (request.application().parse::<AppId>(), caller.clone());
        let id = id.map_err(|error| Exception::Yarn.with(error.to_string()))?;
        let find = move |core: &mut Core, now| Whereabouts::of(core, id, &viewer, now);
        json(self.0.engine.try_ask(Inbox::Clients, find).await?)
    }

    /// Answers as `explain` does.
    pub(super) async fn override_host(
        &self,
        caller: &Identity,
        request: OverrideHostRequest,
    ) -> Answer<JsonResponse> {
        if !self.0.is_admin(caller).await? {
            return Err(not_an_admin(caller, "overrideHost"));
        }
        let (host, action, admin) = (request.host().to_owned(), request.action(), caller.clone());
        let standing = match action {
            HostOverride::Clear => None,
            HostOverride::Trust => Some(Override::Trust),
            HostOverride::Quarantine => Some(Override::Quarantine),
        };
        let host = self
            .0
            .engine
            .commit(move |core, now| {
                core.on_override(&host, standing)?;
                api::host(core, &host, &admin, now)
            })
            .await?;
        tracing::info!(
            "{} overrode host {}: {}",
            caller.user,
            host.host,
            action.as_str_name().to_lowercase()
        );
        json(Why::Host(host))
    }
}
