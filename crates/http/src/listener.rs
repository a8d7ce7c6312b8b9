//! A web port, and the limits that keep slow or greedy clients from using up the server.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_io_timeout::TimeoutWriter;

/// For a request's head to arrive, which also ends idle connections.
const HEAD_PATIENCE: Duration = Duration::from_secs(20);
const MAX_HEAD: usize = 64 << 10;

/// Where a request came from. Every request has one among its extensions.
#[derive(Clone, Copy)]
pub struct Link {
    pub peer: IpAddr,
    /// The port belongs to one OS user, and this is neither that user nor root.
    pub is_stranger: bool,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_connections: usize,
    /// How long a client may go without taking any more of a reply. `None` is for ever.
    pub write_timeout: Option<Duration>,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Port 0 picks a free one.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the future is dropped, which also closes every connection. `owner` is the uid
    /// of the OS user that the port belongs to, if any.
    pub async fn serve(self, router: Router, limits: Limits, owner: Option<u32>) {
        // The RPC ports leave a sixteenth of the open files, and a request may take two.
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = (files / 48).max(32).min(limits.max_connections as u64) as usize;
        let (mut connections, mut open) = (JoinSet::new(), Vec::<(IpAddr, AbortHandle)>::new());
        loop {
            tokio::select! {
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, peer)) => {
                        open.retain(|(_, task)| !task.is_finished());
                        if open.len() >= room {
                            make_room(&mut open);
                        }
                        let task = connections.spawn(converse(stream, peer, router.clone(), limits, owner));
                        open.push((peer.ip(), task));
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a web connection: {error}");
                        // Usually the open-file limit, which an immediate retry would only spin on.
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
                Some(_) = connections.join_next() => {}
            }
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

async fn converse(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    limits: Limits,
    owner: Option<u32>,
) {
    let _ = stream.set_nodelay(true);
    let is_stranger = match owner {
        Some(owner) => !raddle_wire::is_owners(&stream, owner, peer).await,
        None => false,
    };
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(Link { peer: peer.ip().to_canonical(), is_stranger });
        routes.call(request)
    });
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(limits.write_timeout);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_header_size(MAX_HEAD);
    // A stranger may not hold on to a connection that the owner could use.
    http.keep_alive(!is_stranger).title_case_headers(true);
    if let Err(error) = http.serve_connection(TokioIo::new(Box::pin(stream)), service).await {
        tracing::debug!("web connection from {peer}: {error}");
    }
}
