//! What every request must pass, and what every reply is stamped with.
//!
//! Applications' own pages come through the proxy and so share this server's origin. No check of
//! origins could tell them from ours, so no browser may change anything here at all.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use raddle_config::Address;
use raddle_types::text;

use crate::error::{Answer, Error};
use crate::listen::Link;
use crate::{Site, Web, viewer};

/// In the `Via` header of all that the proxy sends.
pub const PROXY_MARK: &str = "1.1 raddle";
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'";

pub async fn guard(State(web): State<Web>, request: Request, next: Next) -> Response {
    let is_proxied = request.uri().path().starts_with("/proxy/");
    // With an origin it is a browser's preflight, which must go on failing.
    let is_login =
        request.method() == Method::OPTIONS && !request.headers().contains_key(header::ORIGIN);
    let cookie = viewer::cookie_for(request.uri()).filter(|_| !is_login);
    let mut response = match check(&web.site, &request, is_proxied) {
        Ok(()) if is_login => viewer::log_in(request.uri()),
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let cookie = cookie.filter(|_| response.status().as_u16() < 400);
    let headers = response.headers_mut();
    headers.extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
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

fn check(site: &Site, request: &Request, is_proxied: bool) -> Answer<()> {
    let headers = request.headers();
    let value = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    // An AM could name this port as its own, and so be served as the ResourceManager's user.
    if value(header::VIA).is_some_and(|via| via.contains(PROXY_MARK)) {
        return Err(Error::forbidden("the application's tracking URL leads back to the proxy"));
    }
    let changes = !matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS);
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
    let is_from_page = origin.is_some() || headers.contains_key("sec-fetch-site");
    if changes && is_from_page && !(is_proxied && is_own_page()) {
        return Err(Error::forbidden(
            "web pages may not change anything here; use the raddle or yarn command, or a script",
        ));
    }
    if changes && request.extensions().get::<Link>().is_none_or(|link| link.is_stranger) {
        return Err(Error::forbidden(
            "this cluster runs commands as the OS user who started it, so it takes changes only from \
             that user or root, on its own machine; start a cluster of your own with `raddle up`",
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

fn is_our_name(Site { settings, .. }: &Site, host: &str) -> bool {
    let Some(Address { host, .. }) = Address::parse(host, 80) else { return false };
    let host = host.trim_end_matches('.');
    let machine = rustix::system::uname();
    let addresses = settings.web.peers.iter().chain([&settings.addresses.client]);
    let mut names = (addresses.map(|address| &address.host[..]))
        .chain(["localhost"])
        .chain(machine.nodename().to_str())
        .chain(settings.web.allowed_hosts.iter().map(String::as_str));
    // Only a name can be rebound.
    host.parse::<IpAddr>().is_ok()
        || names.any(|name| {
            // Without a dot, a name is the local network's and not an attacker's.
            let short = name.split('.').next().unwrap_or(name);
            name == "*" || [name, short].iter().any(|name| name.eq_ignore_ascii_case(host))
        })
}
