//! An application's state, queue, priority and lifetime: each can be read and set.

use axum::extract::Path;
use axum::http::StatusCode;
use raddle_server::api;
use raddle_view::Detail;
use raddle_wire::proto::{
    ApplicationTimeoutType, ApplicationUpdateTimeoutMap, KillApplicationRequest,
    MoveApplicationAcrossQueuesRequest, UpdateApplicationPriorityRequest,
    UpdateApplicationTimeoutsRequest,
};
use serde::Serialize;

use super::Named;
use super::app_info::{write_lifetime, write_timeouts};
use crate::body::Sent;
use crate::error::{Answer, Error};
use crate::json::reply;
use crate::viewer::{Caller, Rm, Viewer};

fn field(key: &'static str, value: impl Serialize) -> Answer {
    Ok(reply(|out| {
        out.put(key, value);
    }))
}

pub async fn state(Rm(rm): Rm, _: Caller, app: Named) -> Answer {
    field("state", api::app_state(app.row(&rm).await?.state))
}

/// A kill is done by the time it is answered, so there is never Hadoop's 202.
pub async fn set_state(Rm(rm): Rm, viewer: Viewer, app: Named, Sent(mut body): Sent) -> Answer {
    let (wanted, diagnostics): (String, _) =
        (body.required("state")?, body.optional("diagnostics")?);
    body.finish()?;
    if wanted != api::app_state(app.row(&rm).await?.state) {
        if wanted != "KILLED" {
            let message = "Only 'KILLED' is allowed as a target state.";
            return Err(Error::hadoop(StatusCode::BAD_REQUEST, message));
        }
        let request = KillApplicationRequest { application_id: Some(app.0.into()), diagnostics };
        rm.change(viewer.actor(), request).await?;
    }
    // It may have been forgotten as it ended.
    field(
        "state",
        rm.app(app.0, Detail::Brief).await.map_or(&wanted[..], |app| api::app_state(app.state)),
    )
}

pub async fn queue(Rm(rm): Rm, _: Caller, app: Named) -> Answer {
    field("queue", app.row(&rm).await?.queue)
}

pub async fn set_queue(Rm(rm): Rm, viewer: Viewer, app: Named, Sent(mut body): Sent) -> Answer {
    let target_queue = body.required("queue")?;
    body.finish()?;
    if target_queue != app.row(&rm).await?.queue {
        let request =
            MoveApplicationAcrossQueuesRequest { application_id: app.0.into(), target_queue };
        rm.change(viewer.actor(), request).await?;
    }
    field("queue", app.row(&rm).await?.queue)
}

pub async fn priority(Rm(rm): Rm, _: Caller, app: Named) -> Answer {
    field("priority", app.row(&rm).await?.priority)
}

pub async fn set_priority(Rm(rm): Rm, viewer: Viewer, app: Named, Sent(mut body): Sent) -> Answer {
    let wanted: i32 = body.required("priority")?;
    body.finish()?;
    let request = UpdateApplicationPriorityRequest {
        application_id: app.0.into(),
        application_priority: wanted.into(),
    };
    rm.change(viewer.actor(), request).await.map_err(|denial| app.missing(denial))?;
    field("priority", app.row(&rm).await?.priority)
}

pub async fn timeouts(Rm(rm): Rm, _: Caller, app: Named) -> Answer {
    let app = app.row(&rm).await?;
    Ok(reply(|out| write_timeouts(out, &app, rm.now())))
}

fn require_lifetime(kind: &str) -> Answer<()> {
    match kind.eq_ignore_ascii_case("LIFETIME") {
        true => Ok(()),
        false => Err(Error::invalid_choice("timeout type", kind, &["LIFETIME"])),
    }
}

pub async fn timeout(
    Rm(rm): Rm,
    _: Caller,
    app: Named,
    Path((_, kind)): Path<(String, String)>,
) -> Answer {
    require_lifetime(&kind)?;
    lifetime(Rm(rm), app).await
}

async fn lifetime(Rm(rm): Rm, app: Named) -> Answer {
    let app = app.row(&rm).await?;
    Ok(reply(|out| {
        out.object("timeout", |out| write_lifetime(out, &app, rm.now()));
    }))
}

pub async fn set_timeout(Rm(rm): Rm, viewer: Viewer, app: Named, Sent(mut body): Sent) -> Answer {
    let mut timeout = body.object("timeout")?;
    require_lifetime(&timeout.required::<String>("type")?)?;
    let lifetime_ends = ApplicationUpdateTimeoutMap {
        application_timeout_type: Some(ApplicationTimeoutType::AppTimeoutLifetime.into()),
        expire_time: Some(timeout.required("expiryTime")?),
    };
    // A client may send back what it read.
    timeout.optional::<i64>("remainingTimeInSeconds")?;
    timeout.finish().and(body.finish())?;
    let request = UpdateApplicationTimeoutsRequest {
        application_id: app.0.into(),
        application_timeouts: vec![lifetime_ends],
    };
    rm.change(viewer.actor(), request).await.map_err(|denial| app.missing(denial))?;
    lifetime(Rm(rm), app).await
}
