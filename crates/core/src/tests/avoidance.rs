//! One application keeping away from hosts where it has failed.

use super::prelude::*;

fn with_attempts(world: &mut World, attempts: u32) -> AppId {
    world.submit_with("ada", |app| app.max_attempts = Some(attempts))
}

#[test]
fn a_retry_leaves_the_emptiest_host_whatever_the_exit_status() {
    for status in [0, 1, 127, 137, -1000, -100, -101, -103, -104, -105, -106, -108] {
        let mut world = World::new(2);
        let busy = world.unmanaged();
        world.ask(busy, on_host("n2", false));
        let app = world.submit("ada");
        world.crash_am(app, status, "");
        assert_eq!(world.am_hosts(app), ["n1", "n2"], "status {status}");
    }
}

#[test]
fn preemption_and_a_users_request_are_not_held_against_the_host() {
    let mut world = World::new(2);
    world.fill(&["n2"]);
    let app = world.submit("ada");
    world.crash_am(app, ExitStatus::PREEMPTED.0, "");
    world.core.on_fail_attempt(app.attempt(2), world.now).unwrap();
    world.settle();
    assert_eq!(world.am_hosts(app), ["n1"; 3]);
}

#[test]
fn attempts_go_round_every_host_at_every_cluster_size() {
    for nodes in 1..=6 {
        let mut world = World::new(nodes);
        let app = with_attempts(&mut world, 2 * nodes as u32);
        world.play(app, |_| true);
        assert_eq!(world.app(app).state(), AppState::Failed, "it never hangs");
        for round in world.am_hosts(app).chunks(nodes) {
            assert_eq!(std::collections::BTreeSet::from_iter(round).len(), nodes, "{round:?}");
        }
    }
}

#[test]
fn on_the_only_node_the_retry_runs_there_and_the_failure_names_it() {
    let mut world = World::new(1);
    let app = world.submit("ada");
    world.crash_am(app, -1000, "No space left on device");
    world.crash_am(app, -1000, "No space left on device");
    assert_eq!(world.app(app).state(), AppState::Failed);
    world.assert_says(app, &["Attempt 2 on n1", "No space left"]);
}

#[test]
fn a_retry_waits_for_a_busy_host_and_takes_it_when_it_frees() {
    let mut world = World::new(2);
    let (filler, full) = world.fill(&["n2"]);
    let app = world.submit("ada");
    world.crash_am(app, 1, "");
    world.advance(MINUTE);
    assert_eq!(world.wait(app).cause, Cause::Avoiding { left: MINUTE });
    assert_eq!(world.passed_over(app), [(Obstacle::Full, 1), (Obstacle::FailedHere, 1)]);
    assert_eq!(world.notes(app, Obstacle::FailedHere), [on("n1")]);
    world.release(filler, &full);
    assert_eq!(world.am_hosts(app), ["n1", "n2"]);
}

#[test]
fn the_wait_for_a_busy_host_is_bounded() {
    let mut world = World::new(2);
    world.fill(&["n2"]);
    let app = world.submit("ada");
    world.crash_am(app, 1, "");
    world.advance(2 * MINUTE);
    assert_eq!(world.am_hosts(app), ["n1", "n1"]);
    assert!(
        world
            .view()
            .attempt(app.attempt(2))
            .unwrap()
            .placement
            .unwrap()
            .contains("freed up in time")
    );
}

#[test]
fn there_is_no_wait_for_a_host_that_is_too_small_elsewhere_or_gone() {
    let mut world = World::new(3);
    world.join("small", "/r", 1).unwrap();
    world.label("x", &["n2"]);
    world.fill(&["n3"]);
    let app = world.submit_with("ada", |app| app.am_requests = Some(vec![sized(2, 1)]));
    world.crash_am(app, 1, "");
    assert_eq!(world.am(app), None);
    world.core.on_node_unregister(&id("n3"), world.now);
    world.settle();
    assert_eq!(world.am_hosts(app), ["n1", "n1"]);
}

#[test]
fn a_small_partition_of_a_large_cluster_is_protected() {
    let mut world = World::new(40);
    world.label("x", &["n5", "n6"]);
    let app =
        world.submit_with("ada", |app| (app.label, app.max_attempts) = (Some("x".into()), Some(3)));
    world.play(app, |_| true);
    assert_eq!(world.am_hosts(app), ["n5", "n6", "n5"]);
}

#[test]
fn a_retry_prefers_a_host_with_a_recent_success() {
    let mut world = World::new(30);
    let other = world.unmanaged();
    let proof = world.ask(other, on_host("n20", false));
    world.exit(proof[0].id, "n20", 0, "");
    let app = world.submit("bo");
    world.crash_am(app, 1, "");
    assert_eq!(world.am_hosts(app)[1], "n20");
}

#[test]
fn a_refused_launch_moves_on_at_once_and_is_free_up_to_the_cap() {
    let mut world = World::new(8);
    let app = with_attempts(&mut world, 1);
    while let (None, Some((container, host))) = (world.app(app).finished(), world.am(app)) {
        let refusal = (LaunchFault::Refused, format!("cannot connect to {host}:8041"));
        world.core.on_launch_result(container, Err(refusal), world.now);
        world.settle();
    }
    assert_eq!(world.am_hosts(app), ["n1", "n2", "n3", "n4"]);
    world.assert_says(app, &["cannot connect to n1:8041", "did not use up an attempt"]);
}

#[test]
fn a_launch_that_may_have_run_is_not_free_and_is_told_to_stop() {
    let mut world = World::new(2);
    let app = with_attempts(&mut world, 1);
    let (container, _) = world.am(app).unwrap();
    world.core.on_launch_result(
        container,
        Err((LaunchFault::Unanswered, String::new())),
        world.now,
    );
    world.settle();
    assert_eq!(
        (world.app(app).state(), &world.stopped_ams[..]),
        (AppState::Failed, &[container][..])
    );
}

#[test]
fn an_am_that_never_registers_is_retried_elsewhere() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    let (container, host) = world.am(app).unwrap();
    world.start(container, &host);
    world.advance(16 * MINUTE);
    assert_eq!(world.am_hosts(app), ["n1", "n2"]);
    world.assert_says(app, &["timed out without registering"]);
}

#[test]
fn an_application_overrides_the_cluster_by_tag_or_property() {
    let retries_in_place = |enabled, change: fn(&mut Submission)| {
        let avoidance = Avoidance { enabled, threshold: 1.0 };
        let mut world = World::with(Settings { avoidance, ..roomy() }, 2);
        world.fill(&["n2"]);
        let app = world.submit_with("ada", change);
        world.crash_am(app, 1, "");
        world.am(app).is_some()
    };
    assert!(!retries_in_place(true, |_| {}) && retries_in_place(false, |_| {}));
    assert!(retries_in_place(true, |app| app.tags = vec!["raddle.avoidance=off".into()]));
    assert!(retries_in_place(true, |app| app.tags = vec!["raddle.avoidance.threshold=0.5".into()]));
    assert!(!retries_in_place(false, |app| app.properties =
        vec![("raddle.avoidance".into(), "ON".into())]));
}

#[test]
fn a_misspelt_override_is_refused_rather_than_ignored() {
    let mut world = World::new(1);
    for tag in ["raddle.avoidance=maybe", "raddle.avoidance.threshold=2", "raddle.avoid=off"] {
        let submission = Submission { tags: vec![tag.into()], ..world.submission("ada") };
        assert!(world.core.on_submit(submission, world.now).unwrap_err().message.starts_with(tag));
    }
}

#[test]
fn replacements_leave_the_host_where_executors_fail_even_when_it_alone_has_room() {
    let mut world = World::new(4);
    let app = world.submit("ada");
    world.register(app);
    let (filler, full) = world.fill(&["n1", "n2", "n3"]);
    for _ in 0..2 {
        let executor = world.ask(app, [request(ANYWHERE, 1)])[0].id;
        world.exit(executor, "n4", 1, "");
    }
    assert_eq!(world.ask(app, on_host("n4", true)), []);
    world.release(filler, &full[1..2]);
    assert_eq!(hosts(&world.poll(app).granted), ["n2"]);
}

#[test]
fn an_am_that_gives_up_over_its_executors_is_not_held_against_its_host() {
    let mut world = World::new(4);
    let app = world.submit("ada");
    world.register(app);
    for _ in 0..6 {
        let executor = world.ask(app, on_host("n4", false))[0].id;
        world.exit(executor, "n4", 1, "");
    }
    world.fill(&["n2", "n3"]);
    world.crash_am(app, 11, "");
    assert_eq!(world.am_hosts(app), ["n1", "n1"]);
    assert_eq!(world.health("n1").witnesses, []);
}
