use serde_json::Value;

use crate::cluster::column;
use crate::sandbox::{Ended, FREE_PORTS, Sandbox};

fn with_file(name: &str, key: &str, value: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let property = format!("<property><name>{key}</name><value>{value}</value></property>");
    sandbox.write(name, &format!("<configuration>\n\n{property}\n</configuration>\n"));
    sandbox
}

fn serve(sandbox: &Sandbox) -> Ended {
    sandbox.raddle(&[&["serve", "--conf=conf"], &FREE_PORTS[..]].concat())
}

#[test]
fn a_bad_value_is_reported_with_its_file_line_and_key() {
    let key = "yarn.scheduler.minimum-allocation-mb";
    let sandbox = with_file("conf/yarn-site.xml", key, "lots");
    serve(&sandbox).refuses(&["conf/yarn-site.xml:3", key, "lots"]);

    let check = sandbox.raddle(&["check", "--conf=conf", "--json"]);
    assert_eq!(check.code, Some(1));
    let report: Value = serde_json::from_slice(&check.stdout).unwrap();
    assert!(report["queues"].is_array());
    assert_eq!(column(&report["problems"], "key"), [key]);
    assert_eq!(column(&report["problems"], "severity"), ["error"]);
    assert!(column(&report["problems"], "message")[0].contains("lots"));

    let report = sandbox.json(&["check", "--conf=conf", &format!("-D{key}=512")]);
    assert!(column(&report["queues"], "path").contains(&"root.default"));
}

#[test]
fn broken_xml_is_reported_with_its_file_and_line() {
    serve(&with_file("conf/yarn-site.xml", "a", "<b>")).refuses(&["conf/yarn-site.xml:3"]);
}

#[test]
fn kerberos_is_refused() {
    let key = "hadoop.security.authentication";
    serve(&with_file("conf/core-site.xml", key, "kerberos")).refuses(&[key, "Kerberos"]);
}

/// These servers have no nodes, so nothing could be run through their open ports.
#[test]
fn only_an_address_beyond_loopback_gets_a_warning_and_only_once() {
    for (host, warnings) in [("127.0.0.1", 0), ("0.0.0.0", 1)] {
        let bind = format!("-Dyarn.resourcemanager.bind-host={host}");
        let sandbox = Sandbox::new();
        let mut serve = sandbox.start(&[&["serve", &bind], &FREE_PORTS[..]].concat());
        serve.wait_to_say("raddle is serving");
        assert_eq!(serve.said().matches("not authenticated").count(), warnings);
    }
}
