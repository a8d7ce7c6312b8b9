//! An application's life, and the conversation with its AM.

use super::prelude::*;

#[test]
fn the_ams_word_decides_the_outcome_not_its_exit_code() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.register(app);
    assert_eq!(world.app(app).state(), AppState::Running);
    world
        .core
        .on_unregister(app.attempt(1), FinalStatus::Failed, "bad input", String::new(), world.now)
        .unwrap();
    world.crash_am(app, 15, "");
    let ended = world.app(app);
    assert_eq!((ended.state(), ended.final_status()), (AppState::Finished, FinalStatus::Failed));
    assert_eq!((ended.run.attempts.len(), world.diagnostics(app).as_str()), (1, "bad input"));
}

#[test]
fn a_failed_application_names_each_attempts_host_status_and_stderr() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.crash_am(app, 13, "first words");
    world.crash_am(app, 127, "java: not found\x1b[2J");
    assert_eq!(world.app(app).state(), AppState::Failed);
    world.assert_says(app, &[
        "failed 2 times",
        "Attempt 1 on n1: the AM exited with status 13.\n    first words",
        "Attempt 2 on n2: the AM exited with status 127 (command not found).\n    java: not found\\u{1b}",
    ]);
}

#[test]
fn an_ended_attempt_gives_up_its_containers_requests_and_voice() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.register(app);
    let granted = world.ask(app, [request(ANYWHERE, 20)]);
    world.start_all(&granted);
    world.crash_am(app, 1, "");
    assert_eq!(world.app(app).containers.len(), 1, "only the new AM");
    let stale = world.core.on_allocate(app.attempt(1), AllocateRequest::default(), world.now);
    assert_eq!(stale.unwrap_err().kind, RefusalKind::UnknownAttempt);
    world.advance(SECOND);
    world.advance(SECOND);
    assert!(world.nodes.values().all(|node| node.containers.is_empty()));
    world.register(app);
    assert_eq!(*world.poll(app).completed, []);
}

#[test]
fn kept_containers_and_their_unseen_exits_pass_to_the_next_attempt() {
    let mut world = World::new(2);
    let app = world.submit_with("ada", |app| app.keep_containers = true);
    world.register(app);
    let granted = world.ask(app, [request(ANYWHERE, 3)]);
    world.start_all(&granted[..2]);
    world.exit(granted[1].id, &granted[1].node.host, 0, "");
    world.crash_am(app, 1, "");

    let inherited = world.register(app).inherited;
    assert_eq!(
        (inherited.len(), inherited[0].id, inherited[0].needs_node_token),
        (1, granted[0].id, true)
    );
    let completed: Vec<_> =
        world.poll(app).completed.iter().map(|done| (done.id, done.status)).collect();
    assert_eq!(
        completed,
        [(granted[1].id, ExitStatus::SUCCESS), (granted[2].id, ExitStatus::ABORTED)]
    );
}

#[test]
fn a_repeated_allocate_gets_the_same_reply_and_any_other_id_is_refused() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let mut call = |response_id| {
        let demand = AllocateRequest {
            response_id,
            requests: vec![request(ANYWHERE, 2)],
            ..AllocateRequest::default()
        };
        world.core.on_allocate(app.attempt(1), demand, world.now)
    };
    let first = call(0).unwrap();
    assert_eq!((first.granted.len(), call(0).unwrap()), (2, first));
    assert_eq!(call(5).unwrap_err().kind, RefusalKind::OutOfTurn);
    assert_eq!(world.app(app).containers.len(), 2);
}

#[test]
fn an_am_must_register_exactly_once() {
    let mut world = World::new(1);
    let app = world.submit_with("ada", |app| app.am_requests = None);
    assert_eq!(
        world.try_call(app, AllocateRequest::default()).unwrap_err().kind,
        RefusalKind::NotRegistered
    );
    world.register(app);
    let again =
        world.core.on_register(app.attempt(1), AmRegistration::default(), Vec::new(), world.now);
    assert_eq!(again.err().unwrap().kind, RefusalKind::OutOfTurn);
}

#[test]
fn an_am_cannot_release_what_it_does_not_own() {
    let mut world = World::new(1);
    let (owner, other) = (world.unmanaged(), world.unmanaged());
    let release = vec![world.ask(owner, [request(ANYWHERE, 1)])[0].id];
    let refusal = world
        .try_call(other, AllocateRequest { release, ..AllocateRequest::default() })
        .unwrap_err();
    assert_eq!((refusal.kind, world.app(owner).containers.len()), (RefusalKind::BadRelease, 1));
}

#[test]
fn each_node_token_is_sent_once_until_it_stops_being_good() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let needs_token =
        |world: &mut World| world.ask(app, [request(ANYWHERE, 1)])[0].needs_node_token;
    assert!(needs_token(&mut world) && !needs_token(&mut world));
    world.core.on_node_key_change();
    assert!(needs_token(&mut world));
    world.join("n1", "/r", 4).unwrap();
    assert!(needs_token(&mut world));
}

#[test]
fn a_silent_am_is_stopped_and_retried_but_an_unmanaged_one_is_not() {
    let mut world = World::new(2);
    let (managed, unmanaged) = (world.submit("ada"), world.unmanaged());
    world.register(managed);
    let (container, _) = world.am(managed).unwrap();
    world.advance(16 * MINUTE);
    assert_eq!((world.attempt(managed).number, &world.stopped_ams[..]), (2, &[container][..]));
    assert_eq!(world.app(unmanaged).state(), AppState::Failed);
    world.assert_says(unmanaged, &["timed out"]);
}

#[test]
fn an_unused_container_expires_and_a_running_one_does_not() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let granted = world.ask(app, [request(ANYWHERE, 2)]);
    world.start_all(&granted[..1]);
    world.advance(11 * MINUTE);
    let completed = &world.poll(app).completed;
    assert_eq!(
        (completed.len(), completed[0].id, completed[0].status),
        (1, granted[1].id, ExitStatus::ABORTED)
    );
}

#[test]
fn old_failures_stop_counting_and_hadoops_free_exits_never_do() {
    let mut world = World::new(3);
    let app = world.submit_with("ada", |app| app.failure_window = Some(MINUTE));
    for status in [1, -100, -101, -102, -106] {
        world.crash_am(app, status, "");
    }
    world.advance(2 * MINUTE);
    world.crash_am(app, 1, "");
    assert_eq!(world.app(app).state(), AppState::Accepted);
    world.crash_am(app, 1, "");
    assert_eq!(world.app(app).state(), AppState::Failed);
}

#[test]
fn an_application_is_killed_at_the_end_of_its_lifetime_which_can_be_moved() {
    let mut world = World::new(1);
    let app = world.unmanaged_with("ada", |app| app.lifetime = Some(MINUTE));
    world.core.on_set_deadline(app, world.now + 2 * MINUTE, world.now).unwrap();
    world.advance(MINUTE + SECOND);
    assert_eq!(world.app(app).state(), AppState::Running);
    world.advance(MINUTE);
    assert_eq!(world.app(app).state(), AppState::Killed);
    world.assert_says(app, &["lifetime"]);
}

#[test]
fn a_repeated_submission_does_nothing_and_old_applications_are_forgotten() {
    let mut world = World::with(Settings { max_finished_apps: 1, ..roomy() }, 1);
    let [first, second] = [(); 2].map(|()| world.unmanaged());
    world.submit_with("ada", |again| (again.id, again.name) = (first, "other".into()));
    let taken = Submission { id: first, ..world.submission("bo") };
    assert!(world.core.on_submit(taken, world.now).unwrap_err().message.contains("another user"));
    let Submission { owner, name, .. } = &world.app(first).submission;
    assert_eq!((&*owner.user, &name[..]), ("ada", "job"));
    world.finish(first);
    world.finish(second);
    assert_eq!(world.view().app_state(first).err().unwrap().kind, RefusalKind::UnknownApp);
    assert_eq!(world.app(second).state(), AppState::Finished);
}

#[test]
fn raising_an_applications_priority_moves_it_up_the_line() {
    let mut world = World::with(Settings { max_priority: 5, ..roomy() }, 1);
    let (filler, full) = world.fill(&["n1"]);
    let [early, late] = [(); 2].map(|()| world.unmanaged());
    world.ask(early, [sized(4, 1)]);
    world.ask(late, [sized(4, 1)]);
    assert_eq!(world.core.on_set_priority(late, 9, &user("ada", &[])), Ok(5));
    world.release(filler, &full);
    assert_eq!((world.poll(early).granted.len(), world.poll(late).granted.len()), (0, 1));
}
