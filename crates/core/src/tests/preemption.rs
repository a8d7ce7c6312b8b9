//! Queues take back what they have lent, and kill only what that takes.

use std::time::Duration;

use super::prelude::*;
use super::queues::held;

const WAIT: Duration = Duration::from_secs(15);

fn preempting(queues: impl IntoIterator<Item = QueueSettings>, rules: Preemption) -> Settings {
    let mut settings = Settings { max_priority: 9, ..with_queues(queues) };
    settings.queues.preemption = Some(rules);
    settings
}

fn halves() -> [QueueSettings; 2] {
    [queue("a", 50.0), queue("b", 50.0)]
}

/// Nodes of 10 GB.
fn cluster(settings: Settings, nodes: usize) -> World {
    let mut world = World::durable(settings, 0);
    (1..=nodes).for_each(|number| world.join(&format!("n{number}"), "/r", 10).unwrap());
    world
}

fn app_in(world: &mut World, queue: &str) -> AppId {
    world.unmanaged_with("ada", |app| app.queue = queue.into())
}

/// It runs what it gets, and wants more for ever.
fn hog(world: &mut World, queue: &str, gb: u64) -> (AppId, Vec<Grant>) {
    let app = app_in(world, queue);
    let grants = world.ask(app, [sized(gb, 1000)]);
    world.start_all(&grants);
    (app, grants)
}

fn wanting(world: &mut World, queue: &str, gb: u64, count: u32) -> AppId {
    let app = app_in(world, queue);
    assert!(world.ask(app, [sized(gb, count)]).is_empty());
    app
}

fn warned(world: &mut World, app: AppId) -> Vec<ContainerId> {
    world.poll(app).preemption.clone().map(|warning| warning.containers).unwrap_or_default()
}

fn lost(world: &World, app: AppId) -> u64 {
    world.row(app).preempted.containers()
}

/// Long enough for several rounds of warnings and kills.
fn play_out(world: &mut World) {
    (0..4).for_each(|_| [SECOND, WAIT].into_iter().for_each(|span| world.advance(span)));
}

#[test]
fn the_least_is_killed_after_the_wait_and_all_of_it_goes_to_the_request() {
    for (nodes, own_gb, gb, count, kills) in
        [(10, 1, 1, 50, 50), (10, 1, 8, 3, 24), (4, 5, 5, 4, 4)]
    {
        let mut world = cluster(preempting(halves(), Preemption::default()), nodes);
        let (a, _) = hog(&mut world, "a", own_gb);
        let b = wanting(&mut world, "b", gb, count);
        world.advance(SECOND);
        let victims = warned(&mut world, a);
        assert_eq!(victims.len(), kills);
        world.advance(WAIT - SECOND);
        assert_eq!((lost(&world, a), warned(&mut world, a).len()), (0, 0));
        world.advance(SECOND);
        assert_eq!(world.poll(b).granted.len(), count as usize);
        let reply = world.poll(a);
        let mut ended = Vec::from_iter(reply.completed.iter().map(|it| (it.id, it.status)));
        ended.sort_by_key(|&(id, _)| id);
        assert!(ended.into_iter().eq(victims.into_iter().map(|id| (id, ExitStatus::PREEMPTED))));
        play_out(&mut world);
        assert!(reply.granted.is_empty() && world.poll(a).granted.is_empty());
        assert_eq!([lost(&world, a), lost(&world, b)], [kills as u64, 0]);
    }
}

#[test]
fn a_queue_takes_no_more_than_its_guarantee_and_the_victims_replacement_takes_nothing() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 1);
    let (a, _) = hog(&mut world, "a", 5);
    let b = wanting(&mut world, "b", 2, 100);
    play_out(&mut world);
    assert_eq!((held(&world, [a, b]), lost(&world, a), lost(&world, b)), ([5, 4], 1, 0));

    let mut world = cluster(preempting(halves(), Preemption::default()), 1);
    let (a, _) = hog(&mut world, "a", 8);
    let b = wanting(&mut world, "b", 4, 1);
    play_out(&mut world);
    assert_eq!((held(&world, [a, b]), lost(&world, a), lost(&world, b)), ([0, 4], 1, 0));
}

#[test]
fn the_youngest_work_goes_first_on_whichever_node_it_is() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 5);
    let (a, running) = hog(&mut world, "a", 1);
    world.advance(MINUTE);
    let on_n4 = Vec::from_iter(running.into_iter().filter(|it| &*it.node.host == "n4").take(2));
    let young = world.release(a, &on_n4).granted.clone();
    world.start_all(&young);
    wanting(&mut world, "b", 2, 1);
    world.advance(SECOND);
    assert_eq!(warned(&mut world, a), Vec::from_iter(young.iter().map(|grant| grant.id)));
}

#[test]
fn room_that_is_given_back_in_pieces_is_kept_and_nothing_is_killed() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 2);
    let (a, running) = hog(&mut world, "a", 1);
    let b = wanting(&mut world, "b", 4, 1);
    world.advance(SECOND);
    let victims = warned(&mut world, a);
    for grant in running.iter().filter(|grant| victims.contains(&grant.id)) {
        assert!(world.release(a, std::slice::from_ref(grant)).granted.is_empty());
    }
    assert_eq!(world.poll(b).granted.len(), 1);
    play_out(&mut world);
    assert_eq!(lost(&world, a), 0);
}

#[test]
fn nothing_is_killed_for_a_request_that_no_longer_needs_it_or_cannot_use_it() {
    let changes: [fn(&mut World, AppId); 6] = [
        |world, b| _ = world.ask(b, [sized(4, 0)]),
        |world, b| world.core.on_kill(b, String::new(), world.now).unwrap(),
        |world, _| world.join("new", "/r", 10).unwrap(),
        |world, b| {
            let blacklist = vec!["n1".into()];
            world.call(b, AllocateRequest { blacklist, ..Default::default() });
        },
        |world, _| {
            world.core.on_override("n1", Some((Override::Quarantine, Default::default()))).unwrap()
        },
        |world, _| world.core.model.configure_queues(with_queues(halves()).queues),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut world = cluster(preempting(halves(), Preemption::default()), 1);
        let (a, _) = hog(&mut world, "a", 1);
        let b = wanting(&mut world, "b", 4, 1);
        world.advance(SECOND);
        assert_eq!(warned(&mut world, a).len(), 4);
        change(&mut world, b);
        play_out(&mut world);
        assert_eq!(lost(&world, a), 0, "change {number}");
        assert!(!world.diagnostics(a).contains("preempted"), "change {number}");
    }
}

#[test]
fn a_request_whose_node_dies_plans_again_elsewhere() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 3);
    let (a, running) = hog(&mut world, "a", 1);
    let b = wanting(&mut world, "b", 4, 1);
    world.advance(SECOND);
    let first = warned(&mut world, a)[0];
    let dead = running.iter().find(|grant| grant.id == first).unwrap().node.host.clone();
    world.node(&dead).silent = true;
    play_out(&mut world);
    let granted = world.poll(b).granted.clone();
    assert!(granted.len() == 1 && granted[0].node.host != dead);
    assert_eq!(lost(&world, a), 4);
}

#[test]
fn a_strict_request_clears_its_own_host_and_a_labelled_one_its_own_partition() {
    let mut queues = halves();
    queues[1].shares.insert("shared".into(), queue("b", 100.0).share(""));
    let mut world = cluster(preempting(queues, Preemption::default()), 4);
    world.label("shared", &["n4"]);
    let (a, _) = hog(&mut world, "a", 1);
    let [strict, labelled] = ["b", "b"].map(|queue| app_in(&mut world, queue));
    world.ask(strict, on_host("n2", false));
    world.ask(labelled, [ResourceRequest { label: Some("shared".into()), ..sized(3, 1) }]);
    play_out(&mut world);
    assert_eq!(hosts(&world.poll(strict).granted), ["n2"]);
    assert_eq!(hosts(&world.poll(labelled).granted), ["n4"]);
    assert_eq!(lost(&world, a), 4);
}

#[test]
fn a_queue_under_a_full_parent_takes_from_its_sibling_and_from_nobody_outside() {
    let queues = [
        queue("other", 60.0),
        capped(queue("team", 40.0), 40.0),
        queue("team.a", 50.0),
        queue("team.b", 50.0),
    ];
    let mut world = cluster(preempting(queues, Preemption::default()), 2);
    let (a, _) = hog(&mut world, "a", 1);
    let other = app_in(&mut world, "other");
    world.ask(other, [sized(1, 3)]);
    let b = wanting(&mut world, "b", 2, 100);
    play_out(&mut world);
    assert_eq!((held(&world, [a, b, other]), lost(&world, a)), ([4, 4, 3], 4));
}

#[test]
fn a_parent_within_its_guarantee_protects_a_child_that_is_over_its_own() {
    let queues = [
        queue("b", 30.0),
        queue("c", 20.0),
        queue("team", 50.0),
        queue("team.a", 20.0),
        queue("team.idle", 80.0),
    ];
    let mut world = cluster(preempting(queues, Preemption::default()), 1);
    let a = app_in(&mut world, "a");
    world.ask(a, [sized(1, 5)]);
    world.advance(MINUTE);
    let (c, _) = hog(&mut world, "c", 1);
    let b = wanting(&mut world, "b", 1, 100);
    play_out(&mut world);
    assert_eq!(held(&world, [a, b, c]), [5, 3, 2]);
}

#[test]
fn an_am_goes_only_when_tasks_cannot_make_the_room_and_that_uses_no_attempt() {
    let queues = [QueueSettings { am_share: 0.6, ..queue("a", 50.0) }, queue("b", 50.0)];
    let mut world = cluster(preempting(queues, Preemption::default()), 1);
    let mut with_am_of = |gb| {
        let app = world.submit_with("ada", |app| {
            (app.queue, app.am_requests) = ("a".into(), Some(vec![sized(gb, 1)]));
        });
        world.register(app);
        app
    };
    let [old, young] = [3, 3].map(&mut with_am_of);
    let tasks = world.ask(old, [sized(1, 4)]);
    world.start_all(&tasks);
    let b = wanting(&mut world, "b", 1, 4);
    play_out(&mut world);
    assert_eq!((world.row(old).preempted.others, lost(&world, young)), (4, 0));
    world.poll(b);
    world.ask(b, [sized(1, 1)]);
    play_out(&mut world);
    assert_eq!((world.row(old).preempted.ams, world.row(young).preempted.ams), (0, 1));
    let attempts = &world.app(young).run.attempts;
    assert!(attempts.len() == 2 && !attempts[0].failure.as_ref().unwrap().uses_attempt);
    assert_eq!(world.health("n1").score, 0.0);
}

#[test]
fn both_sides_are_told_why_and_the_counts_outlast_a_restart() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 1);
    let (a, _) = hog(&mut world, "a", 1);
    let b = wanting(&mut world, "b", 2, 1);
    world.advance(SECOND);
    world.advance(6 * SECOND);
    let why = format!(
        "Queue root.b is 5 GB under its guarantee; root.a holds 5 GB over its own, in {a}. \
         2 containers will be preempted in 9 s."
    );
    world.assert_says(b, &[&why]);
    world.assert_says(
        a,
        &["queue root.b is waiting for its own. 2 containers will be preempted in 9 s."],
    );
    world.advance(9 * SECOND);
    let counts = Preempted {
        ams: 0,
        others: 2,
        memory_mb: 2048,
        vcores: 2,
        memory_seconds: 2048 * 16,
        vcore_seconds: 32,
    };
    let root = world.view().queue(QueueKey::ROOT);
    assert_eq!((world.row(a).preempted, root.counters.preempted), (counts, counts));
    world.finish(a);
    world.restart();
    assert_eq!(world.row(a).preempted, counts);
}

#[test]
fn a_debt_that_is_not_repaid_says_what_would_help_and_counts_as_starvation() {
    let rules = Preemption::default();
    let protected = [QueueSettings { preemptable: false, ..queue("a", 50.0) }, queue("b", 50.0)];
    for (settings, hindrance) in [
        (with_queues(halves()), Hindrance::Off),
        (preempting(protected, rules), Hindrance::Disabled),
        (preempting(halves(), Preemption { dead_zone: 1.0, ..rules }), Hindrance::DeadZone),
        (preempting(halves(), Preemption { observe_only: true, ..rules }), Hindrance::ObserveOnly),
    ] {
        let mut world = cluster(settings, 1);
        let (a, _) = hog(&mut world, "a", 1);
        let b = wanting(&mut world, "b", 2, 1);
        play_out(&mut world);
        let debt = world.wait(b).debt.unwrap();
        assert_eq!((debt.hindrance, debt.debtor.app), (Some(hindrance), Some(a)));
        assert_eq!((lost(&world, a), warned(&mut world, a).len()), (0, 0));
        let is_logged =
            world.log.iter().any(|line| line.starts_with("2 containers (2 GB) would be"));
        assert_eq!(is_logged, hindrance == Hindrance::ObserveOnly);
        let starved_for = |queue| {
            let view = world.view();
            view.queue_partitions(view.queue_named(queue).unwrap())[0].starved_for.as_secs()
        };
        assert_eq!([starved_for("a"), starved_for("b")], [0, 63]);
    }
}

#[test]
fn a_limit_for_each_interval_spreads_the_warnings() {
    let rules = Preemption { most_per_interval: Some(0.2), ..Preemption::default() };
    let mut world = cluster(preempting(halves(), rules), 1);
    let (a, _) = hog(&mut world, "a", 1);
    wanting(&mut world, "b", 1, 5);
    let each_second = [(); 7].map(|()| {
        world.advance(SECOND);
        warned(&mut world, a).len()
    });
    assert_eq!(each_second, [2, 0, 0, 2, 0, 0, 1]);
}

/// What two applications of one queue hold in the end, if the first has filled it.
fn within_queue(priority_first: bool, user_share: f64, apps: [(&str, i32); 2]) -> [u64; 2] {
    let within = IntraQueuePreemption { priority_first, most_at_once: 0.5, ..Default::default() };
    let rules = Preemption { within_queue: Some(within), ..Preemption::default() };
    let mut world =
        cluster(preempting([QueueSettings { user_share, ..queue("default", 100.0) }], rules), 1);
    let apps = apps.map(|(user, priority)| {
        let app = world.unmanaged_with(user, |app| app.priority = Some(priority));
        let grants = world.ask(app, [sized(1, 10)]);
        world.start_all(&grants);
        app
    });
    world.advance(SECOND);
    world.poll(apps[0]);
    play_out(&mut world);
    world.poll(apps[1]);
    world.ask(apps[0], [sized(1, 10)]);
    play_out(&mut world);
    assert_eq!(lost(&world, apps[1]), 0);
    held(&world, apps)
}

#[test]
fn within_a_queue_a_higher_priority_wins_and_users_are_evened_out() {
    assert_eq!(within_queue(false, 1.0, [("ada", 1), ("ada", 2)]), [0, 10]);
    assert_eq!(within_queue(false, 1.0, [("ada", 1), ("ada", 1)]), [10, 0]);
    assert_eq!(within_queue(false, 1.0, [("ada", 1), ("bo", 2)]), [10, 0]);
    assert_eq!(within_queue(true, 1.0, [("ada", 1), ("bo", 2)]), [0, 10]);
    assert_eq!(within_queue(false, 0.25, [("ada", 2), ("bo", 1)]), [5, 5]);
    assert_eq!(within_queue(true, 0.25, [("ada", 2), ("bo", 1)]), [10, 0]);
}

#[test]
fn nothing_is_killed_if_the_user_limit_would_then_fall_below_what_the_claimant_holds() {
    let within =
        IntraQueuePreemption { priority_first: true, most_at_once: 9.0, ..Default::default() };
    let rules = Preemption { within_queue: Some(within), ..Preemption::default() };
    let shared = QueueSettings { user_share: 0.5, ..queue("a", 10.0) };
    let mut world = cluster(preempting([shared, queue("b", 90.0)], rules), 1);
    let ada = app_in(&mut world, "a");
    let grants = world.ask(ada, [sized(5, 1)]);
    world.start_all(&grants);
    let bo = world.unmanaged_with("bo", |app| (app.queue, app.priority) = ("a".into(), Some(2)));
    let grants = world.ask(bo, [sized(5, 2)]);
    world.start_all(&grants);
    world.ask(ada, [sized(5, 1)]);
    assert_eq!(held(&world, [ada, bo]), [5, 5]);
    play_out(&mut world);
    assert_eq!([lost(&world, ada), lost(&world, bo)], [0, 0]);
}

#[test]
fn a_queue_at_its_own_maximum_kills_nothing_and_is_not_starved() {
    let queues = [queue("a", 50.0), capped(queue("b", 50.0), 20.0)];
    let mut world = cluster(preempting(queues, Preemption::default()), 1);
    let (b, _) = hog(&mut world, "b", 1);
    let (a, _) = hog(&mut world, "a", 1);
    play_out(&mut world);
    assert_eq!(
        (held(&world, [a, b]), lost(&world, a), world.wait(b).debt.is_none()),
        ([8, 2], 0, true)
    );
    let row = world.view().queue_partitions(world.app(b).queue).remove(0);
    assert_eq!(row.starved_for, Duration::ZERO);
}

#[test]
fn no_victim_is_chosen_that_would_win_its_room_back_within_its_queue() {
    let within_queue = Some(IntraQueuePreemption::default());
    let mut world =
        cluster(preempting(halves(), Preemption { within_queue, ..Preemption::default() }), 1);
    let [low, high] = [(0, 7), (5, 3)].map(|(priority, count)| {
        world.advance(MINUTE);
        let app = app_in(&mut world, "a");
        world.core.on_set_priority(app, priority, &user("ada", &[])).unwrap();
        let grants = world.ask(app, [sized(1, count)]);
        world.start_all(&grants);
        app
    });
    wanting(&mut world, "b", 1, 3);
    play_out(&mut world);
    assert_eq!([lost(&world, low), lost(&world, high)], [3, 0]);
}

#[test]
fn a_container_larger_than_the_guarantee_is_told_why_it_preempts_nothing() {
    let mut world = cluster(preempting(halves(), Preemption::default()), 1);
    hog(&mut world, "a", 1);
    let b = wanting(&mut world, "b", 6, 1);
    world.advance(SECOND);
    world.assert_says(b, &["root.b is 5 GB under", "larger than that shortfall"]);
}
