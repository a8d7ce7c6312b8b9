//! What an operator can set. The defaults are Hadoop 3.4's wherever Hadoop has the setting.

use std::time::Duration;

use raddle_types::Resource;

use crate::health::HealthSettings;

#[derive(Clone, Debug)]
pub struct Settings {
    pub sizes: Sizes,
    pub node_expiry: Duration,
    pub master_expiry: Duration,
    /// How long a delivered container may stay unstarted.
    pub allocation_expiry: Duration,
    /// For an application that does not say.
    pub default_max_attempts: u32,
    pub most_attempts: u32,
    pub max_priority: i32,
    pub max_live_apps: usize,
    pub max_finished_apps: usize,
    /// The part of a partition that ApplicationMasters may hold.
    pub master_share: f64,
    /// How long a relaxed ask holds out for its hosts, and then again for its racks.
    pub locality_wait: Duration,
    pub labels_enabled: bool,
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
                maximum: Resource::new(8192, 4),
                count_vcores: false,
            },
            node_expiry: minutes(10),
            master_expiry: minutes(15),
            allocation_expiry: minutes(10),
            default_max_attempts: 2,
            most_attempts: 2,
            max_priority: 0,
            max_live_apps: 10_000,
            max_finished_apps: 1000,
            master_share: 0.1,
            locality_wait: Duration::from_secs(1),
            labels_enabled: false,
            log_aggregation_timeout: None,
            avoidance: Avoidance { enabled: true, threshold: 1.0 },
            avoidance_wait: minutes(2),
            free_launches: 3,
            health_mode: HealthMode::Enforce,
            health: HealthSettings::default(),
        }
    }
}

/// How containers are sized and counted.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// Neither amount is zero.
    pub minimum: Resource,
    pub maximum: Resource,
    /// Hadoop's DominantResourceCalculator. Without it only memory limits a node.
    pub count_vcores: bool,
}

impl Sizes {
    pub(crate) fn fits(&self, size: Resource, room: Resource) -> bool {
        size.memory_mb <= room.memory_mb && (!self.count_vcores || size.vcores <= room.vcores)
    }

    /// Rounds up to whole minimums. Like DefaultResourceCalculator, counting only memory grants
    /// one vcore whatever was asked.
    pub(crate) fn round_up(&self, asked: Resource) -> Resource {
        let steps = asked.memory_mb.max(1).div_ceil(self.minimum.memory_mb);
        let vcores = asked.vcores.max(1).div_ceil(self.minimum.vcores);
        Resource::new(
            steps.saturating_mul(self.minimum.memory_mb),
            if self.count_vcores { vcores.saturating_mul(self.minimum.vcores) } else { 1 },
        )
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
