//! At each limit a call passes; past it, it is refused with the cause and changes nothing.

use raddle_wire::proto::*;
use raddle_wire::{Exception, Message, Protocol};

use super::messages::*;
use super::rm::{Raw, Rm, assert_refused, framed, raw_call};
use crate::sandbox::assert_has;

#[test]
fn a_frame_over_the_limit_is_refused_before_its_bytes_arrive() {
    let rm = Rm::new(&["-Dipc.maximum.data.length=10000"]);
    let mut raw = Raw::new(rm.ports.client);
    raw.send(&10_001_u32.to_be_bytes());
    assert_has(&raw.receive().unwrap_err(), &["limit of 10000", "ipc.maximum.data.length"]);

    let named = |length| unmanaged(app(1), |app| app.application_name = Some("n".repeat(length)));
    let mut ada = rm.ports.user("ada");
    assert_refused(ada.call(&named(10_000)), Exception::Yarn, &["over the limit"]);
    ada.ok(&named(9000));
}

#[test]
fn a_message_that_nests_or_multiplies_is_refused_and_the_connection_lives_on() {
    let rm = Rm::new(&[]);
    let mut raw = Raw::new(rm.ports.client);
    let mut answer = |request: &[u8]| {
        raw.send(&raw_call(Protocol::Client, "getApplications", request));
        raw.receive()
    };
    // Groups in field 15, which the message does not use as such.
    let nested = |depth| [b"\xFB\x07".repeat(depth), b"\xFC\x07".repeat(depth)].concat();
    assert_has(&answer(&nested(200_000)).unwrap_err(), &["recursion limit"]);
    assert_has(&answer(&b"\x0a\0".repeat(1_000_001)).unwrap_err(), &["over 1000000 entries"]);
    answer(&nested(90)).unwrap();
}

#[test]
fn texts_have_limits() {
    type Set = fn(&mut ApplicationSubmissionContext, String);
    let fields: [(&str, usize, Set); 5] = [
        ("name", 16 << 10, |app, text| app.application_name = Some(text)),
        ("queue", 4096, |app, text| app.queue = Some(text)),
        ("label", 4096, |app, text| app.node_label_expression = Some(text)),
        ("property", 4096, |app, text| {
            app.application_scheduling_properties = vec![StringStringMap::new("key", text)];
        }),
        ("ACL", 64 << 10, |app, text| {
            let application_acls = vec![ApplicationAclMap { acl: Some(text), access_type: None }];
            let launch = ContainerLaunchContext { application_acls, ..Default::default() };
            app.am_container_spec = Some(launch.encode_to_vec());
        }),
    ];
    let rm = Rm::new(&[]);
    let mut ada = rm.ports.user("ada");
    for (what, limit, set) in fields {
        let id = ada.new_app();
        let with = |length| unmanaged(id, |app| set(app, "x".repeat(length)));
        let words = [what, &format!("over the limit of {limit}")];
        assert_refused(ada.call(&with(limit + 1)), Exception::Yarn, &words);
        assert_refused(ada.call(&report(id)), Exception::ApplicationNotFound, &[]);
        ada.ok(&with(limit));
    }
    let many = vec![StringStringMap::new("key", ""); 1001];
    let crowded = unmanaged(app(1), |app| app.application_scheduling_properties = many);
    assert_refused(ada.call(&crowded), Exception::Yarn, &["1001 scheduling properties"]);
    let nameless = rm.ports.user(&"u".repeat(257)).call(&GetClusterMetricsRequest {});
    assert_refused(nameless, Exception::AccessControl, &["not a usable user name"]);

    let ((id, mut master), long) = (rm.ports.master("ada"), "x".repeat(1 << 20));
    let far = master.allocate(asking([row(1, &long[..513], 1)]));
    assert_refused(far, Exception::InvalidResourceRequest, &["limit of 512"]);
    let shunned = master.allocate(blacklisting(&[&long[..513]], &[]));
    assert_refused(shunned, Exception::InvalidBlacklistRequest, &["limit of 512"]);
    let moved = AllocateRequest { tracking_url: Some(long.clone()), ..Default::default() };
    assert_refused(master.allocate(moved), Exception::Yarn, &["tracking URL", "limit of 4096"]);
    // An outcome is never lost to the length of its diagnostics.
    let finish = FinishApplicationMasterRequest { diagnostics: Some(long), ..Default::default() };
    master.caller.ok(&finish);
    let kept = ada.ok(&report(id)).application_report.unwrap().diagnostics().len();
    assert!((60_000..70_000).contains(&kept), "{kept}");
}

#[test]
fn an_application_at_its_limit_of_requests_can_change_and_cancel_but_not_add() {
    let rm = Rm::new(&["-Draddle.limits.ask-rows=4"]);
    let (_, mut master) = rm.ports.master("ada");
    let placed = [row(1, "*", 1), row(1, "/rack", 1), row(1, "host", 1)];
    let too_many = master.allocate(asking(placed.iter().cloned().chain([row(2, "host", 1)])));
    assert_refused(
        too_many,
        Exception::InvalidResourceRequest,
        &["5 pending resource requests", "ask-rows"],
    );
    master.allocate(asking(placed.into_iter().chain([row(2, "*", 1)]))).unwrap();
    for more in [row(3, "*", 1), row(1, "other", 1), row(2, "/rack", 0)] {
        let refused = master.allocate(asking([more]));
        assert_refused(refused, Exception::InvalidResourceRequest, &["allows 4"]);
    }
    master.allocate(asking([row(1, "*", i32::MAX), row(2, "*", 0), row(9, "*", 0)])).unwrap();
    master.allocate(asking([row(3, "*", 1)])).unwrap();
}

#[test]
fn a_full_blacklist_takes_only_swaps() {
    let rm = Rm::new(&["-Draddle.limits.blacklist=2"]);
    let (_, mut master) = rm.ports.master("ada");
    master.allocate(blacklisting(&["a", "b", "b"], &[])).unwrap();
    let refused = master.allocate(blacklisting(&["c"], &["absent"]));
    assert_refused(refused, Exception::InvalidBlacklistRequest, &["3 entries", "limits.blacklist"]);
    master.allocate(blacklisting(&["a", "c"], &["b"])).unwrap();
}

#[test]
fn past_the_backlog_a_submission_is_told_to_come_again() {
    let rm = Rm::new(&["-Draddle.limits.submission-backlog=2"]);
    let (mut ada, mut raw) = (rm.ports.user("ada"), Raw::new(rm.ports.client));
    let burst = (0..1000).map(|number| framed(Protocol::Client, &unmanaged(app(number), |_| ())));
    let refusals = raw.burst(burst.collect());
    assert_has(&refusals[0], &["RetriableException", "raddle.limits.submission-backlog"]);
    let taken = ada.ok(&GetApplicationsRequest::default()).applications.len();
    assert_eq!(taken + refusals.len(), 1000);

    // Its size alone keeps no submission out.
    let commands = vec!["x".repeat(1 << 20)];
    let launch = ContainerLaunchContext { command: commands, ..Default::default() }.encode_to_vec();
    ada.ok(&unmanaged(app(1000), |app| app.am_container_spec = Some(launch)));
}
