//! The queue tree as the operator describes it, with inherited values already filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Acl, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueTree {
    /// `root` first, and each parent before its children.
    pub queues: Vec<QueueSettings>,
    /// The first that matches applies.
    pub mappings: Vec<Mapping>,
    /// Whether mappings also apply to a submission that names a queue.
    pub mappings_override: bool,
    /// Live applications, over all queues.
    pub max_apps: usize,
    /// How many applications a user may have running, unless named in the map.
    pub user_parallel_apps: (usize, BTreeMap<String, usize>),
}

impl Default for QueueTree {
    fn default() -> Self {
        Self {
            queues: vec![QueueSettings::new("root"), QueueSettings::new("root.default")],
            mappings: Vec::new(),
            mappings_override: false,
            max_apps: 10_000,
            user_parallel_apps: (usize::MAX, BTreeMap::new()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSettings {
    pub path: String,
    /// By label. The empty label is the default partition's.
    pub shares: BTreeMap<String, Share>,
    /// The labels it may ask for. `None` is all.
    pub labels: Option<BTreeSet<String>>,
    pub default_label: Option<String>,
    pub stopped: bool,
    pub ordering: Ordering,
    /// Among its siblings, if their parent orders by priority. Higher is first.
    pub priority: i32,
    /// The least that each of several busy users is held to, as a part of the queue.
    pub user_share: f64,
    /// How many times the queue's guarantee one user may hold. `None` is no limit.
    pub user_limit_factor: Option<f64>,
    /// `None` gives it its guaranteed part of the cluster's limit.
    pub max_apps: Option<usize>,
    pub max_parallel_apps: usize,
    /// The part of the queue that ApplicationMasters may hold.
    pub am_share: f64,
    pub max_container: Resource,
    pub default_app_priority: i32,
    pub max_lifetime: Option<Duration>,
    pub default_lifetime: Option<Duration>,
    /// A grant on a parent covers its children.
    pub submitters: Acl,
    pub admins: Acl,
}

impl QueueSettings {
    /// A queue with all of its parent, and Hadoop's defaults.
    pub fn new(path: &str) -> Self {
        let acl = if path == "root" { Acl::everyone() } else { Acl::default() };
        Self {
            path: path.into(),
            shares: [(
                String::new(),
                Share { guarantee: Guarantee::Part(1.0), ..Share::default() },
            )]
            .into(),
            labels: None,
            default_label: None,
            stopped: false,
            ordering: Ordering::Fifo,
            priority: 0,
            user_share: 1.0,
            user_limit_factor: Some(1.0),
            max_apps: None,
            max_parallel_apps: usize::MAX,
            am_share: 0.1,
            max_container: Resource::UNLIMITED,
            default_app_priority: 0,
            max_lifetime: None,
            default_lifetime: None,
            submitters: acl.clone(),
            admins: acl,
        }
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    pub fn parent_path(&self) -> Option<&str> {
        self.path.rsplit_once('.').map(|(parent, _)| parent)
    }

    pub fn share(&self, label: &str) -> Share {
        self.shares.get(label).copied().unwrap_or_default()
    }

    pub fn may_use(&self, label: &str) -> bool {
        label.is_empty() || self.labels.as_ref().is_none_or(|labels| labels.contains(label))
    }
}

/// A queue's claim on one partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub guarantee: Guarantee,
    pub maximum: MaxCapacity,
    /// Overrides the queue's `am_share` in this partition.
    pub am_share: Option<f64>,
}

impl Default for Share {
    fn default() -> Self {
        Self { guarantee: Guarantee::Part(0.0), maximum: MaxCapacity::Part(1.0), am_share: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guarantee {
    /// Of its parent's guarantee, from 0 to 1.
    Part(f64),
    Weight(f64),
    /// Scaled down with its siblings' while the parent has less than their sum.
    Absolute(Resource),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxCapacity {
    /// Of its parent's maximum, from 0 to 1.
    Part(f64),
    Absolute(Resource),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// In a leaf, by priority and then age. In a parent, the least served child first.
    Fifo,
    /// For a leaf: the application that holds the least memory first.
    Fair,
    /// For a parent: children under their guarantee first, and then by their priority.
    Priority,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub who: Who,
    /// A queue's name or path, which may hold `%user`, `%primary_group` or `%secondary_group`.
    pub queue: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Anyone,
    User(String),
    Group(String),
}
