//! Nodes' addresses. A name server that is slow or down must turn no node away.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use dns_lookup::LookupErrorKind;
use raddle_types::NodeId;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

/// The resolver gives each of up to three name servers 5 s, and tries them all twice.
const PATIENCE: Duration = Duration::from_secs(35);
/// When there is an earlier answer to go on with.
const BRIEF_PATIENCE: Duration = Duration::from_secs(1);
/// A look-up cannot be cancelled, so this keeps most of Tokio's 512 blocking threads for others.
static LOOK_UPS: Semaphore = Semaphore::const_new(128);

/// The host's address, or else `last`, or else its name if it has no address. `None` if no name
/// server answers.
pub async fn address(host: &Arc<str>, last: Option<Arc<str>>) -> Option<Arc<str>> {
    match last {
        _ if host.parse::<IpAddr>().is_ok() => Some(host.clone()),
        None => look_up(host.clone()).await,
        Some(last) => {
            let found = timeout(BRIEF_PATIENCE, look_up(host.clone())).await.ok().flatten();
            found.filter(|address| address != host).or(Some(last))
        }
    }
}

async fn look_up(host: Arc<str>) -> Option<Arc<str>> {
    // The wait for a turn is not counted: on a large cluster's first start it can be minutes.
    let turn = LOOK_UPS.acquire().await.ok()?;
    let ask = move || {
        let _turn = turn;
        match dns_lookup::lookup_host(&host).map_err(|error| error.kind()) {
            Ok(all) => all.min_by_key(IpAddr::is_ipv6).map(|address| address.to_string().into()),
            Err(LookupErrorKind::NoName | LookupErrorKind::NoData) => Some(host),
            Err(_) => None,
        }
    };
    timeout(PATIENCE, spawn_blocking(ask)).await.ok()?.ok()?
}

/// The addresses of those of the nodes that a name server answers for.
pub async fn addresses(nodes: Vec<NodeId>) -> Vec<(Arc<str>, NodeId)> {
    let mut look_ups = JoinSet::new();
    for id in nodes {
        look_ups.spawn(timeout(PATIENCE, async { Some((address(&id.host, None).await?, id)) }));
    }
    look_ups.join_all().await.into_iter().flatten().flatten().collect()
}
