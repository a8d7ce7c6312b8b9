//! Gets round a slow name server.
//!
//! The client looks a server up at each connection, within the time that it gives a silent one. So
//! a name that takes longer than that to resolve could never be reached.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};

/// The resolver gives each name server that is down 5 s, and there may be three.
const PATIENCE: Duration = Duration::from_secs(16);

/// The connection string, with an address for each name that took over `limit` to resolve. The
/// other names stay, so that the client follows a server that moves. In a hurry, names that
/// are still unresolved `limit` after another has answered stay too.
pub async fn without_slow_names(address: &str, limit: Duration, in_a_hurry: bool) -> String {
    let (servers, chroot) = address.split_at(address.find('/').unwrap_or(address.len()));
    let mut servers = Vec::from_iter(servers.split(',').map(String::from));
    let look_up = async |(at, server): (usize, String)| {
        Some((at, lookup_host(server).await.ok()?.min_by_key(SocketAddr::is_ipv6)?))
    };
    let mut answers: FuturesUnordered<_> =
        servers.clone().into_iter().enumerate().map(look_up).collect();
    let started = Instant::now();
    let mut deadline = started + PATIENCE;
    while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
        let Some((at, address)) = answer else { continue };
        if started.elapsed() > limit {
            servers[at] = address.to_string();
        }
        if in_a_hurry {
            deadline = deadline.min(Instant::now() + limit);
        }
    }
    servers.join(",") + chroot
}
