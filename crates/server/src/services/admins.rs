//! The protocol behind `yarn rmadmin`.

use raddle_config::{HostFiles, RmSettings, Topology};
use raddle_core::{Core, Decommission};
use raddle_types::{Identity, Label, NodeState};
use raddle_wire::proto::admin::*;
use raddle_wire::proto::{NodeIdToLabels, NodesToAttributesMappingRequest};
use raddle_wire::{Auth, Call, Exception, Protocol, Reply, Service, dispatch, required};

use super::{Admins, Answer};
use crate::engine::Inbox;
use crate::reports::audit::{Event, UNAUTHORIZED};
use crate::rm::access::{Caller, MAX_NAME, check_owner, not_an_admin};
use crate::system::{directory, dns};

impl Service for Admins {
    type Caller = Caller;
    const PROTOCOLS: &[Protocol] = &[Protocol::Admin];

    fn auth(&self) -> Auth<Self> {
        Auth::UserName(|_, user, proxy| Caller::new(user, proxy))
    }

    async fn call(&self, caller: &Caller, call: Call) -> Answer<Reply> {
        let (method, peer) = (call.method().to_owned(), call.peer());
        let caller = caller.identify(&self.0.settings, peer).await?;
        let audit = |description: Option<&str>| {
            let failure = description.map(|description| (description, ""));
            Event::new(&caller.user, Some(peer), (&method, "AdminService"), failure)
                .log(&self.0.settings);
        };
        // The one is open to all, and `rmadmin` polls the other.
        let is_quiet = call.is::<GetGroupsForUserRequest>()
            || call.is::<CheckForDecommissioningNodesRequest>();
        let outcome = match self.may_call(caller, &call).await {
            Ok(true) => self.answer(caller, call).await,
            Ok(false) => {
                audit(Some(UNAUTHORIZED));
                return Err(not_an_admin(caller, &method));
            }
            Err(error) => Err(error),
        };
        if !is_quiet {
            audit(outcome.as_ref().err().map(|error| &error.message[..]));
        }
        outcome
    }
}

impl Admins {
    async fn may_call(&self, caller: &Identity, call: &Call) -> Answer<bool> {
        check_owner(call)?;
        Ok(call.is::<GetGroupsForUserRequest>() || self.0.is_admin(caller).await?)
    }

    async fn answer(&self, caller: &Identity, call: Call) -> Answer<Reply> {
        dispatch!(self, caller, call, {
            RefreshQueuesRequest => refresh_queues,
            RefreshAdminAclsRequest => refresh_admins,
            RefreshUserToGroupsMappingsRequest => refresh_groups,
            RefreshNodesRequest => refresh_nodes,
            CheckForDecommissioningNodesRequest => draining_nodes,
            GetGroupsForUserRequest => groups,
            AddToClusterNodeLabelsRequest => add_labels,
            RemoveFromClusterNodeLabelsRequest => remove_labels,
            ReplaceLabelsOnNodeRequest => label_nodes,
            NodesToAttributesMappingRequest => map_attributes,
        })
    }

    async fn refresh_queues(
        &self,
        caller: &Identity,
        _: RefreshQueuesRequest,
    ) -> Answer<RefreshQueuesResponse> {
        self.0.refresh_queues().await?;
        tracing::info!("{} refreshed the queues", caller.user);
        Ok(RefreshQueuesResponse {})
    }

    async fn refresh_admins(
        &self,
        caller: &Identity,
        _: RefreshAdminAclsRequest,
    ) -> Answer<RefreshAdminAclsResponse> {
        let admins = self.0.read_again(RmSettings::read).await?.core.admins;
        let rm = self.0.clone();
        let refresh = move |core: &mut Core, now| {
            core.on_admins(admins);
            rm.group_rules.follow(core.view(now));
        };
        self.0.engine.call(Inbox::Clients, refresh).await?;
        tracing::info!("{} refreshed yarn.admin.acl", caller.user);
        Ok(RefreshAdminAclsResponse {})
    }

    async fn refresh_groups(
        &self,
        caller: &Identity,
        _: RefreshUserToGroupsMappingsRequest,
    ) -> Answer<RefreshUserToGroupsMappingsResponse> {
        directory::forget_groups();
        tracing::info!("{} emptied the cache of users' groups", caller.user);
        Ok(RefreshUserToGroupsMappingsResponse {})
    }

    async fn refresh_nodes(
        &self,
        caller: &Identity,
        request: RefreshNodesRequest,
    ) -> Answer<RefreshNodesResponse> {
        tracing::info!("{} asked to refresh the nodes", caller.user);
        let engine = &self.0.engine;
        if request.decommission_type() == DecommissionType::Forceful {
            engine
                .call(Inbox::Clients, |core, now| {
                    core.on_force_decommission(now);
                    Ok(())
                })
                .await?
                .committed()?;
            return Ok(RefreshNodesResponse {});
        }
        let (HostFiles { rules, drain_timeout }, topology) =
            self.0.read_again(|reader| (HostFiles::read(reader), Topology::read(reader))).await?;
        let how = match request.decommission_type() {
            DecommissionType::Graceful => Decommission::Gracefully {
                timeout: request.decommission_timeout.unwrap_or(drain_timeout),
            },
            _ => Decommission::Now,
        };
        self.0.racks.replace(topology);
        // The new lists may name by address a node that registered while no name server answered.
        let found = dns::addresses(engine.read(|view| view.nodes_without_address()).await?).await;
        engine
            .call(Inbox::Clients, move |core, now| {
                found.into_iter().for_each(|(address, id)| core.on_node_address(&id, address));
                core.on_host_rules(rules, how, now);
                Ok(())
            })
            .await?
            .committed()?;
        Ok(RefreshNodesResponse {})
    }

    async fn draining_nodes(
        &self,
        _: &Identity,
        _: CheckForDecommissioningNodesRequest,
    ) -> Answer<CheckForDecommissioningNodesResponse> {
        self.0
            .engine
            .read(|view| {
                let draining = view.nodes().filter(|node| node.state == NodeState::Decommissioning);
                CheckForDecommissioningNodesResponse {
                    decommissioning_nodes: draining.map(|node| (&node.id).into()).collect(),
                }
            })
            .await
    }

    async fn groups(
        &self,
        _: &Identity,
        request: GetGroupsForUserRequest,
    ) -> Answer<GetGroupsForUserResponse> {
        if request.user.len() > MAX_NAME {
            return Ok(GetGroupsForUserResponse::default());
        }
        let groups = directory::groups_of(&self.0.settings, &request.user).await?;
        Ok(GetGroupsForUserResponse { groups: groups.to_vec() })
    }

    async fn add_labels(
        &self,
        _: &Identity,
        request: AddToClusterNodeLabelsRequest,
    ) -> Answer<AddToClusterNodeLabelsResponse> {
        let label = |label: &raddle_wire::proto::NodeLabel| Label {
            name: label.name().into(),
            exclusive: label.is_exclusive(),
        };
        // Older clients send only the names, and newer ones send both.
        let labels: Vec<_> = match request.node_labels.is_empty() {
            true => request
                .deprecated_node_labels
                .into_iter()
                .map(|name| Label { name, exclusive: true })
                .collect(),
            false => request.node_labels.iter().map(label).collect(),
        };
        self.0
            .engine
            .call(Inbox::Clients, move |core, _| core.on_add_labels(&labels))
            .await?
            .committed()?;
        Ok(AddToClusterNodeLabelsResponse {})
    }

    async fn remove_labels(
        &self,
        _: &Identity,
        request: RemoveFromClusterNodeLabelsRequest,
    ) -> Answer<RemoveFromClusterNodeLabelsResponse> {
        self.0
            .engine
            .call(Inbox::Clients, move |core, _| core.on_remove_labels(&request.node_labels))
            .await?
            .committed()?;
        Ok(RemoveFromClusterNodeLabelsResponse {})
    }

    async fn label_nodes(
        &self,
        _: &Identity,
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
            .call(Inbox::Clients, move |core, _| core.on_label_nodes(&nodes, known_only))
            .await?
            .committed()?;
        Ok(ReplaceLabelsOnNodeResponse {})
    }
}
