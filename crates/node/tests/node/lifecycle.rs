//! The node and its ResourceManager, from registration to the end.

use std::fs;

use raddle_config::Address;
use raddle_node::{Ended, Node};
use raddle_types::Resource;
use raddle_wire::Listener;
use raddle_wire::proto::{
    ContainerState, NodeAction, NodeHeartbeatResponse, StopContainersRequest,
};

use crate::cluster::{APP, Cluster, HOST, is_running, serve, settings, shell, until, until_gone};
use crate::rm::Rm;

fn action(action: NodeAction, why: &str) -> NodeHeartbeatResponse {
    NodeHeartbeatResponse {
        node_action: Some(action.into()),
        diagnostics_message: Some(why.into()),
        ..Default::default()
    }
}

/// A loopback port that refuses connections, and stays ours while the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(format!("{HOST}:0").parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

#[tokio::test]
async fn a_node_registers_beats_and_leaves() {
    let cluster = Cluster::start(&[("resource.memory-mb", "2048")]).await;
    let (id, pid) = cluster.sleeper().await;
    cluster.settle().await;
    cluster.node.stop().await;
    assert_eq!(cluster.node.ended().await, Ended::Stopped);
    assert!(!is_running(pid));
    assert_eq!(cluster.dir.join("local").read_dir().unwrap().count(), 0);
    assert!(cluster.logs(id).join("stdout").exists());

    let rm = cluster.rm.state();
    assert_eq!(rm.registrations[0].resource, Some(Resource::new(2048, 8).into()));
    let ids = rm.heartbeats.iter().map(|beat| beat.node_status.as_ref().unwrap().response_id());
    assert!(ids.eq(0..rm.heartbeats.len() as i32));
    assert_eq!(rm.unregistered, [cluster.node.id().into()]);
}

#[tokio::test]
async fn a_completion_does_not_wait_for_the_next_heartbeat() {
    let cluster = Cluster::start(&[]).await;
    let heard = {
        let mut rm = cluster.rm.state();
        rm.interval_ms = 3_600_000;
        rm.heartbeats.len()
    };
    until("the last beat", || (cluster.rm.state().heartbeats.len() > heard).then_some(())).await;
    assert_eq!(cluster.run(&shell("true")).await.exit_status(), 0);
}

#[tokio::test]
async fn a_completion_is_kept_until_the_rm_lets_it_go() {
    let cluster = Cluster::start(&[]).await;
    let id = cluster.launch(&shell("exit 3")).await;
    cluster.completion(id).await;
    cluster.settle().await;
    assert_eq!(cluster.rm.state().completions().count(), 1);
    assert_eq!(cluster.status(cluster.nm_token(APP), id).await.unwrap().exit_status(), 3);

    let containers_to_be_removed_from_nm = vec![id.into()];
    cluster.order(NodeHeartbeatResponse { containers_to_be_removed_from_nm, ..Default::default() });
    cluster.settle().await;
    let error = cluster.status(cluster.nm_token(APP), id).await.unwrap_err();
    assert!(error.message.contains("was recently stopped"), "{error}");
    let stop = StopContainersRequest { container_id: vec![id.into()] };
    assert_eq!(cluster.call(cluster.nm_token(APP), stop).await.unwrap().failed_requests, []);
}

#[tokio::test]
async fn a_failed_heartbeat_is_repeated_unchanged_and_loses_no_news() {
    let cluster = Cluster::start(&[("resourcemanager.connect.retry-interval.ms", "20")]).await;
    cluster.rm.state().is_failing = true;
    until("a failure", || cluster.rm.state().failed.first().map(drop)).await;
    let id = cluster.launch(&shell("echo; exit 5")).await;
    cluster.lines(id, 1).await;
    until_gone(&cluster.dir.join(format!("local/appcache/{APP}/{id}"))).await;
    let tries = cluster.rm.state().failed.len();
    until("another try", || (cluster.rm.state().failed.len() > tries + 1).then_some(())).await;
    cluster.rm.state().is_failing = false;

    assert_eq!(cluster.completion(id).await.exit_status(), 5);
    let rm = cluster.rm.state();
    assert!(rm.failed.iter().all(|beat| *beat == rm.failed[0]));
}

#[tokio::test]
async fn a_resync_keeps_containers_and_reports_them_again() {
    let cluster = Cluster::start(&[]).await;
    let (live, pid) = cluster.sleeper().await;
    let ended = cluster.launch(&shell("exit 9")).await;
    cluster.completion(ended).await;
    let earlier_token = cluster.token(cluster.next_id(), |_| {});
    {
        let mut rm = cluster.rm.state();
        rm.id += 1;
        rm.roll_keys();
        rm.orders.push_back(action(NodeAction::Resync, "restarted"));
    }
    cluster.settle().await;

    let again = cluster.rm.state().registrations[1].clone();
    assert_eq!(again.running_applications, [APP.into()]);
    let told = again.container_statuses.iter().map(|s| {
        (s.container_id.unwrap(), s.container_state(), s.container_exit_status(), s.priority)
    });
    let expected = [
        (live.into(), ContainerState::CRunning, -1000, Some(7.into())),
        (ended.into(), ContainerState::CComplete, 9, Some(7.into())),
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
    assert!(is_running(pid));
    let refusal = cluster.try_start(cluster.nm_token(APP), earlier_token, &shell("")).await;
    assert!(refusal.unwrap().unwrap_err().message.contains("previous RM"));
    assert_eq!(cluster.output(&shell("echo new RM")).await, "new RM\n");
}

#[tokio::test]
async fn an_ended_application_loses_its_containers_and_files_but_keeps_its_logs() {
    let cluster = Cluster::start(&[]).await;
    let (id, pid) = cluster.sleeper().await;
    cluster.finish_app().await;
    assert_eq!(cluster.completion(id).await.exit_status(), -107);
    assert!(!is_running(pid) && cluster.logs(id).exists());
}

#[tokio::test]
async fn logs_expire_and_working_folders_can_be_kept() {
    let keep = [("log.retain-seconds", "0"), ("delete.debug-delay-sec", "-1")];
    let cluster = Cluster::start(&keep).await;
    let work_dir = cluster.output(&shell("touch evidence; echo -n $PWD")).await;
    let applications_to_cleanup = vec![APP.into()];
    cluster.order(NodeHeartbeatResponse { applications_to_cleanup, ..Default::default() });
    until_gone(&cluster.dir.join(format!("logs/{APP}"))).await;
    cluster.node.stop().await;
    assert!(fs::exists(format!("{work_dir}/evidence")).unwrap());

    let old_logs = cluster.dir.join("logs/application_1_0001");
    fs::create_dir(&old_logs).unwrap();
    let (_socket, port) = closed_port();
    let _next = Node::start(settings(port, &keep), HOST, &cluster.dir).await.unwrap();
    assert!(!fs::exists(work_dir).unwrap());
    until_gone(&old_logs).await;
}

#[tokio::test]
async fn the_rm_can_shut_a_node_down_or_turn_it_away() {
    let cluster = Cluster::start(&[]).await;
    let (_, pid) = cluster.sleeper().await;
    cluster.order(action(NodeAction::Shutdown, "decommissioned"));
    assert_eq!(cluster.node.ended().await, Ended::Dismissed("decommissioned".into()));
    assert!(!is_running(pid) && cluster.rm.state().unregistered.is_empty());

    let (rm, port) = serve(Rm::new()).await;
    rm.state().refuse_registration = Some("excluded".into());
    let node = Node::start(settings(port, &[]), HOST, &cluster.dir).await.unwrap();
    assert_eq!(node.registered().await, Err(Ended::Dismissed("excluded".into())));
}

#[tokio::test]
async fn a_node_waits_for_its_rm_but_not_for_ever() {
    let (dir, (_socket, port)) = (tempfile::tempdir().unwrap(), closed_port());
    let impatient = settings(port, &[("resourcemanager.connect.max-wait.ms", "50")]);
    let ended = Node::start(impatient, HOST, dir.path()).await.unwrap().ended().await;
    assert!(ended.to_string().contains(&format!("cannot connect to {HOST}:{port}")), "{ended}");

    let (_dead_socket, dead_port) = closed_port();
    let mut patient = settings(dead_port, &[]);
    patient.trackers.push(Address::new(HOST, port));
    let node = Node::start(patient, HOST, dir.path()).await.unwrap();
    tokio::spawn(Listener::bind(HOST, port).await.unwrap().serve(Rm::new().into()));
    assert_eq!(node.registered().await, Ok(()));
}

#[tokio::test]
async fn a_start_that_cannot_work_gives_its_cause_and_fix() {
    let cluster = Cluster::start(&[]).await;
    let (_socket, port) = closed_port();
    let (taken, file) = (cluster.node.id().to_string(), cluster.dir.join("node.lock"));
    for (overrides, dir, words) in [
        (&[("address", &*taken)][..], cluster.scratch.path(), "the port is in use; stop what uses"),
        (&[], &cluster.dir, "another node is using"),
        (&[], &file, "cannot use the folder"),
    ] {
        let error = Node::start(settings(port, overrides), HOST, dir).await.err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}
