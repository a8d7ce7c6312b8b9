//! Which of the configured ResourceManagers this process is.

use raddle_config::{Address, RmSettings};
use tokio::net::{UdpSocket, lookup_host};

use crate::term::StartError;

/// Unless `yarn.resourcemanager.ha.id` says, it is the one whose address is on this machine. Puts its id and addresses
/// into `settings`.
pub async fn find_own_member(settings: &mut RmSettings) -> Result<(), StartError> {
    let Some(failover) = settings.failover.as_mut().filter(|failover| failover.own_id.is_none())
    else {
        return Ok(());
    };
    let mut here = Vec::new();
    for member @ (_, addresses) in &failover.members {
        if is_local(&addresses.client).await {
            here.push(member);
        }
    }
    if let [(id, addresses)] = here[..] {
        settings.addresses = addresses.clone();
        failover.own_id = Some(id.clone());
        return Ok(());
    }
    let all = failover.members.iter().map(|(id, rm)| format!("{id} at {}", rm.client.host));
    let all = all.collect::<Vec<_>>().join(", ");
    Err(StartError::UnknownMember(match here.len() {
        0 => format!("none of the ResourceManagers ({all}) has an address on this machine"),
        _ => format!("several of the ResourceManagers ({all}) have addresses on this machine"),
    }))
}

async fn is_local(address: &Address) -> bool {
    let Ok(resolved) = lookup_host((address.host.as_str(), 0)).await else { return false };
    UdpSocket::bind(&resolved.collect::<Vec<_>>()[..]).await.is_ok()
}
