//! No choice of ours repeats a failure for ever, and only what a host did counts for or against it.

use super::prelude::*;

/// Three nodes, of which n2 is the emptiest.
fn lopsided(settings: Settings) -> World {
    let mut world = World::with(settings, 3);
    let other = world.unmanaged_with("other", |_| {});
    for host in ["n1", "n3"] {
        let granted = world.ask(other, on_host(host, false));
        world.start_all(&granted);
    }
    world.advance(SECOND);
    world
}

fn without_avoidance() -> Settings {
    Settings { avoidance: Avoidance { enabled: false, threshold: 1.0 }, ..roomy() }
}

/// As Spark does when a node refuses a start.
fn replace(world: &mut World, app: AppId, refused: &[Grant], rows: Vec<AskRow>) -> Vec<Grant> {
    let release = refused.iter().map(|grant| grant.id).collect();
    world.call(app, Demand { release, rows, ..Demand::default() }).granted.clone()
}

fn witnesses(world: &World, host: &str) -> usize {
    world.core.host_health(host, world.now).unwrap().witnesses.len()
}

#[test]
fn the_replacement_for_a_grant_that_never_started_goes_to_another_node() {
    for (settings, rows) in [
        (roomy(), vec![row(ANYWHERE, 1)]),
        (roomy(), on_host("n2", true)),
        (without_avoidance(), vec![row(ANYWHERE, 1)]),
    ] {
        let mut world = lopsided(settings);
        let app = world.unmanaged();
        let refused = world.ask(app, rows.clone());
        assert_eq!(hosts(&refused), ["n2"]);
        world.release(app, &refused);
        let mut replacement = world.ask(app, rows);
        world.advance(SECOND);
        replacement.extend(world.poll(app).granted.clone());
        assert!(matches!(hosts(&replacement)[..], ["n1" | "n3"]), "{replacement:?}");
    }
}

#[test]
fn on_a_full_cluster_an_application_soon_waits_rather_than_be_refused_again() {
    let mut world = World::new(2);
    let (filler, full) = world.fill(&["n1"]);
    let app = world.unmanaged();
    let mut granted = world.ask(app, [row(ANYWHERE, 1)]);
    for _ in 0..3 {
        assert_eq!(hosts(&granted), ["n2"]);
        granted = replace(&mut world, app, &granted, vec![row(ANYWHERE, 1)]);
    }
    assert_eq!(granted, []);
    world.assert_says(app, &["avoided because this application failed there (n2)"]);
    world.release(filler, &full);
    assert_eq!(hosts(&world.poll(app).granted), ["n1"]);
}

#[test]
fn after_a_few_applications_a_host_where_nothing_starts_is_avoided_and_says_so() {
    let mut world = lopsided(roomy());
    for user in ["ada", "bo", "cy"] {
        let app = world.unmanaged_with(user, |_| {});
        let refused = world.ask(app, [row(ANYWHERE, 1)]);
        assert_eq!(hosts(&refused), ["n2"]);
        let replacement = replace(&mut world, app, &refused, vec![row(ANYWHERE, 1)]);
        world.exit(replacement[0].id, &replacement[0].node.host, 0, "");
        world.finish(app);
    }
    let health = world.core.host_health("n2", world.now).unwrap();
    assert_eq!(health.standing, Standing::Quarantined);
    assert!(health.common_error.unwrap().0.starts_with("containers never start there"));
    let app = world.unmanaged();
    assert!(!hosts(&world.ask(app, [row(ANYWHERE, 4)])).contains(&"n2"));
}

#[test]
fn a_surplus_grant_costs_its_host_nothing() {
    let mut world = lopsided(roomy());
    let app = world.unmanaged();
    for _ in 0..4 {
        let surplus = world.ask(app, on_host("n2", true));
        assert_eq!(hosts(&surplus), ["n2"]);
        world.release(app, &surplus);
        world.poll(app);
    }
    let granted = world.ask(app, on_host("n1", true));
    world.start_all(&granted);
    assert_eq!(witnesses(&world, "n2"), 0);
}

#[test]
fn a_host_that_starts_others_containers_is_not_blamed_for_one_that_an_am_declined() {
    let mut world = lopsided(roomy());
    let [picky, other] = [(); 2].map(|()| world.unmanaged());
    let declined = world.ask(picky, [row(ANYWHERE, 1)]);
    let replacement = replace(&mut world, picky, &declined, vec![row(ANYWHERE, 1)]);
    let granted = world.ask(other, on_host("n2", false));
    world.start_all(&granted);
    world.start_all(&replacement);
    assert_eq!(witnesses(&world, "n2"), 0);
}

#[test]
fn a_container_that_keeps_ending_comes_round_to_the_one_good_node() {
    let ends = [1, -1000, -100, -101, -103, -104, -105, -106, -108, -109];
    for (settings, status) in
        [roomy(), without_avoidance()].iter().flat_map(|s| ends.map(|e| (s, e)))
    {
        let mut world = World::with(settings.clone(), 4);
        let app = world.unmanaged();
        let first = world.ask(app, on_host("n3", false));
        world.start_all(&first);
        let reaches_it = (0..4).any(|_| {
            let granted = world.ask(app, [row(ANYWHERE, 1)]);
            world.exit(granted[0].id, &granted[0].node.host, status, "");
            hosts(&granted) == ["n3"]
        });
        assert!(reaches_it, "with status {status} and {:?}", settings.avoidance);
    }
}

#[test]
fn an_am_whose_retries_are_free_leaves_the_bad_node_even_with_avoidance_off() {
    let mut world = lopsided(without_avoidance());
    let app = world.submit("ada");
    world.crash_master(app, ExitStatus::DISKS_FAILED.0, "");
    assert_eq!(world.master_hosts(app), ["n2", "n3"]);
}

#[test]
fn an_am_that_hangs_is_no_success_however_it_ends() {
    for (registers, is_killed) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut world = World::with(Settings { master_expiry: 5 * MINUTE, ..roomy() }, 2);
        let app = world.submit("ada");
        let (container, host) = world.master(app).unwrap();
        world.core.on_launch_result(container, Ok(()), world.now);
        world.start(container, &host);
        if registers {
            world.register(app);
        }
        if registers && !is_killed {
            let beside_it = world.ask(app, on_host(&host, false));
            world.start_all(&beside_it);
        }
        world.advance(4 * MINUTE);
        if is_killed {
            world.core.on_kill(app, String::new(), world.now).unwrap();
        }
        world.advance(2 * MINUTE);
        let health = world.core.host_health(&host, world.now).unwrap();
        assert_eq!((health.last_success, health.failures_in_a_row), (None, u32::from(!is_killed)));
    }
}

#[test]
fn a_container_on_a_dead_node_is_no_success() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let granted = world.ask(app, [row(ANYWHERE, 1)]);
    world.start_all(&granted);
    world.node("n1").silent = true;
    world.advance(5 * MINUTE);
    world.release(app, &granted);
    assert_eq!(world.core.host_health("n1", world.now).unwrap().last_success, None);
}

#[test]
fn a_users_signal_counts_against_no_host() {
    for (signal, status) in
        [(Signal::Kill, 137), (Signal::Terminate, 143), (Signal::ThreadDump, 131)]
    {
        let mut world = World::new(1);
        let app = world.submit("ada");
        world.register(app);
        let task = world.ask(app, [row(ANYWHERE, 1)])[0].id;
        world.start(task, "n1");
        for container in [task, world.master(app).unwrap().0] {
            world.core.on_signal(container, signal, &user("ada", &[])).unwrap();
            world.exit(container, "n1", status, "");
        }
        assert_eq!(witnesses(&world, "n1"), 0);
        world.assert_says(app, &["after a user sent it a signal"]);
        assert_eq!(world.app(app).attempts[0].story().exit_status, Some(ExitStatus(status)));
        assert_eq!(world.app(app).attempts_used(world.now), 1, "as in Hadoop");
    }
}
