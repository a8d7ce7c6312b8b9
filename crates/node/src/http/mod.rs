//! The node's web port: containers' logs, at the addresses of Hadoop's NodeManager.

mod page;
mod rest;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use raddle_http::{Link, Listener};
use raddle_types::{AppId, ContainerId, ParseIdError, text};
use raddle_wire::http_login;
use serde::Deserialize;

use crate::blocking;
use crate::logs::{Audience, LogFolder};
use crate::state::Shared;

/// Few, so that containers keep their file descriptors.
const MAX_CONNECTIONS: usize = 256;
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

type Node = State<Arc<Shared>>;

/// Serves until the future is dropped, which also closes every connection.
pub(crate) async fn serve(listener: Listener, node: Arc<Shared>) {
    let owner = node.settings.owner;
    let router = (Router::new().merge(page::routes()).merge(rest::routes()))
        .fallback(async || missing("the built-in node serves only containers' logs".into()))
        .layer(middleware::from_fn_with_state(node.clone(), guard))
        .with_state(node);
    // A log may be read through a pager, which takes no more of it until its user scrolls.
    let limits = raddle_http::Limits { max_connections: MAX_CONNECTIONS, write_timeout: None };
    listener.serve(router, limits, owner).await;
}

async fn guard(State(node): Node, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).map(HeaderValue::as_bytes);
    let mut response = match host.and_then(|host| Authority::try_from(host).ok()) {
        _ if request.extensions().get::<Link>().is_none_or(|link| link.is_stranger) => {
            let why = "only the user who started this cluster may read its logs";
            Refusal(StatusCode::FORBIDDEN, why.into()).into_response()
        }
        Some(asked) if is_own_name(asked.host(), &node.id.host) => match *request.method() {
            Method::OPTIONS => log_in(request.uri()).into_response(),
            _ => next.run(request).await,
        },
        _ => {
            let why =
                format!("this node answers only to the name {}, or its address", node.id.host);
            Refusal(StatusCode::FORBIDDEN, why).into_response()
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any other name may be one that a foreign site has pointed at this machine (DNS rebinding).
fn is_own_name(asked: &str, own: &str) -> bool {
    [own, "localhost"].iter().any(|name| name.eq_ignore_ascii_case(asked))
        || asked.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Sent as plain text.
struct Refusal(StatusCode, String);

fn missing(why: String) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, why)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, format!("{}\n", text::printable(&self.1))).into_response()
    }
}

impl From<ParseIdError> for Refusal {
    fn from(error: ParseIdError) -> Self {
        Self(StatusCode::BAD_REQUEST, error.to_string())
    }
}

/// Someone who asks for logs. The name is a claim, as everywhere without Kerberos.
struct Visitor {
    node: Arc<Shared>,
    claimed: Option<String>,
}

impl FromRequestParts<Arc<Shared>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, node: &Arc<Shared>) -> Result<Self, Refusal> {
        let mut cookies = parts.headers.get_all(header::COOKIE).into_iter();
        let logged_in = || cookies.find_map(|line| http_login::user_in(line.as_bytes()));
        Ok(Self { node: node.clone(), claimed: claimed(&parts.uri)?.or_else(logged_in) })
    }
}

fn claimed(uri: &Uri) -> Result<Option<String>, Refusal> {
    #[derive(Deserialize)]
    struct Claim {
        #[serde(rename = "user.name")]
        name: Option<String>,
    }
    let Query(Claim { name }) =
        Query::try_from_uri(uri).map_err(|error| Refusal(error.status(), error.body_text()))?;
    Ok(name.filter(|name| !name.is_empty()))
}

/// The answer to `OPTIONS`, with which `yarn logs` logs in before each request.
fn log_in(uri: &Uri) -> Result<Response, Refusal> {
    let cookie = claimed(uri)?.map(|name| [(header::SET_COOKIE, http_login::cookie_for(&name))]);
    Ok((cookie, ()).into_response())
}

impl Visitor {
    /// Runs `read` on the application's log folder, if the visitor may view it.
    async fn in_app<T: Send + 'static>(
        &self,
        app: AppId,
        read: impl FnOnce(LogFolder, Audience) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (node, claimed) = (self.node.clone(), self.claimed.clone());
        blocking(move || {
            let folder = LogFolder::of(&node.folders, app).map_err(|_| {
                missing(format!(
                    "{} has no logs of {app}: none of its containers started here, or it ended \
                     over {} ago (yarn.nodemanager.log.retain-seconds)",
                    node.id.host,
                    text::span(node.settings.log_retention)
                ))
            })?;
            let (audience, readers) = (folder.audience(), &node.settings.log_readers);
            let user = claimed.as_ref().unwrap_or(&readers.anonymous);
            if !readers.admit(user, &audience.owner, &audience.viewers) {
                let why = format!(
                    "{} may not read the logs of {app}: that takes its owner, an admin, or a place \
                     in its view ACL; say who you are with ?user.name=",
                    text::head(user, 100)
                );
                return Err(Refusal(StatusCode::FORBIDDEN, why));
            }
            read(folder, audience)
        })
        .await
    }

    async fn in_container<T: Send + 'static>(
        &self,
        id: ContainerId,
        read: impl FnOnce(LogFolder) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let none = move |_| missing(format!("{id} has no logs here: its command has not started"));
        self.in_app(id.app(), move |app, _| read(app.container(id).map_err(none)?)).await
    }
}

fn no_such_file(id: ContainerId, name: &str) -> Refusal {
    missing(format!("{id} has no log file {:?}", text::head(name, 300)))
}
