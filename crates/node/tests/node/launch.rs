//! What a container finds when it starts, and what is said when it fails.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use raddle_wire::proto::{
    ContainerLaunchContext, ContainerRetryContext, ContainerRetryPolicy, StringBytesMap,
    StringStringMap,
};
use raddle_wire::{Credentials, Exception};

use crate::cluster::{APP, Cluster, HOST, shell, until_gone};

#[tokio::test]
async fn the_environment_is_hadoops() {
    let cluster = Cluster::start(&[("env-whitelist", "PATH,CARGO_PKG_NAME")]).await;
    let mut context = shell(
        "echo $CONTAINER_ID $NM_HOST:$NM_PORT $USER $LOCAL_DIRS $LOG_DIRS $CARGO_PKG_NAME \
         ${CARGO_MANIFEST_DIR-hidden} $CLASSPATH; test -d tmp -a $JVM_PID = $$",
    );
    context.environment = [("CLASSPATH", "{{PWD}}<CPS>$LATER"), ("LATER", "x"), ("USER", "root")]
        .map(|(name, value)| StringStringMap::new(name, value))
        .into();
    let output = cluster.output(&context).await;

    let (id, port) = (APP.attempt(1).container(1), cluster.node.id().port);
    let local = format!("{}/local/appcache/{APP}", cluster.dir.display());
    let logs = cluster.logs(id).display().to_string();
    let expected =
        format!("{id} {HOST}:{port} alice {local} {logs} raddle-node hidden {local}/{id}:x\n");
    assert_eq!(output, expected);
    until_gone(format!("{local}/{id}").as_ref()).await;
    for folder in ["local", "logs"] {
        assert_eq!(
            fs::metadata(cluster.dir.join(folder)).unwrap().permissions().mode() & 0o777,
            0o700
        );
    }
}

#[tokio::test]
async fn the_command_passes_through_two_shells() {
    let cluster = Cluster::start(&[]).await;
    let command = ["printf '%s|'", r#"'a \"b\" \$c'"#, "{{NM_HOST}}", "1><LOG_DIR>/stdout"];
    let context =
        ContainerLaunchContext { command: command.map(String::from).into(), ..Default::default() };
    assert_eq!(cluster.output(&context).await, format!("a \"b\" $c|{HOST}|"));
}

#[tokio::test]
async fn a_working_folder_is_deleted_even_if_made_read_only() {
    let cluster = Cluster::start(&[]).await;
    let script = "mkdir -p a/b && touch a/b/c && chmod 0 a/b && chmod 500 a . && echo -n $PWD";
    until_gone(cluster.output(&shell(script)).await.as_ref()).await;
}

#[tokio::test]
async fn the_token_file_is_private_and_never_empty() {
    let cluster = Cluster::start(&[]).await;
    let mut context = shell("f=$HADOOP_TOKEN_FILE_LOCATION; stat -c '%a %s' $f; head -c 4 $f");
    assert_eq!(cluster.output(&context).await, "600 7\nHDTS");
    let mut credentials = Credentials::default();
    credentials.add_token(cluster.nm_token(APP));
    context.tokens = Some(credentials.encode());
    assert_eq!(cluster.output(&context).await, format!("600 {}\nHDTS", context.tokens().len()));
}

#[tokio::test]
async fn a_folder_with_shell_characters_in_its_name_works() {
    let cluster = Cluster::start_in("my $node, (1)", &[]).await;
    let work_dir = cluster.output(&shell("echo -n $PWD")).await;
    assert!(!work_dir.contains([' ', '$', ',']), "{work_dir}");
    cluster.node.stop().await;
    until_gone(work_dir.split("/dir/").next().unwrap().as_ref()).await;
    assert!(cluster.logs(APP.attempt(1).container(1)).exists());
}

#[tokio::test]
async fn a_failure_quotes_the_end_of_stderr() {
    let cluster = Cluster::start(&[("container.stderr.tail.bytes", "12")]).await;
    let status = cluster.run(&shell("echo early words, then the cause >&2; exit 42")).await;
    assert_eq!(status.exit_status(), 42);
    let expected = format!(
        "Exception from container-launch.\nContainer id: {}\nExit code: 42\n\n\
         Container exited with a non-zero exit code 42. Error file: prelaunch.err.\n\
         Last 12 bytes of prelaunch.err :\nLast 12 bytes of stderr :\nn the cause\n",
        APP.attempt(1).container(1)
    );
    assert_eq!(status.diagnostics(), expected);
}

#[tokio::test]
async fn a_missing_program_and_a_signal_have_their_shell_codes() {
    let cluster = Cluster::start(&[]).await;
    let context =
        ContainerLaunchContext { command: vec!["no-such-program".into()], ..Default::default() };
    let status = cluster.run(&context).await;
    assert_eq!(status.exit_status(), 127);
    assert!(status.diagnostics().contains("no-such-program: command not found"), "{status:?}");
    let status = cluster.run(&shell("kill -KILL $$")).await;
    assert_eq!(status.exit_status(), 137);
    assert!(status.diagnostics().contains("Killed by external signal"));
}

#[tokio::test]
async fn a_broken_local_folder_fails_containers_until_it_is_repaired() {
    let cluster = Cluster::start(&[]).await;
    let local = cluster.dir.join("local");
    fs::remove_dir_all(&local).unwrap();
    fs::write(&local, "").unwrap();
    let status = cluster.run(&shell("true")).await;
    assert_eq!(status.exit_status(), -1000);
    let cause = format!("Not a directory (os error 20); repair {}", local.display());
    assert!(status.diagnostics().contains(&cause), "{status:?}");
    let last = cluster.rm.state().heartbeats.last().unwrap().node_status.clone().unwrap();
    assert!(last.node_health_status.unwrap().is_node_healthy());

    fs::remove_file(&local).unwrap();
    assert_eq!(cluster.output(&shell("echo fine")).await, "fine\n");
}

#[tokio::test]
async fn what_the_node_lacks_points_to_stock_node_managers() {
    let cluster = Cluster::start(&[]).await;
    let shuffle = StringBytesMap { key: Some("mapreduce_shuffle".into()), value: None };
    let retry_policy = Some(ContainerRetryPolicy::RetryOnAllErrors.into());
    let container_retry_context = Some(ContainerRetryContext { retry_policy });
    for (context, class) in [
        (
            ContainerLaunchContext { service_data: vec![shuffle], ..shell("") },
            Exception::InvalidAuxService,
        ),
        (ContainerLaunchContext { container_retry_context, ..shell("") }, Exception::Yarn),
    ] {
        let token = cluster.token(cluster.next_id(), |_| {});
        let error =
            cluster.try_start(cluster.nm_token(APP), token, &context).await.unwrap().unwrap_err();
        assert!(error.is(class) && error.message.contains("stock NodeManagers"), "{error:?}");
    }
    let environment = vec![StringStringMap::new("YARN_CONTAINER_RUNTIME_TYPE", "docker")];
    let status = cluster.run(&ContainerLaunchContext { environment, ..shell("") }).await;
    assert!(status.exit_status() == -1000 && status.diagnostics().contains("stock NodeManagers"));

    let unknown = raddle_wire::proto::GetNewApplicationRequest::default();
    let error = cluster.call(cluster.nm_token(APP), unknown).await.unwrap_err();
    assert!(error.is(Exception::NoSuchMethod) && error.message.contains("getNewApplication"));
}
