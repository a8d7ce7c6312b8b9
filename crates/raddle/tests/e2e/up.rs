//! Starting clusters, and finding them.

use std::net::TcpListener;

use rustix::process::Signal;

use crate::cluster::{Up, column};
use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, assert_has, deaf_port, wait_for};

#[test]
fn up_has_room_for_two_default_spark_jobs() {
    // Each is an AM and two executors of this size.
    const CONTAINER_MB: u64 = 1408;
    for (arguments, count) in [(&[][..], 3), (&["--nodes=1"], 1), (&["--nodes=40"], 40)] {
        let nodes = Up::new(arguments).json(&["nodes"]);
        let expected = Vec::from_iter((1..=count).map(|number| format!("127.0.0.{number}")));
        assert_eq!(column(&nodes, "host"), expected);
        let slots = |node: &serde_json::Value| node["memory_mb"].as_u64().unwrap() / CONTAINER_MB;
        assert!(nodes.as_array().unwrap().iter().map(slots).sum::<u64>() >= 6, "{nodes:#}");
    }
}

#[test]
fn the_commands_that_up_prints_work_even_in_an_awkward_folder() {
    let mut up = Up::new(&["--dir", "it's my $cluster"]);
    let said = up.process.said();
    let commands = said.lines().filter(|line| line.contains("export ") || line.contains(RADDLE));
    let mut shell = std::process::Command::new("sh");
    shell.env("XDG_STATE_HOME", up.path("state")).env_remove("HADOOP_CONF_DIR").arg("-ec");
    let output = Process::start(shell.arg(Vec::from_iter(commands).join("\n"))).wait().success();
    assert_has(&output, &["[2] hello", "SUCCEEDED"]);
    // Its links in /tmp go only with an orderly stop.
    up.process.signal(Signal::TERM);
    up.process.wait().success();
}

#[test]
fn a_second_up_in_the_same_folder_leaves_the_first_alone() {
    let up = Up::new(&["--nodes=1"]);
    up.raddle(&[&["up"], &FREE_PORTS[..]].concat()).refuses(&["already running", "--dir"]);
    up.raddle(&["run", "true"]).success();
    assert_eq!(column(&up.json(&["apps"]), "final_status"), ["SUCCEEDED"]);
}

#[test]
fn up_does_not_overwrite_a_configuration_that_it_did_not_write() {
    let sandbox = Sandbox::new();
    sandbox.write("conf/yarn-site.xml", "mine");
    sandbox.raddle(&[&["up", "--dir=."], &FREE_PORTS[..]].concat()).refuses(&["overwrite"]);
    assert_eq!(std::fs::read(sandbox.path("conf/yarn-site.xml")).unwrap(), b"mine");
}

#[test]
fn a_port_in_use_is_named_with_its_key() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let setting = format!("-Dyarn.resourcemanager.address={address}");
    for command in ["up", "serve"] {
        Sandbox::new().raddle(&[&[command, &setting], &FREE_PORTS[1..]].concat()).refuses(&[
            &address,
            "in use",
            "another port in yarn.resourcemanager.address",
        ]);
    }
}

#[test]
fn a_missing_cluster_is_explained() {
    let sandbox = Sandbox::new();
    let (_socket, address) = deaf_port("127.0.0.1");
    let setting = format!("-Dyarn.resourcemanager.address={address}");
    let refused = format!("no ResourceManager answers at {address}");
    for command in [&["apps"][..], &["nodes"], &["why", "h"], &["host", "clear", "h"]] {
        sandbox.raddle(command).refuses(&["no cluster is configured", "`raddle up`"]);
        sandbox.raddle(&[command, &[&setting]].concat()).refuses(&[&refused, "`raddle up`"]);
    }
    sandbox.raddle(&["run", &setting, "true"]).refuses(&[&refused]);
    sandbox.raddle(&["apps", "--conf=absent"]).refuses(&["absent", "yarn-site.xml"]);
    sandbox.raddle(&["apps", "--conf=tmp", &setting]).fails_with(1, &["tmp has no yarn-site.xml"]);
}

#[test]
fn the_flag_wins_over_the_variable_and_that_over_a_running_up() {
    let [one, two, three] = ["--nodes=1", "--nodes=2", "--nodes=3"].map(|size| Up::new(&[size]));
    let conf = |up: &Up| up.name("state/raddle/conf");
    let nodes_seen = |variable: &str, flag: &[&str]| {
        let mut command = one.command(&[&["nodes"], flag].concat());
        let table = Process::start(command.env("HADOOP_CONF_DIR", variable)).wait().success();
        table.lines().count() - 1
    };
    assert_eq!(nodes_seen("", &[]), 1);
    assert_eq!(nodes_seen(&conf(&two), &[]), 2);
    assert_eq!(nodes_seen(&conf(&two), &["--conf", &conf(&three)]), 3);
}

#[test]
fn serve_and_node_make_a_cluster() {
    let sandbox = Sandbox::new();
    let mut serve = sandbox.start(&[&["serve"], &FREE_PORTS[..]].concat());
    serve.wait_to_say("admins at");
    let said = serve.said();
    let property = |key: &str, callers: &str| {
        let address = said.split_once(callers).unwrap().1.split([',', ' ']).next().unwrap();
        format!("<property name='yarn.resourcemanager.{key}' value='{address}'/>")
    };
    let properties = [
        property("address", "clients at "),
        property("scheduler.address", "AMs at "),
        property("resource-tracker.address", "nodes at "),
    ];
    let site = format!("<configuration>{}</configuration>", properties.concat());
    sandbox.write("conf/yarn-site.xml", &site);

    let mut run = sandbox.start(&["run", "--conf=conf", "printenv", "NM_HOST"]);
    run.wait_to_say("node has registered");
    let size = "-Dyarn.nodemanager.resource.memory-mb=3000";
    let mut node = sandbox.start(&["node", "--conf=conf", "--host=127.0.0.7", "--dir=node", size]);
    node.wait_to_say("has joined the cluster");
    assert_eq!(run.wait().success(), "127.0.0.7\n");
    let listed = || sandbox.json(&["nodes", "--conf=conf"])[0].clone();
    assert_eq!(listed()["memory_mb"], 3000);

    node.signal(Signal::TERM);
    node.wait().success();
    wait_for("the node to leave", || (listed()["state"] == "SHUTDOWN").then_some(()));
    serve.signal(Signal::TERM);
    serve.wait().success();
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -Sn 64 && exec \"$@\"", "sh", RADDLE, "up", "--nodes=40"]);
    Process::start(shell.args(FREE_PORTS).env("XDG_STATE_HOME", sandbox.path("state")))
        .wait_to_say("raddle is up");
}
