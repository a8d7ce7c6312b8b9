//! The store, through kill -9, a full disk and the years.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use flate2::read::GzDecoder;
use raddle_client::{Cluster, ManagedJob};
use rustix::process::{Resource, Rlimit, Signal, prlimit};

use crate::cluster::{SMALL, Up, block_on, column};
use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, assert_has, deaf_port, wait_for};

const STORE: &str = "state/raddle/state/raddle.store";

/// An RM whose ports outlast it, and a node of 2 GB. Each test passes an address of its own, so that
/// no other takes a port while the RM is down.
fn rm_and_node(sandbox: &Sandbox, rm_host: &str, node_host: &str) -> [Process; 2] {
    let keys = [
        "address",
        "scheduler.address",
        "resource-tracker.address",
        "admin.address",
        "webapp.address",
    ];
    let properties = keys.map(|key| (key, deaf_port(rm_host))).map(|(key, (_, address))| {
        format!("<property name='yarn.resourcemanager.{key}' value='{address}'/>")
    });
    sandbox.write(
        "conf/yarn-site.xml",
        &format!("<configuration>{}</configuration>", properties.concat()),
    );
    let size = "-Dyarn.nodemanager.resource.memory-mb=2048";
    let node = ["node", "--conf=conf", "--host", node_host, "--dir=node", size];
    [serve(sandbox), sandbox.start(&node)]
}

fn serve(sandbox: &Sandbox) -> Process {
    let never = "-Dyarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms=600000";
    let mut serve = sandbox.start(&["serve", "--conf=conf", "--state=rm", never]);
    serve.wait_to_say("raddle is serving");
    serve
}

#[test]
fn a_run_and_its_tasks_go_on_through_kill_9_of_the_rm() {
    let sandbox = Sandbox::new();
    let [mut first, _node] = rm_and_node(&sandbox, "127.0.6.1", "127.0.6.2");
    let script = format!(
        "echo started $CONTAINER_ID; until [ -e {0}/all -o -e {0}/$RADDLE_TASK_INDEX ]; do sleep 0.05; done; echo ended",
        sandbox.name("tmp")
    );
    let mut run = sandbox.start(&["run", "--conf=conf", "-n3", "--retries=0", "sh", "-c", &script]);
    wait_for("two tasks to start", || (run.said().matches("started").count() == 2).then_some(()));

    first.signal(Signal::KILL);
    first.wait();
    sandbox.write("tmp/0", "");
    run.wait_to_say("waiting for the ResourceManager");
    let _second = serve(&sandbox);
    run.wait_to_say("started container_e01_");
    assert_eq!(sandbox.json(&["nodes", "--conf=conf"])[0]["containers"], 2);
    sandbox.write("tmp/all", "");
    let output = run.wait().success();
    assert_eq!(["started", "ended"].map(|word| output.matches(word).count()), [3, 3], "{output}");
}

#[test]
fn waiting_for_a_drain_outlasts_the_rm_and_ends_only_when_the_host_is_empty() {
    let (sandbox, host) = (Sandbox::new(), "127.0.6.4");
    let [mut first, _node] = rm_and_node(&sandbox, "127.0.6.3", host);
    let (go, ended) = (sandbox.name("tmp/go"), sandbox.path("tmp/ended"));
    let script =
        format!("echo started; until [ -e {go} ]; do sleep 0.05; done; touch {}", ended.display());
    let mut run = sandbox.start(&["run", "--conf=conf", "--retries=0", "sh", "-c", &script]);
    run.wait_to_say("started");
    let mut drain = sandbox.start(&["host", "drain", host, "--conf=conf", "--wait"]);
    let why = || sandbox.raddle(&["why", host, "--conf=conf"]).success();
    wait_for("the drain", || why().contains("is draining").then_some(()));

    first.signal(Signal::KILL);
    first.wait();
    run.wait_to_say("waiting for the ResourceManager");
    let _second = serve(&sandbox);
    wait_for("the node to report its container", || {
        let told = why();
        assert_has(&told, &["is draining"]);
        told.contains("1 container").then_some(())
    });
    sandbox.write("tmp/go", "");
    assert_has(&drain.wait().success(), &["is drained"]);
    assert!(ended.exists());
    run.wait().success();
}

#[test]
fn up_carries_on_after_kill_9_with_all_that_it_acknowledged() {
    let mut up = Up::new(&["--nodes=2"]);
    let done = up.submit("ada", SMALL, "true");
    let story = up.story(&done);
    up.raddle(&["host", "quarantine", "127.0.0.2"]).success();
    let unfinished =
        up.submit("bo", SMALL, &format!("until [ -e {} ]; do sleep 0.05; done", up.name("go")));
    up.process.signal(Signal::KILL);
    up.process.wait();
    up.write("go", "");

    up.start_again(&["--nodes=2"]);
    assert_eq!(up.story(&done)["attempts"], story["attempts"]);
    assert_eq!(up.standing("127.0.0.2"), "quarantined");
    assert_eq!(column(&up.json(&["nodes"]), "state"), ["RUNNING"; 2]);
    // Its AM was told the old port, so all that it can show is that it was started again.
    wait_for("a second attempt", || {
        up.json(&["why", &unfinished])["attempts"][1]["host"].as_str().map(drop)
    });
    for (path, mode) in [(STORE, 0o600), ("state/raddle/state", 0o700)] {
        assert_eq!(fs::metadata(up.path(path)).unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_full_disk_refuses_new_work_until_there_is_room() {
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", "trap '' XFSZ; exec \"$@\"", "sh", RADDLE, "up", "--nodes=1"])
        .args(FREE_PORTS);
    let mut up =
        Up::from(Process::start(shell.env("XDG_STATE_HOME", sandbox.path("state"))), sandbox);
    let limit = |up: &Up, current| {
        prlimit(Some(up.process.pid()), Resource::Fsize, Rlimit { current, maximum: None })
            .unwrap();
    };
    let submit = |up: &Up, padding: usize| {
        let command = vec![OsString::from("true"), "x".repeat(padding).into()];
        let job = ManagedJob { name: "large".into(), command, size: SMALL, attempts: 1 };
        block_on(Cluster::new(&up.addresses(), "ada").submit_managed(&job))
    };
    let kept = up.submit("ada", SMALL, "true");
    up.story(&kept);
    let size = fs::metadata(up.path(STORE)).unwrap().len();
    limit(&up, Some(size));
    // A write that fails may have reached the disk, so this one is not told that it was refused.
    let caught = submit(&up, 2 * size as usize).unwrap_err().to_string();
    assert_has(&caught, &["not yet known whether", "Make room on its disk"]);
    let refusal = submit(&up, 0).unwrap_err().to_string();
    assert_has(&refusal, &["was not accepted", "Make room on its disk"]);
    assert_eq!(column(&up.json(&["apps"]), "state").len(), 2, "reading goes on");

    limit(&up, None);
    up.process.wait_to_say("the store takes writes again");
    let later = up.submit("ada", SMALL, "true");
    up.story(&later);
    up.process.signal(Signal::KILL);
    up.process.wait();
    up.start_again(&["--nodes=1"]);
    assert_eq!([kept, later].map(|app| up.story(&app)["final_status"].clone()), ["SUCCEEDED"; 2]);
}

#[test]
fn a_store_that_is_in_use_damaged_or_newer_is_refused_untouched() {
    let mut up = Up::new(&["--nodes=1"]);
    let serve =
        |up: &Up| up.raddle(&[&["serve", "--state=state/raddle/state"], &FREE_PORTS[..]].concat());
    serve(&up).fails_with(1, &["is in use by another raddle"]);
    up.process.signal(Signal::TERM);
    up.process.wait().success();

    let whole = fs::read(up.path(STORE)).unwrap();
    let mut newer = whole.clone();
    let version = newer.iter().position(|&byte| byte == b'1').unwrap();
    newer[version] = b'9';
    for (bytes, cause) in [(&whole[..whole.len() / 3], "is damaged"), (&newer, "has format 9")] {
        fs::write(up.path(STORE), bytes).unwrap();
        serve(&up).fails_with(1, &[cause, "It was left untouched"]);
        assert!(fs::read(up.path(STORE)).unwrap() == bytes);
    }
}

/// Never replace this file. A new format gets a new one beside it.
#[test]
fn a_store_of_format_1_opens_whole() {
    let sandbox = Sandbox::new();
    let mut store = Vec::new();
    GzDecoder::new(&include_bytes!("fixtures/format-1.store.gz")[..])
        .read_to_end(&mut store)
        .unwrap();
    fs::create_dir_all(sandbox.path("state/raddle/state")).unwrap();
    fs::write(sandbox.path(STORE), store).unwrap();
    let arguments = [&["up", "-Dyarn.node-labels.enabled=true"], &FREE_PORTS[..]].concat();
    let up = Up::from(sandbox.start(&arguments), sandbox);

    let apps = up.json(&["apps"]);
    let named = |name: &str| {
        let app = apps.as_array().unwrap().iter().find(|app| app["name"] == name).unwrap();
        up.json(&["why", app["id"].as_str().unwrap()])
    };
    let failed = named("fails");
    assert_eq!((&failed["state"], &failed["user"]), (&"FAILED".into(), &"ada".into()));
    assert_eq!(failed["attempts"].as_array().unwrap().last().unwrap()["exit_status"], 3);
    assert_eq!(named("waits")["state"], "ACCEPTED");
    assert_eq!(named("raddle run true")["final_status"], "SUCCEEDED");

    assert_eq!(up.standing("127.0.0.2"), "quarantined");
    let sick = up.json(&["why", "127.0.0.1"]);
    assert_ne!(sick["standing"], "healthy");
    assert!(column(&sick["evidence"], "user").contains(&"etl"), "{sick:#}");
    assert_eq!(column(&up.json(&["nodes"]), "label"), ["", "", "gpu"]);
}
