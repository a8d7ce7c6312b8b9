//! Connections, and the limits that keep slow or greedy clients from using up the server.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep};

/// Web clients must leave file descriptors for nodes and AMs.
const MAX_CONNECTIONS: usize = 1024;
/// So that one machine cannot take them all.
const MAX_FROM_ONE_ADDRESS: usize = 256;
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

/// The two ends of the connection that a request came over.
#[derive(Clone, Copy)]
pub struct Link {
    pub peer: SocketAddr,
    pub local: SocketAddr,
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
    let addresses = tokio::net::lookup_host((host, port)).await?;
    Ok(addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?)
}

pub async fn serve(socket: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    // Each connection holds a clone of its address's entry, which so counts them.
    let mut open = std::collections::HashMap::<_, Arc<()>>::new();
    loop {
        tokio::select! {
            accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => {
                    let count = open.entry(peer.ip()).or_default().clone();
                    if Arc::strong_count(&count) <= MAX_FROM_ONE_ADDRESS + 1 {
                        connections.spawn(converse(stream, peer, router.clone(), count));
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a web connection: {error}");
                    // Usually the open-file limit, which an immediate retry would only spin on.
                    sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => open.retain(|_, count| Arc::strong_count(count) > 1),
        }
    }
}

async fn converse(stream: TcpStream, peer: SocketAddr, router: Router, _count: Arc<()>) {
    let (Ok(local), Ok(())) = (stream.local_addr(), stream.set_nodelay(true)) else { return };
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(Link { peer, local });
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD);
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
