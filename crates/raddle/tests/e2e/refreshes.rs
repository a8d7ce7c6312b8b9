//! Changing a running cluster's files: what `check --live` foretells, and what a refresh does.

use raddle_config::site_xml;
use raddle_wire::proto::admin::*;
use serde_json::json;

use crate::guards::rm::{Ports, Rm};
use crate::sandbox::{FREE_PORTS, Process, Sandbox, assert_has};
use crate::web::http::Web;

const QUEUE: &str = "yarn.scheduler.capacity.root";

fn write(sandbox: &Sandbox, folder: &str, keys: &[(&str, &str)]) {
    let keys = keys.iter().map(|&(key, value)| (key.replace("Q.", &format!("{QUEUE}.")), value));
    sandbox.write(&format!("{folder}/yarn-site.xml"), &site_xml(keys).unwrap());
}

fn serve(keys: &[(&str, &str)]) -> (Sandbox, Process, Ports) {
    let sandbox = Sandbox::new();
    write(&sandbox, "conf", keys);
    let mut process = sandbox.start(&[&["serve", "--conf=conf"], &FREE_PORTS[..]].concat());
    let ports = Ports::of(&mut process);
    (sandbox, process, ports)
}

#[test]
fn check_foretells_a_refresh_and_names_a_misspelt_key() {
    let (sandbox, mut process, ports) = serve(&[]);
    let (app, _) = ports.start_app("ada");
    let address = format!("-Dyarn.resourcemanager.address={}", ports.client);
    let check = |folder| sandbox.raddle(&["check", "--live", "--conf", folder, &address]);
    assert_has(&check("conf").success(), &["would change nothing"]);

    write(&sandbox, "staged", &[("Q.queues", "etl"), ("Q.etl.capacity", "100")]);
    let refused = check("staged");
    assert_eq!(refused.code, Some(1));
    assert_has(
        &String::from_utf8_lossy(&refused.stdout),
        &["would be refused", &app.to_string(), "it is removed"],
    );

    let changed = [
        ("Q.queues", "default,etl"),
        ("Q.default.capacity", "70"),
        ("Q.etl.capacity", "30"),
        ("Q.etl.maximum-capcity", "50"),
        ("yarn.scheduler.maximum-allocation-mb", "16384"),
        ("yarn.cluster.max-application-priority", "9"),
        ("yarn.resourcemanager.am.max-attempts", "4"),
        // The default, so no change.
        ("yarn.nm.liveness-monitor.expiry-interval-ms", "600000"),
    ];
    write(&sandbox, "conf", &changed);
    assert_has(
        &check("conf").success(),
        &[
            "did you mean yarn.scheduler.capacity.root.etl.maximum-capacity?",
            "For root.default:\n  the capacity goes from 100% to 70%",
            "For root.etl:\n  it is added",
            "the maximum allocation goes from 8 GB and 4 vcores to 16 GB",
            "priority goes from unset to \"9\", which takes `yarn rmadmin -refreshClusterMaxPriority`",
            "max-attempts goes from unset to \"4\", which takes a restart",
        ],
    );

    let mut admin = ports.admin("root");
    admin.ok(&RefreshQueuesRequest {});
    admin.ok(&RefreshClusterMaxPriorityRequest {});
    let live = &sandbox.json(&["check", "--live", "--conf=conf", &address])["live"];
    let left = json!({"key": "yarn.resourcemanager.am.max-attempts", "from": null, "to": "4", "applied_by": null});
    assert_eq!(*live, json!({"refusal": null, "queues": [], "keys": [left]}));
    let web = Web::of(&mut process);
    web.get("/cluster/scheduler").is(200, &["had warnings", "maximum-capcity"]);
    web.get("/conf?name=yarn.cluster.max-application-priority").is(200, &["<value>9</value>"]);
    web.get("/conf?name=yarn.resourcemanager.am.max-attempts").is(200, &["<value>2</value>"]);
}

#[test]
fn a_changed_group_needs_no_restart() {
    const GROUPS: &str = "hadoop.user.group.static.mapping.overrides";
    let (sandbox, _process, ports) = serve(&[(GROUPS, "ada=etl")]);
    let mut admin = ports.admin("root");
    write(&sandbox, "conf", &[(GROUPS, "ada=ads")]);
    assert_eq!(admin.ok(&GetGroupsForUserRequest { user: "ada".into() }).groups, ["etl"]);
    admin.ok(&RefreshUserToGroupsMappingsRequest {});
    assert_eq!(admin.ok(&GetGroupsForUserRequest { user: "ada".into() }).groups, ["ads"]);
}

#[test]
fn only_an_admin_and_no_browser_sets_the_log_level() {
    let mut rm = Rm::new(&["-Dyarn.admin.acl=ops"]);
    let web = Web::of(&mut rm.process);
    let set = |user| format!("/logLevel?log=a.B&level=warn&user.name={user}");
    web.get(&set("eve")).is(403, &["only admins"]);
    web.send("GET", &set("ops"), &["User-Agent: Mozilla/5.0"], "").is(403, &["web pages may not"]);
    web.get("/logLevel?log=%3Cb%3E&level=loud&user.name=ops")
        .is(200, &["&#60;b&#62;", "Bad Level", "Level: INFO"]);
    web.get(&set("ops")).is(200, &["Effective Level: WARN"]);
    let (quiet, _) = rm.ports.start_app("ada");
    web.get("/logLevel?log=a.B&level=INFO&user.name=ops").is(200, &[]);
    let (logged, _) = rm.ports.start_app("ada");
    rm.process.wait_to_say(&format!("{logged} "));
    let said = rm.process.said();
    assert!(
        !said.lines().any(|line| line.contains(&quiet.to_string()) && !line.contains("OPERATION=")),
        "{said}"
    );
}

#[test]
fn the_fallback_folder_keeps_state_unless_hadoops_settings_name_a_store() {
    let sandbox = Sandbox::new();
    let store_of = |more: &[&str]| {
        let mut serve = sandbox.start(
            &[&["serve", "-Draddle.fallback-state-dir=unit"], &FREE_PORTS[..], more].concat(),
        );
        serve.wait_to_say("raddle is serving");
        serve.said().lines().find(|line| line.contains("state is kept in")).unwrap().to_owned()
    };
    let (recovery, uri) = (
        "-Dyarn.resourcemanager.recovery.enabled=true",
        "-Dyarn.resourcemanager.fs.state-store.uri",
    );
    let local = |name| format!("{uri}=file://{}", sandbox.name(name));
    assert_has(&store_of(&[recovery, &local("own")]), &["own/raddle/"]);
    assert_has(&store_of(&[]), &["unit/"]);
    assert_has(&store_of(&[recovery, &format!("{uri}=hdfs://nn/rm")]), &["unit/"]);
    assert_has(&store_of(&[recovery, &local("own")]), &["own/raddle/"]);
    assert_has(&store_of(&[recovery, &local("empty")]), &["unit/"]);
}
