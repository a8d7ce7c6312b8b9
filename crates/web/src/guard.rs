//! What every request must pass, and what every reply is stamped with.
//!
//! Applications' own pages come through the proxy and so share this server's origin. No check of
//! origins could tell them from ours, so no browser may change anything here at all.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use raddle_auth::{Action, Need};
use raddle_config::Address;
use raddle_server::Denial;
use raddle_types::text;
use tokio::time::timeout;

use crate::error::{Answer, Error};
use crate::listen::Link;
use crate::login::{self, Login};
use crate::params::{Params, accepts};
use crate::{Site, Web, body, log_level, pages, rest};

/// In the `Via` header of all that the proxy sends.
pub const PROXY_MARK: &str = "1.1 raddle";
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'";

const DRAIN_PATIENCE: Duration = Duration::from_secs(1);

pub async fn guard(State(web): State<Web>, request: Request, next: Next) -> Response {
    let is_proxied = request.uri().path().starts_with("/proxy/");
    let is_api = ["/ws/", "/api/"].iter().any(|start| request.uri().path().starts_with(start));
    let page = (wants_page(request.headers()) && !is_api).then(|| request.uri().clone());
    let (mut request, body) = request.into_parts();
    let mut response = match admit(&web, &mut request, is_proxied).await {
        Ok(headers) if login::is_only_a_login(&request) => headers.into_response(),
        Ok(mut headers) => {
            let mut response = next.run(Request::from_parts(request, body)).await;
            if response.status().as_u16() >= 400 {
                headers.remove(header::SET_COOKIE);
            }
            response.headers_mut().extend(headers);
            response
        }
        Err(refusal) => {
            // A body left unread closes the connection, on which the client may send its ticket next.
            let _ = timeout(DRAIN_PATIENCE, body::read(body)).await;
            refusal
        }
    };
    if let Some((uri, error)) = page.zip(response.extensions_mut().remove::<Error>()) {
        pages::show_error(&mut response, &error, &uri);
    }
    let headers = response.headers_mut();
    if !is_proxied {
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::CACHE_CONTROL, "no-cache"),
        ] {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
    }
    response
}

/// Whether a person has gone to this address. Java's HTTP client accepts HTML too, but is no browser.
pub fn wants_page(headers: &HeaderMap) -> bool {
    is_from_browser(headers) && accepts(headers, "text/html")
}

/// Returns the headers that the login adds to the reply.
async fn admit(web: &Web, request: &mut Parts, is_proxied: bool) -> Result<HeaderMap, Response> {
    let link: Link =
        *request.extensions.get().ok_or(StatusCode::INTERNAL_SERVER_ERROR.into_response())?;
    check(&web.site, request, is_proxied).map_err(Error::into_response)?;
    let Login { caller, headers } = login::log_in(web, request, link).await?;
    let hides_metrics = web.site.settings.security.hides_metrics();
    let need = match changes(request) {
        true if request.uri.path().starts_with(rest::TOKEN_PATH) => Need::Ticket,
        true => Need::Change,
        false if hides_metrics && ["/conf", "/jmx", "/metrics"].contains(&request.uri.path()) => {
            Need::Admin
        }
        false => Need::Read,
    };
    // Without the query, which may hold a token.
    let name = format!("{} {}", request.method, request.uri.path());
    let verdict = web.handle.guard.authorize(&caller, link, Action::Web(need, &name)).await;
    verdict.map_err(|refusal| Error::from(Denial::from(refusal)).into_response())?;
    request.extensions.insert(Arc::new(caller));
    Ok(headers)
}

fn changes(request: &Parts) -> bool {
    // `yarn daemonlog` sets a level with GET.
    let sets_level =
        || request.uri.path() == log_level::PATH && Params::of(&request.uri).get("level").is_some();
    match request.method {
        Method::GET | Method::HEAD => sets_level(),
        Method::OPTIONS => false,
        _ => true,
    }
}

/// Keeps other sites' pages, and applications' own, from acting for a visitor.
fn check(site: &Site, request: &Parts, is_proxied: bool) -> Answer<()> {
    let headers = &request.headers;
    let value = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    // An AM could name this port as its own, and so be served as the ResourceManager's user.
    if value(header::VIA).is_some_and(|via| via.contains(PROXY_MARK)) {
        return Err(Error::forbidden("the application's tracking URL leads back to the proxy"));
    }
    let changes = changes(request);
    let host = value(header::HOST).unwrap_or_default();
    // Scripts may read under any name: DNS rebinding takes a browser.
    let is_strict = changes || site.bound.ip().is_loopback() || is_from_browser(headers);
    if is_strict && !host.is_empty() && !is_our_name(site, &host) {
        return Err(Error::forbidden(format!(
            "this server does not go by the name {:?}, so the request may come from another \
             site's page; if the name is yours, add it to raddle.web.allowed-hosts",
            text::head(&host, 300)
        )));
    }
    // Browsers send an origin with everything but GET and HEAD, and pages cannot prevent that.
    let origin = value(header::ORIGIN);
    let is_own_page = || origin.as_ref().and_then(|url| url.split("://").nth(1)) == Some(&host);
    let is_from_page = origin.is_some()
        || headers.contains_key("sec-fetch-site")
        || request.method.is_safe() && is_from_browser(headers);
    if changes && is_from_page && !(is_proxied && is_own_page()) {
        return Err(Error::forbidden(
            "web pages may not change anything here; use the raddle or yarn command, or a script",
        ));
    }
    Ok(())
}

fn is_from_browser(headers: &HeaderMap) -> bool {
    let agent = headers.get(header::USER_AGENT);
    // A page can change the agent in some browsers, but then it still sends a language.
    agent.is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
        || headers.contains_key(header::ACCEPT_LANGUAGE)
}

fn is_our_name(Site { settings, login_host, .. }: &Site, host: &str) -> bool {
    let Some(Address { host, .. }) = Address::parse(host, 80) else { return false };
    let host = host.trim_end_matches('.');
    let machine = rustix::system::uname();
    let login_host = login_host.as_deref();
    let addresses = settings.web.peers.iter().chain([&settings.addresses.client]);
    let mut names = (addresses.map(|address| &address.host[..]))
        .chain(["localhost"])
        .chain(machine.nodename().to_str())
        .chain(login_host)
        .chain(settings.web.allowed_hosts.iter().map(String::as_str));
    // Only a name can be rebound.
    host.parse::<IpAddr>().is_ok()
        || names.any(|name| {
            // Without a dot, a name is the local network's and not an attacker's.
            let short = name.split('.').next().unwrap_or(name);
            name == "*" || [name, short].iter().any(|name| name.eq_ignore_ascii_case(host))
        })
}
