//! Who may start, stop and look at a container.

use raddle_types::NodeId;
use raddle_wire::proto::{
    ContainerState, SignalContainerCommand, SignalContainerRequest, StopContainersRequest, Token,
};
use raddle_wire::{Exception, RemoteError, SigningKey};

use crate::cluster::{APP, Cluster, HOST, OTHER_APP, is_running, shell};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, RemoteError>,
    class: Exception,
    words: &str,
) {
    let error = result.unwrap_err();
    assert!(error.is(class) && error.message.contains(words), "{error:?}");
}

#[tokio::test]
async fn a_token_that_the_rm_did_not_make_for_this_node_fails_the_call() {
    let cluster = Cluster::start(&[]).await;
    let id = cluster.next_id();
    for (token, words) in [
        (Token { password: vec![0; 20], ..cluster.token(id, |_| {}) }, "Invalid container token"),
        (cluster.token(id, |t| t.master_key_id = Some(5)), "illegally generated"),
        (cluster.token(id, |t| t.nm_host_addr = Some("other:1".into())), "not valid for current"),
    ] {
        let result = cluster.try_start(cluster.nm_token(APP), token, &shell("")).await;
        assert_refused(result, Exception::InvalidToken, words);
    }
    assert_refused(cluster.status(cluster.nm_token(APP), id).await, Exception::Yarn, "not handled");
}

#[tokio::test]
async fn a_genuine_token_misused_fails_only_its_container() {
    let cluster = Cluster::start(&[]).await;
    let used = cluster.launch(&shell("")).await;
    let id = cluster.next_id();
    for (app, token, class, words) in [
        (APP, cluster.token(used, |_| {}), Exception::Yarn, "Attempt to relaunch"),
        (APP, cluster.token(id, |t| t.expiry_time_stamp = Some(1)), Exception::Yarn, "is expired"),
        (OTHER_APP, cluster.token(id, |_| {}), Exception::Yarn, "was used for starting container"),
        (
            APP,
            cluster.token(id, |t| t.rm_identifier = Some(9)),
            Exception::InvalidContainer,
            "previous RM",
        ),
    ] {
        let result = cluster.try_start(cluster.nm_token(app), token, &shell("")).await.unwrap();
        assert_refused(result, class, words);
    }
}

#[tokio::test]
async fn a_bad_nm_token_cannot_log_in() {
    let cluster = Cluster::start(&[]).await;
    let id = cluster.next_id();
    let mut identifier = cluster.nm_identifier(APP);
    let forged = SigningKey::generate(identifier.key_id()).sign(&identifier, String::new());
    assert!(cluster.status(forged, id).await.unwrap_err().is(Exception::Sasl));
    identifier.node_id = Some((&NodeId::new(HOST, 1)).into());
    let elsewhere = cluster.rm.state().node_key.sign(&identifier, String::new());
    assert_refused(
        cluster.status(elsewhere, id).await,
        Exception::InvalidToken,
        "not valid for current",
    );
}

#[tokio::test]
async fn one_application_cannot_touch_anothers_containers() {
    let cluster = Cluster::start(&[]).await;
    let (id, pid) = cluster.sleeper().await;
    let other = || cluster.nm_token(OTHER_APP);
    assert_refused(cluster.status(other(), id).await, Exception::Yarn, "non-application container");
    let stop = StopContainersRequest { container_id: vec![id.into()] };
    assert_eq!(cluster.call(other(), stop).await.unwrap().failed_requests.len(), 1);
    let command = SignalContainerCommand::ForcefulShutdown.into();
    let signal = SignalContainerRequest { container_id: id.into(), command };
    assert_refused(
        cluster.call(other(), signal).await,
        Exception::Yarn,
        "non-application container",
    );

    cluster.settle().await;
    let status = cluster.status(cluster.nm_token(APP), id).await.unwrap();
    assert!(status.state() == ContainerState::CRunning && is_running(pid));
}

#[tokio::test]
async fn tokens_last_one_key_roll_and_a_running_attempts_last_longer() {
    let cluster = Cluster::start(&[]).await;
    let (login, idle_login) = (cluster.nm_token(APP), cluster.nm_token(OTHER_APP));
    let (first, second) = (cluster.next_id(), cluster.next_id());
    let (first_token, second_token) = (cluster.token(first, |_| {}), cluster.token(second, |_| {}));

    cluster.rm.state().roll_keys();
    cluster.settle().await;
    cluster.try_start(login.clone(), first_token, &shell("")).await.unwrap().unwrap();

    cluster.rm.state().roll_keys();
    cluster.settle().await;
    let stale = cluster.try_start(login.clone(), second_token, &shell("")).await;
    assert_refused(stale, Exception::InvalidToken, "illegally generated");
    assert!(cluster.status(login, first).await.is_ok());
    assert_refused(cluster.status(idle_login, first).await, Exception::InvalidToken, "illegally");
    assert_eq!(cluster.output(&shell("echo new keys")).await, "new keys\n");
}
