//! Drains, and overrides that expire.

use super::prelude::*;

fn order(world: &World, expires: Option<u32>) -> Order {
    let expires = expires.map(|seconds| world.now + seconds * SECOND);
    Order { by: "ops".into(), reason: "new disk".into(), since: world.now, expires }
}

fn drain(world: &mut World, host: &str, deadline: Option<u32>, expires: Option<u32>) {
    let deadline = deadline.map(|seconds| world.now + seconds * SECOND);
    let drain = HostDrain { order: order(world, expires), deadline };
    world.core.on_drain(host, Some(drain), world.now).unwrap();
    world.settle();
}

fn resume(world: &mut World, host: &str) {
    world.core.on_drain(host, None, world.now).unwrap();
    world.settle();
}

fn headline(world: &World, host: &str) -> String {
    world.host(host).unwrap().headline(world.now)
}

#[test]
fn a_drained_host_finishes_its_work_gets_none_and_stays_registered_until_it_is_resumed() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let task = world.ask(app, [request(ANYWHERE, 1)]).remove(0);
    world.start(task.id, "n1");
    drain(&mut world, "n1", None, None);
    assert_eq!(world.ask(app, [request(ANYWHERE, 1)]), []);
    assert_eq!(world.passed_over(app), [(Obstacle::Drained, 1)]);
    assert!(headline(&world, "n1").starts_with("n1 is draining"));

    world.exit(task.id, "n1", 0, "");
    assert!(headline(&world, "n1").starts_with("n1 is draining"), "its data may be needed");
    world.finish(app);
    world.core.on_host_rules(HostRules::default(), Decommission::Now, world.now);
    world.core.on_force_decommission(world.now);
    world.advance(100 * SECOND);
    assert!(matches!(world.beat("n1"), HeartbeatReply::Actions { .. }));
    assert!(headline(&world, "n1").starts_with("n1 is drained"));
    assert_eq!(world.view().leaving_nodes(), []);

    let next = world.submit("ada");
    resume(&mut world, "n1");
    assert_eq!((world.state_of("n1"), world.am_hosts(next)), (NodeState::Running, vec!["n1"]));
}

#[test]
fn at_the_deadline_an_am_moves_at_no_cost_to_it_or_to_the_host() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.register(app);
    let (am, host) = world.am(app).unwrap();
    drain(&mut world, &host, Some(60), None);
    world.advance(59 * SECOND);
    assert_eq!(world.am(app).unwrap().0, am);
    world.advance(SECOND);
    assert_ne!(world.am(app).unwrap().1, host);
    assert!(world.app(app).run.attempts[0].outcome().ends_with("did not use up an attempt"));
    assert_eq!(world.view().container_history(app, 9).unwrap().listed[0].stop, Some(Stop::Drained));
    assert_eq!(world.health(&host).witnesses, []);
    assert!(headline(&world, &host).contains("is drained"));
    let row = world.host(&host).unwrap();
    let progress = row.orders.drain.as_ref().unwrap().describe(row.remaining(), world.now);
    assert!(progress.ends_with("Nothing runs there any more."), "{progress}");
}

#[test]
fn a_drain_outlasts_restarts_of_the_node_and_of_the_rm_and_can_expire() {
    let mut world = World::durable(roomy(), 1);
    drain(&mut world, "n1", None, Some(2000));
    let given = world.host("n1").unwrap().orders;
    world.join("n1", "/r", 4).unwrap();
    assert_eq!(world.state_of("n1"), NodeState::Decommissioning);
    world.restart();
    let is_drained = |world: &World| world.host("n1").unwrap().nodes[0].is_drained;
    assert!(!is_drained(&world), "nobody knows yet what runs there");
    world.all_come_back();
    assert!(is_drained(&world));
    assert_eq!(world.state_of("n1"), NodeState::Decommissioning);

    world.core.on_node_unregister(&id("n1"), world.now);
    world.restart();
    assert!(world.host("n1").unwrap().next(world.now).contains("start its NodeManager"));
    world.core.model.make_pass_due();
    world.advance(1000 * SECOND);
    world.join("n1", "/r", 4).unwrap();
    assert_eq!(
        (world.state_of("n1"), world.host("n1").unwrap().orders),
        (NodeState::Decommissioning, given)
    );
    world.advance(1000 * SECOND);
    assert_eq!(world.state_of("n1"), NodeState::Running);
}

#[test]
fn a_drain_and_the_exclude_file_do_not_undo_each_other() {
    let mut world = World::new(1);
    let app = world.submit("ada");
    world.register(app);
    let excluded = HostRules { exclude: [("n1".into(), None)].into(), ..HostRules::default() };
    let gracefully = Decommission::Gracefully { timeout: -1 };
    drain(&mut world, "n1", None, None);
    world.core.on_host_rules(excluded.clone(), gracefully, world.now);
    world.core.on_host_rules(HostRules::default(), gracefully, world.now);
    assert_eq!(world.state_of("n1"), NodeState::Decommissioning);
    world.core.on_host_rules(excluded, gracefully, world.now);
    resume(&mut world, "n1");
    assert_eq!(world.view().leaving_nodes(), [id("n1")]);
}

#[test]
fn an_override_keeps_its_author_and_its_date_through_a_restart_and_expires() {
    let mut world = World::durable(roomy(), 2);
    world.advance(SECOND);
    let (given, since) = ((Override::Quarantine, order(&world, Some(500))), world.now);
    world.core.on_override("n1", Some(given.clone())).unwrap();
    world.advance(100 * SECOND);
    world.restart();
    world.all_come_back();
    let host = world.host("n1").unwrap();
    assert_eq!(host.orders.overridden, Some(given));
    assert_eq!(
        Vec::from_iter(host.trail.iter().map(|it| (it.at, it.standing))),
        [(since, Standing::Quarantined)]
    );
    world.advance(400 * SECOND);
    assert_eq!((world.standing("n1"), world.host("n1").unwrap().orders), Default::default());
}

#[test]
fn a_lost_host_tells_when_it_went_and_whose_containers_went_with_it() {
    let mut world = World::new(1);
    let (app, _) = world.fill(&["n1"]);
    let last_heard = world.now;
    world.node("n1").silent = true;
    world.advance(601 * SECOND);
    let host = world.host("n1").unwrap();
    let left = host.latest_node().unwrap().departure.clone().unwrap();
    assert_eq!((left.at, left.last_heard, left.victims[0].0), (world.now, last_heard, app));
    assert!(host.next(world.now).contains("NodeManager's log"));
}
