//! Requests. Nodes here exist only as messages and AMs are unmanaged, so the RM calls no one.

use std::net::Ipv4Addr;

use raddle_types::AppId;
use raddle_wire::proto::*;

use crate::cluster::SMALL;

pub fn unmanaged(
    id: AppId,
    adjust: impl FnOnce(&mut ApplicationSubmissionContext),
) -> SubmitApplicationRequest {
    let mut context = ApplicationSubmissionContext {
        application_id: Some(id.into()),
        unmanaged_am: Some(true),
        ..Default::default()
    };
    adjust(&mut context);
    SubmitApplicationRequest::from(context)
}

/// An id that the RM does not hand out itself.
pub fn app(number: i32) -> AppId {
    AppId { cluster: 1, number }
}

pub fn report(id: AppId) -> GetApplicationReportRequest {
    GetApplicationReportRequest { application_id: Some(id.into()) }
}

pub fn kill(id: AppId) -> KillApplicationRequest {
    KillApplicationRequest { application_id: Some(id.into()), diagnostics: None }
}

pub fn node_id(number: u32) -> NodeId {
    let host = Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 1).to_bits() + number);
    NodeId { host: Some(host.to_string()), port: Some(1) }
}

pub fn enrolment(number: u32) -> RegisterNodeManagerRequest {
    RegisterNodeManagerRequest {
        node_id: Some(node_id(number)),
        resource: Some(raddle_types::Resource::new(8192, 8).into()),
        ..Default::default()
    }
}

pub fn heartbeat(number: u32, response_id: i32) -> NodeHeartbeatRequest {
    let (node_id, response_id) = (Some(node_id(number)), Some(response_id));
    let node_status = Some(NodeStatus { node_id, response_id, ..Default::default() });
    NodeHeartbeatRequest { node_status, ..Default::default() }
}

pub fn row(request_id: i64, place: &str, count: i32) -> ResourceRequest {
    ResourceRequest {
        allocation_request_id: Some(request_id),
        resource_name: Some(place.into()),
        capability: Some(SMALL.into()),
        num_containers: Some(count),
        ..Default::default()
    }
}

pub fn asking(rows: impl IntoIterator<Item = ResourceRequest>) -> AllocateRequest {
    AllocateRequest { ask: rows.into_iter().collect(), ..Default::default() }
}

pub fn blacklisting(add: &[&str], remove: &[&str]) -> AllocateRequest {
    let [blacklist_additions, blacklist_removals] =
        [add, remove].map(|places| places.iter().map(|&place| place.into()).collect());
    let request = ResourceBlacklistRequest { blacklist_additions, blacklist_removals };
    AllocateRequest { blacklist_request: Some(request), ..Default::default() }
}
