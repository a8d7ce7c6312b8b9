//! What the operating system's name services say of callers: users' groups, and the addresses of
//! proxy users' hosts. Each has its own threads, so neither can hold up the other or anything else.
//!
//! The caches belong to the process, so a hung thread is still counted in the next term.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use raddle_config::{CachePolicy, RmSettings, os_groups};
use raddle_wire::{Exception, RemoteError};

use crate::system::lookups::{Failure, Lookups};

static GROUPS: LazyLock<Arc<Lookups<String>>> =
    LazyLock::new(|| Lookups::new("the groups of", os_groups));
static HOSTS: LazyLock<Arc<Lookups<IpAddr>>> = LazyLock::new(|| {
    Lookups::new("the proxy-user host", |name| {
        Ok((name, 0).to_socket_addrs()?.map(|address| address.ip().to_canonical()).collect())
    })
});

const HOST_CACHE: CachePolicy = CachePolicy {
    keep: Duration::from_secs(300),
    keep_empty: Duration::from_secs(30),
    background_reload: true,
    // Only configured names are looked up, and those that hang should leave threads for the rest.
    threads: 32,
    timeout: Duration::from_secs(10),
    warn_after: Duration::from_secs(5),
};

/// The primary group first; none for a user that the operating system does not know.
pub async fn groups_of(settings: &RmSettings, user: &str) -> Result<Arc<[String]>, RemoteError> {
    if let Some(groups) = settings.static_groups.get(user) {
        return Ok(groups[..].into());
    }
    GROUPS.get(user, &settings.group_cache).await.map_err(|failure| {
        Exception::Retriable.with(format!(
            "the groups of {user} are needed, and the ResourceManager cannot look them up \
             ({failure}); check the user directory of its machine, such as SSSD or LDAP"
        ))
    })
}

pub fn forget_groups() {
    GROUPS.clear();
}

/// As in Hadoop, they are looked up at the start, so a later outage of DNS does no harm.
pub fn prefetch_proxy_hosts(settings: &RmSettings) {
    for name in settings.proxy_users.values().flat_map(|proxy| &proxy.host_names) {
        HOSTS.prefetch(name, &HOST_CACHE);
    }
}

/// Whether one of the names has this address. As in Hadoop, a name that does not resolve has none.
pub async fn is_one_of(peer: IpAddr, names: &[String]) -> Result<bool, RemoteError> {
    let mut lookups = FuturesUnordered::new();
    for name in names {
        lookups.push(async move { (name, HOSTS.get(name, &HOST_CACHE).await) });
    }
    let mut verdict = Ok(false);
    while let Some((name, found)) = lookups.next().await {
        match found {
            Ok(addresses) if addresses.contains(&peer) => return Ok(true),
            Ok(_) | Err(Failure::Error(_)) => {}
            Err(failure @ (Failure::Silent(_) | Failure::Busy)) => {
                verdict = Err(Exception::Retriable.with(format!(
                    "the ResourceManager cannot look up the proxy-user host {name} ({failure}); \
                     check the name servers of its machine"
                )));
            }
        }
    }
    verdict
}
