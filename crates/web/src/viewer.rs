//! What a route may ask for: the active ResourceManager, and who is looking.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use raddle_config::DoAs;
use raddle_server::{Active, Actor, Denial};
use raddle_types::Identity;
use raddle_view::Clearance;
use raddle_wire::http_login;

use crate::error::Error;
use crate::listen::Link;
use crate::params::Params;
use crate::{Web, standby};

const NAME: &str = "user.name";
const COOKIE: &str = "raddle-user";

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

/// Who sends a request, for routes that no ACL applies to. As with Hadoop's simple authentication,
/// and on the RPC ports, the name is only a claim.
pub struct Caller {
    pub identity: Identity,
    peer: IpAddr,
}

impl FromRequestParts<Web> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self, Response> {
        let Rm(rm) = Rm::from_request_parts(parts, web).await?;
        let Some(&Link { peer, is_stranger }) = parts.extensions.get() else {
            return Err(StatusCode::INTERNAL_SERVER_ERROR.into_response());
        };
        let (settings, params) = (&web.site.settings.web, Params::of(&parts.uri));
        let named = claimed(&parts.uri).or_else(|| remembered(&parts.headers));
        // As in Hadoop, a caller with no name acts for nobody else.
        let do_as = params.get_ignoring_case("doAs").filter(|&other| match settings.do_as {
            DoAs::Ignored => false,
            DoAs::Honoured => named.is_some(),
            DoAs::HonouredForOthers => named.as_ref().is_some_and(|name| name != other),
        });
        let owner = || web.site.owner.clone().filter(|_| !is_stranger);
        let Some(name) = named.or_else(owner).or_else(|| settings.anonymous_user.clone()) else {
            let message = format!("this cluster serves only named users; add ?{NAME}=YOUR_NAME");
            return Err(Error::new(StatusCode::UNAUTHORIZED, message).into_response());
        };
        let identity = rm.identify(&name, do_as, peer).await.map_err(refusal)?;
        Ok(Self { identity, peer })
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
        let Caller { identity, peer } = Caller::from_request_parts(parts, web).await?;
        let (identity, clearance) = rm.viewer(&identity).await.map_err(refusal)?;
        Ok(Self { identity, clearance, peer })
    }
}

fn refusal(denial: Denial) -> Response {
    Error::from(denial).into_response()
}

fn claimed(uri: &Uri) -> Option<String> {
    Params::of(uri).get(NAME).map(str::to_owned)
}

fn remembered(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';'));
    let mut pairs = cookies.flat_map(|cookie| form_urlencoded::parse(cookie.trim().as_bytes()));
    let own = pairs.find(|(name, _)| name == COOKIE).map(|(_, user)| user.into_owned());
    let mut lines = headers.get_all(header::COOKIE).into_iter();
    own.or_else(|| lines.find_map(|line| http_login::user_in(line.as_bytes())))
}

/// Keeps a name given in the address for the links that are followed from there.
pub fn cookie_for(uri: &Uri) -> Option<HeaderValue> {
    let name: String = form_urlencoded::byte_serialize(claimed(uri)?.as_bytes()).collect();
    format!("{COOKIE}={name}; Path=/; HttpOnly; SameSite=Lax").try_into().ok()
}

/// The answer to `OPTIONS`, with which Hadoop's own client logs in before each request.
pub fn log_in(uri: &Uri) -> Response {
    let cookie = claimed(uri).map(|name| [(header::SET_COOKIE, http_login::cookie_for(&name))]);
    (cookie, ()).into_response()
}
