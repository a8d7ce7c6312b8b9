//! Connections, and the limits that keep slow or greedy clients from using up the server.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Sleep, sleep};

const MAX_CONNECTIONS: u64 = 1024;
/// For a request's head to arrive, which also ends idle connections.
const HEAD_PATIENCE: Duration = Duration::from_secs(20);
/// For a client to take any more of a reply.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const MAX_HEAD: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {}; {} yarn.resourcemanager.webapp.address", .source, match .source.kind() {
    io::ErrorKind::AddrInUse => "stop what uses it (another ResourceManager?), or choose another port in",
    _ => "name an address of this machine in yarn.resourcemanager.hostname or",
})]
pub struct BindError {
    address: String,
    source: io::Error,
}

impl BindError {
    pub(crate) fn port_in_use(&self) -> bool {
        self.source.kind() == io::ErrorKind::AddrInUse
    }
}

/// Where a request came from.
#[derive(Clone, Copy)]
pub struct Link {
    pub peer: IpAddr,
    /// The cluster belongs to one OS user, and this is neither that user nor root.
    pub is_stranger: bool,
}

pub async fn bind(host: &str, port: u16) -> Result<(TcpListener, SocketAddr), BindError> {
    let bind = async {
        let socket = TcpListener::bind(resolve(host, port).await?).await?;
        socket.local_addr().map(|bound| (socket, bound))
    };
    bind.await.map_err(|source| BindError { address: format!("{host}:{port}"), source })
}

/// IPv4 if there is a choice, like Hadoop's JVMs.
pub async fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    // A look-up cannot be cancelled, and callers must not fill Tokio's blocking pool with them.
    static LOOK_UPS: Semaphore = Semaphore::const_new(64);
    if let Ok(address) = host.parse() {
        return Ok(SocketAddr::new(address, port));
    }
    let (turn, host) = (LOOK_UPS.acquire().await.map_err(io::Error::other)?, host.to_owned());
    let look_up = move || {
        let _turn = turn;
        (host, port).to_socket_addrs()
    };
    let addresses = tokio::task::spawn_blocking(look_up).await??;
    Ok(addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?)
}

pub async fn serve(socket: TcpListener, router: Router, owner: Option<u32>) {
    // The RPC ports leave a sixteenth of the open files, and a proxied request takes two.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let room = (files / 48).clamp(32, MAX_CONNECTIONS) as usize;
    let (mut connections, mut open) = (JoinSet::new(), Vec::<(IpAddr, AbortHandle)>::new());
    loop {
        tokio::select! {
            accepted = socket.accept() => match accepted {
                Ok((stream, peer)) => {
                    open.retain(|(_, task)| !task.is_finished());
                    if open.len() >= room {
                        make_room(&mut open);
                    }
                    let task = connections.spawn(converse(stream, peer, router.clone(), owner));
                    open.push((peer.ip(), task));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a web connection: {error}");
                    // Usually the open-file limit, which an immediate retry would only spin on.
                    sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

/// Closes the oldest connection of the address that holds the most, so nobody can lock others out.
fn make_room(open: &mut Vec<(IpAddr, AbortHandle)>) {
    let mut held = HashMap::<IpAddr, usize>::new();
    open.iter().for_each(|(peer, _)| *held.entry(*peer).or_default() += 1);
    let most = held.values().max();
    if let Some(oldest) = open.iter().position(|(peer, _)| held.get(peer) == most) {
        open.remove(oldest).1.abort();
    }
}

async fn converse(stream: TcpStream, peer: SocketAddr, router: Router, owner: Option<u32>) {
    let _ = stream.set_nodelay(true);
    let is_stranger = match owner {
        Some(owner) => !raddle_wire::is_owners(&stream, owner, peer).await,
        None => false,
    };
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(Link { peer: peer.ip().to_canonical(), is_stranger });
        crate::rest::normalise(request.uri_mut());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_header_size(MAX_HEAD);
    let stream = TokioIo::new(Impatient { stream, stalled: None });
    if let Err(error) = http.title_case_headers(true).serve_connection(stream, service).await {
        tracing::debug!("web connection from {peer}: {error}");
    }
}

/// A stream whose writes fail once the other end has stopped reading.
struct Impatient<S> {
    stream: S,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Impatient<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Impatient<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(WRITE_PATIENCE)));
        stalled.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
