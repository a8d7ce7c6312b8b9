//! One request to an AM, and its reply.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Request, StatusCode, Uri, header};
use axum::response::Response;
use futures_util::stream;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use raddle_config::RmSettings;
use raddle_server::links::{Links, machine_name};
use raddle_types::AppId;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::target::{may_reach, web_address};
use crate::error::{Answer, Error};
use crate::guard::PROXY_MARK;
use crate::listen::resolve;

/// The visitor's cookies and credentials are not among them.
const ASKED: [&str; 13] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "access-control-request-headers",
    "access-control-request-method",
    "content-type",
    "if-modified-since",
    "if-none-match",
    "origin",
    "range",
    "user-agent",
    "x-requested-with",
];
/// Nothing that would outlast the page on our origin: no cookies, no wider service worker.
const ANSWERED: [&str; 21] = [
    "accept-ranges",
    "access-control-allow-credentials",
    "access-control-allow-headers",
    "access-control-allow-methods",
    "access-control-allow-origin",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-range",
    "content-security-policy",
    "content-type",
    "etag",
    "expires",
    "last-modified",
    "location",
    "pragma",
    "vary",
    "x-content-type-options",
    "x-frame-options",
];

/// An application's registered address, resolved once so that it cannot change after the check.
pub struct Upstream {
    app: AppId,
    authority: Authority,
    address: SocketAddr,
    /// `AmIpFilter` knows the proxy by the address that our web host resolves to.
    source: Option<IpAddr>,
    patience: Duration,
}

fn failure(app: AppId, what: impl Display) -> Error {
    Error::new(StatusCode::BAD_GATEWAY, format!("the AM of {app} {what}"))
}

impl Upstream {
    pub async fn find(settings: &RmSettings, app: AppId, url: &Uri) -> Answer<Self> {
        let Some(authority) = url.authority().filter(|_| url.scheme_str() == Some("http")) else {
            return Err(failure(
                app,
                "serves HTTPS, which takes Hadoop's proxy at yarn.web-proxy.address",
            ));
        };
        let (host, patience) =
            (authority.host().trim_matches(['[', ']']), settings.web.proxy_patience);
        let own_host = Links::address(settings).host;
        let both = async {
            tokio::join!(resolve(host, url.port_u16().unwrap_or(80)), resolve(&own_host, 0))
        };
        let Ok((Ok(address), own)) = timeout(patience, both).await else {
            return Err(failure(app, "has a host name that does not resolve"));
        };
        let own = own.ok().map(|own| own.ip());
        let runs_masters =
            own.is_some_and(|ip| ip.is_loopback()) || host.eq_ignore_ascii_case(&machine_name());
        if !may_reach(address.ip(), runs_masters) {
            return Err(Error::forbidden(format!(
                "{app} registered an address that is private to the ResourceManager's machine; its \
                 AM must register its node's name"
            )));
        }
        let is_alike = |ip: &IpAddr| {
            (ip.is_ipv4(), ip.is_loopback()) == (address.is_ipv4(), address.ip().is_loopback())
        };
        Ok(Self {
            app,
            authority: authority.clone(),
            address,
            source: own.filter(is_alike),
            patience,
        })
    }

    pub fn failed(&self, what: impl Display) -> Error {
        failure(self.app, what)
    }

    /// The path that a `Location` names, if it is on this same server.
    pub fn own_path(&self, location: &str, current: &str) -> Option<String> {
        let before_path = location.split(['/', '?', '#']).next().unwrap_or_default();
        if before_path.contains(':') {
            let url = web_address(location).filter(|url| url.scheme_str() == Some("http"))?;
            let path = url.path_and_query().filter(|_| url.authority() == Some(&self.authority))?;
            return Some(path.to_string());
        } else if location.starts_with("//") {
            return self.own_path(&format!("http:{location}"), current);
        }
        let current = current.split('?').next().unwrap_or_default();
        Some(match location.chars().next() {
            Some('/') => location.into(),
            None | Some('?') => format!("{current}{location}"),
            Some(_) => format!("{}/{location}", current.rsplit_once('/').unwrap_or_default().0),
        })
    }

    pub async fn send(
        &self,
        head: &Parts,
        path: &str,
        user: &str,
        body: Bytes,
    ) -> Answer<Response> {
        let user: String = form_urlencoded::byte_serialize(user.as_bytes()).collect();
        let mut request = Request::builder()
            .method(&head.method)
            .uri(path)
            .header(header::HOST, self.authority.as_str())
            .header(header::VIA, PROXY_MARK)
            .header(header::COOKIE, format!("proxy-user={user}"))
            .body(Full::new(body))
            .map_err(|_| Error::bad("the address is not valid"))?;
        request.headers_mut().extend(only(&ASKED, &head.headers));
        let (response, connection) = match timeout(self.patience, self.exchange(request)).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(error)) => return Err(self.failed(format_args!("does not answer: {error}"))),
            Err(_) => {
                let message = format!("the AM of {} took too long to answer", self.app);
                return Err(Error::new(StatusCode::GATEWAY_TIMEOUT, message));
            }
        };
        let (head, body) = response.into_parts();
        let mut response = Response::new(relay(body, connection, self.patience));
        (*response.status_mut(), *response.headers_mut()) =
            (head.status, only(&ANSWERED, &head.headers));
        Ok(response)
    }

    /// The connection closes when the set is dropped.
    async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
    ) -> io::Result<(Response<Incoming>, JoinSet<()>)> {
        let socket =
            if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if let Some(source) = self.source {
            // It may be a load balancer's address and not this machine's.
            let _ = socket.bind(SocketAddr::new(source, 0));
        }
        let stream = TokioIo::new(socket.connect(self.address).await?);
        let handshake =
            hyper::client::conn::http1::Builder::new().title_case_headers(true).handshake(stream);
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        let mut task = JoinSet::new();
        task.spawn(async move { drop(connection.await) });
        Ok((sender.send_request(request).await.map_err(io::Error::other)?, task))
    }
}

fn only(names: &[&'static str], headers: &HeaderMap) -> HeaderMap {
    let named = |&name: &&'static str| {
        headers
            .get_all(name)
            .into_iter()
            .map(move |value| (HeaderName::from_static(name), value.clone()))
    };
    names.iter().flat_map(named).collect()
}

/// Passes the body on as it comes, and cuts it off if the AM falls silent.
fn relay(body: Incoming, connection: JoinSet<()>, patience: Duration) -> Body {
    Body::from_stream(stream::try_unfold(
        (body, connection),
        move |(mut body, connection)| async move {
            let frame =
                timeout(patience, body.frame()).await?.transpose().map_err(io::Error::other)?;
            Ok::<_, io::Error>(
                frame.map(|frame| (frame.into_data().unwrap_or_default(), (body, connection))),
            )
        },
    ))
}
