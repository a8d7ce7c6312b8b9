//! One node under the stand-in RM, and the calls that an AM would make.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use raddle_config::{Configuration, NodeSettings, Reader};
use raddle_node::Node;
use raddle_types::{AppId, ContainerId, Resource};
use raddle_wire::proto::{
    ContainerLaunchContext, ContainerStatus, ContainerTokenIdentifier, GetContainerStatusesRequest,
    NmTokenIdentifier, NodeHeartbeatResponse, StartContainerRequest, StartContainersRequest, Token,
};
use raddle_wire::{CallError, Client, Listener, Login, Message, Protocol, RemoteError, Request};
use tempfile::TempDir;

use crate::rm::Rm;

pub const HOST: &str = "127.0.0.1";
pub const APP: AppId = AppId { cluster: 1000, number: 1 };
pub const OTHER_APP: AppId = AppId { cluster: 1000, number: 2 };

pub async fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn until_gone(path: &Path) {
    until("a deletion", || (!path.exists()).then_some(())).await;
}

pub fn is_running(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A key that does not start with `yarn.` or `hadoop.` is one under `yarn.nodemanager.`.
pub fn settings(rm_port: u16, overrides: &[(&str, &str)]) -> NodeSettings {
    let tracker = ("yarn.resourcemanager.resource-tracker.address", format!("{HOST}:{rm_port}"));
    let overrides = overrides.iter().map(|&(key, value)| match key.split_once('.') {
        Some(("yarn" | "hadoop", _)) => (key.to_owned(), value),
        _ => (format!("yarn.nodemanager.{key}"), value),
    });
    let configuration =
        Configuration::default().with_overrides([tracker]).with_overrides(overrides);
    let mut reader = Reader::new(&configuration);
    let settings = NodeSettings::read(&mut reader);
    assert_eq!(reader.finish(), []);
    settings
}

pub async fn serve(rm: Rm) -> (Arc<Rm>, u16) {
    let listener = Listener::bind(HOST, 0).await.unwrap();
    let (rm, port) = (Arc::new(rm), listener.address().port());
    tokio::spawn(listener.serve(rm.clone()));
    (rm, port)
}

/// A context that runs `script` in bash as written, with its output in the usual log files.
pub fn shell(script: &str) -> ContainerLaunchContext {
    let quoted = format!("'{}'", script.replace('\'', r"'\''"));
    let escaped =
        ['\\', '"', '$', '`'].iter().fold(quoted, |s, c| s.replace(*c, &format!("\\{c}")));
    let command = ["exec bash -c", &escaped, "1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"];
    ContainerLaunchContext { command: command.map(String::from).into(), ..Default::default() }
}

pub struct Cluster {
    pub rm: Arc<Rm>,
    pub node: Node,
    /// The node's folder.
    pub dir: PathBuf,
    pub scratch: TempDir,
    containers: Cell<i64>,
}

impl Cluster {
    pub async fn start(overrides: &[(&str, &str)]) -> Self {
        Self::start_in("node", overrides).await
    }

    pub async fn start_in(folder: &str, overrides: &[(&str, &str)]) -> Self {
        let (rm, port) = serve(Rm::new()).await;
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().canonicalize().unwrap().join(folder);
        let node = Node::start(settings(port, overrides), HOST, &dir).await.unwrap();
        node.registered().await.unwrap();
        Self { rm, node, dir, scratch, containers: Cell::new(0) }
    }

    pub fn next_id(&self) -> ContainerId {
        self.containers.set(self.containers.get() + 1);
        APP.attempt(1).container(self.containers.get())
    }

    pub fn nm_identifier(&self, app: AppId) -> NmTokenIdentifier {
        NmTokenIdentifier {
            app_attempt_id: Some(app.attempt(1).into()),
            node_id: Some(self.node.id().into()),
            app_submitter: Some("alice".into()),
            key_id: Some(self.rm.state().node_key.id()),
        }
    }

    pub fn nm_token(&self, app: AppId) -> Token {
        let identifier = self.nm_identifier(app);
        self.rm.state().node_key.sign(&identifier, String::new())
    }

    /// A genuine container token, after `edit`.
    pub fn token(
        &self,
        id: ContainerId,
        edit: impl FnOnce(&mut ContainerTokenIdentifier),
    ) -> Token {
        let rm = self.rm.state();
        let mut identifier = ContainerTokenIdentifier {
            container_id: Some(id.into()),
            nm_host_addr: Some(self.node.id().to_string()),
            app_submitter: Some("alice".into()),
            resource: Some(Resource::new(1024, 1).into()),
            expiry_time_stamp: Some(i64::MAX),
            master_key_id: Some(rm.container_key.id()),
            rm_identifier: Some(rm.id),
            priority: Some(7.into()),
            ..Default::default()
        };
        edit(&mut identifier);
        rm.container_key.sign(&identifier, String::new())
    }

    pub async fn call<R: Request>(
        &self,
        login: Token,
        request: R,
    ) -> Result<R::Response, RemoteError> {
        let port = self.node.id().port;
        let mut client = Client::new(HOST, port, Protocol::Containers, Login::Token(login));
        client.call(&request).await.map_err(|error| match error {
            CallError::Refused(error) => error,
            other => panic!("{other}"),
        })
    }

    /// The outer error is the call's, the inner one the container's.
    pub async fn try_start(
        &self,
        login: Token,
        token: Token,
        context: &ContainerLaunchContext,
    ) -> Result<Result<(), RemoteError>, RemoteError> {
        let start = StartContainerRequest {
            container_launch_context: Some(context.encode_to_vec()),
            container_token: Some(token),
        };
        let request = StartContainersRequest { start_container_request: vec![start] };
        let mut response = self.call(login, request).await?;
        assert_eq!(response.succeeded_requests.len() + response.failed_requests.len(), 1);
        Ok(response.failed_requests.pop().map_or(Ok(()), |f| Err(f.exception.unwrap().into())))
    }

    pub async fn launch(&self, context: &ContainerLaunchContext) -> ContainerId {
        let id = self.next_id();
        self.try_start(self.nm_token(APP), self.token(id, |_| {}), context).await.unwrap().unwrap();
        id
    }

    /// The status that the RM hears.
    pub async fn completion(&self, id: ContainerId) -> ContainerStatus {
        let is_it = |status: &&ContainerStatus| status.container_id == Some(id.into());
        until("a completion", || self.rm.state().completions().find(is_it).cloned()).await
    }

    pub async fn run(&self, context: &ContainerLaunchContext) -> ContainerStatus {
        self.completion(self.launch(context).await).await
    }

    /// The standard output of a container that must succeed.
    pub async fn output(&self, context: &ContainerLaunchContext) -> String {
        let id = self.launch(context).await;
        let status = self.completion(id).await;
        assert_eq!(status.exit_status(), 0, "{}", status.diagnostics());
        fs::read_to_string(self.logs(id).join("stdout")).unwrap()
    }

    /// Waits until the container has printed this many lines.
    pub async fn lines(&self, id: ContainerId, count: usize) -> Vec<String> {
        let stdout = self.logs(id).join("stdout");
        let enough = |text: &String| text.matches('\n').count() >= count;
        let text = until("output", || fs::read_to_string(&stdout).ok().filter(enough)).await;
        text.lines().map(String::from).collect()
    }

    /// Starts a container that runs until it is killed, and returns its pid too.
    pub async fn sleeper(&self) -> (ContainerId, i32) {
        let id = self.launch(&shell("echo $$; exec sleep 600")).await;
        (id, self.lines(id, 1).await[0].parse().unwrap())
    }

    pub async fn status(
        &self,
        login: Token,
        id: ContainerId,
    ) -> Result<ContainerStatus, RemoteError> {
        let request = GetContainerStatusesRequest { container_id: vec![id.into()] };
        let mut response = self.call(login, request).await?;
        response
            .status
            .pop()
            .ok_or_else(|| response.failed_requests.remove(0).exception.unwrap().into())
    }

    pub fn order(&self, order: NodeHeartbeatResponse) {
        self.rm.state().orders.push_back(order);
    }

    /// Waits until the node has acted on everything that the RM has to say.
    pub async fn settle(&self) {
        let goal = {
            let rm = self.rm.state();
            rm.heartbeats.len() + rm.orders.len() + 2
        };
        until("heartbeats", || (self.rm.state().heartbeats.len() >= goal).then_some(())).await;
    }

    pub async fn finish_app(&self) {
        self.order(NodeHeartbeatResponse {
            applications_to_cleanup: vec![APP.into()],
            ..Default::default()
        });
        until_gone(&self.dir.join(format!("local/appcache/{APP}"))).await;
    }

    pub fn logs(&self, id: ContainerId) -> PathBuf {
        self.dir.join(format!("logs/{}/{id}", id.app()))
    }
}
