//! A name server, a disk or the ResourceManager's own machine that stops for a while.

use std::fs;

use raddle_wire::Exception;
use raddle_wire::proto::admin::*;
use raddle_wire::proto::*;
use rustix::process::Signal;

use super::messages::*;
use super::preloaded::Site;
use super::rm::{Caller, Rm, assert_refused};
use crate::sandbox::{Sandbox, assert_has, wait_for};

/// `interop/loopback.c` resolves `named-N` to 127.0.0.N.
fn named(number: u32) -> RegisterNodeManagerRequest {
    let node_id = Some(NodeId { host: Some(format!("named-{number}")), port: Some(1) });
    RegisterNodeManagerRequest { node_id, ..enrolment(0) }
}

fn joins(node: &mut Caller, request: &RegisterNodeManagerRequest) -> bool {
    node.ok(request).node_action() == NodeAction::Normal
}

#[test]
fn a_slow_or_absent_name_server_shuts_no_node_down() {
    let files = Sandbox::new();
    files.write("include", "127.0.0.1\n127.0.0.2\nnamed-3\n");
    let include = files.name("include");
    let site = Site::new(&[], &[("yarn.resourcemanager.nodes.include-path", &include)]);
    let mut node = site.rm.ports.node();
    site.create("dns.late");
    assert!(joins(&mut node, &named(1)));
    site.remove("dns.late");

    site.create("dns.hangs");
    assert!(joins(&mut node, &named(1)), "its last address stands in");
    site.remove("dns.hangs");

    site.create("dns.fails");
    assert_refused(node.call(&named(2)), Exception::Retriable, &["no name server", "named-2"]);
    assert!(joins(&mut node, &named(3)), "it is listed by name");
    files.write("include", "127.0.0.1\n127.0.0.2\n127.0.0.3\n");
    let refresh = || site.rm.ports.admin("root").ok(&RefreshNodesRequest::default());
    refresh();
    site.remove("dns.fails");
    assert!(joins(&mut node, &named(2)));
    assert!(!joins(&mut node, &named(4)));
    assert_eq!(site.rm.ports.user("ada").metrics().num_active_nms(), 3);

    files.write("include", "127.0.0.1\n127.0.0.2\n");
    refresh();
    assert_eq!(site.rm.ports.user("ada").metrics().num_active_nms(), 2);
}

#[test]
fn visits_to_an_am_whose_name_hangs_in_dns_leave_threads_for_everything_else() {
    let site = Site::new(&[], &[("yarn.resourcemanager.proxy.connection.timeout", "2")]);
    let (id, token) = site.rm.ports.start_app("ada");
    let tracking_url = Some("http://named-1:1/".into());
    let registration = RegisterApplicationMasterRequest { tracking_url, ..Default::default() };
    site.rm.ports.holder_of(token).ok(&registration);
    site.create("dns.hangs");
    // More than Tokio has blocking threads.
    for _ in 0..600 {
        site.web.get(&format!("/proxy/{id}/?user.name=ada")).is(502, &["does not resolve"]);
    }
    site.web.get("/metrics").is(200, &["raddle_active 1"]);
    site.remove("dns.hangs");
}

#[test]
fn a_disk_that_hangs_stops_no_running_job_and_asks_for_no_restart() {
    let mut site = Site::new(&["--state=state"], &[]);
    let (ports, mut ada) = (site.rm.ports, site.rm.ports.user("ada"));
    let (running, mut master) = ports.master("ada");
    site.create("disk.hangs");
    ports.node().ok(&enrolment(0));
    wait_for("a write to hang", || {
        fs::exists(site.folder.join("disk.hung")).unwrap().then_some(())
    });
    site.web.get("/healthz").is(200, &["active"]);

    let address = format!("-Dyarn.resourcemanager.address={}", ports.client);
    let scheduler = format!("-Dyarn.resourcemanager.scheduler.address={}", ports.scheduler);
    let sandbox = Sandbox::new();
    let mut run = sandbox.start(&["run", &address, &scheduler, "true"]);
    run.wait_to_say("waiting for the ResourceManager");

    // Neither yes nor no would be true after a crash.
    let caught = unmanaged(app(1), |_| ());
    assert_refused(ada.call(&caught), Exception::Retriable, &["not yet known whether", "10 s"]);
    site.web.get("/metrics").is(200, &["raddle_store_failing 1"]);
    let tracking_url = Some("http://am.test/".into());
    let request = AllocateRequest { tracking_url, ..asking([row(0, "*", 1)]) };
    ports.node().ok(&heartbeat(0, 0));
    assert_eq!(master.allocate(request).unwrap().allocated_containers.len(), 1);
    ada.ok(&report(running));

    site.remove("disk.hangs");
    wait_for("the submission to be stored", || ada.call(&caught).ok());
    site.rm.process.wait_to_say("has not finished a write");
    run.wait_to_say("Running 1 task");
    let state = ada.ok(&report(app(1))).application_report.unwrap().yarn_application_state();
    assert_eq!(state, YarnApplicationState::Accepted);
}

#[test]
fn a_freeze_longer_than_the_expiry_intervals_expires_no_one() {
    let expiring = || {
        Rm::new(&[
            "-Dyarn.nm.liveness-monitor.expiry-interval-ms=4000",
            "-Dyarn.am.liveness-monitor.expiry-interval-ms=4000",
        ])
    };
    let (mut frozen, clock) = (expiring(), expiring());
    let (_, mut master) = frozen.ports.master("ada");
    let mut node = frozen.ports.node();
    node.ok(&enrolment(0));
    master.allocate(AllocateRequest::default()).unwrap();
    frozen.process.signal(Signal::STOP);
    // A node that registers with the other one now is lost once the interval has passed.
    clock.ports.node().ok(&enrolment(0));
    wait_for("the interval", || {
        (clock.ports.user("ada").metrics().num_lost_nms() > 0).then_some(())
    });
    frozen.process.signal(Signal::CONT);

    frozen.process.wait_to_say("did not run for");
    assert_eq!(node.ok(&heartbeat(0, 0)).node_action(), NodeAction::Normal);
    let reply = master.allocate(asking([row(0, "*", 1)])).unwrap();
    assert_eq!(reply.allocated_containers.len(), 1);
}

#[test]
fn a_silent_node_is_named_wherever_an_operator_looks() {
    let mut site = Site::new(&[], &[]);
    site.rm.ports.node().ok(&enrolment(0));
    site.rm.process.wait_to_say("node 127.1.0.1:1 has sent no heartbeat");
    site.web.get("/cluster").is(200, &["Silent", "127.1.0.1"]);
    site.web.get("/metrics").is(200, &["raddle_nodes_silent 1"]);
    let address = format!("-Dyarn.resourcemanager.address={}", site.rm.ports.client);
    for command in [&["nodes", &address][..], &["why", "127.1.0.1", &address]] {
        assert_has(&Sandbox::new().raddle(command).success(), &["RUNNING (silent for"]);
    }
}
