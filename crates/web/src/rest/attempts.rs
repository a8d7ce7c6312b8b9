//! An application's attempts, and the containers that it holds.

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use raddle_core::{Access, Core, Grant, Identity};
use raddle_server::links::{self, Links};
use raddle_server::reports::{self, Reporter, attempt_state};
use raddle_server::snapshot::AttemptRow;
use raddle_server::{Active, Denial, DenialKind, app_for};
use raddle_types::{AttemptId, ContainerId, Time};

use super::{Named, Sizes, segment};
use crate::Web;
use crate::error::{Answer, Error};
use crate::json::{Object, mapped_reply, reply};
use crate::viewer::{Rm, Viewer};

fn state_name(attempt: &AttemptRow) -> &'static str {
    attempt_state(attempt.state).as_str_name().trim_start_matches("APP_ATTEMPT_")
}

pub async fn list(Rm(rm): Rm, Viewer { identity, .. }: Viewer, named: Named) -> Answer {
    let id = named.0;
    let read = rm.read(move |core, _| {
        let app = core.app(id)?;
        let attempts: Vec<_> = app.attempts.iter().map(|each| core.attempt_row(each)).collect();
        let (user, may_view) =
            (app.submission.owner.user.clone(), core.may(&identity, Access::View, app));
        Ok::<_, Denial>((attempts, user, may_view, core.shunned_by(app)))
    });
    let (attempts, user, may_view, shunned) =
        read.await?.map_err(|denial| named.missing(denial))?;
    let [barred, failed_on] = shunned.map(|names| Vec::from_iter(names).join(", "));
    let log_server = rm.settings().web.log_server.as_ref();
    let write = |out: &mut Object<'_>, attempt: &AttemptRow| {
        let master = attempt.master.as_ref().filter(|_| may_view);
        let logs = master.map(|am| match log_server.filter(|_| attempt.state.is_over()) {
            Some(server) => format!("{server}/{}/{1}/{1}/{user}", am.node, am.container),
            None => links::master_logs(am, &user),
        });
        let is_current = master.is_some() && !attempt.state.is_over();
        out.put("id", attempt.id.number)
            .put("startTime", attempt.started.0)
            .put("finishedTime", attempt.ended.unwrap_or_default().0)
            .put("containerId", master.map(|am| am.container.to_string()).unwrap_or_default())
            .put(
                "nodeHttpAddress",
                master.map(|am| reports::http_address(&am.node, am.http_port)).unwrap_or_default(),
            )
            .put("nodeId", master.map(|am| am.node.to_string()).unwrap_or_default())
            .put("logsLink", logs.unwrap_or_default())
            .put("blacklistedNodes", if is_current { &barred } else { "" })
            .maybe("nodesBlacklistedBySystem", master.map(|_| &failed_on))
            .put("appAttemptId", attempt.id.to_string())
            // What Gson makes of a container that exposes no ports.
            .put("exportPorts", master.map_or("", |_| "null"))
            .put("appAttemptState", state_name(attempt));
    };
    Ok(reply(|out| {
        out.object("appAttempts", |out| {
            out.list("appAttempt", &attempts, write);
        });
    }))
}

/// The attempt that the path names, after its application.
pub struct NamedAttempt(AttemptId);

impl FromRequestParts<Web> for NamedAttempt {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Answer<Self> {
        let Named(app) = Named::from_request_parts(parts, web).await?;
        let text = segment(parts, web, 1).await?;
        let number = text.rsplit('_').next().and_then(|number| number.parse().ok());
        let id = number.map(|number| app.attempt(number)).filter(|id| id.to_string() == text);
        id.map(Self)
            .ok_or_else(|| Error::bad(format!("{text:?} is not the id of an attempt of {app}")))
    }
}

pub async fn one(Rm(rm): Rm, viewer: Viewer, NamedAttempt(id): NamedAttempt) -> Answer {
    let (identity, active) = (viewer.identity, rm.clone());
    let read = rm.read(move |core, now| {
        app_for(core, &identity, Access::View, id.app)?;
        let (app, attempt) = core.attempt(id)?;
        let reporter = Reporter { core, now, viewer: &identity, settings: active.settings() };
        Ok::<_, Denial>((reporter.attempt(app, attempt), core.attempt_row(attempt)))
    });
    let (report, row) = read.await??;
    // Dashboards make links of these.
    let link = |url: &str| match crate::proxy::web_address(url) {
        None if url != links::NONE => Links::new(rm.settings()).proxied(id.app).unwrap_or_default(),
        _ => url.to_owned(),
    };
    Ok(mapped_reply(|out| {
        out.put("appAttemptId", id.to_string())
            .put("host", report.host())
            .put("rpcPort", report.rpc_port())
            .put("trackingUrl", link(report.tracking_url()))
            .put("originalTrackingUrl", link(report.original_tracking_url()))
            .put("diagnosticsInfo", report.diagnostics())
            .put("appAttemptState", state_name(&row))
            .maybe("amContainerId", row.master.as_ref().map(|am| am.container.to_string()))
            .put("startedTime", report.start_time())
            .put("finishedTime", report.finish_time());
    }))
}

/// The owner's name, and the containers that pass the test.
fn held(
    core: &Core,
    viewer: &Identity,
    id: AttemptId,
    only: Option<ContainerId>,
) -> Result<(String, Vec<Grant>), Denial> {
    let app = app_for(core, viewer, Access::View, id.app)?;
    core.attempt(id)?;
    let grants = match only {
        Some(only) if only.app() == id.app => vec![core.container(only)?],
        Some(other) => {
            return Err(DenialKind::Invalid.because(format!("{other} is not of {}", id.app)));
        }
        None => app.containers().filter_map(|id| core.container(id).ok()).collect(),
    };
    Ok((app.submission.owner.user.to_string(), grants))
}

pub async fn containers(Rm(rm): Rm, viewer: Viewer, NamedAttempt(id): NamedAttempt) -> Answer {
    let (identity, active) = (viewer.identity, rm.clone());
    let (user, grants) = rm.read(move |core, _| held(core, &identity, id, None)).await??;
    let write = move || {
        mapped_reply(|out| {
            out.list("container", &grants, |out, grant| {
                write_container(out, &active, grant, &user)
            });
        })
    };
    Ok(rm.offload(write).await)
}

pub async fn container(
    Rm(rm): Rm,
    Viewer { identity, .. }: Viewer,
    NamedAttempt(id): NamedAttempt,
    Path((_, _, container)): Path<(String, String, String)>,
) -> Answer {
    let container = container.parse().map_err(|error| Error::bad(format!("{error}")))?;
    let (user, grants) =
        rm.read(move |core, _| held(core, &identity, id, Some(container))).await??;
    Ok(mapped_reply(|out| grants.iter().for_each(|grant| write_container(out, &rm, grant, &user))))
}

fn write_container(out: &mut Object<'_>, rm: &Active, grant: &Grant, user: &str) {
    let (report, now): (_, Time) = (reports::container(grant, user, &[]), rm.now());
    out.put("containerId", grant.id.to_string())
        .put("allocatedMB", grant.shape.size.memory_mb)
        .put("allocatedVCores", grant.shape.size.vcores)
        .put("assignedNodeId", grant.node.to_string())
        .put("priority", grant.shape.ask.priority)
        .put("startedTime", grant.created.0)
        .put("finishedTime", report.finish_time())
        .put("elapsedTime", (now - grant.created).as_millis())
        .put("logUrl", report.log_url())
        .put("containerExitStatus", report.container_exit_status())
        .put("containerState", report.container_state().as_str_name().trim_start_matches("C_"))
        .put("nodeHttpAddress", report.node_http_address())
        .put("nodeId", grant.node.to_string())
        .object("allocatedResources", |out| {
            out.list("entry", Sizes::of(rm).amounts(grant.shape.size), |out, (name, _, amount)| {
                out.put("key", name).put("value", amount);
            });
        })
        .put("exposedPorts", "");
}
