//! What an operator can set. The defaults are Hadoop 3.4's wherever Hadoop has the setting.

use std::time::Duration;

use raddle_types::{ExtraResource, Resource};
use serde::{Deserialize, Serialize};

use crate::cluster::node::NodeState;
use crate::constraints::Handler;
use crate::handlers::ask_limits::AskLimits;
use crate::health::HealthSettings;
use crate::queues::access::Acl;
use crate::queues::settings::QueueTree;

#[derive(Clone, Debug)]
pub struct Settings {
    pub sizes: Sizes,
    /// Names the amounts in [`Resource::extra`].
    pub extra_resources: Vec<ExtraResource>,
    pub queues: QueueTree,
    pub acls_enabled: bool,
    pub admins: Acl,
    pub node_expiry: Duration,
    /// How long a node may go without a heartbeat and still be given containers.
    pub node_silence: Duration,
    pub node_removal: NodeRemoval,
    pub master_expiry: Duration,
    /// How long a delivered container may stay unstarted.
    pub allocation_expiry: Duration,
    /// For an application that does not say.
    pub default_max_attempts: u32,
    pub most_attempts: u32,
    pub max_priority: i32,
    pub max_finished_apps: usize,
    pub ask_limits: AskLimits,
    /// How many of those are also kept in the store.
    pub max_stored_apps: usize,
    /// After a restart, how long grants wait for nodes that are not back.
    pub recovery_wait: Duration,
    /// How long a relaxed ask holds out for its hosts, and then for its racks.
    pub host_wait: Duration,
    pub rack_wait: Duration,
    pub constraints: Handler,
    pub labels_enabled: bool,
    /// Those that exist from the start.
    pub labels: Vec<Label>,
    /// The label for an AM whose request has none. It wins over the application's.
    pub master_label: Option<String>,
    /// Whether nodes report their own labels, rather than admins setting them.
    pub nodes_report_labels: bool,
    /// Whether an unlabelled strict ask is served in its hosts' partition.
    pub strict_asks_follow_hosts: bool,
    /// Whether an ask that cannot be met as things stand is refused, rather than left waiting.
    pub refuse_impossible_asks: bool,
    /// How long nodes have to report their log uploads. `None` when logs are not aggregated.
    pub log_aggregation_timeout: Option<Duration>,
    pub avoidance: Avoidance,
    /// How long work waits for a busy good host before it takes an avoided one.
    pub avoidance_wait: Duration,
    /// How many launches that never ran user code an application gets back.
    pub free_launches: u32,
    pub health_mode: HealthMode,
    pub health: HealthSettings,
}

impl Default for Settings {
    fn default() -> Self {
        let minutes = |minutes: u64| Duration::from_secs(60 * minutes);
        Self {
            sizes: Sizes {
                minimum: Resource::new(1024, 1),
                maximum: Resource { memory_mb: 8192, vcores: 4, ..Resource::UNLIMITED },
                count_vcores: false,
            },
            extra_resources: Vec::new(),
            queues: QueueTree::default(),
            acls_enabled: false,
            admins: Acl::everyone(),
            node_expiry: minutes(10),
            node_silence: Duration::from_secs(3),
            node_removal: NodeRemoval {
                timeout: minutes(1),
                without_include_file: false,
                states: NodeState::ALL.into(),
                max_departed: 5000,
            },
            master_expiry: minutes(15),
            allocation_expiry: minutes(10),
            default_max_attempts: 2,
            most_attempts: 2,
            max_priority: 0,
            max_finished_apps: 1000,
            ask_limits: AskLimits::default(),
            max_stored_apps: usize::MAX,
            recovery_wait: Duration::from_secs(10),
            host_wait: Duration::from_secs(1),
            rack_wait: Duration::from_secs(1),
            constraints: Handler::Disabled,
            labels_enabled: false,
            labels: Vec::new(),
            master_label: None,
            nodes_report_labels: false,
            strict_asks_follow_hosts: false,
            refuse_impossible_asks: false,
            log_aggregation_timeout: None,
            avoidance: Avoidance { enabled: true, threshold: 1.0 },
            avoidance_wait: minutes(2),
            free_launches: 3,
            health_mode: HealthMode::Enforce,
            health: HealthSettings::default(),
        }
    }
}

/// When nodes that have left the cluster leave its lists too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRemoval {
    /// For an untracked node: one that neither the include file nor the exclude file names.
    pub timeout: Duration,
    /// Whether a node can be untracked when there is no include file.
    pub without_include_file: bool,
    /// The states in which it is removed.
    pub states: Vec<NodeState>,
    /// Beyond this many, those that left first are removed whatever the files say.
    pub max_departed: usize,
}

/// How containers are sized and counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// Neither amount is zero.
    pub minimum: Resource,
    pub maximum: Resource,
    /// Hadoop's DominantResourceCalculator. Without it only memory limits a node.
    pub count_vcores: bool,
}

impl Sizes {
    pub(crate) fn fits(&self, size: Resource, room: Resource) -> bool {
        if self.count_vcores { size.fits_in(room) } else { size.memory_mb <= room.memory_mb }
    }

    /// Rounds up to whole minimums. Like DefaultResourceCalculator, counting only memory grants
    /// one vcore whatever was asked.
    pub(crate) fn round_up(&self, asked: Resource) -> Resource {
        let steps = asked.memory_mb.max(1).div_ceil(self.minimum.memory_mb);
        let vcores = asked.vcores.max(1).div_ceil(self.minimum.vcores);
        Resource {
            memory_mb: steps.saturating_mul(self.minimum.memory_mb),
            vcores: if self.count_vcores { vcores.saturating_mul(self.minimum.vcores) } else { 1 },
            ..asked
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    /// Otherwise unlabelled asks may borrow its idle room.
    pub exclusive: bool,
}

impl Label {
    const MAX_LENGTH: usize = 255;

    /// Says what is wrong with a name that Hadoop would not take.
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_valid = name.len() <= Self::MAX_LENGTH
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        is_valid.then_some(()).ok_or_else(|| {
            format!(
                "{:?} is not a label; use up to {} letters, digits, - and _, starting with a \
                 letter or digit",
                raddle_types::text::head(name, 300),
                Self::MAX_LENGTH
            )
        })
    }
}

/// Whether an application keeps away from hosts where it has itself failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Avoidance {
    pub enabled: bool,
    /// Once its AM has failed on this share of a partition, it stops waiting for the other hosts
    /// and only prefers them.
    pub threshold: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthMode {
    Enforce,
    /// Hosts get standings, but only an admin's quarantine steers placement.
    Observe,
}
