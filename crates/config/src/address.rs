use std::fmt;
use std::net::Ipv6Addr;

use crate::Reader;

/// Where Hadoop would bind every interface, raddle stays on the machine until told otherwise.
pub(crate) const LOOPBACK: &str = "127.0.0.1";

/// A host, as written and not resolved, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.into(), port }
    }

    /// `host`, `host:port` or `[v6]:port`. Like Hadoop's NetUtils, it looks past a URL's scheme.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest).split('/').next()?;
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(ip, _)| ip.parse::<Ipv6Addr>().is_ok())?,
            None => {
                let (host, port) = text.split_at(text.find(':').unwrap_or(text.len()));
                let legal = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
                (!host.is_empty() && host.chars().all(legal)).then_some((host, port))?
            }
        };
        let port = match port {
            "" => default_port,
            _ => port.strip_prefix(':')?.parse().ok()?,
        };
        Some(Self::new(host, port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Where a ResourceManager is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RmAddresses {
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
    pub web: Address,
}

impl RmAddresses {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        Self::read_suffixed(reader, "")
    }

    /// The one ResourceManager, or each of a highly available set, for callers to try in turn.
    pub fn read_all(reader: &mut Reader<'_>) -> Vec<Self> {
        const IDS: &str = "yarn.resourcemanager.ha.rm-ids";
        if reader.bool("yarn.resourcemanager.ha.enabled", false) {
            let ids = reader.list(IDS).unwrap_or_default();
            if !ids.is_empty() {
                let read = |id| Self::read_suffixed(reader, &format!(".{id}"));
                return ids.iter().map(read).collect();
            }
            reader.error(IDS, "is empty though high availability is on; list ids such as rm1,rm2");
        }
        vec![Self::read(reader)]
    }

    fn read_suffixed(reader: &mut Reader<'_>, suffix: &str) -> Self {
        let key = |name: &str| format!("yarn.resourcemanager.{name}{suffix}");
        let host = reader.parsed(&key("hostname"), "a host name or IP with no port", |text| {
            Address::parse(&format!("{text}:0"), 0).map(|address| address.host)
        });
        let host = host.as_deref().unwrap_or(LOOPBACK);
        let mut address = |name: &str, port: u16| {
            reader.address(&key(name), port).unwrap_or_else(|| Address::new(host, port))
        };
        Self {
            client: address("address", 8032),
            scheduler: address("scheduler.address", 8030),
            tracker: address("resource-tracker.address", 8031),
            admin: address("admin.address", 8033),
            web: address("webapp.address", 8088),
        }
    }
}
