//! What changed files would do to a running cluster. The ResourceManager only says what it has in
//! force; the comparison is made where the files are.

pub mod describe;

use std::collections::{BTreeMap, BTreeSet};

use raddle_config::{Configuration, Origin, Property, RmSettings};
use raddle_core::{Core, QueuesInForce, check_refresh};
use raddle_types::{QueueKey, Resource, Time, text};
use serde::{Deserialize, Serialize};

use self::describe::{Description, OPAQUE, describe};

/// The `rmadmin` calls that take up keys of the site files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresher {
    Queues,
    Nodes,
    NodesResources,
    AdminAcls,
    ClusterMaxPriority,
    ProxyUsers,
    Groups,
}

impl Refresher {
    /// `None` for a key that is read only at the start.
    pub(crate) fn of(key: &str) -> Option<Self> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
        let rm = key.strip_prefix("yarn.resourcemanager.").unwrap_or_default();
        Some(match key {
            "yarn.admin.acl" => Self::AdminAcls,
            "yarn.cluster.max-application-priority" => Self::ClusterMaxPriority,
            _ if key.contains("minimum-allocation") || key.contains("increment-allocation") => {
                return None;
            }
            _ if starts(&["yarn.scheduler.", "raddle.locality."])
                || starts(&["yarn.resource-types."]) && key.ends_with("maximum-allocation")
                || rm.starts_with("monitor.capacity.preemption.")
                || rm.starts_with("scheduler.monitor.") =>
            {
                Self::Queues
            }
            _ if starts(&["net.topology.", "raddle.topology."])
                || rm.starts_with("nodes.")
                || rm == "nodemanager-graceful-decommission-timeout-secs" =>
            {
                Self::Nodes
            }
            _ if starts(&["yarn.resource.dynamic."]) => Self::NodesResources,
            _ if starts(&["hadoop.proxyuser."]) || rm.starts_with("proxyuser.") => Self::ProxyUsers,
            _ if starts(&["hadoop.user.group.static.", "hadoop.security.groups."]) => Self::Groups,
            _ => return None,
        })
    }

    fn flag(self) -> &'static str {
        match self {
            Self::Queues => "-refreshQueues",
            Self::Nodes => "-refreshNodes",
            Self::NodesResources => "-refreshNodesResources",
            Self::AdminAcls => "-refreshAdminAcls",
            Self::ClusterMaxPriority => "-refreshClusterMaxPriority",
            Self::ProxyUsers => "-refreshSuperUserGroupsConfiguration",
            Self::Groups => "-refreshUserToGroupsMappings",
        }
    }
}

/// The reply to `getSettings`.
#[derive(Serialize, Deserialize)]
pub struct InForce {
    queues: QueuesInForce,
    description: Description,
    /// For each queue that has applications, what it holds, in words.
    loads: BTreeMap<String, String>,
    /// The keys that files have set. A secret has no value.
    keys: BTreeMap<String, Option<String>>,
    /// The keys that were set on the command line, which no file can change.
    overridden: BTreeSet<String>,
    /// The values of the keys that nothing has set.
    #[serde(default)]
    defaults: BTreeMap<String, Option<String>>,
}

impl InForce {
    /// The keys are added with [`Self::with_keys`], away from the core.
    pub(crate) fn of(core: &Core, now: Time) -> Self {
        let view = core.view(now);
        let load = |key| {
            let used: Resource = view.queue_partitions(key).iter().map(|share| share.used).sum();
            (used != Resource::ZERO).then(|| (view.queue_path(key).into(), used.to_string()))
        };
        Self {
            queues: core.queues_in_force(),
            description: describe(view.settings()),
            loads: view
                .queue_keys(QueueKey::ROOT, usize::MAX)
                .into_iter()
                .filter_map(load)
                .collect(),
            keys: BTreeMap::new(),
            overridden: BTreeSet::new(),
            defaults: BTreeMap::new(),
        }
    }

    pub(crate) fn with_keys(mut self, configuration: &Configuration) -> Self {
        let set = BTreeSet::from_iter(configuration.keys(""));
        for Property { key, value, origin, .. } in configuration.listing(true) {
            match origin {
                Origin::File { .. } => _ = self.keys.insert(key, value),
                _ if set.contains(&key[..]) => _ = self.overridden.insert(key),
                _ => self.defaults.extend(value.map(|value| (key, Some(value)))),
            }
        }
        self
    }
}

#[derive(Debug, Serialize)]
pub struct Preview {
    /// Why `refreshQueues` would change nothing.
    pub refusal: Option<String>,
    /// What `refreshQueues` would change.
    pub queues: Vec<QueueChange>,
    /// The other keys whose values differ.
    pub keys: Vec<KeyChange>,
}

#[derive(Debug, Serialize)]
pub struct QueueChange {
    /// Empty for the scheduler as a whole.
    pub path: String,
    /// What it holds now, if anything.
    pub holds: Option<String>,
    pub changes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct KeyChange {
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The flag of `yarn rmadmin` that applies it. `None` if that takes a restart.
    pub applied_by: Option<&'static str>,
}

impl Preview {
    /// `is_read` says whether raddle reads a key at all.
    pub fn new(running: &InForce, new: &RmSettings, is_read: impl Fn(&str) -> bool) -> Self {
        let (before, after) = (&running.description, &describe(&new.core));
        let change = |path: &String| {
            let changes = match (before.get(path), after.get(path)) {
                (Some(before), Some(after)) => differences(before, after),
                (None, _) => vec!["it is added".into()],
                (_, None) => vec!["it is removed".into()],
            };
            let holds = running.loads.get(path).cloned();
            (!changes.is_empty()).then(|| QueueChange { path: path.clone(), holds, changes })
        };
        let paths = BTreeSet::from_iter(before.keys().chain(after.keys()));
        Self {
            refusal: check_refresh(&running.queues, &new.core).err().map(|refusal| refusal.message),
            queues: paths.into_iter().filter_map(change).collect(),
            keys: changed_keys(running, &new.configuration, is_read),
        }
    }
}

fn differences(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<String> {
    let difference = |name| {
        let [from, to] = [before, after].map(|it| it.get(name).map_or("none", String::as_str));
        (from != to).then(|| match from.starts_with(OPAQUE) {
            true => format!("a change to {name}"),
            false => format!("{name} goes from {from} to {to}"),
        })
    };
    BTreeSet::from_iter(before.keys().chain(after.keys()))
        .into_iter()
        .filter_map(difference)
        .collect()
}

fn changed_keys(
    running: &InForce,
    new: &Configuration,
    is_read: impl Fn(&str) -> bool,
) -> Vec<KeyChange> {
    let after = BTreeMap::from_iter(new.listing(false).into_iter().map(|it| (it.key, it.value)));
    let change = |key: &String| {
        let shown = |value: &Option<String>| {
            text::shortened(value.as_deref().map_or("a secret", str::trim), 200).into_owned()
        };
        let [from, to] = [&running.keys, &after].map(|keys| keys.get(key));
        let is_same = from.or(running.defaults.get(key)).map(|it| it.as_deref().map(str::trim))
            == to.map(|it| it.as_deref().map(str::trim));
        let refresher = Refresher::of(key);
        let matters = refresher.map_or(is_read(key), |refresher| refresher != Refresher::Queues);
        (!is_same && matters && !running.overridden.contains(key)).then(|| KeyChange {
            key: key.clone(),
            from: from.map(shown),
            to: to.map(shown),
            applied_by: refresher.map(Refresher::flag),
        })
    };
    let keys = BTreeSet::from_iter(running.keys.keys().chain(after.keys()));
    keys.into_iter().filter_map(change).collect()
}
