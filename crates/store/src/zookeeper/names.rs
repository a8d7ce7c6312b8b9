//! Gets round a slow name server.
//!
//! The client looks a server up at each connection, within the time that it gives a silent one. So
//! a name that takes longer than that to resolve could never be reached.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout};

/// The resolver gives each name server that is down 5 s, and there may be three.
const PATIENCE: Duration = Duration::from_secs(16);

/// The connection string, with an address for each name that took over `limit` to resolve. The
/// other names stay, so that the client follows a server that moves.
pub async fn without_slow_names(address: &str, limit: Duration) -> String {
    let (servers, chroot) = address.split_at(address.find('/').unwrap_or(address.len()));
    let servers = servers.split(',').map(async |server| {
        let started = Instant::now();
        let found = timeout(PATIENCE, lookup_host(server)).await.ok().and_then(Result::ok);
        match found.and_then(|all| all.min_by_key(SocketAddr::is_ipv6)) {
            Some(address) if started.elapsed() > limit => address.to_string(),
            _ => server.to_owned(),
        }
    });
    join_all(servers).await.join(",") + chroot
}
