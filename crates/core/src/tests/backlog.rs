//! More waiting requests than the scheduler looks at in one step.

use super::prelude::*;

#[test]
fn a_node_that_very_many_turn_down_reaches_the_one_that_wants_it() {
    let mut world = World::new(2);
    let (filler, running) = world.fill(&["n1", "n2"]);
    let on_n1 = Vec::from_iter(running.into_iter().filter(|grant| &*grant.node.host == "n1"));
    world.join("n3", "/r", 4).unwrap();
    let mut ask = |blacklist: &[&str]| {
        let app = world.unmanaged();
        let blacklist = blacklist.iter().map(|&host| host.into()).collect();
        world.call(
            app,
            AllocateRequest {
                blacklist,
                requests: vec![request(ANYWHERE, 1)],
                ..Default::default()
            },
        );
        app
    };
    (0..300).for_each(|_| _ = ask(&["n1", "n3"]));
    let last = ask(&["n3"]);
    world.release(filler, &on_n1[..1]);
    world.advance(SECOND);
    assert_eq!(hosts(&world.poll(last).granted), ["n1"]);
}

#[test]
fn a_change_of_queues_takes_many_steps_and_keeps_the_order() {
    let mut world = World::with(with_queues([capped(queue("default", 100.0), 25.0)]), 1);
    let app = world.unmanaged();
    assert_eq!(world.ask(app, with_ids(0..5000, &[request(ANYWHERE, 1)])).len(), 1);
    world.core.model.configure_queues(with_queues([queue("default", 100.0)]).queues);
    assert!(world.core.schedule(world.now), "it leaves work for the next step");
    world.settle();
    let granted = world.poll(app).granted.clone();
    assert_eq!(Vec::from_iter(granted.iter().map(|grant| grant.shape.key.request_id)), [1, 2, 3]);
}

#[test]
fn while_the_scheduler_is_behind_a_call_only_collects_what_has_been_granted() {
    let mut world = World::new(0);
    let app = world.unmanaged();
    world.ask(app, [request(ANYWHERE, 3000)]);
    for host in (0..100).map(|number| format!("n{number}")) {
        let registration = FakeNode::default().registration(&host, "/r", 30, &[].into());
        world.core.on_node_register(registration, world.now).unwrap();
    }
    assert!(world.core.schedule(world.now));
    let granted = world.app(app).containers.len();
    assert_eq!(world.poll(app).granted.len(), granted);
    assert_eq!(world.poll(app).granted.len(), 3000 - granted);
}

#[test]
fn a_request_that_names_very_many_racks_gets_the_first_room_in_any_of_them() {
    let mut world = World::new(0);
    let names = Vec::from_iter((0..12).map(|number| format!("n{number}")));
    for host in &names {
        world.join(host, &format!("/{host}"), 4).unwrap();
    }
    let (filler, running) = world.fill(&Vec::from_iter(names.iter().map(String::as_str)));
    world.join("beside", "/n7", 1).unwrap();
    let beside = world.ask(filler, [request(ANYWHERE, 1)]);
    assert!(running.len() >= 12 && hosts(&beside) == ["beside"]);
    world.join("far", "/far", 4).unwrap();

    let app = world.unmanaged();
    let near = names.iter().flat_map(|host| [request(host, 1), request(&format!("/{host}"), 1)]);
    assert!(world.ask(app, Vec::from_iter(near.chain([request(ANYWHERE, 12)]))).is_empty());
    world.advance(world.core.model.settings.host_wait);
    world.release(filler, &beside);
    assert_eq!(hosts(&world.poll(app).granted), ["beside"]);
}

#[test]
fn requests_for_a_host_keep_their_place_when_it_gains_room_for_several() {
    for relax in [false, true] {
        let mut world = World::new(1);
        let (filler, running) = world.fill(&["n1"]);
        let [first, later] = [(); 2].map(|()| world.unmanaged());
        world.ask(first, with_ids(0..4, &on_host("n1", relax)));
        world.ask(later, [request(ANYWHERE, 100)]);
        world.release(filler, &running);
        assert_eq!([first, later].map(|app| world.poll(app).granted.len()), [4, 0], "{relax}");
    }
}

#[test]
fn an_am_with_very_many_requests_that_keeps_changing_its_blacklist_holds_up_no_other() {
    let mut world = World::new(2);
    let [busy, other] = [(); 2].map(|()| world.unmanaged());
    let mut call = AllocateRequest { blacklist: vec!["n1".into()], ..Default::default() };
    world.call(busy, call.clone());
    world.ask(busy, with_ids(0..3000, &on_host("n1", false)));
    (call.response_id, call.unblacklist) = (2, std::mem::take(&mut call.blacklist));
    world.core.on_allocate(world.attempt(busy), call, world.now).unwrap();
    assert!(!world.core.schedule(world.now), "it has left the scheduler no work");
    assert_eq!(world.ask(other, on_host("n2", false)).len(), 1);
    world.advance(SECOND);
    assert_eq!(world.app(busy).containers.len(), 4);
}
