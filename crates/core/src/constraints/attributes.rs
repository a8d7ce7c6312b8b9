//! What hosts are described with, by admins or by their own nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use raddle_types::text;

use crate::Core;
use crate::cluster::node::Node;
use crate::refusal::{Refusal, RefusalKind};

/// Values by full name, such as `rm.yarn.io/os`.
pub type Attributes = BTreeMap<Arc<str>, Arc<str>>;

pub const SET_BY_ADMINS: &str = "rm.yarn.io";
pub const SET_BY_NODES: &str = "nm.yarn.io";
/// Every node has these two, so that a constraint can name a place.
pub const HOST: &str = "raddle/host";
pub const RACK: &str = "raddle/rack";

const MAX_PER_HOST: usize = 200;
const MAX_LENGTH: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// All that have the same prefix.
    Replace,
    Add,
    Remove,
}

fn refuse<T>(fault: String) -> Result<T, Refusal> {
    Err(RefusalKind::Other.because(fault))
}

fn is_under(name: &str, prefix: &str) -> bool {
    name.split_once('/').is_some_and(|(own, _)| own == prefix)
}

/// Refuses what Hadoop refuses.
fn check(name: &str, value: &str, prefix: &str) -> Result<(), Refusal> {
    let is_plain = |word: &str, marks: &str| {
        word.len() <= MAX_LENGTH
            && word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let (shown, rule) = (text::head(name, 300), "letters and digits, starting with one, and");
    match name.split_once('/') {
        Some((own, name)) if own == prefix && !is_plain(name, "-_") => refuse(format!(
            "{shown:?} is not an attribute's name; use up to {MAX_LENGTH} {rule} - or _"
        )),
        Some((own, _)) if own == prefix && !value.is_empty() && !is_plain(value, "-_.") => {
            refuse(format!(
                "{:?} is not a value for {shown}; use up to {MAX_LENGTH} {rule} - _ or .",
                text::head(value, 300)
            ))
        }
        Some((own, _)) if own == prefix => Ok(()),
        _ => refuse(format!("the attribute {shown:?} must have the prefix {prefix}")),
    }
}

impl Core {
    /// Applies all or nothing. `prefix` says who is asking: admins, or the host's own node.
    pub fn on_attributes(
        &mut self,
        prefix: &str,
        edit: Edit,
        hosts: &[(String, Attributes)],
        known_only: bool,
    ) -> Result<(), Refusal> {
        let mut results = BTreeMap::new();
        for (host, given) in hosts {
            let key = self.cluster.hosts.find(host);
            if host.is_empty() || host.len() > MAX_LENGTH || host.chars().any(char::is_control) {
                return refuse(format!("{:?} is not a host's name", text::head(host, 300)));
            } else if known_only && key.is_none() {
                return refuse(format!("no node of the host {host} has registered"));
            }
            let current =
                || key.map(|key| (*self.cluster.hosts[key].attributes).clone()).unwrap_or_default();
            let result: &mut Attributes = results.entry(host).or_insert_with(current);
            if edit == Edit::Replace {
                result.retain(|name, _| !is_under(name, prefix));
            }
            for (name, value) in given {
                check(name, value, prefix)?;
                if edit != Edit::Remove {
                    result.insert(name.clone(), value.clone());
                } else if result.remove(name).is_none() {
                    return refuse(format!("{host} has no attribute {name}"));
                }
            }
            if result.len() > MAX_PER_HOST {
                return refuse(format!("{host} would have more than {MAX_PER_HOST} attributes"));
            }
        }
        for (host, attributes) in results {
            let key = self.cluster.host_key(host);
            if *self.cluster.hosts[key].attributes != attributes {
                self.cluster.hosts[key].attributes = attributes.into();
                self.touch_host(key);
                self.lines.wake_all = true;
            }
        }
        Ok(())
    }

    /// Every host that has any, whether or not it has a node.
    pub fn attributes(&self) -> Vec<(Arc<str>, Arc<Attributes>)> {
        let hosts = self.cluster.hosts.iter().filter(|(_, host)| !host.attributes.is_empty());
        hosts.map(|(_, host)| (host.name.clone(), host.attributes.clone())).collect()
    }

    pub(super) fn attribute_of<'a>(&'a self, node: &'a Node, name: &str) -> Option<&'a str> {
        match name {
            HOST => Some(&node.id.host),
            RACK => Some(&self.cluster.racks[node.rack].name),
            _ => self.cluster.hosts[node.host].attributes.get(name).map(|value| &**value),
        }
    }
}
