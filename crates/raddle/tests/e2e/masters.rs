//! What becomes of one application whose AM fails.

use raddle_types::{NodeId, Resource};
use raddle_wire::proto::RegisterNodeManagerRequest;
use raddle_wire::{Client, Login, Protocol};

use crate::cluster::{SMALL, Up, block_on, column};
use crate::sandbox::{assert_has, deaf_port, wait_for};

#[test]
fn a_retry_lands_on_another_host_whatever_the_status() {
    for status in [1, 127, 143] {
        let up = Up::new(&[]);
        let script = format!("! mkdir {} || exit {status}", up.name("failed"));
        let app = up.submit("etl", SMALL, &script);
        let story = up.story(&app);
        assert_eq!(story["final_status"], "SUCCEEDED");
        let [first, second] = column(&story["attempts"], "host")[..] else { panic!("{story:#}") };
        assert_ne!(first, second);
        assert_has(
            &up.raddle(&["why", &app]).success(),
            &[
                &format!("Attempt 1 on {first}: the AM exited with status {status}"),
                &format!("Attempt 2 on {second}"),
                &format!("kept away from {first}"),
            ],
        );
    }
}

#[test]
fn with_one_broken_node_the_retry_runs_there_and_the_cause_is_named() {
    let up = Up::new(&["--nodes=1"]);
    up.break_node("127.0.0.1");
    let app = up.submit("etl", SMALL, "true");
    let story = up.story(&app);
    assert_eq!(story["state"], "FAILED");
    assert_eq!(column(&story["attempts"], "host"), ["127.0.0.1"; 2]);
    assert_has(&up.diagnostics(&app), &["on 127.0.0.1", "-1000", "cannot write files"]);
}

#[test]
fn a_launch_that_never_ran_does_not_use_up_an_attempt() {
    let up = Up::new(&[]);
    up.break_node("127.0.0.1");
    up.break_node("127.0.0.2");
    let story = wait_for("a job that meets a broken host", || {
        let story = up.story(&up.submit("etl", SMALL, "true"));
        assert_eq!(story["final_status"], "SUCCEEDED");
        story["attempts"].get(1).is_some().then_some(story)
    });
    assert_has(column(&story["attempts"], "outcome")[0], &["did not use up an attempt"]);
}

#[test]
fn diagnostics_name_each_attempts_host_status_and_stderr() {
    let up = Up::new(&[]);
    let app = up.submit("etl", SMALL, "seq 5000 >&2; echo \"no luck on $NM_HOST\" >&2; exit 42");
    let story = up.story(&app);
    assert_eq!(story["state"], "FAILED");
    let (hosts, diagnostics) = (column(&story["attempts"], "host"), up.diagnostics(&app));
    assert_eq!(hosts.len(), 2);
    for (number, host) in (1..).zip(hosts) {
        let headline = format!("Attempt {number} on {host}: the AM exited with status 42");
        assert_has(&diagnostics, &[&headline, &format!("no luck on {host}")]);
    }
}

#[test]
fn a_retry_waits_for_a_busy_host_rather_than_return_to_one_that_refuses_connections() {
    let whole_node = Resource::new(1024, 1);
    let up = Up::new(&[
        "--nodes=1",
        "-Dyarn.nodemanager.resource.memory-mb=1024",
        "-Dyarn.scheduler.capacity.maximum-am-resource-percent=1",
        // With probes, even the first AM would keep off that host.
        "-Draddle.probe.user=",
    ]);
    let hold = format!("touch {0}; while [ -e {0} ]; do sleep 0.05; done", up.name("held"));
    up.submit("ads", whole_node, &hold);
    wait_for("the good node to fill", || up.path("held").exists().then_some(()));

    // It stays RUNNING for ten minutes without another heartbeat.
    let (_socket, deaf) = deaf_port("127.0.0.9");
    let tracker = up.addresses().tracker;
    let register = RegisterNodeManagerRequest {
        node_id: Some((&NodeId::new("127.0.0.9", deaf.port())).into()),
        resource: Some(Resource::new(8192, 8).into()),
        nm_version: Some("3.4.2".into()),
        ..Default::default()
    };
    let login = Login::User("yarn".into());
    block_on(Client::new(&tracker.host, tracker.port, Protocol::Tracker, login).call(&register))
        .unwrap();

    let app = up.submit("etl", whole_node, "true");
    let waiting = wait_for("the retry", || {
        let story = up.json(&["why", &app]);
        story["attempts"].get(1).map(|_| story["waiting"].to_string())
    });
    assert_has(&waiting, &["127.0.0.9"]);
    assert_has(&up.diagnostics(&app), &[&deaf.to_string(), "Connection refused"]);

    std::fs::remove_file(up.path("held")).unwrap();
    let story = up.story(&app);
    assert_eq!(story["final_status"], "SUCCEEDED");
    assert_eq!(column(&story["attempts"], "host"), ["127.0.0.9", "127.0.0.1"]);
}

#[test]
fn a_buggy_job_is_told_that_the_fault_follows_it_and_demotes_no_host() {
    let up = Up::new(&[]);
    let mut proven = std::collections::BTreeSet::new();
    wait_for("a success on every host", || {
        proven.extend(up.run_good_jobs());
        (proven.len() == 3).then_some(())
    });
    let apps = Vec::from_iter((0..12).map(|_| up.submit("intern", SMALL, "/no/jdk/bin/java")));
    for app in &apps {
        assert_eq!(up.story(app)["state"], "FAILED");
        assert_has(&up.diagnostics(app), &["status 127", "The fault follows the application"]);
    }
    assert_eq!(column(&up.json(&["nodes"]), "standing"), ["healthy"; 3]);
}
