//! Random histories. `World` audits the books after every step; this adds a full-scan oracle.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::prelude::*;
use crate::schedule::search::{Search, Wait};

const QUEUES: [&str; 3] = ["default", "fair", "capped"];
const HOSTS: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];

#[derive(Clone, Debug)]
enum Step {
    Submit {
        user: usize,
        queue: usize,
        managed: bool,
        keep: bool,
    },
    Register(usize),
    Ask {
        app: usize,
        priority: i32,
        gb: u64,
        count: u32,
        host: Option<(usize, bool)>,
        labelled: bool,
    },
    Blacklist(usize, usize),
    Exit(usize, i32),
    Release(usize),
    Kill(usize),
    Finish(usize),
    Prioritise(usize, i32),
    Restart(usize),
    Health(usize, bool),
    Silence(usize),
    Leave(usize),
    Drain(usize),
    Label(usize, bool),
    Quarantine(usize),
    Move(usize, usize),
    Wait(u32),
}

fn step() -> impl Strategy<Value = Step> {
    let (any_of, host, flag) = (|| 0..64_usize, || 0..HOSTS.len(), any::<bool>);
    let ask = (
        any_of(),
        0..2,
        1..4_u64,
        0..5_u32,
        prop::option::of((host(), flag())),
        prop::bool::weighted(0.2),
    );
    prop_oneof![
        4 => (0..3_usize, 0..QUEUES.len(), flag(), flag()).prop_map(|(user, queue, managed, keep)| Step::Submit { user, queue, managed, keep }),
        6 => any_of().prop_map(Step::Register),
        10 => ask.prop_map(|(app, priority, gb, count, host, labelled)| Step::Ask { app, priority, gb, count, host, labelled }),
        1 => (any_of(), host()).prop_map(|(app, host)| Step::Blacklist(app, host)),
        8 => (any_of(), prop::sample::select(vec![0, 0, 1, -1000, -102])).prop_map(|(pick, status)| Step::Exit(pick, status)),
        2 => any_of().prop_map(Step::Release),
        1 => any_of().prop_map(Step::Kill),
        1 => any_of().prop_map(Step::Finish),
        1 => (any_of(), 0..3).prop_map(|(app, priority)| Step::Prioritise(app, priority)),
        2 => host().prop_map(Step::Restart),
        1 => (host(), flag()).prop_map(|(host, bad)| Step::Health(host, bad)),
        1 => host().prop_map(Step::Silence),
        1 => host().prop_map(Step::Leave),
        1 => host().prop_map(Step::Drain),
        1 => (host(), flag()).prop_map(|(host, on)| Step::Label(host, on)),
        1 => host().prop_map(Step::Quarantine),
        1 => (any_of(), 0..QUEUES.len()).prop_map(|(app, queue)| Step::Move(app, queue)),
        3 => prop::sample::select(vec![1, 1, 130, 400]).prop_map(Step::Wait),
    ]
}

fn pick<T: Clone>(items: &[T], index: usize) -> Option<T> {
    items.get(index % items.len().max(1)).cloned()
}

fn in_state(world: &World, wanted: &[AttemptState], index: usize) -> Option<AppId> {
    let matching =
        world.core.live_apps().filter(|app| wanted.contains(&app.attempt_state().unwrap()));
    pick(&matching.map(App::id).collect::<Vec<_>>(), index)
}

fn apply(world: &mut World, step: Step) -> Option<()> {
    let running = |world: &World, index| in_state(world, &[AttemptState::Running], index);
    let live = |world: &World, index| {
        pick(&world.core.live_apps().map(App::id).collect::<Vec<_>>(), index)
    };
    match step {
        Step::Submit { user, queue, managed, keep } => {
            _ = world.submit_with(["ada", "bo", "cy"][user], |app| {
                app.master.take_if(|_| !managed);
                (app.keep_containers, app.queue) = (keep, QUEUES[queue].into());
            });
        }
        Step::Register(app) => {
            _ = world.register(in_state(
                world,
                &[AttemptState::Launching, AttemptState::Launched],
                app,
            )?)
        }
        Step::Ask { app, priority, gb, count, host, labelled } => {
            let mut rows =
                host.map_or(vec![row(ANYWHERE, 1)], |(host, relax)| on_host(HOSTS[host], relax));
            for row in &mut rows {
                (row.key.priority, row.size.memory_mb, row.count) = (priority, gb * GB, count);
            }
            rows.last_mut()?.label = labelled.then(|| "x".into());
            let app = running(world, app)?;
            let is_first = world.app(app).work.asks.is_empty();
            let reply = world.try_call(app, Demand { rows, ..Demand::default() }).ok()?;
            for grant in reply.granted.iter().filter(|grant| grant.shape.ask.priority == priority) {
                assert_eq!(grant.shape.size.memory_mb, gb * GB);
                assert_eq!(&*grant.label == "x", labelled, "a label was broken");
                let is_strict_and_fresh = matches!(host, Some((_, false))) && is_first;
                assert!(
                    !is_strict_and_fresh || &*grant.node.host == HOSTS[host?.0],
                    "strict locality was broken"
                );
            }
            world.start_all(&reply.granted);
        }
        Step::Blacklist(app, host) => {
            let demand = Demand { blacklist: vec![HOSTS[host].into()], ..Demand::default() };
            let reply = world.call(running(world, app)?, demand);
            assert!(!hosts(&reply.granted).contains(&HOSTS[host]));
        }
        Step::Exit(index, status) => {
            let all = world
                .nodes
                .iter()
                .flat_map(|(host, node)| node.containers.keys().map(move |&id| (id, host.clone())));
            let (container, host) = pick(&all.collect::<Vec<_>>(), index)?;
            world.exit(container, &host, status, "");
        }
        Step::Release(app) => {
            let app = running(world, app)?;
            let release = world.app(app).containers().take(2).collect();
            world.call(app, Demand { release, ..Demand::default() });
        }
        Step::Kill(app) => world.core.on_kill(live(world, app)?, String::new(), world.now).unwrap(),
        Step::Finish(app) => world.finish(running(world, app)?),
        Step::Prioritise(app, priority) => {
            _ = world.core.on_set_priority(live(world, app)?, priority)
        }
        Step::Restart(host) => _ = world.join(HOSTS[host], "/r", 4),
        Step::Health(host, bad) => {
            world.node(HOSTS[host]).vitals.unhealthy = bad;
            world.beat(HOSTS[host]);
        }
        Step::Silence(host) => world.node(HOSTS[host]).silent = true,
        Step::Leave(host) => {
            world.core.on_node_unregister(&id(HOSTS[host]), world.now);
            world.core.last_pass = Default::default();
            world.core.forget_departed(world.now);
        }
        Step::Drain(host) => {
            let rules =
                HostRules { exclude: [(HOSTS[host].into(), None)].into(), ..HostRules::default() };
            world.core.on_host_rules(rules, Decommission::Gracefully { timeout: 200 }, world.now);
        }
        Step::Label(host, on) => {
            world.core.on_label_nodes(&[(id(HOSTS[host]), on.then(|| "x".into()))], false).unwrap()
        }
        Step::Quarantine(host) => {
            world.core.on_override(HOSTS[host], Some(Override::Quarantine)).ok()?
        }
        Step::Move(app, queue) => {
            _ = world.core.on_move(live(world, app)?, QUEUES[queue], &user("ada", &[]))
        }
        Step::Wait(seconds) => world.advance(seconds * SECOND),
    }
    Some(())
}

/// Looks at every node for every pending ask: any that has room must have a stated excuse.
/// A reservation excuses everyone until the next tick.
fn assert_nothing_waits_needlessly(world: &World, has_ticked: bool) {
    let core = &world.core;
    for app in core.live_apps().filter(|app| app.work.admitted) {
        for (key, ask) in app.work.asks.iter().filter(|(_, ask)| ask.wanted() > 0) {
            let has_room_in = |partition| {
                let search = Search::new(core, app, ask, world.now).within(partition);
                core.cluster.keys().any(|key| {
                    let node = &core.cluster[key];
                    let is_open = search.is_usable(node)
                        && search.level_for(node).is_some()
                        && if has_ticked {
                            !search.is_reserved(key)
                        } else {
                            !core.reservations.contains_key(&key)
                        };
                    is_open && core.settings.sizes.fits(ask.size, node.free())
                })
            };
            let may_take = core.limit_in_the_way(app, ask, ask.spot.unwrap()).is_none()
                && has_room_in(ask.partition);
            let may_borrow =
                app.may_borrow(ask) && has_room_in(core.cluster.partition_named("shared").unwrap());
            let said = world.diagnostics(app.id());
            let is_held = |wait: Wait| wait.until() > Some(world.now);
            let is_timed = match ask.wait.expect("every pending ask has a reason") {
                Wait::Outranked => app.work.asks.iter().any(|(ahead, other)| {
                    ahead.priority < key.priority && other.wait.is_some_and(is_held)
                }),
                wait => is_held(wait),
            };
            assert!(!(may_take || may_borrow) || is_timed, "{ask:?} could be placed: {said}");
            assert!(said.contains("Waiting"), "{said}");
        }
    }
    for app in core.live_apps().filter(|app| !app.work.admitted) {
        let is_blocked = |other: &App| {
            other.queue == app.queue && !other.work.admitted && core.gate(other).is_some()
        };
        assert!(core.live_apps().any(is_blocked), "{} could be admitted", app.id());
    }
}

/// A queue can be past its ceiling after a move or the loss of a node, but never by a grant.
fn assert_no_grant_passes_a_ceiling(world: &World, before: &BTreeSet<ContainerId>) {
    let core = &world.core;
    for (id, container) in core.containers.iter().filter(|(id, _)| !before.contains(id)) {
        let partition = core.cluster[container.node].partition;
        let is_borrowed = core.cluster.partitions[partition].shared;
        for queue in core.queues.lineage(world.app(id.app()).queue).filter(|_| !is_borrowed) {
            let book = queue.book(partition);
            let binds = book.ceiling_part < 1.0;
            assert!(
                !binds || book.used.memory_mb <= book.ceiling.memory_mb,
                "{id} took {} too far",
                queue.settings.path
            );
        }
    }
}

fn run(steps: &[Step]) -> World {
    let queues = [
        QueueSettings { master_share: 0.3, user_share: 0.25, ..queue("default", 50.0) },
        capped(queue("team", 50.0), 75.0),
        QueueSettings {
            ordering: Ordering::Fair,
            user_limit_factor: Some(1.5),
            ..queue("team.fair", 60.0)
        },
        QueueSettings { max_parallel_apps: 3, ..capped(queue("team.capped", 40.0), 50.0) },
    ];
    let mut settings = Settings { max_priority: 2, ..with_queues(queues) };
    settings.node_removal.max_departed = 0;
    let mut world = World::with(settings, HOSTS.len());
    world.label("x", &["n5"]);
    world.label("shared", &["n4"]);
    for step in steps {
        let before = world.core.containers.keys().copied().collect();
        apply(&mut world, step.clone());
        world.settle();
        assert_nothing_waits_needlessly(&world, matches!(step, Step::Wait(_)));
        assert_no_grant_passes_a_ceiling(&world, &before);
    }
    world
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_books_balance_nothing_waits_needlessly_and_all_is_freed_in_the_end(
        steps in prop::collection::vec(step(), 20..150),
    ) {
        let mut world = run(&steps);
        for app in world.core.live_apps().map(App::id).collect::<Vec<_>>() {
            world.core.on_kill(app, String::new(), world.now).unwrap();
        }
        world.advance(20 * MINUTE);
        prop_assert_eq!(world.core.live_apps().count(), 0);
        prop_assert!(world.core.nodes().all(|node| node.used == Resource::ZERO));
    }

    #[test]
    fn the_same_events_give_the_same_history(steps in prop::collection::vec(step(), 40)) {
        prop_assert_eq!(run(&steps).log, run(&steps).log);
    }
}
