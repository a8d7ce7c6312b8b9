//! The calls behind `yarn nodeattributes`.

use std::collections::BTreeMap;
use std::sync::Arc;

use raddle_core::AttributeEdit;
use raddle_types::{Attributes, Identity};
use raddle_wire::proto::*;

use super::{Admins, Answer, Clients};
use crate::engine::Inbox;
use crate::{reports, requests};

impl Admins {
    pub(super) async fn map_attributes(
        &self,
        _: &Identity,
        request: NodesToAttributesMappingRequest,
    ) -> Answer<NodesToAttributesMappingResponse> {
        let edit = match request.operation() {
            AttributeMappingOperationType::Replace => AttributeEdit::Replace,
            AttributeMappingOperationType::Add => AttributeEdit::Add,
            AttributeMappingOperationType::Remove => AttributeEdit::Remove,
        };
        let host = |host: &NodeToAttributes| {
            (host.node().trim().to_owned(), requests::attributes(&host.node_attributes))
        };
        let hosts: Vec<_> = request.node_to_attributes.iter().map(host).collect();
        let known_only = request.fail_on_unknown_nodes();
        self.0
            .engine
            .call(Inbox::Clients, move |core, _| core.on_attributes(edit, &hosts, known_only))
            .await?
            .committed()?;
        Ok(NodesToAttributesMappingResponse {})
    }
}

impl Clients {
    async fn hosts(&self) -> Answer<Vec<(Arc<str>, Arc<Attributes>)>> {
        self.0.engine.read(|view| view.attributes()).await
    }

    pub(super) async fn attribute_names(
        &self,
        caller: &Identity,
        _: GetClusterNodeAttributesRequest,
    ) -> Answer<GetClusterNodeAttributesResponse> {
        let all = self.attributes_to_nodes(caller, GetAttributesToNodesRequest::default()).await?;
        let info = |one: AttributeToNodes| NodeAttributeInfo {
            attribute_key: one.node_attribute,
            attribute_type: NodeAttributeType::String.into(),
        };
        Ok(GetClusterNodeAttributesResponse {
            node_attributes: all.attributes_to_nodes.into_iter().map(info).collect(),
        })
    }

    pub(super) async fn attributes_to_nodes(
        &self,
        _: &Identity,
        request: GetAttributesToNodesRequest,
    ) -> Answer<GetAttributesToNodesResponse> {
        let wanted: std::collections::BTreeSet<_> =
            request.node_attributes.iter().map(requests::attribute_name).collect();
        let mut found = BTreeMap::<Arc<str>, Vec<_>>::new();
        for (host, attributes) in self.hosts().await? {
            for (name, value) in
                attributes.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(*name))
            {
                let value = NodeToAttributeValue {
                    hostname: host.to_string(),
                    attribute_value: value.to_string(),
                };
                found.entry(name.clone()).or_default().push(value);
            }
        }
        let entry = |(name, node_value_map): (Arc<str>, _)| AttributeToNodes {
            node_attribute: NodeAttribute::new(&name, "").attribute_key,
            node_value_map,
        };
        Ok(GetAttributesToNodesResponse {
            attributes_to_nodes: found.into_iter().map(entry).collect(),
        })
    }

    pub(super) async fn nodes_to_attributes(
        &self,
        _: &Identity,
        request: GetNodesToAttributesRequest,
    ) -> Answer<GetNodesToAttributesResponse> {
        let wanted: std::collections::BTreeSet<_> = request.hostnames.into_iter().collect();
        let hosts = self
            .hosts()
            .await?
            .into_iter()
            .filter(|(host, _)| wanted.is_empty() || wanted.contains(&**host));
        let entry = |(host, attributes): (Arc<str>, Arc<Attributes>)| NodeToAttributes {
            node: Some(host.to_string()),
            node_attributes: reports::attributes(&attributes),
        };
        Ok(GetNodesToAttributesResponse { nodes_to_attributes: hosts.map(entry).collect() })
    }
}
