//! Too many connections, too few open files, and peers that stall.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use raddle_wire::proto::*;
use raddle_wire::{Exception, Protocol};
use rustix::process::{Resource, Rlimit, prlimit};

use super::messages::*;
use super::rm::{Raw, Rm, assert_refused, framed};
use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, assert_has, wait_for};

fn metrics_call() -> Vec<u8> {
    framed(Protocol::Client, &GetClusterMetricsRequest {})
}

/// A connection to the client port that has had an answer, or the refusal.
fn seated(rm: &Rm) -> Result<Raw, String> {
    let mut raw = Raw::new(rm.ports.client);
    raw.send(&metrics_call());
    raw.receive().map(|_| raw)
}

fn status(rm: &Rm, file: &str, name: &str) -> usize {
    let text = fs::read_to_string(format!("/proc/{}/{file}", rm.process.pid().as_raw_pid()));
    text.unwrap().split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_full_port_says_so_and_the_others_serve() {
    let rm = Rm::new(&["-Dipc.server.max.connections=3"]);
    let mut held = Vec::from_iter((0..3).map(|_| seated(&rm).unwrap()));
    let refused = rm.ports.user("ada").call(&GetClusterMetricsRequest {});
    assert_refused(refused, Exception::Retriable, &["3 connections", "ipc.server.max.connections"]);
    rm.ports.node().ok(&enrolment(0));
    held.pop();
    wait_for("the place to be free", || seated(&rm).ok());
}

pub fn with_open_files(soft: u32, hard: u32) -> Rm {
    let (sandbox, mut shell) = (Sandbox::new(), Command::new("/bin/sh"));
    let script = format!("ulimit -Sn {soft} && ulimit -Hn {hard} && exec \"$@\"");
    shell.args(["-c", &script, "sh", RADDLE, "serve"]).args(FREE_PORTS).env_clear();
    Rm::of(Process::start(shell.current_dir(sandbox.path("."))), sandbox)
}

#[test]
fn short_of_open_files_it_warns_and_keeps_room_for_nodes() {
    let rm = with_open_files(64, 256);
    assert_eq!(status(&rm, "limits", "Max open files"), 256);
    assert_has(&rm.process.said(), &["leaves room for 128 connections", "ulimit -Hn"]);
    let held = Vec::from_iter(std::iter::from_fn(|| seated(&rm).ok()));
    assert_eq!(held.len(), 96);
    assert_has(&seated(&rm).err().unwrap(), &["RetriableException", "open-file limit"]);
    let mut nodes = Vec::from_iter((0..32).map(|_| rm.ports.node()));
    for (number, node) in (0..).zip(&mut nodes) {
        node.ok(&enrolment(number));
    }
    assert_refused(rm.ports.node().call(&enrolment(32)), Exception::Retriable, &["open-file"]);
}

#[test]
fn with_no_open_file_left_it_waits_and_recovers() {
    let mut rm = with_open_files(256, 256);
    let (pid, mut early) = (Some(rm.process.pid()), seated(&rm).unwrap());
    let allow = |files| {
        prlimit(pid, Resource::Nofile, Rlimit { current: Some(files), maximum: Some(256) }).unwrap()
    };
    allow(3);
    let mut late = Raw::new(rm.ports.client);
    late.send(&metrics_call());
    rm.process.wait_to_say("Too many open files");
    for _ in 0..100 {
        early.send(&metrics_call());
        early.receive().unwrap();
    }
    allow(256);
    late.receive().unwrap();
    assert_eq!(rm.process.said().matches("Too many open files").count(), 1);
}

#[test]
fn stalled_peers_cost_little_and_hold_up_no_one() {
    let rm = Rm::new(&[]);
    let ports = rm.ports;
    let before = status(&rm, "status", "VmData:");
    let mut stalled = Vec::new();
    for _ in 0..50 {
        for port in [ports.client, ports.scheduler, ports.tracker, ports.admin] {
            let mut half_a_preamble = Raw::silent(port);
            half_a_preamble.send(b"hr");
            stalled.push(half_a_preamble);
        }
        for port in [ports.client, ports.tracker] {
            // The answer to the first call shows that the server has come to the second.
            let mut half_a_frame = Raw::new(port);
            let promise = (128_u32 << 20).to_be_bytes();
            half_a_frame.send(&[&metrics_call()[..], &promise, b"a start"].concat());
            let _ = half_a_frame.receive();
            stalled.push(half_a_frame);
        }
    }
    // Memory reserved, even if never touched. They have promised 12,800 MB.
    let grown_mb = status(&rm, "status", "VmData:").saturating_sub(before) >> 10;
    assert!(grown_mb < 128, "{grown_mb} MB");

    // It calls until the server stops listening to it.
    let mut deaf = Raw::new(ports.client);
    let long_name = |app: &mut ApplicationSubmissionContext| {
        app.application_name = Some("n".repeat(16_000));
    };
    ports.user("ada").ok(&unmanaged(app(1), long_name));
    let (socket, calls) = (deaf.0.get_mut(), framed(Protocol::Client, &report(app(1))).repeat(100));
    socket.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    wait_for("the server to stop reading", || {
        (0..100).find_map(|_| socket.write_all(&calls).err())
    });

    ports.node().ok(&enrolment(0));
    let (_, mut master) = ports.master("bo");
    master.allocate(asking([row(1, "*", 1)])).unwrap();
    ports.admin("ada").ok(&admin::RefreshQueuesRequest::default());
    assert_eq!(ports.user("bo").metrics().num_active_nms(), 1);
}
