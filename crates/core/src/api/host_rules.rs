//! The operator's include and exclude lists.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::Bound::{Excluded, Included};

/// Entries are host names or addresses.
#[derive(Clone, Debug, Default)]
pub struct HostRules {
    /// Empty admits every host.
    pub include: BTreeSet<String>,
    /// With the host's own drain timeout in seconds, if it has one. Negative is no limit.
    pub exclude: BTreeMap<String, Option<i32>>,
}

/// What happens to the nodes that new lists do not admit.
#[derive(Clone, Copy, Debug)]
pub enum Decommission {
    Now,
    /// They get this many seconds to finish their work. Negative is no limit.
    Gracefully {
        timeout: i32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    Excluded {
        timeout: Option<i32>,
    },
    NotIncluded,
    /// The include file lists addresses, and no name server has said what this host's is.
    NeedsAddress,
}

impl HostRules {
    pub(crate) fn admission(&self, host: &str, address: Option<&str>) -> Admission {
        let mut names = [Some(host), address].into_iter().flatten();
        if let Some(&timeout) = names.clone().find_map(|name| self.exclude.get(name)) {
            Admission::Excluded { timeout }
        } else if self.include.is_empty() || names.any(|name| self.include.contains(name)) {
            Admission::Admitted
        } else if address.is_none() && self.includes_addresses() {
            Admission::NeedsAddress
        } else {
            Admission::NotIncluded
        }
    }

    fn includes_addresses(&self) -> bool {
        // The colon is the character after the digits.
        let mut numeric = self.include.range::<str, _>((Included("0"), Excluded(":")));
        numeric.any(|entry| entry.parse::<Ipv4Addr>().is_ok())
    }
}

impl Admission {
    /// What a node that may not join is told as it shuts down.
    pub fn objection(self, host: &str) -> Option<String> {
        let (fault, key) = match self {
            Self::Admitted | Self::NeedsAddress => return None,
            Self::Excluded { .. } => ("is listed in", "exclude"),
            Self::NotIncluded => ("is missing from", "include"),
        };
        Some(format!(
            "Disallowed NodeManager: {host} {fault} the file named by \
             yarn.resourcemanager.nodes.{key}-path. To admit it, edit that file and run \
             `yarn rmadmin -refreshNodes`."
        ))
    }
}
