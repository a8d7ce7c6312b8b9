//! Lists, submission and the logs that go with them.

use std::fs;
use std::net::TcpListener;

use raddle_wire::Protocol;
use serde_json::{Value, json};

use super::http::{JSON, KILLED, Web};
use crate::cluster::{SMALL, Up, column};
use crate::guards::messages::{app, enrolment, kill, unmanaged};
use crate::guards::rm::{Raw, Rm, framed};
use crate::sandbox::{FREE_PORTS, Sandbox, assert_has, wait_for};

const SUBMISSIONS: &str = "-Dyarn.webapp.enable-rest-app-submissions=true";

#[test]
fn submission_is_off_unless_asked_for() {
    let mut rm = Rm::new(&[]);
    let web = Web::of(&mut rm.process);
    let body = json!({"application-id": "application_1_1", "unmanaged-AM": true}).to_string();
    for path in ["apps", "apps/", "apps/new-application"] {
        web.send("POST", path, &[JSON], &body)
            .is(403, &["yarn.webapp.enable-rest-app-submissions"]);
    }
    assert_eq!(web.json("apps"), json!({"apps": {}}));
}

#[test]
fn a_submitted_command_runs_and_its_secrets_show_nowhere() {
    let mut up = Up::new(&["--nodes=1", SUBMISSIONS]);
    let web = Web::of(&mut up.process);
    let new: Value =
        serde_json::from_str(&web.send("POST", "apps/new-application", &[], "").body).unwrap();
    let id = new["application-id"].as_str().unwrap();
    let mut job = json!({
        "application-id": id,
        "application-name": "a,user=root\n<b>",
        "resource": {"memory": "128", "vCores": 1},
        "am-black-listing-requests": {"am-black-listing-enabled": false},
        "am-container-spec": {
            "commands": {"command": format!("echo $KEY${{EMPTY-unset}} >{}; sleep 600", up.name("out"))},
            "environment": {"entry": [{"key": "KEY", "value": "hunter2"}, {"key": "EMPTY"}]},
        },
    });
    let submit = |job: &Value| web.send("POST", "apps", &[JSON], &job.to_string());
    for (field, value, words) in [
        ("reservation-id", json!("reservation_1_1"), "does not support reservations"),
        ("colour", json!(1), "colour"),
        ("priority", json!("high"), "priority"),
        ("resource", json!({"memory": 1_000_000_000}), "Invalid resource request"),
        (
            "am-container-spec",
            json!({"credentials": {"tokens": {"entry": {"key": "a", "value": "AA"}}}}),
            "token",
        ),
    ] {
        let was = std::mem::replace(&mut job[field], value);
        submit(&job).is(400, &[words]);
        job[field] = was;
    }
    let location = format!("http://{}/ws/v1/cluster/apps/{id}", web.0);
    assert_eq!(submit(&job).is(202, &[]).header("Location"), Some(&location[..]));
    wait_for("the command", || {
        fs::read_to_string(up.path("out")).ok().filter(|out| out == "hunter2\n")
    });

    let (one, attempts, why) = (
        format!("apps/{id}"),
        format!("apps/{id}/appattempts"),
        format!("/api/v1/applications/{id}"),
    );
    for path in ["apps", &one, &attempts, &why, "scheduler", "/jmx", "/metrics"] {
        let body = web.get(path).is(200, &[]).body;
        assert!(!body.contains("hunter2") && !body.contains("sleep 600"), "{path}: {body}");
    }
    assert!(!web.get("/metrics").body.contains(id));
    web.put(&format!("{one}/state"), KILLED).is(200, &["KILLED"]);

    let read = |name| fs::read_to_string(up.path("state/raddle").join(name)).unwrap_or_default();
    let summary =
        wait_for("the summary", || Some(read("app-summary.log")).filter(|log| !log.is_empty()));
    assert_eq!(summary.lines().count(), 1, "{summary}");
    assert_has(
        &summary,
        &[r"name=a\,user\=root\n<b>,user=", "state=KILLED", "totalAllocatedContainers=1"],
    );
    let audit = wait_for("the audit line of its end", || {
        Some(read("audit.log")).filter(|log| log.contains("Application Finished"))
    });
    assert_has(
        &audit,
        &["WARN resourcemanager.RMAuditLogger: USER=", "Application Finished - Killed"],
    );
    assert!(!(summary + &audit + &up.process.said()).contains("hunter2"));
}

/// Enough rows for many slices and many chunks.
#[test]
fn long_lists_are_whole_and_show_the_callers_last_change() {
    let mut rm = Rm::new(&[
        "-Dyarn.resourcemanager.max-completed-applications=5",
        "-Draddle.audit.file=/dev/null",
    ]);
    let web = Web::of(&mut rm.process);
    let submissions =
        (1..=600).map(|number| framed(Protocol::Client, &unmanaged(app(number), |_| ())));
    assert_eq!(Raw::new(rm.ports.client).burst(submissions.collect()), [""; 0]);
    let enrolments = (0..300).map(|number| framed(Protocol::Tracker, &enrolment(number)));
    assert_eq!(Raw::new(rm.ports.tracker).burst(enrolments.collect()), [""; 0]);
    let newest_first: Vec<_> = (1..=600).rev().map(|number| app(number).to_string()).collect();
    assert_eq!(column(&web.json("apps")["apps"]["app"], "id"), newest_first);
    assert_eq!(web.json("nodes")["nodes"]["node"].as_array().unwrap().len(), 300);

    // Others read all the while, so that there is often a build under way that began too early.
    let mut client = rm.ports.user("ada");
    let killing = std::thread::spawn(move || {
        for number in 1..=8 {
            client.ok(&kill(app(number)));
            let kept = (1..=number).rev().take(5).map(|number| app(number).to_string());
            assert_eq!(
                column(&web.json("apps?states=KILLED")["apps"]["app"], "id"),
                Vec::from_iter(kept)
            );
        }
    });
    while !killing.is_finished() {
        web.json("appstatistics");
    }
    killing.join().unwrap();
}

#[test]
fn masters_that_wait_for_their_share_count_as_pending() {
    let mut rm = Rm::new(&[]);
    let web = Web::of(&mut rm.process);
    for number in 1..=3 {
        rm.ports.user("ada").ok(&unmanaged(app(number), |context| {
            (context.unmanaged_am, context.resource) = (None, Some(SMALL.into()));
        }));
    }
    let metrics = &web.json("metrics")["clusterMetrics"];
    assert_eq!((&metrics["containersPending"], &metrics["pendingMB"]), (&json!(3), &json!(3072)));
    web.get(&format!("apps/{}", app(3))).is(200, &[r#""numContainers":1"#]);
}

#[test]
fn only_the_default_port_gives_way_when_it_is_taken() {
    let (sandbox, _taken) = (Sandbox::new(), TcpListener::bind("127.0.0.88:8088").unwrap());
    let serve =
        [&["serve", "-Dyarn.resourcemanager.hostname=127.0.0.88"], &FREE_PORTS[..4]].concat();
    let mut moved = sandbox.start(&serve);
    Web::of(&mut moved).get("/readyz").is(200, &[]);
    moved.wait_to_say("the web server takes a free port");
    let named = [&serve[..], &["-Dyarn.resourcemanager.webapp.address=127.0.0.88:8088"]].concat();
    sandbox.raddle(&named).refuses(&["127.0.0.88:8088", "yarn.resourcemanager.webapp.address"]);
}

#[test]
fn what_is_not_served_is_refused_by_name() {
    let mut rm = Rm::new(&[]);
    let web = Web::of(&mut rm.process);
    web.get("scheduler/activities")
        .is(404, &["/ws/v1/cluster/scheduler/activities", "docs/rest.md"]);
    web.send("GET", "reservation/list", &["Accept: application/xml"], "")
        .is(404, &["<RemoteException><exception>"]);
    web.get("/jmx?qry=nonsense").is(400, &["qry"]);
    let attribute =
        web.json("/jmx?get=Hadoop:service=ResourceManager,name=ClusterMetrics::NumActiveNMs");
    let name = "Hadoop:service=ResourceManager,name=ClusterMetrics";
    assert_eq!(
        attribute,
        json!({"beans": [{"name": name, "modelerType": "ClusterMetrics", "NumActiveNMs": 0}]})
    );
}

#[test]
fn only_admins_change_labels_and_sizes_and_the_audit_log_has_both_outcomes() {
    let mut rm = Rm::new(&["-Dyarn.admin.acl=ops", "-Dyarn.node-labels.enabled=true"]);
    let web = Web::of(&mut rm.process);
    for path in [
        "add-node-labels",
        "remove-node-labels",
        "replace-node-to-labels",
        "nodes/a:1/replace-labels",
        "nodes/a:1/resource",
    ] {
        web.send("POST", &format!("{path}?user.name=eve"), &[JSON], "{}").is(403, &["only admins"]);
    }
    let xml = "<nodeLabelsInfo><nodeLabelInfo><name>gpu</name></nodeLabelInfo></nodeLabelsInfo>";
    let add = |body| {
        web.send("POST", "add-node-labels?user.name=ops", &["Content-Type: application/xml"], body)
    };
    add(&xml[1..]).is(400, &["not XML"]);
    add(xml).is(200, &[]);
    web.send("POST", "nodes/a:b/replace-labels?labels=gpu&user.name=ops", &[JSON], "{}")
        .is(400, &["HOST:PORT"]);
    assert_eq!(web.json("get-node-labels")["nodeLabelInfo"]["name"], "gpu");
    rm.process.wait_to_say("OPERATION=addToClusterNodeLabels\tTARGET=AdminService\tRESULT=SUCCESS");
    assert_has(&rm.process.said(), &["USER=eve"]);
}
