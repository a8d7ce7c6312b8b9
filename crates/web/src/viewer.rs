//! What a route may ask for: the active ResourceManager, and who is looking.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use raddle_core::Identity;
use raddle_server::snapshot::Clearance;
use raddle_server::{Active, Actor};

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

/// As with Hadoop's simple authentication, and on the RPC ports, the name is only a claim.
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
        let Some(&Link { peer, is_stranger }) = parts.extensions.get() else {
            return Err(StatusCode::INTERNAL_SERVER_ERROR.into_response());
        };
        let unnamed = || {
            web.site.owner.clone().filter(|_| !is_stranger).or(web
                .site
                .settings
                .web
                .anonymous_user
                .clone())
        };
        let Some(name) =
            claimed(&parts.uri).or_else(|| remembered(&parts.headers)).or_else(unnamed)
        else {
            let message = format!("this cluster serves only named users; add ?{NAME}=YOUR_NAME");
            return Err(Error::new(StatusCode::UNAUTHORIZED, message).into_response());
        };
        match rm.identify(&name).await {
            Ok((identity, clearance)) => Ok(Self { identity, clearance, peer }),
            Err(denial) => Err(Error::from(denial).into_response()),
        }
    }
}

fn claimed(uri: &Uri) -> Option<String> {
    Params::of(uri).get(NAME).map(str::to_owned)
}

fn remembered(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';'));
    let mut pairs = cookies.flat_map(|cookie| form_urlencoded::parse(cookie.trim().as_bytes()));
    pairs.find(|(name, _)| name == COOKIE).map(|(_, user)| user.into_owned())
}

/// Keeps a name given in the address for the links that are followed from there.
pub fn cookie_for(uri: &Uri) -> Option<HeaderValue> {
    let name: String = form_urlencoded::byte_serialize(claimed(uri)?.as_bytes()).collect();
    format!("{COOKIE}={name}; Path=/; HttpOnly; SameSite=Lax").try_into().ok()
}
