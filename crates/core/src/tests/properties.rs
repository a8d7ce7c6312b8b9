//! Random histories. `World` audits the books after every step; this adds a full-scan oracle.

use proptest::prelude::*;

use super::prelude::*;
use crate::schedule::search::Search;

const HOSTS: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];

#[derive(Clone, Debug)]
enum Step {
    Submit {
        user: usize,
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
    Drain(usize),
    Label(usize, bool),
    Quarantine(usize),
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
        4 => (0..3_usize, flag(), flag()).prop_map(|(user, managed, keep)| Step::Submit { user, managed, keep }),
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
        1 => host().prop_map(Step::Drain),
        1 => (host(), flag()).prop_map(|(host, on)| Step::Label(host, on)),
        1 => host().prop_map(Step::Quarantine),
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
        Step::Submit { user, managed, keep } => {
            _ = world.submit_with(["ada", "bo", "cy"][user], |app| {
                app.master.take_if(|_| !managed);
                app.keep_containers = keep;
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
            let reply =
                world.try_call(running(world, app)?, Demand { rows, ..Demand::default() }).ok()?;
            for grant in reply.granted.iter().filter(|grant| grant.ask.priority == priority) {
                assert_eq!(grant.size.memory_mb, gb * GB);
                assert_eq!(&*grant.label == "x", labelled, "a label was broken");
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
        Step::Drain(host) => {
            let rules =
                HostRules { exclude: [(HOSTS[host].into(), None)].into(), ..HostRules::default() };
            world.core.on_host_rules(rules, Decommission::Gracefully { timeout: 200 }, world.now);
        }
        Step::Label(host, on) => {
            world.core.on_label_nodes(&[(id(HOSTS[host]), on.then(|| "x".into()))], true).unwrap()
        }
        Step::Quarantine(host) => {
            world.core.on_override(HOSTS[host], Some(Override::Quarantine)).unwrap()
        }
        Step::Wait(seconds) => world.advance(seconds * SECOND),
    }
    Some(())
}

/// Looks at every node for every pending ask: any that has room must have a stated excuse.
fn assert_nothing_waits_needlessly(world: &World) {
    let core = &world.core;
    for app in core.live_apps() {
        for ask in app.work.asks.values().filter(|ask| ask.wanted() > 0) {
            let search = Search::new(core, app, ask, world.now);
            let has_room = core.cluster.nodes().any(|node| {
                search.is_usable(node)
                    && search.level_for(node).is_some()
                    && core.settings.sizes.fits(ask.size, node.free())
            });
            let said = world.diagnostics(app.id());
            let until = ask.wait.expect("every pending ask has a reason").until();
            assert!(
                !has_room || until.is_some_and(|until| until > world.now),
                "{ask:?} could be placed: {said}"
            );
            assert!(said.contains("Waiting"), "{said}");
        }
    }
}

fn run(steps: &[Step]) -> World {
    let mut world =
        World::with(Settings { master_share: 0.3, max_priority: 2, ..roomy() }, HOSTS.len());
    world.label("x", &["n5"]);
    for step in steps {
        apply(&mut world, step.clone());
        world.settle();
        assert_nothing_waits_needlessly(&world);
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
