//! The protocol behind `yarn rmadmin`.

use raddle_config::{HostFiles, Problem, Reader, Source, Topology};
use raddle_core::{Decommission, NodeState};
use raddle_wire::proto::NodeIdToLabels;
use raddle_wire::proto::admin::*;
use raddle_wire::{Auth, Call, Exception, Protocol, Reply, Request, Service, dispatch, required};

use super::{Admins, Answer};
use crate::access::{Caller, groups_of};
use crate::engine::Inbox;

impl Service for Admins {
    type Caller = Caller;
    const PROTOCOLS: &[Protocol] = &[Protocol::Admin];

    fn auth(&self) -> Auth<Self> {
        Auth::UserName(|_, user, proxy| Caller::new(user, proxy))
    }

    async fn call(&self, caller: &Caller, call: Call) -> Answer<Reply> {
        caller.check_proxy(&self.0).await?;
        if call.method() != GetGroupsForUserRequest::METHOD {
            let method =
                raddle_types::text::printable(raddle_types::text::head(call.method(), 100));
            caller.check_admin(&self.0, &method).await?;
        }
        dispatch!(self, caller, call, {
            RefreshNodesRequest => refresh_nodes,
            CheckForDecommissioningNodesRequest => draining_nodes,
            GetGroupsForUserRequest => groups,
            AddToClusterNodeLabelsRequest => add_labels,
            RemoveFromClusterNodeLabelsRequest => remove_labels,
            ReplaceLabelsOnNodeRequest => label_nodes,
        })
    }
}

/// Like Hadoop, it reads the site files again too, since they name the lists.
fn read_node_files(source: &Source) -> Result<(HostFiles, Topology), Problem> {
    let configuration = source.load()?;
    let mut reader = Reader::new(&configuration);
    let files = (HostFiles::read(&mut reader), Topology::read(&mut reader));
    reader.finish().into_iter().find(Problem::is_error).map_or(Ok(files), Err)
}

impl Admins {
    async fn refresh_nodes(
        &self,
        caller: &Caller,
        request: RefreshNodesRequest,
    ) -> Answer<RefreshNodesResponse> {
        tracing::info!("{} asked to refresh the nodes", caller.user);
        let engine = &self.0.engine;
        if request.decommission_type() == DecommissionType::Forceful {
            engine.ask(Inbox::Clients, |core, now| core.on_force_decommission(now)).await?;
            return Ok(RefreshNodesResponse {});
        }
        let source = self.0.source.clone();
        let (HostFiles { rules, drain_timeout }, topology) =
            (tokio::task::spawn_blocking(move || read_node_files(&source)).await)
                .map_err(|_| Exception::Retriable.with("the ResourceManager is stopping"))?
                .map_err(|problem| {
                    Exception::Yarn.with(format!("nothing was changed: {problem}"))
                })?;
        let how = match request.decommission_type() {
            DecommissionType::Graceful => Decommission::Gracefully {
                timeout: request.decommission_timeout.unwrap_or(drain_timeout),
            },
            _ => Decommission::Now,
        };
        self.0.racks.replace(topology);
        engine.ask(Inbox::Clients, move |core, now| core.on_host_rules(rules, how, now)).await?;
        Ok(RefreshNodesResponse {})
    }

    async fn draining_nodes(
        &self,
        _: &Caller,
        _: CheckForDecommissioningNodesRequest,
    ) -> Answer<CheckForDecommissioningNodesResponse> {
        self.0
            .engine
            .ask(Inbox::Clients, |core, _| {
                let draining = core.nodes().filter(|node| node.state == NodeState::Decommissioning);
                CheckForDecommissioningNodesResponse {
                    decommissioning_nodes: draining.map(|node| (&node.id).into()).collect(),
                }
            })
            .await
    }

    async fn groups(
        &self,
        _: &Caller,
        request: GetGroupsForUserRequest,
    ) -> Answer<GetGroupsForUserResponse> {
        Ok(GetGroupsForUserResponse { groups: groups_of(&request.user).await })
    }

    async fn add_labels(
        &self,
        _: &Caller,
        request: AddToClusterNodeLabelsRequest,
    ) -> Answer<AddToClusterNodeLabelsResponse> {
        if let Some(shared) = request.node_labels.iter().find(|label| !label.is_exclusive()) {
            return Err(Exception::Yarn.with(format!(
                "raddle does not support non-exclusive partitions; add {:?} with exclusive=true",
                shared.name()
            )));
        }
        let mut labels = request.deprecated_node_labels;
        labels.extend(request.node_labels.into_iter().filter_map(|label| label.name));
        self.0.engine.try_ask(Inbox::Clients, move |core, _| core.on_add_labels(&labels)).await?;
        Ok(AddToClusterNodeLabelsResponse {})
    }

    async fn remove_labels(
        &self,
        _: &Caller,
        request: RemoveFromClusterNodeLabelsRequest,
    ) -> Answer<RemoveFromClusterNodeLabelsResponse> {
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, _| core.on_remove_labels(&request.node_labels))
            .await?;
        Ok(RemoveFromClusterNodeLabelsResponse {})
    }

    async fn label_nodes(
        &self,
        _: &Caller,
        request: ReplaceLabelsOnNodeRequest,
    ) -> Answer<ReplaceLabelsOnNodeResponse> {
        let known_only = request.fail_on_unknown_nodes();
        let assignment = |NodeIdToLabels { node_id, mut node_labels }| {
            let node: raddle_types::NodeId = required(node_id)?;
            match (node_labels.pop(), node_labels.is_empty()) {
                (label, true) => Ok((node, label)),
                _ => Err(Exception::Yarn
                    .with(format!("{node} is given several labels; a node has at most one"))),
            }
        };
        let nodes: Vec<_> =
            request.node_to_labels.into_iter().map(assignment).collect::<Answer<_>>()?;
        self.0
            .engine
            .try_ask(Inbox::Clients, move |core, _| core.on_label_nodes(&nodes, known_only))
            .await?;
        Ok(ReplaceLabelsOnNodeResponse {})
    }
}
