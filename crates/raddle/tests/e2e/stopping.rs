//! However `up` or `run` ends, no task outlives it.

use std::fs;

use rustix::process::Signal;

use crate::cluster::{Up, column};
use crate::sandbox::{Process, Sandbox, wait_for};

/// Ignores SIGTERM, and has a child outside its process group.
const STUBBORN: &str = "trap '' TERM; setsid sleep 600 & echo pids $$ $! end; wait";
const PLAIN: &str = "sleep 600 & echo pids $$ $! end; wait";

/// Returns `raddle run`, and the processes of its task.
fn start_task(sandbox: &Sandbox, script: &str) -> (Process, Vec<u32>) {
    let mut run = sandbox.start(&["run", "sh", "-c", script]);
    run.wait_to_say(" end\n");
    let said = run.said();
    let pids = Vec::from_iter(said.split(' ').skip(1).take(2).map(|pid| pid.parse().unwrap()));
    assert!(pids.iter().all(is_running));
    (run, pids)
}

fn is_running(pid: &u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn wait_until_gone(pids: &[u32]) {
    wait_for("the task's processes to end", || (!pids.iter().any(is_running)).then_some(()));
}

#[test]
fn up_ends_every_container_before_it_exits() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut up = Up::new(&[]);
        let (mut run, pids) = start_task(&up, STUBBORN);
        up.process.signal(signal);
        up.process.wait().success();
        assert!(!pids.iter().any(is_running));
        run.wait().fails_with(1, &["error: "]);
    }
}

#[test]
fn a_killed_up_takes_its_containers_along_and_can_start_again() {
    let mut up = Up::new(&[]);
    let (mut run, pids) = start_task(&up, PLAIN);
    up.process.signal(Signal::KILL);
    up.process.wait();
    wait_until_gone(&pids);
    run.wait().fails_with(1, &["has gone", "was abandoned"]);

    up.start_again(&[]);
    up.raddle(&["run", "true"]).success();
}

#[test]
fn an_interrupted_run_kills_its_application_and_blames_no_host() {
    let up = Up::new(&["--nodes=1"]);
    for signal in [Signal::INT, Signal::TERM] {
        let (mut run, pids) = start_task(&up, STUBBORN);
        run.signal(signal);
        run.wait().fails_with(130, &["Interrupted"]);
        wait_until_gone(&pids);
    }
    assert_eq!(column(&up.json(&["apps"]), "state"), ["KILLED", "KILLED"]);
    assert_eq!(up.json(&["why", "127.0.0.1"])["evidence"], serde_json::json!([]));
}

#[test]
fn an_interrupted_run_leaves_nothing_of_its_temporary_cluster() {
    let sandbox = Sandbox::new();
    let (mut run, pids) = start_task(&sandbox, STUBBORN);
    run.signal(Signal::INT);
    run.wait().fails_with(130, &["Interrupted"]);
    assert!(!pids.iter().any(is_running));
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_tasks_of_a_killed_run_end_by_themselves() {
    let up = Up::new(&["--nodes=1"]);
    let (run, pids) = start_task(&up, STUBBORN);
    run.signal(Signal::KILL);
    wait_until_gone(&pids);
}
