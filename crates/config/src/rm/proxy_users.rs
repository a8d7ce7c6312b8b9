//! The users who may act for others, such as Hue and Oozie.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use raddle_types::Acl;
use raddle_types::text;

use crate::Reader;

#[derive(Clone, Debug, Default)]
pub struct ProxyUser {
    /// Whom it may act for.
    pub acl: Acl,
    any_host: bool,
    networks: Vec<IpNet>,
    /// The hosts that it may connect from and that are given by name.
    pub host_names: Vec<String>,
}

impl ProxyUser {
    /// Whether it may connect from there, leaving [`Self::host_names`] aside.
    pub fn admits_address(&self, peer: IpAddr) -> bool {
        self.any_host || self.networks.iter().any(|network| network.contains(&peer))
    }

    fn read_hosts(&mut self, reader: &mut Reader<'_>, key: &str) {
        let hosts = reader.list(key).unwrap_or_default();
        self.any_host = !hosts.is_empty() && hosts.iter().all(|host| host == "*");
        for host in hosts.into_iter().filter(|_| !self.any_host) {
            if let Ok(address) = host.parse::<IpAddr>() {
                self.networks.push(address.to_canonical().into());
            } else if let Ok(network) = host.parse() {
                self.networks.push(network);
            } else if host.contains('/') {
                let host = text::head(&host, 200);
                reader.error(key, format!("{host:?} is not a range; use one such as 10.1.0.0/16"));
            } else if host.contains('*') {
                let message = "a * counts only as the whole value, as in Hadoop, so here it \
                               matches no host; use a range such as 10.1.0.0/16";
                reader.warn(key, message);
            } else {
                self.host_names.push(host);
            }
        }
    }
}

pub(super) fn read(reader: &mut Reader<'_>) -> BTreeMap<String, ProxyUser> {
    let mut keys = BTreeMap::new();
    // The ResourceManager's own keys come last, so they win.
    for prefix in ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."] {
        for key in reader.configuration().keys(prefix) {
            if let Some(name_and_kind) = key[prefix.len()..].rsplit_once('.') {
                reader.accept(key);
                keys.insert(name_and_kind, key);
            }
        }
    }
    let mut proxies = BTreeMap::<String, ProxyUser>::new();
    for (&(name, kind), key) in &keys {
        let proxy = proxies.entry(name.into()).or_default();
        match kind {
            "users" => proxy.acl.users = reader.list(key).unwrap_or_default(),
            "groups" => proxy.acl.groups = reader.list(key).unwrap_or_default(),
            "hosts" => proxy.read_hosts(reader, key),
            _ => reader.warn(key, "has no effect; a proxy user has .users, .groups and .hosts"),
        }
        if matches!(kind, "users" | "groups") && !keys.contains_key(&(name, "hosts")) {
            let message = format!(
                "has no effect, since {name} may connect from no host; set \
                 hadoop.proxyuser.{name}.hosts"
            );
            reader.warn(key, message);
        }
    }
    proxies
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Configuration, Problem};

    fn hue(pairs: &[(&str, &str)]) -> (ProxyUser, Vec<Problem>) {
        let configuration = Configuration::default().with_overrides(pairs.iter().copied());
        let mut reader = Reader::new(&configuration);
        (read(&mut reader).remove("hue").unwrap(), reader.finish())
    }

    #[test]
    fn hosts_are_addresses_ranges_and_names() {
        let (proxy, problems) = hue(&[
            ("hadoop.proxyuser.hue.hosts", "*"),
            ("yarn.resourcemanager.proxyuser.hue.hosts", "10.1.2.3/16, 192.0.2.7,gate.test,::1"),
        ]);
        let admits = |peer: &str| proxy.admits_address(peer.parse().unwrap());
        assert_eq!(["10.1.0.0", "10.1.255.255", "192.0.2.7", "::1"].map(admits), [true; 4]);
        assert_eq!(["10.2.0.0", "192.0.2.8"].map(admits), [false; 2]);
        assert_eq!((proxy.host_names, problems), (vec!["gate.test".into()], vec![]));
    }

    #[test]
    fn a_rule_that_admits_no_host_is_reported() {
        for (key, value, is_error) in [
            ("hadoop.proxyuser.hue.users", "*", false),
            ("hadoop.proxyuser.hue.hosts", "10.*", false),
            ("hadoop.proxyuser.hue.hosts", "10.0.0.0/33", true),
        ] {
            let (proxy, problems) = hue(&[(key, value)]);
            assert!(!proxy.admits_address([10, 0, 0, 1].into()) && proxy.host_names.is_empty());
            assert_eq!(Vec::from_iter(problems.iter().map(Problem::is_error)), [is_error]);
        }
    }
}
