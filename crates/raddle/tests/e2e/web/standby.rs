//! A standby with no ZooKeeper to ask. `interop/` has the redirects after a real election.

use std::net::TcpListener;

use super::http::{KILLED, Web};
use crate::sandbox::{Process, Sandbox, deaf_port};

#[test]
fn a_standby_speaks_for_itself_and_sends_the_rest_on() {
    let (sandbox, (_held, zookeeper)) = (Sandbox::new(), deaf_port("127.0.0.1"));
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let others = other.local_addr().unwrap();
    let mut settings = vec![
        "ha.enabled=true".to_owned(),
        "ha.rm-ids=a,b".into(),
        "ha.id=a".into(),
        "cluster-id=test".into(),
        format!("zk-address={zookeeper}"),
    ];
    for port in ["", "scheduler.", "resource-tracker.", "admin.", "webapp."] {
        settings.push(format!("{port}address.a=127.0.0.1:0"));
        settings.push(format!("{port}address.b={others}"));
    }
    let settings = settings.iter().map(|pair| format!("-Dyarn.resourcemanager.{pair}"));
    let arguments: Vec<_> = ["serve".into()].into_iter().chain(settings).collect();
    let mut serve = Process::start(&mut sandbox.command(&arguments));
    let web = Web::of(&mut serve);

    assert_eq!(web.json("info")["clusterInfo"]["haState"], "STANDBY");
    web.get("/healthz").is(200, &["standby"]);
    web.get("/readyz").is(503, &["standby"]);
    web.get("/isActive").is(405, &["I am not Active!"]);
    web.get("/metrics").is(200, &["raddle_active 0\n"]);
    web.get("/jmx").is(200, &["\"State\" : \"standby\""]);
    let state = "/ws/v1/cluster/apps/application_1_1/state?user.name=a";
    for path in [state, "/api/v1/nodes", "/proxy/application_1_1/a?b", "/cluster"] {
        let reply = web.get(path).is(307, &["This is standby RM"]);
        assert_eq!(reply.header("Location"), Some(&format!("http://{others}{path}")[..]));
    }
    web.put(state, KILLED).is(307, &[]);
    drop(other);
    assert_eq!(web.get("apps").is(503, &["any active RM"]).header("Retry-After"), Some("2"));
}
