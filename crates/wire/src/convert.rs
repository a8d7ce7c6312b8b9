//! Between messages, where every field may be absent, and the ids and quantities used inside.

use raddle_types::{AppId, AttemptId, ContainerId, ExtraResource, NodeId, Resource, convert_units};

use crate::proto;

/// A message that decodes but makes no sense.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed message: {0}")]
pub struct Malformed(pub String);

/// Converts a field that must be present: `let app: AppId = required(request.application_id)?`.
pub fn required<M, T: TryFrom<M, Error = Malformed>>(field: Option<M>) -> Result<T, Malformed> {
    let name = || std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    field.ok_or_else(|| Malformed(format!("its {} is missing", name())))?.try_into()
}

impl From<AppId> for proto::ApplicationId {
    fn from(id: AppId) -> Self {
        Self { id: Some(id.number), cluster_timestamp: Some(id.cluster) }
    }
}

impl TryFrom<proto::ApplicationId> for AppId {
    type Error = Malformed;

    fn try_from(id: proto::ApplicationId) -> Result<Self, Malformed> {
        Ok(Self { cluster: id.cluster_timestamp(), number: id.id() })
    }
}

impl From<AttemptId> for proto::ApplicationAttemptId {
    fn from(id: AttemptId) -> Self {
        Self { application_id: Some(id.app.into()), attempt_id: Some(id.number) }
    }
}

impl TryFrom<proto::ApplicationAttemptId> for AttemptId {
    type Error = Malformed;

    fn try_from(id: proto::ApplicationAttemptId) -> Result<Self, Malformed> {
        Ok(Self { app: required(id.application_id)?, number: id.attempt_id() })
    }
}

impl From<ContainerId> for proto::ContainerId {
    fn from(id: ContainerId) -> Self {
        Self { app_attempt_id: Some(id.attempt.into()), id: Some(id.number) }
    }
}

impl TryFrom<proto::ContainerId> for ContainerId {
    type Error = Malformed;

    fn try_from(id: proto::ContainerId) -> Result<Self, Malformed> {
        Ok(Self { attempt: required(id.app_attempt_id)?, number: id.id() })
    }
}

impl From<&NodeId> for proto::NodeId {
    fn from(id: &NodeId) -> Self {
        Self { host: Some(id.host.to_string()), port: Some(id.port.into()) }
    }
}

impl TryFrom<proto::NodeId> for NodeId {
    type Error = Malformed;

    fn try_from(id: proto::NodeId) -> Result<Self, Malformed> {
        let (host, port) = (id.host(), id.port());
        // Host names reach logs and the arguments of the topology script.
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]%".contains(c);
        if !(1..=255).contains(&host.len()) || host.starts_with('-') || !host.chars().all(plain) {
            let shown = raddle_types::text::head(host, 80);
            return Err(Malformed(format!("{shown:?} is not a host name")));
        }
        let port = port.try_into().map_err(|_| Malformed(format!("{port} is not a port")))?;
        Ok(Self::new(host, port))
    }
}

const MEMORY: &str = "memory-mb";
const VCORES: &str = "vcores";

impl From<Resource> for proto::Resource {
    fn from(resource: Resource) -> Self {
        Self {
            memory: Some(resource.memory_mb.try_into().unwrap_or(i64::MAX)),
            virtual_cores: Some(resource.vcores.try_into().unwrap_or(i32::MAX)),
            resource_value_map: Vec::new(),
        }
    }
}

/// Leaves extra resources out; see [`proto::Resource::read`].
impl TryFrom<proto::Resource> for Resource {
    type Error = Malformed;

    fn try_from(resource: proto::Resource) -> Result<Self, Malformed> {
        let (memory, vcores) = (resource.memory(), resource.virtual_cores());
        match (memory.try_into(), vcores.try_into()) {
            (Ok(memory), Ok(vcores)) => Ok(Self::new(memory, vcores)),
            _ => Err(Malformed(format!("a size of {memory} MB and {vcores} vcores is negative"))),
        }
    }
}

impl proto::Resource {
    /// With the map entries that Java writes: memory and vcores again, then the extra resources.
    pub fn spelled_out(resource: Resource, extras: &[ExtraResource]) -> Self {
        let entry = |(kind, value): (proto::ResourceTypeInfo, u64)| proto::ResourceInformation {
            key: kind.name,
            value: Some(value.try_into().unwrap_or(i64::MAX)),
            units: kind.units,
            r#type: kind.r#type,
        };
        let entries = proto::ResourceTypeInfo::all(extras).into_iter().zip(resource.amounts());
        Self { resource_value_map: entries.map(entry).collect(), ..resource.into() }
    }

    /// With map entries only if the cluster has extra resources.
    pub fn write(resource: Resource, extras: &[ExtraResource]) -> Self {
        if extras.is_empty() { resource.into() } else { Self::spelled_out(resource, extras) }
    }

    /// The amounts, and the name of any resource that is given and is not among `extras`.
    pub fn read(
        mut self,
        extras: &[ExtraResource],
    ) -> Result<(Resource, Option<String>), Malformed> {
        let entries = std::mem::take(&mut self.resource_value_map);
        let (mut resource, mut unknown) = (Resource::try_from(self)?, None);
        for entry in entries
            .into_iter()
            .filter(|entry| entry.value() != 0 && ![MEMORY, VCORES].contains(&&*entry.key))
        {
            let Some((extra, amount)) =
                extras.iter().zip(&mut resource.extra).find(|(extra, _)| extra.name == entry.key)
            else {
                unknown = Some(entry.key);
                continue;
            };
            *amount = (entry.value().try_into().ok())
                .and_then(|value| convert_units(value, entry.units(), &extra.unit))
                .ok_or_else(|| {
                    Malformed(format!(
                        "its amount of {} is negative or has an unknown unit",
                        extra.name
                    ))
                })?;
        }
        Ok((resource, unknown))
    }
}

impl proto::ResourceTypeInfo {
    /// Memory, vcores, then the extra resources.
    pub fn all(extras: &[ExtraResource]) -> Vec<Self> {
        let extras = extras.iter().map(|extra| (&*extra.name, &*extra.unit));
        let info = |(name, units): (&str, &str)| Self {
            name: name.into(),
            units: Some(units.into()),
            r#type: Some(proto::ResourceTypes::Countable.into()),
        };
        [(MEMORY, "Mi"), (VCORES, "")].into_iter().chain(extras).map(info).collect()
    }
}

impl From<i32> for proto::Priority {
    fn from(priority: i32) -> Self {
        Self { priority: Some(priority) }
    }
}

impl proto::FinalApplicationStatus {
    /// As Hadoop prints it: `SUCCEEDED`.
    pub fn name(self) -> &'static str {
        self.as_str_name().trim_start_matches("APP_")
    }
}

impl proto::NodeAttribute {
    /// `name` has its prefix, as in `rm.yarn.io/os`.
    pub fn new(name: &str, value: &str) -> Self {
        let (prefix, name) = name.split_once('/').unwrap_or(("", name));
        Self {
            attribute_key: proto::NodeAttributeKey {
                attribute_prefix: Some(prefix.into()),
                attribute_name: name.into(),
            },
            attribute_type: Some(proto::NodeAttributeType::String.into()),
            attribute_value: Some(value.into()),
        }
    }
}

impl proto::StringStringMap {
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: Some(key.into()), value: Some(value.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_field_is_named() {
        let id = proto::ContainerId { app_attempt_id: None, id: Some(1) };
        let error = ContainerId::try_from(id).unwrap_err();
        assert_eq!(error.to_string(), "malformed message: its ApplicationAttemptId is missing");
    }

    #[test]
    fn node_ids_hold_only_host_names_and_ports() {
        let node = |host: &str, port| {
            NodeId::try_from(proto::NodeId { host: Some(host.into()), port: Some(port) })
        };
        assert_eq!(node("n1.example", 8041), Ok(NodeId::new("n1.example", 8041)));
        for host in ["", "-rf", "a b", "a\nb"] {
            assert!(node(host, 1).is_err(), "{host:?}");
        }
        assert!(node("n1", 70_000).is_err());
    }
}
