//! raddle's own API, and the commands that use it.

use serde_json::Value;

use super::http::Web;
use crate::cluster::{SMALL, Up};
use crate::sandbox::{Process, deaf_port, wait_for};

#[test]
fn commands_answer_the_same_over_the_api_and_over_rpc() {
    let mut up = Up::new(&["--nodes=2", "-Dyarn.admin.acl=boss"]);
    let (web, app) = (Web::of(&mut up.process), up.submit("ada", SMALL, "true"));
    up.story(&app);
    wait_for("its AM to exit", || {
        (web.json("metrics")["clusterMetrics"]["containersAllocated"] == 0).then_some(())
    });
    let (_held, deaf) = deaf_port("127.0.0.1");
    let [rpc, own_web, no_rpc, no_web] = [
        format!("-Dyarn.resourcemanager.address={}", up.addresses().client),
        format!("-Dyarn.resourcemanager.webapp.address={}", web.0),
        format!("-Dyarn.resourcemanager.address={deaf}"),
        format!("-Dyarn.resourcemanager.webapp.address={deaf}"),
    ];
    let routes: [[&str; 2]; 2] = [[&no_rpc, &own_web], [&rpc, &no_web]];
    let explain = format!("/api/v1/applications/{app}");
    for route in routes {
        for (command, path) in [
            (&["nodes"][..], "/api/v1/nodes"),
            (&["queues"], "/api/v1/queues"),
            (&["why", "127.0.0.2"], "/api/v1/hosts/127.0.0.2"),
            (&["why", &app], &explain),
        ] {
            assert_eq!(up.json(&[command, &route].concat()), web.json(path), "{route:?}");
        }
        up.raddle(&[&["why", "no/such?host"][..], &route].concat())
            .refuses(&["no host", "no/such?host"]);
        let overrule = [&["host", "quarantine", "127.0.0.2", "--json"][..], &route].concat();
        let run_as =
            |user| Process::start(up.command(&overrule).env("HADOOP_USER_NAME", user)).wait();
        run_as("eve").refuses(&["yarn.admin.acl"]);
        let done = run_as("boss");
        assert_eq!(
            serde_json::from_slice::<Value>(&done.stdout).unwrap()["standing"],
            "quarantined"
        );
        web.get("/metrics").is(200, &["raddle_hosts{standing=\"quarantined\"} 1\n"]);
        let path = "/api/v1/hosts/127.0.0.2/override?user.name=boss";
        web.put(path, r#"{"action":"mend"}"#).is(400, &["clear, trust, quarantine"]);
        web.put(path, r#"{"action":"clear"}"#).is(200, &["\"healthy\""]);
    }
}
