//! Sizes, locality, labels and exact counts.

use super::prelude::*;

fn labelled(label: &str, mut rows: Vec<ResourceRequest>) -> Vec<ResourceRequest> {
    rows.last_mut().unwrap().label = Some(label.into());
    rows
}

#[test]
fn sizes_round_up_and_one_that_no_node_could_hold_is_refused() {
    let mut world = World::new(1);
    let app = world.unmanaged();
    let odd = ResourceRequest { size: Resource::new(1025, 3), ..request(ANYWHERE, 1) };
    assert_eq!(world.ask(app, [odd])[0].shape.size, Resource::new(2 * GB, 1));
    world.advance(MINUTE);
    let refusal = world
        .try_call(
            app,
            AllocateRequest { requests: vec![sized(5, 1)], ..AllocateRequest::default() },
        )
        .unwrap_err();
    assert_eq!(refusal.kind, RefusalKind::BadSize);
    assert!(refusal.message.contains("the largest running node has 4096 MB"), "{refusal:?}");
}

#[test]
fn vcores_limit_a_node_only_under_the_dominant_resource_calculator() {
    for (count_vcores, granted) in [(false, 4), (true, 2)] {
        let mut world =
            World::with(Settings { sizes: Sizes { count_vcores, ..roomy().sizes }, ..roomy() }, 1);
        let app = world.unmanaged();
        let wide = ResourceRequest { size: Resource::new(GB, 4), ..request(ANYWHERE, 9) };
        assert_eq!(world.ask(app, [wide]).len(), granted);
    }
}

#[test]
fn a_preferred_host_is_granted_at_once_and_a_lost_one_is_not_waited_for() {
    let mut world = World::new(100);
    let app = world.unmanaged();
    assert_eq!(hosts(&world.ask(app, on_host("n7", true))), ["n7"]);
    world.core.on_node_unregister(&id("n7"), world.now);
    assert_eq!(world.ask(app, on_host("n7", true)).len(), 1);

    assert_eq!(world.ask(app, on_host("n7", false)), []);
    assert_eq!(world.wait(app).conflicts, [Conflict::HostNotRunning("n7".into())]);
    world.ask(app, [request("n7", 0), request("/r", 0), request(ANYWHERE, 0)]);
    assert_eq!(world.diagnostics(app), "");
}

#[test]
fn a_relaxed_request_widens_from_host_to_rack_to_anywhere() {
    let mut world = World::new(2);
    world.join("far", "/other", 4).unwrap();
    world.fill(&["n1"]);
    let app = world.unmanaged();
    assert_eq!(world.ask(app, on_host("n1", true)), []);
    assert_eq!(world.wait(app).cause, Cause::Locality { left: SECOND });
    world.advance(SECOND);
    assert_eq!(hosts(&world.poll(app).granted), ["n2"]);

    world.fill(&["n2"]);
    world.ask(app, on_host("n1", true));
    world.advance(SECOND);
    assert_eq!(world.poll(app).granted, []);
    world.advance(SECOND);
    assert_eq!(hosts(&world.poll(app).granted), ["far"]);
}

#[test]
fn containers_that_prefer_no_host_do_not_wait_with_those_that_do() {
    let mut world = World::new(2);
    world.fill(&["n1"]);
    let app = world.unmanaged();
    assert_eq!(world.ask(app, [request("n1", 1), request("/r", 1), request(ANYWHERE, 3)]).len(), 2);
}

#[test]
fn a_host_request_left_over_from_a_rack_local_grant_draws_nothing_and_delays_nothing() {
    let mut world = World::new(2);
    let (filler, full) = world.fill(&["n1"]);
    let app = world.unmanaged();
    world.ask(app, on_host("n1", true));
    world.advance(SECOND);
    assert_eq!(hosts(&world.poll(app).granted), ["n2"]);
    assert_eq!(hosts(&world.ask(app, [request(ANYWHERE, 1)])), ["n2"]);
    world.release(filler, &full);
    assert_eq!((&world.poll(app).granted[..], world.diagnostics(app).as_str()), (&[][..], ""));
}

#[test]
fn a_host_request_that_the_client_never_resends_is_still_served() {
    // Strict requests for {n1, n2} and {n3} look like one pool on the wire.
    let mut world = World::new(3);
    let (filler, full) = world.fill(&["n3"]);
    let app = world.unmanaged();
    let strict = |place, count| ResourceRequest { relax: false, ..request(place, count) };
    let granted = world.ask(
        app,
        [
            request("n1", 1),
            request("n2", 1),
            request("n3", 1),
            strict("/r", 2),
            strict(ANYWHERE, 2),
        ],
    );
    world.release(filler, &full);
    world.release(app, &granted[1..]);
    let again =
        world.ask(app, [request("n1", 0), request("n2", 0), strict("/r", 1), strict(ANYWHERE, 1)]);
    assert_eq!(hosts(&again), ["n3"]);
}

#[test]
fn counts_sent_before_a_grant_was_seen_bring_no_surplus() {
    let mut world = World::new(2);
    let (filler, full) = world.fill(&["n1", "n2"]);
    let app = world.unmanaged();
    world.ask(app, [request(ANYWHERE, 3)]);
    world.release(filler, &full);
    assert_eq!(world.ask(app, [request(ANYWHERE, 4)]).len(), 4);
    assert_eq!(world.app(app).containers.len(), 4);
}

#[test]
fn a_client_that_counts_its_grants_one_call_late_gets_no_surplus_either() {
    let mut world = World::new(2);
    let app = world.unmanaged();
    world.ask(app, [request(ANYWHERE, 1)]);
    world.poll(app);
    assert_eq!(world.ask(app, [request(ANYWHERE, 2)]).len(), 2);
    // It wants one more, and has yet to take off the two that it was just given.
    assert_eq!(world.ask(app, [request(ANYWHERE, 3)]).len(), 1);
    assert_eq!(world.ask(app, [request(ANYWHERE, 1)]), []);
    assert_eq!(world.ask(app, [request(ANYWHERE, 0)]), []);
    assert_eq!(world.app(app).containers.len(), 4);
}

#[test]
fn an_unseen_grant_is_taken_back_when_the_request_moves_or_its_host_is_blacklisted() {
    let mut world = World::new(2);
    let (filler, full) = world.fill(&["n1"]);
    let [moves, blacklists] = [(); 2].map(|()| world.unmanaged());
    world.ask(moves, on_host("n1", false));
    world.ask(blacklists, on_host("n1", true));
    world.release(filler, &full);

    assert_eq!(
        hosts(&world.ask(moves, [vec![request("n1", 0)], on_host("n2", false)].concat())),
        ["n2"]
    );
    let reply = world.call(
        blacklists,
        AllocateRequest { blacklist: vec!["n1".into()], ..AllocateRequest::default() },
    );
    assert_eq!((hosts(&reply.granted), reply.completed.len()), (vec!["n2"], 0));
}

#[test]
fn a_strict_host_in_another_partition_waits_with_the_reason_until_the_label_goes() {
    let mut world = World::new(2);
    world.label("x", &["n1"]);
    let app = world.unmanaged();
    assert_eq!(hosts(&world.ask(app, labelled("x", on_host("n1", false)))), ["n1"]);
    assert_eq!(world.ask(app, on_host("n1", false)), []);
    let (actual, requested) = (Partition::Labelled("x".into()), Partition::Default);
    assert_eq!(
        world.wait(app).conflicts,
        [Conflict::OtherPartition { host: "n1".into(), actual, requested }]
    );
    world.core.on_label_nodes(&[(NodeId::new("n1", 0), None)], true).unwrap();
    assert_eq!(hosts(&world.poll(app).granted), ["n1"]);
}

#[test]
fn an_ams_blacklist_is_honoured_even_when_it_covers_the_partition() {
    let mut world = World::new(4);
    world.label("x", &["n1", "n2"]);
    let app = world.unmanaged();
    let (rows, blacklist) =
        (labelled("x", vec![request(ANYWHERE, 1)]), vec!["n1".into(), "n2".into()]);
    assert_eq!(
        world
            .call(app, AllocateRequest { requests: rows, blacklist, ..AllocateRequest::default() })
            .granted,
        []
    );
    assert_eq!(world.passed_over(app), [(Obstacle::Blacklisted, 2)]);
    let reply = world.call(
        app,
        AllocateRequest { unblacklist: vec!["n2".into()], ..AllocateRequest::default() },
    );
    assert_eq!(hosts(&reply.granted), ["n2"]);
}

#[test]
fn a_bad_label_refuses_the_whole_call() {
    let mut world = World::new(1);
    world.label("x", &[]);
    let app = world.unmanaged();
    for bad in [
        labelled("y", vec![request(ANYWHERE, 1)]),
        labelled("x&&x", vec![request(ANYWHERE, 1)]),
        labelled("x", vec![request("n1", 1)]),
    ] {
        let rows = [vec![sized(2, 1)], bad].concat();
        assert_eq!(
            world
                .try_call(app, AllocateRequest { requests: rows, ..AllocateRequest::default() })
                .unwrap_err()
                .kind,
            RefusalKind::BadLabel
        );
    }
    assert_eq!(world.app(app).containers.len(), 0);
}

#[test]
fn headroom_leaves_out_what_the_am_has_blacklisted() {
    let mut world = World::new(3);
    let app = world.unmanaged();
    let demand = AllocateRequest {
        requests: vec![request(ANYWHERE, 1)],
        blacklist: vec!["n3".into()],
        ..AllocateRequest::default()
    };
    assert_eq!(world.call(app, demand).headroom.memory_mb, 7 * GB);
}

#[test]
fn a_request_larger_than_one_scheduling_step_is_still_served_whole() {
    let mut world = World::new(300);
    let app = world.unmanaged();
    let first = world.ask(app, [request(ANYWHERE, 1200)]).len();
    assert_eq!(first + world.poll(app).granted.len(), 1200);
}

#[test]
fn grants_that_would_overfill_a_reply_follow_in_the_next() {
    let mut world = World::new(0);
    world.join("huge", "/r", 60_000).unwrap();
    let app = world.unmanaged();
    let first = world.ask(app, [request(ANYWHERE, 13_000)]).len();
    world.settle();
    assert_eq!(world.poll(app).granted.len(), 10_000);
    assert_eq!(world.poll(app).granted.len(), 3000 - first);
}

#[test]
fn a_request_that_keeps_growing_does_not_hold_out_for_ever() {
    let mut world = World::new(2);
    world.fill(&["n1"]);
    let app = world.unmanaged();
    let served_at = (1..20).find(|&count| {
        world.advance(SECOND / 4);
        !world.ask(app, ["n1", "/r", ANYWHERE].map(|place| request(place, count))).is_empty()
    });
    assert_eq!(served_at, Some(5));
}

#[test]
fn a_lower_priority_leaves_the_room_to_one_that_waits_for_locality() {
    let at = |priority, place, count| ResourceRequest {
        key: RequestKey { priority, request_id: 0 },
        ..request(place, count)
    };
    let priorities =
        |grants: &[Grant]| Vec::from_iter(grants.iter().map(|grant| grant.shape.key.priority));
    let contest = || {
        let mut world = World::new(2);
        let (filler, _) = world.fill(&["n1"]);
        let app = world.unmanaged();
        let rows = [at(2, "n1", 4), at(2, "/r", 4), at(2, ANYWHERE, 4), at(5, ANYWHERE, 4)];
        assert_eq!(world.ask(app, rows), []);
        let waits = world.row(app).waits;
        assert!(
            matches!(&waits[..], [_, Wait::Request(lower)] if lower.cause == Cause::Outranked),
            "{waits:?}"
        );
        (world, filler, app)
    };

    let (mut world, _, app) = contest();
    world.advance(SECOND);
    assert_eq!(priorities(&world.poll(app).granted), [2; 4]);

    // It waits no longer than the higher one does, whether that is served or cancelled.
    let (mut world, filler, app) = contest();
    world.finish(filler);
    assert_eq!(priorities(&world.poll(app).granted), [2, 2, 2, 2, 5, 5, 5, 5]);
    let (mut world, _, app) = contest();
    assert_eq!(priorities(&world.ask(app, [at(2, ANYWHERE, 0)])), [5; 4]);
}

#[test]
fn a_request_that_is_limited_to_an_empty_rack_names_the_rack() {
    let mut world = World::new(2);
    let app = world.unmanaged();
    let nowhere_else = ResourceRequest { relax: false, ..request(ANYWHERE, 1) };
    assert_eq!(world.ask(app, [request("/r9", 1), nowhere_else]), []);
    assert_eq!(world.wait(app).conflicts, [Conflict::EmptyRack("/r9".into())]);
}
