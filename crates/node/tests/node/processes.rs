//! Stopping, signalling and metering containers, with no process left behind.

use raddle_types::Resource;
use raddle_wire::proto::{
    NodeHeartbeatResponse, SignalContainerCommand, SignalContainerRequest, StopContainersRequest,
};

use crate::cluster::{APP, Cluster, is_running, shell, until};

/// Prints the pids of four children: a plain one, one deaf to SIGTERM, one in a session of its
/// own that has lost its parent, and one outside the group with an empty environment.
const CHILDREN: &str = "sleep 600 & echo $!
    bash -c 'trap \"\" TERM; echo $$; exec sleep 600' &
    (setsid bash -c 'echo $$; exec sleep 600' &)
    (env -i setsid bash -c 'echo $$; exec sleep 600' & wait) &";

fn assert_all_gone(pids: &[String]) {
    assert!(!pids.iter().any(|pid| is_running(pid.parse().unwrap())), "one of {pids:?} runs");
}

#[tokio::test]
async fn a_stop_ends_the_whole_tree_and_no_other() {
    let cluster = Cluster::start(&[]).await;
    let id = cluster.launch(&shell(&format!("{CHILDREN} wait"))).await;
    let pids = cluster.lines(id, 4).await;
    let (_, neighbour) = cluster.sleeper().await;
    let stop = StopContainersRequest { container_id: vec![id.into()] };
    let response = cluster.call(cluster.nm_token(APP), stop).await.unwrap();
    assert_eq!(response.succeeded_requests, [id.into()]);

    let status = cluster.completion(id).await;
    assert_eq!(status.exit_status(), -105);
    assert_eq!(
        status.diagnostics(),
        "Container killed by the ApplicationMaster.\nContainer killed on request. Exit code is 143\n"
    );
    assert_all_gone(&pids);
    assert!(is_running(neighbour));
}

#[tokio::test]
async fn children_do_not_outlive_the_main_process() {
    let cluster = Cluster::start(&[]).await;
    let wait = "until [ $(wc -l <$LOG_DIRS/stdout) = 4 ]; do sleep 0.01; done";
    let id = cluster.launch(&shell(&format!("{CHILDREN} {wait}"))).await;
    assert_eq!(cluster.completion(id).await.exit_status(), 0);
    assert_all_gone(&cluster.lines(id, 4).await);
}

#[tokio::test]
async fn sigterm_gives_time_to_clean_up() {
    let cluster = Cluster::start(&[("sleep-delay-before-sigkill.ms", "600000")]).await;
    let script =
        "trap 'sleep 0.05; echo tidied; exit 3' TERM; echo ready; while sleep 0.01; do :; done";
    let id = cluster.launch(&shell(script)).await;
    cluster.lines(id, 1).await;
    cluster.order(NodeHeartbeatResponse {
        containers_to_cleanup: vec![id.into()],
        ..Default::default()
    });
    assert_eq!(cluster.completion(id).await.exit_status(), -106);
    assert_eq!(cluster.lines(id, 2).await, ["ready", "tidied"]);
}

#[tokio::test]
async fn signals_arrive_from_the_master_and_from_the_rm() {
    let cluster = Cluster::start(&[]).await;
    let signal = |id: raddle_types::ContainerId, command: SignalContainerCommand| {
        SignalContainerRequest { container_id: id.into(), command: command.into() }
    };
    let ((first, _), (second, _)) = (cluster.sleeper().await, cluster.sleeper().await);
    let graceful = signal(first, SignalContainerCommand::GracefulShutdown);
    cluster.call(cluster.nm_token(APP), graceful).await.unwrap();
    assert_eq!(cluster.completion(first).await.exit_status(), 143);
    let containers_to_signal = vec![signal(second, SignalContainerCommand::ForcefulShutdown)];
    cluster.order(NodeHeartbeatResponse { containers_to_signal, ..Default::default() });
    assert_eq!(cluster.completion(second).await.exit_status(), 137);
}

/// A grandchild, outside the process group, that holds 40 MB.
const HOG: &str =
    "setsid -w bash -c 'x=$(head -c 40000000 /dev/zero | tr \"\\0\" x); echo $$; sleep 600; :'; :";

async fn launch_hog(cluster: &Cluster) -> raddle_types::ContainerId {
    let id = cluster.next_id();
    let token = cluster.token(id, |token| token.resource = Some(Resource::new(30, 1).into()));
    cluster.try_start(cluster.nm_token(APP), token, &shell(HOG)).await.unwrap().unwrap();
    id
}

#[tokio::test]
async fn memory_is_enforced_over_the_whole_tree() {
    let cluster = Cluster::start(&[("container-monitor.interval-ms", "30")]).await;
    let status = cluster.completion(launch_hog(&cluster).await).await;
    assert_eq!(status.exit_status(), -104);
    assert!(status.diagnostics().contains(" MB of 30 MB physical memory used"), "{status:?}");
}

#[tokio::test]
async fn without_the_check_memory_is_only_reported() {
    let settings = [("container-monitor.interval-ms", "30"), ("pmem-check-enabled", "false")];
    let cluster = Cluster::start(&settings).await;
    let id = launch_hog(&cluster).await;
    let pid = cluster.lines(id, 1).await[0].parse().unwrap();
    until("twenty reports over the limit", || {
        let rm = cluster.rm.state();
        let used =
            rm.heartbeats.iter().filter_map(|b| b.node_status.as_ref()?.containers_utilization);
        (used.filter(|used| used.pmem() > 30).count() > 20).then_some(())
    })
    .await;
    assert!(is_running(pid));
    cluster.node.stop().await;
    assert!(!is_running(pid));
}

/// A dropped runtime runs none of the node's clean-up, just as SIGKILL would not.
#[test]
fn a_node_that_vanishes_takes_its_containers_along() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_cluster, pid) = runtime().block_on(async {
        let cluster = Cluster::start(&[]).await;
        let (_, pid) = cluster.sleeper().await;
        (cluster, pid)
    });
    runtime().block_on(until("the container's end", || (!is_running(pid)).then_some(())));
}
