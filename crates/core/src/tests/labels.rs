//! Partitions: sharing them, queues' access to them, and the two options for conflicting asks.

use super::prelude::*;
use super::queues::held;

fn in_partition(label: &str, count: u32) -> ResourceRequest {
    ResourceRequest { label: Some(label.into()), ..request(ANYWHERE, count) }
}

#[test]
fn unlabelled_containers_borrow_a_shared_partition_last_and_ams_never_do() {
    let mut world = World::new(3);
    world.label("x", &["n2"]);
    world.label("shared", &["n3"]);
    let [borrower, owner] = [(); 2].map(|()| world.unmanaged());
    let granted = world.ask(borrower, [request(ANYWHERE, 6)]);
    assert_eq!(hosts(&granted), ["n1", "n1", "n1", "n1", "n3", "n3"]);
    let managed = world.submit("bo");
    assert_eq!(world.am(managed), None);

    world.ask(borrower, [request(ANYWHERE, 9)]);
    world.ask(owner, [in_partition("shared", 1)]);
    world.release(borrower, &granted[5..]);
    assert_eq!(held(&world, [borrower, owner]), [7, 1]);
}

#[test]
fn queues_have_their_own_access_capacity_and_default_in_each_partition() {
    let with_x = |path, part, default: bool| {
        let mut queue =
            QueueSettings { default_label: default.then(|| "x".into()), ..queue(path, 40.0) };
        queue
            .shares
            .insert("x".into(), Share { guarantee: Guarantee::Part(part), ..Share::default() });
        queue
    };
    let barred = QueueSettings { labels: Some([].into()), ..queue("c", 20.0) };
    let mut world =
        World::with(with_queues([with_x("a", 0.25, true), with_x("b", 0.75, false), barred]), 3);
    world.label("x", &[]);
    let [a, b, c] =
        ["a", "b", "c"].map(|queue| world.unmanaged_with("ada", |app| app.queue = queue.into()));
    world.ask(a, [request(ANYWHERE, 99)]);
    world.ask(b, [in_partition("x", 99)]);
    assert_eq!(world.wait(a).nodes, Some(NodeCensus::NoneRunning(Partition::Labelled("x".into()))));
    world.label("x", &["n1", "n2"]);
    assert_eq!(held(&world, [a, b]), [2, 6]);
    let refusal = world
        .try_call(
            c,
            AllocateRequest { requests: vec![in_partition("x", 1)], ..AllocateRequest::default() },
        )
        .unwrap_err();
    assert!(refusal.message.contains("root.c.accessible-node-labels"), "{refusal:?}");
}

#[test]
fn a_relaxed_request_does_not_wait_for_a_preferred_host_outside_its_partition() {
    let mut world = World::new(3);
    world.label("x", &["n2", "n3"]);
    let app = world.unmanaged();
    assert_eq!(
        hosts(&world.ask(app, [request("n3", 1), request("/r", 1), in_partition("x", 1)])),
        ["n3"]
    );
    assert_eq!(
        hosts(&world.ask(app, [request("n1", 1), request("/r", 1), in_partition("x", 1)])),
        ["n2"]
    );
}

#[test]
fn by_option_a_strict_request_takes_its_hosts_partition_if_its_queue_may() {
    let barred = QueueSettings { labels: Some([].into()), ..queue("barred", 50.0) };
    let mut world = World::with(
        Settings {
            strict_requests_follow_hosts: true,
            ..with_queues([queue("default", 50.0), barred])
        },
        2,
    );
    world.label("x", &["n1"]);
    let [open, barred] = ["default", "barred"]
        .map(|queue| world.unmanaged_with("ada", |app| app.queue = queue.into()));
    assert_eq!(
        (hosts(&world.ask(open, on_host("n1", false))), world.ask(barred, on_host("n1", false))),
        (vec!["n1"], vec![])
    );
    let report = world.view().queue(world.app(open).queue);
    assert_eq!(report.partitions.iter().map(|share| share.containers).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn by_option_a_request_that_cannot_be_met_is_refused_with_the_same_reason() {
    let mut world = World::with(Settings { refuse_impossible_requests: true, ..roomy() }, 2);
    world.label("x", &["n1"]);
    world.label("empty", &[]);
    let app = world.unmanaged();
    for (rows, reason) in [
        (on_host("n1", false), "n1, which is in partition x"),
        (on_host("typo", false), "typo, which has never registered"),
        (vec![in_partition("empty", 1)], "No node of partition empty"),
    ] {
        let refusal = world
            .try_call(app, AllocateRequest { requests: rows, ..AllocateRequest::default() })
            .unwrap_err();
        assert!(refusal.message.contains(reason), "{refusal:?}");
    }
    assert_eq!(hosts(&world.ask(app, on_host("n1", true))), ["n2"]);
}

#[test]
fn a_label_that_a_node_reports_takes_effect_once_the_cluster_has_it() {
    let mut world = World::with(Settings { nodes_report_labels: true, ..roomy() }, 2);
    assert!(
        world
            .core
            .on_reported_labels(&id("n1"), &["x".into()])
            .unwrap_err()
            .message
            .contains("no label \"x\"")
    );
    world.core.on_add_labels(&[Label { name: "x".into(), exclusive: true }]).unwrap();
    let app = world.unmanaged();
    assert_eq!(hosts(&world.ask(app, [in_partition("x", 1)])), ["n1"]);
    assert!(world.core.on_label_nodes(&[(id("n2"), Some("x".into()))], false).is_err());
    world.core.on_reported_labels(&id("n1"), &[]).unwrap();
    assert_eq!(world.view().labelled_nodes(), []);
}

#[test]
fn requests_left_over_in_another_rack_delay_no_later_request() {
    let mut world = World::new(2);
    world.join("far", "/other", 4).unwrap();
    world.fill(&["far"]);
    let app = world.unmanaged();
    assert_eq!(
        hosts(&world.ask(
            app,
            [vec![request("far", 1), request("/other", 1)], on_host("n1", true)].concat()
        )),
        ["n1"]
    );
    assert_eq!(world.ask(app, [request(ANYWHERE, 1)]).len(), 1);
}

#[test]
fn headroom_covers_the_partitions_that_were_asked_for() {
    let mut all = queue("default", 100.0);
    all.shares.insert("x".into(), all.shares[""]);
    let mut world = World::with(with_queues([all]), 3);
    world.label("x", &["n2", "n3"]);
    let (filler, full) = world.fill(&["n1"]);
    let app = world.unmanaged();
    world.ask(app, [in_partition("x", 2)]);
    assert_eq!(world.poll(app).headroom.memory_mb, 6 * GB);
    world.release(filler, &full);
    assert_eq!(world.poll(app).headroom.memory_mb, 6 * GB);
    world.ask(app, [request(ANYWHERE, 1)]);
    assert_eq!(world.poll(app).headroom.memory_mb, 9 * GB);
}
