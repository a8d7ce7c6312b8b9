//! What a route may ask for: the active ResourceManager, and who is looking.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use raddle_auth::{Action, Need, Proof};
use raddle_server::{Active, Actor, Denial};
use raddle_types::Identity;
use raddle_view::Clearance;

use crate::error::{Answer, Error};
use crate::listen::Link;
use crate::login::NAME;
use crate::{Web, standby};

/// On a standby, the request is sent on to the active ResourceManager instead.
pub struct Rm(pub Active);

impl FromRequestParts<Web> for Rm {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self, Response> {
        match web.handle.active() {
            Some(active) => Ok(Self(active)),
            None => Err(standby::redirect(web, &parts.uri).await),
        }
    }
}

/// Who sends a request, for routes that no ACL applies to.
pub struct Caller {
    pub identity: Identity,
    pub login: Arc<raddle_auth::Caller>,
    pub peer: IpAddr,
}

impl FromRequestParts<Web> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self, Response> {
        Rm::from_request_parts(parts, web).await?;
        let (login, Link { peer, .. }) = named_login(parts, web).map_err(Error::into_response)?;
        // Hadoop's `RMWebAppUtil` drops the proxy user here, so `~name` in an ACL admits no one.
        Ok(Self { identity: Identity::named(&login.identity.user), login, peer })
    }
}

fn named_login(parts: &Parts, web: &Web) -> Answer<(Arc<raddle_auth::Caller>, Link)> {
    let login = parts.extensions.get::<Arc<raddle_auth::Caller>>().cloned();
    let (login, &link) = login
        .zip(parts.extensions.get())
        .ok_or_else(|| Error::new(StatusCode::INTERNAL_SERVER_ERROR, "the request has no login"))?;
    if login.proof == Proof::Anonymous && web.site.settings.web.anonymous_user.is_none() {
        let fix = match web.handle.guard.authority.has_logins() {
            true => "a name counts only with a Kerberos login, which this address does not ask for"
                .into(),
            false => format!("add ?{NAME}=YOUR_NAME"),
        };
        let message = format!("this cluster serves only named users; {fix}");
        return Err(Error::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok((login, link))
}

/// A caller who is in `yarn.admin.acl`. A standby knows that too.
pub struct Admin {
    identity: Identity,
    peer: IpAddr,
}

impl Admin {
    pub fn actor(&self) -> Actor<'_> {
        Actor { who: &self.identity, peer: self.peer }
    }
}

impl FromRequestParts<Web> for Admin {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self, Response> {
        let (login, link) = named_login(parts, web).map_err(Error::into_response)?;
        let name = format!("{} {}", parts.method, parts.uri.path());
        let verdict =
            web.handle.guard.authorize(&login, link, Action::Web(Need::Admin, &name)).await;
        verdict.map_err(|error| refusal(error.into()))?;
        Ok(Self { identity: Identity::named(&login.identity.user), peer: link.peer })
    }
}

/// A caller with their rights, which may depend on their groups.
#[derive(Clone)]
pub struct Viewer {
    pub identity: Identity,
    pub clearance: Clearance,
    peer: IpAddr,
}

impl Viewer {
    pub fn actor(&self) -> Actor<'_> {
        Actor { who: &self.identity, peer: self.peer }
    }
}

impl FromRequestParts<Web> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self, Response> {
        let Rm(rm) = Rm::from_request_parts(parts, web).await?;
        let Caller { identity, peer, .. } = Caller::from_request_parts(parts, web).await?;
        let (identity, clearance) = rm.viewer(&identity).await.map_err(refusal)?;
        Ok(Self { identity, clearance, peer })
    }
}

fn refusal(denial: Denial) -> Response {
    Error::from(denial).into_response()
}
