//! The default limits are above real use, and a flood of one kind of caller starves no other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread;

use raddle_wire::Protocol;
use raddle_wire::proto::*;

use super::messages::*;
use super::rm::{Raw, Rm, framed};
use crate::sandbox::wait_for;

fn submissions(numbers: std::ops::Range<i32>) -> Vec<Vec<u8>> {
    numbers.map(|number| framed(Protocol::Client, &unmanaged(app(number), |_| ()))).collect()
}

#[test]
fn the_largest_clusters_fit() {
    let rm = Rm::new(&["-Dyarn.scheduler.capacity.maximum-applications=20001"]);
    let ports = rm.ports;
    let nodes = (0..20_000).map(|number| framed(Protocol::Tracker, &enrolment(number)));
    assert_eq!(Raw::new(ports.tracker).burst(nodes.collect()), [""; 0]);
    assert_eq!(ports.user("ada").metrics().num_active_nms(), 20_000);

    let (_, mut master) = ports.master("bo");
    // All at once: 80 connections, each with 250 calls in flight.
    thread::scope(|scope| {
        for first in (0..20_000).step_by(250) {
            let burst = move || Raw::new(ports.client).burst(submissions(first..first + 250));
            scope.spawn(move || assert_eq!(burst(), [""; 0]));
        }
    });
    let accepted = GetApplicationsRequest {
        application_states: vec![YarnApplicationState::Accepted.into()],
        ..Default::default()
    };
    assert_eq!(ports.user("ada").ok(&accepted).applications.len(), 20_000);

    let hosts = Vec::from_iter((0..20_000).map(|number| node_id(number).host.unwrap()));
    master
        .allocate(blacklisting(&Vec::from_iter(hosts.iter().map(|host| &host[..])), &[]))
        .unwrap();
    master.allocate(asking((0..100_000).map(|id| row(id, "*", 1)))).unwrap();
    // Each of those asks has to pass over every node, and the nodes are heard meanwhile.
    assert_eq!(ports.node().ok(&heartbeat(0, 0)).node_action(), NodeAction::Normal);
}

#[test]
fn a_flood_of_submissions_expires_no_node() {
    let rm = Rm::new(&["--state=state", "-Dyarn.nm.liveness-monitor.expiry-interval-ms=4000"]);
    let (ports, is_over, next) = (rm.ports, AtomicBool::new(false), AtomicI32::new(0));
    let has_lost_one = &AtomicBool::new(false);
    thread::scope(|scope| {
        let (mut node, mut response_id) = (ports.node(), 0);
        node.ok(&enrolment(0));
        // It registers later and never calls again, so its loss shows that the flood outlasted
        // the expiry interval.
        node.ok(&enrolment(1));
        let flood = || {
            let mut raw = Raw::new(ports.client);
            while !is_over.load(Relaxed) {
                let first = next.fetch_add(256, Relaxed);
                assert_eq!(raw.burst(submissions(first..first + 256)), [""; 0]);
            }
        };
        // More calls in flight than the clients' inbox holds.
        (0..20).for_each(|_| drop(scope.spawn(flood)));
        // On a thread of its own, since this call does wait behind the flood.
        scope.spawn(|| {
            let mut ada = ports.user("ada");
            wait_for("a lost node", || (ada.metrics().num_lost_nms() > 0).then_some(()));
            has_lost_one.store(true, Relaxed);
        });
        let beating = scope.spawn(move || {
            wait_for("the silent node to be lost", || {
                let reply = node.ok(&heartbeat(0, response_id));
                assert_eq!(reply.node_action(), NodeAction::Normal);
                response_id = reply.response_id();
                has_lost_one.load(Relaxed).then_some(())
            });
            node.ok(&heartbeat(0, response_id)).node_action()
        });
        let last_order = beating.join();
        is_over.store(true, Relaxed);
        assert_eq!(last_order.unwrap(), NodeAction::Normal);
    });
}
