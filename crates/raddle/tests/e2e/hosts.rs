//! What many applications, and admins, do to a host's standing.

use crate::cluster::{Up, column};
use crate::sandbox::{Process, Sandbox, assert_has, wait_for};

const BROKEN: &str = "127.0.0.2";

fn run_jobs_until_standing(up: &Up, any_of: &[&str]) -> String {
    wait_for("the standing to change", || {
        up.run_good_jobs();
        Some(up.standing(BROKEN)).filter(|standing| any_of.contains(&&**standing))
    })
}

fn uses(up: &Up, host: &str) -> bool {
    up.run_good_jobs().iter().any(|used| used == host)
}

#[test]
fn a_broken_host_is_avoided_logged_and_explained_until_it_is_cleared() {
    let mut up = Up::new(&[]);
    up.break_node(BROKEN);
    let standing = run_jobs_until_standing(&up, &["suspect", "no-masters", "quarantined"]);
    up.process.wait_to_say(&format!("host {BROKEN} is now {standing}, was "));
    assert!(!uses(&up, BROKEN));
    let nodes = up.json(&["nodes"]);
    assert_eq!(column(&nodes, "standing"), ["healthy", &standing, "healthy"]);
    assert_eq!(column(&nodes, "state"), ["RUNNING"; 3]);

    let evidence = &up.json(&["why", BROKEN])["evidence"];
    let told = up.raddle(&["why", BROKEN]).success();
    assert_has(&told, &[&format!("{BROKEN} is {standing}"), column(evidence, "application")[0]]);
    assert_has(&told, &["succeeded, 0 failed", "Common error: ", "Not a directory", "Next: "]);

    assert_eq!(up.json(&["host", "clear", BROKEN])["standing"], "healthy");
    up.process.wait_to_say(&format!("host {BROKEN} is now healthy, was {standing}"));
}

#[test]
fn in_observe_mode_a_standing_steers_nothing() {
    let mut up = Up::new(&["-Draddle.health.mode=observe"]);
    up.break_node(BROKEN);
    run_jobs_until_standing(&up, &["no-masters", "quarantined"]);
    up.process.wait_to_say("(observe-only mode)");
    assert_has(&up.raddle(&["why", BROKEN]).success(), &["raddle.health.mode is observe"]);
    wait_for("an AM on the barred host", || uses(&up, BROKEN).then_some(()));
}

#[test]
fn only_admins_overrule_a_standing() {
    let up = Up::new(&["-Dyarn.admin.acl=ops"]);
    let host = |user: &str, action: &str| {
        Process::start(up.command(&["host", action, BROKEN]).env("HADOOP_USER_NAME", user)).wait()
    };
    for action in ["clear", "trust", "quarantine"] {
        host("intern", action).refuses(&["intern", "yarn.admin.acl"]);
    }
    assert_eq!(up.standing(BROKEN), "healthy");

    assert_has(&host("ops", "quarantine").success(), &["is quarantined", "An admin"]);
    assert!(!uses(&up, BROKEN));
    assert!(!up.raddle(&["run", "-n6", "printenv", "NM_HOST"]).success().contains(BROKEN));

    host("ops", "trust").success();
    up.break_node(BROKEN);
    wait_for("evidence against the trusted host", || {
        up.run_good_jobs();
        (up.json(&["why", BROKEN])["score"].as_f64()? >= 3.0).then_some(())
    });
    assert_eq!(up.standing(BROKEN), "healthy");
    assert_has(&host("ops", "clear").success(), &["is healthy", "No application's failures"]);
}

#[test]
fn the_demo_loses_jobs_only_without_avoidance() {
    let sandbox = Sandbox::new();
    let output = sandbox.raddle(&["demo"]).success();
    let succeeded = |round: &str| -> u32 {
        output.split_once(round).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(succeeded("Avoidance off:") < 18, "{output}");
    assert_eq!(succeeded("Avoidance on:"), 18, "{output}");
    assert_has(&output, &["$ raddle why 127.0.0.2", "Not a directory"]);
    assert!(!output.contains("127.0.0.2 is healthy"), "{output}");
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_probe_finds_a_broken_host_and_then_its_repair_without_any_job() {
    let check =
        "-Draddle.probe.command=test ! -e ~/broken-$NM_HOST || { echo no mount >&2; exit 3; }";
    let files = Sandbox::new();
    let up = Up::new(&[&check.replace('~', &files.name(""))]);
    for host in ["127.0.0.1", BROKEN, "127.0.0.3"] {
        assert_has(&up.raddle(&["host", "probe", host]).success(), &["Its latest probe passed."]);
    }
    files.write(&format!("broken-{BROKEN}"), "");
    up.raddle(&["host", "probe", BROKEN]).fails_with(1, &["probe"]);
    assert_has(&up.raddle(&["why", BROKEN]).success(), &["quarantined", "status 3: no mount"]);
    assert!(!uses(&up, BROKEN));

    std::fs::remove_file(files.path(&format!("broken-{BROKEN}"))).unwrap();
    up.raddle(&["host", "probe", BROKEN]).success();
    assert_eq!(up.standing(BROKEN), "healthy");
}
