//! Host names, looked up a bounded number at a time.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use tokio::sync::Semaphore;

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
