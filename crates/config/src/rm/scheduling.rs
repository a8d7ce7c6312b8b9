//! The settings that the core takes.

use std::time::Duration;

use raddle_core::health::HealthSettings;
use raddle_core::{Avoidance, HealthMode, Settings, Sizes};
use raddle_types::Resource;

use super::{heartbeat_interval, key, positive_millis};
use crate::Reader;

const SECOND: Duration = Duration::from_secs(1);
const MOST: u32 = i32::MAX as u32;

pub(super) fn read(reader: &mut Reader<'_>) -> Settings {
    let default = Settings::default();
    let max_attempts = reader.int_in(&key("am.max-attempts"), 1..=MOST);
    let max_attempts = max_attempts.unwrap_or(default.default_max_attempts);
    let log_timeout =
        reader.millis("yarn.log-aggregation-status.time-out.ms").filter(|t| !t.is_zero());
    Settings {
        sizes: sizes(reader, default.sizes),
        node_expiry: positive_millis(reader, "yarn.nm.liveness-monitor.expiry-interval-ms")
            .unwrap_or(default.node_expiry),
        master_expiry: reader
            .duration("yarn.am.liveness-monitor.expiry-interval-ms", Duration::from_millis(1))
            .map_or(default.master_expiry, |expiry| expiry.min(Duration::from_millis(MOST.into()))),
        allocation_expiry: positive_millis(
            reader,
            &key("rm.container-allocation.expiry-interval-ms"),
        )
        .unwrap_or(default.allocation_expiry),
        default_max_attempts: max_attempts,
        most_attempts: reader
            .int_in(&key("am.global.max-attempts"), 1..=MOST)
            .unwrap_or(max_attempts),
        max_priority: reader
            .int_in("yarn.cluster.max-application-priority", 0..=i32::MAX)
            .unwrap_or(default.max_priority),
        max_live_apps: for_the_queue(reader, "maximum-applications", |reader, key| {
            reader.int_in(key, -1..=i32::MAX).and_then(|limit| limit.try_into().ok())
        })
        .unwrap_or(default.max_live_apps),
        max_finished_apps: reader
            .int_in(&key("max-completed-applications"), 0..=MOST as usize)
            .unwrap_or(default.max_finished_apps),
        master_share: for_the_queue(reader, "maximum-am-resource-percent", share)
            .unwrap_or(default.master_share),
        locality_wait: locality_wait(reader),
        labels_enabled: reader.bool("yarn.node-labels.enabled", default.labels_enabled),
        log_aggregation_timeout: (reader.bool("yarn.log-aggregation-enable", false))
            .then(|| log_timeout.unwrap_or(600 * SECOND)),
        avoidance: Avoidance {
            enabled: reader
                .bool(&key("am-scheduling.node-blacklisting-enabled"), default.avoidance.enabled),
            threshold: share(reader, &key("am-scheduling.node-blacklisting-disable-threshold"))
                .unwrap_or(default.avoidance.threshold),
        },
        avoidance_wait: reader
            .duration("raddle.avoidance.max-wait", SECOND)
            .unwrap_or(default.avoidance_wait),
        free_launches: reader
            .int_in("raddle.avoidance.free-launches", 0..=100)
            .unwrap_or(default.free_launches),
        health_mode: reader
            .parsed("raddle.health.mode", "enforce or observe", |mode| {
                match &*mode.to_lowercase() {
                    "enforce" => Some(HealthMode::Enforce),
                    "observe" => Some(HealthMode::Observe),
                    _ => None,
                }
            })
            .unwrap_or(default.health_mode),
        health: health(reader, default.health),
    }
}

fn share(reader: &mut Reader<'_>, key: &str) -> Option<f64> {
    let share = reader.float(key)?;
    if !(0.0..=1.0).contains(&share) {
        reader.error(key, format!("{share} is not a share; use a number from 0 to 1"));
        return None;
    }
    Some(share)
}

/// The queue's own key wins over the one for all queues.
fn for_the_queue<T>(
    reader: &mut Reader<'_>,
    name: &str,
    read: impl Fn(&mut Reader<'_>, &str) -> Option<T>,
) -> Option<T> {
    let [own, shared] = ["root.default.", ""]
        .map(|queue| read(reader, &format!("yarn.scheduler.capacity.{queue}{name}")));
    own.or(shared)
}

fn sizes(reader: &mut Reader<'_>, default: Sizes) -> Sizes {
    let mut bound = |name: &str, default: Resource| {
        let key = |unit| format!("yarn.scheduler.{name}-allocation-{unit}");
        Resource::new(
            reader.int_in(&key("mb"), 1..=MOST.into()).unwrap_or(default.memory_mb),
            reader.int_in(&key("vcores"), 1..=MOST).unwrap_or(default.vcores),
        )
    };
    let (minimum, maximum) = (bound("minimum", default.minimum), bound("maximum", default.maximum));
    if !minimum.fits_in(maximum) {
        let unit = if minimum.memory_mb > maximum.memory_mb { "mb" } else { "vcores" };
        let message = format!(
            "the smallest container ({minimum}) is larger than the largest ({maximum}); lower \
             this, or raise yarn.scheduler.maximum-allocation-{unit}"
        );
        reader.error(&format!("yarn.scheduler.minimum-allocation-{unit}"), message);
    }
    let count_vcores = reader.parsed(
        "yarn.scheduler.capacity.resource-calculator",
        "Hadoop's DefaultResourceCalculator or DominantResourceCalculator, by its full name",
        |class| match class.strip_prefix("org.apache.hadoop.yarn.util.resource.")? {
            "DefaultResourceCalculator" => Some(false),
            "DominantResourceCalculator" => Some(true),
            _ => None,
        },
    );
    Sizes { minimum, maximum, count_vcores: count_vcores.unwrap_or(default.count_vcores) }
}

/// Hadoop counts missed node heartbeats, up to the number of nodes: at most one interval.
fn locality_wait(reader: &mut Reader<'_>) -> Duration {
    match reader.int("yarn.scheduler.capacity.node-locality-delay") {
        Some(..=0) => Duration::ZERO,
        _ => heartbeat_interval(reader),
    }
}

fn health(reader: &mut Reader<'_>, default: HealthSettings) -> HealthSettings {
    let key = |name: &str| format!("raddle.health.{name}");
    let mut span = |name: &str, default: Duration| {
        let span = reader.duration(&key(name), SECOND).unwrap_or(default);
        if !(SECOND..=365 * 86_400 * SECOND).contains(&span) {
            reader.error(&key(name), "is out of range; use a time from 1s to 365d");
        }
        span
    };
    HealthSettings {
        half_life: span("half-life", default.half_life),
        probation_delay: span("probation-delay", default.probation_delay),
        max_probation_delay: span("max-probation-delay", default.max_probation_delay),
        max_barred_share: share(reader, &key("max-barred-share"))
            .unwrap_or(default.max_barred_share),
        max_quarantined_share: share(reader, &key("max-quarantined-share"))
            .unwrap_or(default.max_quarantined_share),
    }
}
