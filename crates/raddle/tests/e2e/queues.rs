use raddle_wire::proto::{self, GetClusterNodesRequest, RegisterNodeManagerRequest};
use raddle_wire::{Client, Login, Protocol};
use serde_json::json;

use crate::cluster::{Up, block_on, column};
use crate::sandbox::{Sandbox, assert_has};

const QUEUES: [&str; 5] = [
    "-Dyarn.nodemanager.resource.memory-mb=2048",
    "-Dyarn.scheduler.capacity.root.queues=default,small",
    "-Dyarn.scheduler.capacity.root.default.capacity=90",
    "-Dyarn.scheduler.capacity.root.small.capacity=10",
    "-Dyarn.scheduler.capacity.root.small.maximum-capacity=12.5",
];

#[test]
fn a_wait_at_a_queues_ceiling_shows_in_run_and_in_queues() {
    let up = Up::new(&[&["--nodes=2"], &QUEUES[..]].concat());
    up.raddle(&["run", "--queue=small", "--", "true"]).success();
    up.raddle(&["run", "--queue=smal", "--", "true"])
        .fails_with(1, &["unknown queue: smal", "root.small"]);
    let mut stuck = up.start(&["run", "--queue=small", "--memory=1G", "--", "true"]);
    stuck.wait_to_say(
        "Queue root.small may hold 512 MB of the cluster and holds 0 MB, so this can never fit",
    );

    let queues = up.json(&["queues"]);
    assert_eq!(column(&queues, "path"), ["root", "root.default", "root.small"]);
    let small = &queues[2]["partitions"][0];
    assert_eq!([&small["maximum"]["memory_mb"], &small["pending"]["memory_mb"]], [512, 1024]);
    assert_has(&up.raddle(&["queues"]).success(), &["root.small", "410 MB (10%)"]);
}

#[test]
fn check_prints_the_tree_beside_its_faults() {
    let wrong = ["check", "-Dyarn.scheduler.capacity.root.default.capacity=80"];
    let check = Sandbox::new().raddle(&[&wrong[..1], &QUEUES, &wrong[1..]].concat());
    assert_eq!(check.code, Some(1));
    assert_has(
        &String::from_utf8_lossy(&check.stdout),
        &["root.small", "12.5%", "sum to 90 (default 80 and small 10)"],
    );
}

#[test]
fn work_goes_to_a_node_that_reports_its_own_label() {
    let up = Up::new(&[
        "--nodes=1",
        "-Dyarn.node-labels.enabled=true",
        "-Dyarn.node-labels.configuration-type=distributed",
        "-Draddle.node-labels=fast",
    ]);
    let _node = up.start(&[
        "node",
        "--host=127.0.0.7",
        "--dir=seven",
        "-Dyarn.nodemanager.node-labels.provider=config",
        "-Dyarn.nodemanager.node-labels.provider.configured-node-partition=fast",
    ]);
    assert_eq!(
        up.raddle(&["run", "--label=fast", "--", "printenv", "NM_HOST"]).success(),
        "127.0.0.7\n"
    );
    assert_eq!(column(&up.json(&["nodes"]), "label"), ["", "fast"]);
}

#[test]
fn a_nodes_extra_resources_are_read_in_the_clusters_units() {
    let up = Up::new(&[
        "--nodes=1",
        "-Dyarn.resource-types=scratch",
        "-Dyarn.resource-types.scratch.units=Mi",
        "-Dyarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    ]);
    let scratch = proto::ResourceInformation {
        key: "scratch".into(),
        value: Some(2),
        units: Some("Gi".into()),
        r#type: None,
    };
    let request = RegisterNodeManagerRequest {
        node_id: Some((&raddle_types::NodeId::new("127.0.0.9", 1)).into()),
        resource: Some(proto::Resource {
            memory: Some(1024),
            virtual_cores: Some(1),
            resource_value_map: vec![scratch],
        }),
        ..Default::default()
    };
    let addresses = up.addresses();
    let mut tracker = Client::new(
        &addresses.tracker.host,
        addresses.tracker.port,
        Protocol::Tracker,
        Login::User("node".into()),
    );
    block_on(tracker.call(&request)).unwrap();

    assert_eq!(
        up.json(&["queues"])[0]["partitions"][0]["guaranteed"]["extra"],
        json!({ "scratch": 2048 })
    );
    let nodes = block_on(
        raddle_client::Cluster::new(&addresses, "ada").call(&GetClusterNodesRequest::default()),
    );
    let reported = nodes
        .unwrap()
        .node_reports
        .pop()
        .unwrap()
        .capability
        .unwrap()
        .resource_value_map
        .pop()
        .unwrap();
    assert_eq!((&*reported.key, reported.value(), reported.units()), ("scratch", 2048, "Mi"));
}
