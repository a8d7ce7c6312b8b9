//! Nodes coming, going and reporting.

use super::prelude::*;

/// An unmanaged application with one container running on n1.
fn running_on_n1(world: &mut World) -> (AppId, ContainerId) {
    let app = world.unmanaged();
    let granted = world.ask(app, on_host("n1", false));
    world.start_all(&granted);
    (app, granted[0].id)
}

fn exclude(world: &mut World, hosts: &[&str], how: Decommission) {
    let exclude = hosts.iter().map(|&host| (host.into(), None)).collect();
    world.core.on_host_rules(HostRules { exclude, ..HostRules::default() }, how, world.now);
    world.settle();
}

#[track_caller]
fn assert_shut_down(registration: Result<(), NodeRefusal>, words: &str) {
    let Err(NodeRefusal::ShutDown(why)) = &registration else { panic!("{registration:?}") };
    assert!(why.contains(words), "{why}");
}

#[test]
fn a_node_keeps_a_completion_until_the_am_has_shown_that_it_arrived() {
    let mut world = World::new(1);
    let (app, container) = running_on_n1(&mut world);
    world.exit(container, "n1", 7, "");
    world.beat("n1");
    assert_eq!(world.poll(app).completed.len(), 1, "reported twice, told once");
    world.beat("n1");
    assert!(world.node("n1").containers.contains_key(&container));
    assert_eq!(*world.poll(app).completed, []);
    world.beat("n1");
    assert!(world.node("n1").containers.is_empty());
}

#[test]
fn orders_in_a_lost_reply_are_sent_again() {
    let mut world = World::new(1);
    let (app, container) = running_on_n1(&mut world);
    world.core.on_signal(container, Signal::ThreadDump, &user("ada", &[])).unwrap();
    world.finish(app);
    let lost = world.send_beat("n1");
    let HeartbeatReply::Actions { actions, .. } = &lost else { panic!("{lost:?}") };
    assert_eq!(
        (&actions.kill[..], &actions.clean_up[..], actions.signal.len()),
        (&[container][..], &[app][..], 1)
    );
    assert_eq!(world.beat("n1"), lost);
}

#[test]
fn a_node_that_is_out_of_step_or_unknown_must_register_again() {
    let mut world = World::new(1);
    world.node("n1").response_id = 40;
    assert!(matches!(world.beat("n1"), HeartbeatReply::RegisterAgain(_)));
    assert_eq!(world.state_of("n1"), NodeState::Rebooted);
    world.nodes.insert("new".into(), FakeNode::default());
    assert!(matches!(world.beat("new"), HeartbeatReply::RegisterAgain(_)));
}

#[test]
fn a_silent_node_is_lost_and_what_it_brings_back_is_killed() {
    let mut world = World::new(2);
    let (app, container) = running_on_n1(&mut world);
    world.node("n1").silent = true;
    world.advance(11 * MINUTE);
    let reply = world.poll(app);
    assert_eq!((reply.completed[0].status, reply.cluster_nodes), (ExitStatus::ABORTED, 1));
    assert_eq!(reply.updated_nodes[0].state, NodeState::Lost);

    world.join("n1", "/r", 4).unwrap();
    world.beat("n1");
    assert!(world.node("n1").containers[&container].is_some());
    assert_eq!(world.poll(app).updated_nodes[0].state, NodeState::Running);
}

#[test]
fn a_restarted_node_keeps_the_containers_it_still_has() {
    let mut world = World::new(1);
    let [(kept_app, _), (lost_app, lost)] = [(); 2].map(|()| running_on_n1(&mut world));
    world.node("n1").containers.remove(&lost);
    world.join("n1", "/r", 4).unwrap();
    assert_eq!(*world.poll(kept_app).completed, []);
    assert_eq!(world.poll(lost_app).completed[0].status, ExitStatus::ABORTED);
}

#[test]
fn an_application_waits_for_the_only_node_to_be_healthy_and_says_so() {
    let mut world = World::new(0);
    let app = world.submit("ada");
    assert_eq!(world.wait(app).nodes, Some(NodeCensus::NoneRegistered));
    let health =
        NodeHealth { unhealthy: true, report: "disk 94% full".into(), ..NodeHealth::default() };
    world.nodes.insert("n1".into(), FakeNode { health, ..FakeNode::default() });
    world.join("n1", "/r", 4).unwrap();
    assert_eq!(
        world.notes(app, Obstacle::Unhealthy),
        [NodeNote::Unhealthy("n1".into(), "disk 94% full".into())]
    );
    world.node("n1").health = NodeHealth::default();
    world.beat("n1");
    assert_eq!(world.am_hosts(app), ["n1"]);
}

#[test]
fn a_node_keeps_shuffle_data_until_the_application_ends() {
    let mut world = World::new(2);
    let (app, container) = running_on_n1(&mut world);
    world.exit(container, "n1", 0, "");
    world.advance(SECOND);
    assert!(world.node("n1").cleaned.is_empty());
    world.finish(app);
    world.advance(SECOND);
    assert!(world.node("n1").cleaned.contains(&app) && world.node("n2").cleaned.is_empty());
}

#[test]
fn a_draining_node_takes_nothing_new_and_leaves_after_its_applications() {
    let mut world = World::new(2);
    let (app, container) = running_on_n1(&mut world);
    exclude(&mut world, &["n1"], Decommission::Gracefully { timeout: -1 });
    assert_eq!(hosts(&world.ask(app, on_host("n1", true))), ["n2"]);
    world.exit(container, "n1", 0, "");
    world.advance(MINUTE);
    assert_eq!(world.state_of("n1"), NodeState::Decommissioning);
    world.finish(app);
    world.beat("n1");
    assert!(world.node("n1").cleaned.contains(&app));
    assert!(matches!(world.beat("n1"), HeartbeatReply::ShutDown(_)));
    assert_shut_down(world.join("n1", "/r", 4), "exclude-path");
}

#[test]
fn a_drain_ends_at_its_timeout_unless_the_node_is_admitted_again() {
    let mut world = World::new(2);
    world.fill(&["n1", "n2"]);
    exclude(&mut world, &["n1", "n2"], Decommission::Gracefully { timeout: 60 });
    world.advance(30 * SECOND);
    exclude(&mut world, &["n1"], Decommission::Gracefully { timeout: 60 });
    world.advance(31 * SECOND);
    assert_eq!(
        [world.state_of("n1"), world.state_of("n2")],
        [NodeState::Decommissioned, NodeState::Running]
    );
}

#[test]
fn a_node_smaller_than_the_smallest_container_is_turned_away() {
    assert_shut_down(World::new(0).join("tiny", "/r", 0), "minimum-allocation");
}

#[test]
fn log_aggregation_is_done_when_every_node_is_and_times_out_otherwise() {
    let mut world = World::with(Settings { log_aggregation_timeout: Some(MINUTE), ..roomy() }, 1);
    let [(reported, _), (unreported, _)] = [(); 2].map(|()| running_on_n1(&mut world));
    world.finish(reported);
    world.finish(unreported);
    let (response_id, logs) =
        (world.node("n1").response_id, vec![(reported, LogStatus::Succeeded)]);
    let beat = Heartbeat {
        id: id("n1"),
        response_id,
        health: NodeHealth::default(),
        containers: vec![],
        logs,
    };
    world.core.on_heartbeat(beat, world.now);
    let status =
        |app, after| world.core.view(world.now + after).app(app, Detail::Brief).unwrap().log_status;
    assert_eq!(
        [status(reported, SECOND), status(unreported, SECOND)],
        [LogStatus::Succeeded, LogStatus::NotStarted]
    );
    assert_eq!(status(unreported, 2 * MINUTE), LogStatus::TimedOut);
}

#[test]
fn a_node_listed_by_address_is_never_shut_down_for_want_of_a_name_server() {
    let include = |world: &mut World, address: &str| {
        let rules = HostRules { include: [address.into()].into(), ..HostRules::default() };
        world.core.on_host_rules(rules, Decommission::Now, world.now);
    };
    let mut world = World::durable(roomy(), 1);
    include(&mut world, "10.0.0.1");
    assert_eq!(world.state_of("n1"), NodeState::Running);
    assert_eq!(world.view().nodes_without_address(), [id("n1")]);
    assert!(matches!(world.join("n1", "/r", 4), Err(NodeRefusal::TryAgain(_))));

    world.core.on_node_address(&id("n1"), "10.0.0.1".into());
    world.restart();
    assert_eq!(world.view().last_address(&id("n1")).as_deref(), Some("10.0.0.1"));
    include(&mut world, "10.0.0.2");
    assert_eq!(world.view().last_address(&id("n1")), None, "the host may have moved there");
    world.node("n1").address = Some("n1".into());
    assert_shut_down(world.join("n1", "/r", 4), "include-path");
}

#[test]
fn a_hosts_address_outlasts_its_node_and_keeps_it_excluded_while_no_name_server_answers() {
    let mut world = World::new(1);
    world.core.on_node_address(&id("n1"), "10.0.0.1".into());
    world.core.on_node_unregister(&id("n1"), world.now);
    assert_eq!(world.view().last_address(&NodeId::new("n1", 9000)).as_deref(), Some("10.0.0.1"));

    let rules = HostRules { exclude: [("10.0.0.1".into(), None)].into(), ..HostRules::default() };
    world.core.on_host_rules(rules, Decommission::Now, world.now);
    assert!(matches!(world.join("n1", "/r", 4), Err(NodeRefusal::TryAgain(_))));
}
