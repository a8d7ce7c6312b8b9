//! The settings that the core takes.

use std::time::Duration;

use raddle_core::{Avoidance, ConstraintHandler, ProbeSettings, Settings};
use raddle_health::{HealthMode, HealthSettings};
use raddle_types::{
    Acl, ExtraResource, Label, MAX_EXTRA_RESOURCES, Resource, Sizes, convert_units,
};

use super::{heartbeat_interval, key, positive_millis, queues};
use crate::{Reader, login_name};

const SECOND: Duration = Duration::from_secs(1);
const MOST: u32 = i32::MAX as u32;
/// Hadoop's key for the label of AMs, then Amazon EMR's. The first that is set counts.
pub(super) const AM_LABEL_KEYS: [&str; 2] = [
    "yarn.resourcemanager.node-labels.am.default-node-label-expression",
    "yarn.node-labels.am.default-node-label-expression",
];

pub(super) fn read(reader: &mut Reader<'_>) -> Settings {
    let default = Settings::default();
    let max_attempts = reader.int_in(&key("am.max-attempts"), 1..=MOST);
    let max_attempts = max_attempts.unwrap_or(default.default_max_attempts);
    let log_timeout =
        reader.millis("yarn.log-aggregation-status.time-out.ms").filter(|t| !t.is_zero());
    let extra_resources = extra_resources(reader);
    let mut admins =
        reader.untrimmed("yarn.admin.acl").map_or(default.admins, |acl| Acl::parse(&acl));
    // As in Hadoop, the user that the ResourceManager runs as is always an admin.
    admins.users.push(login_name());
    let (host_wait, rack_wait) = locality_waits(reader);
    let labels_enabled = reader.bool("yarn.node-labels.enabled", default.labels_enabled);
    Settings {
        sizes: sizes(reader, default.sizes, &extra_resources),
        queues: queues::read(reader, &extra_resources),
        extra_resources,
        request_limits: super::limits::request_limits(reader, default.request_limits),
        acls_enabled: reader.bool("yarn.acl.enable", default.acls_enabled),
        admins,
        node_expiry: positive_millis(reader, "yarn.nm.liveness-monitor.expiry-interval-ms")
            .unwrap_or(default.node_expiry),
        node_silence: super::nodes::node_silence(reader, default.node_silence),
        node_removal: super::nodes::node_removal(reader, default.node_removal),
        am_expiry: reader
            .duration("yarn.am.liveness-monitor.expiry-interval-ms", Duration::from_millis(1))
            .map_or(default.am_expiry, |expiry| expiry.min(Duration::from_millis(MOST.into()))),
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
        max_finished_apps: reader
            .int_in(&key("max-completed-applications"), 0..=MOST as usize)
            .unwrap_or(default.max_finished_apps),
        max_stored_apps: reader
            .int_in(&key("state-store.max-completed-applications"), 0..=MOST as usize)
            .unwrap_or(default.max_stored_apps),
        recovery_wait: reader
            .int_in(&key("work-preserving-recovery.scheduling-wait-ms"), 0..=MOST.into())
            .map_or(default.recovery_wait, Duration::from_millis),
        host_wait,
        rack_wait,
        constraints: reader
            .parsed(
                &key("placement-constraints.handler"),
                "disabled, scheduler or placement-processor",
                |handler| match handler {
                    "disabled" => Some(ConstraintHandler::Disabled),
                    "scheduler" => Some(ConstraintHandler::Scheduler),
                    "placement-processor" => Some(ConstraintHandler::Processor),
                    _ => None,
                },
            )
            .unwrap_or(default.constraints),
        labels_enabled,
        labels: labels(reader, labels_enabled),
        am_label: AM_LABEL_KEYS.map(|key| reader.string(key)).into_iter().flatten().next(),
        nodes_report_labels: nodes_report_labels(reader).unwrap_or(default.nodes_report_labels),
        strict_requests_follow_hosts: reader
            .bool("raddle.asks.strict-follows-host", default.strict_requests_follow_hosts),
        refuse_impossible_requests: reader
            .bool("raddle.asks.refuse-impossible", default.refuse_impossible_requests),
        log_aggregation_timeout: (reader.bool("yarn.log-aggregation-enable", false))
            .then(|| log_timeout.unwrap_or(600 * SECOND)),
        avoidance: Avoidance {
            enabled: reader
                .bool(&key("am-scheduling.node-blacklisting-enabled"), default.avoidance.enabled),
            threshold: share(reader, &key("am-scheduling.node-blacklisting-disable-threshold"))
                .unwrap_or(default.avoidance.threshold),
        },
        register_timeout: reader
            .duration("raddle.am.register-timeout", SECOND)
            .filter(|it| !it.is_zero()),
        avoidance_wait: reader
            .duration("raddle.avoidance.max-wait", SECOND)
            .unwrap_or(default.avoidance_wait),
        free_launches: reader
            .int_in("raddle.avoidance.free-launches", 0..=100)
            .unwrap_or(default.free_launches),
        health: health(reader, default.health),
        probe: ProbeSettings {
            user: reader
                .string("raddle.probe.user")
                .filter(|user| !user.is_empty())
                .map(Into::into),
            command: reader.string("raddle.probe.command"),
            timeout: (reader.duration("raddle.probe.timeout", SECOND).filter(|it| !it.is_zero()))
                .unwrap_or(default.probe.timeout),
        },
    }
}

fn nodes_report_labels(reader: &mut Reader<'_>) -> Option<bool> {
    const KEY: &str = "yarn.node-labels.configuration-type";
    if reader.string(KEY)?.eq_ignore_ascii_case("delegated-centralized") {
        let message = "raddle cannot load a Java label provider, so nodes get no labels by \
                       themselves; label them with `yarn rmadmin -replaceLabelsOnNode`";
        reader.warn(KEY, message);
        return Some(false);
    }
    reader.parsed(KEY, "centralized or distributed", |kind| match &*kind.to_lowercase() {
        "centralized" => Some(false),
        "distributed" => Some(true),
        _ => None,
    })
}

fn share(reader: &mut Reader<'_>, key: &str) -> Option<f64> {
    let share = reader.float(key)?;
    if !(0.0..=1.0).contains(&share) {
        reader.error(key, format!("{share} is not a share; use a number from 0 to 1"));
        return None;
    }
    Some(share)
}

fn extra_resources(reader: &mut Reader<'_>) -> Vec<ExtraResource> {
    const KEY: &str = "yarn.resource-types";
    let mut names = reader.list(KEY).unwrap_or_default();
    names.retain(|name| !["memory", "memory-mb", "vcores"].contains(&&**name));
    names.sort();
    names.dedup();
    if names.len() > MAX_EXTRA_RESOURCES {
        reader.error(
            KEY,
            format!(
                "raddle schedules at most {MAX_EXTRA_RESOURCES} extra resource types; list fewer"
            ),
        );
        names.truncate(MAX_EXTRA_RESOURCES);
    }
    let with_unit = |name: String| {
        let known = |unit: &str| convert_units(1, unit, unit).map(|_| unit.to_owned());
        let unit = reader.parsed(
            &format!("{KEY}.{name}.units"),
            "a unit such as k, M, G, Ki, Mi or Gi",
            known,
        );
        ExtraResource { name, unit: unit.unwrap_or_default() }
    };
    names.into_iter().map(with_unit).collect()
}

/// `gpu,spare(exclusive=false)`, as `rmadmin -addToClusterNodeLabels` takes them.
fn labels(reader: &mut Reader<'_>, enabled: bool) -> Vec<Label> {
    const KEY: &str = "raddle.node-labels";
    let label = |item: String| {
        let item = item.replace(' ', "");
        let (name, exclusive) = match item.strip_suffix("(exclusive=false)") {
            Some(name) => (name, false),
            None => (item.strip_suffix("(exclusive=true)").unwrap_or(&item), true),
        };
        Label::check_name(name).map(|()| Label { name: name.into(), exclusive })
    };
    match reader.list(KEY).unwrap_or_default().into_iter().map(label).collect::<Result<Vec<_>, _>>()
    {
        Ok(labels) if enabled || labels.is_empty() => return labels,
        Ok(_) => reader.error(KEY, "names labels, but they are off; set yarn.node-labels.enabled"),
        Err(fault) => reader.error(KEY, fault),
    }
    Vec::new()
}

/// The newer and the older key for the `minimum` or `maximum` container, in `mb` or `vcores`.
fn size_keys(bound: &str, unit: &str) -> [String; 2] {
    let resource = if unit == "mb" { "memory-mb" } else { unit };
    [
        format!("yarn.resource-types.{resource}.{bound}-allocation"),
        format!("yarn.scheduler.{bound}-allocation-{unit}"),
    ]
}

fn sizes(reader: &mut Reader<'_>, default: Sizes, extras: &[ExtraResource]) -> Sizes {
    let mut bound = |name: &str, default: Resource| {
        let mut amount = |unit: &str| {
            let [newer, older] = size_keys(name, unit).map(|key| reader.int_in(&key, 1..=MOST));
            newer.or(older)
        };
        let memory_mb = amount("mb").map_or(default.memory_mb, u64::from);
        Resource { memory_mb, vcores: amount("vcores").unwrap_or(default.vcores), ..default }
    };
    let (minimum, mut maximum) =
        (bound("minimum", default.minimum), bound("maximum", default.maximum));
    for (ExtraResource { name, .. }, most) in extras.iter().zip(&mut maximum.extra) {
        *most = reader
            .int_in(&format!("yarn.resource-types.{name}.maximum-allocation"), 0..=u64::MAX)
            .unwrap_or(*most);
    }
    if !minimum.fits_in(maximum) {
        let unit = if minimum.memory_mb > maximum.memory_mb { "mb" } else { "vcores" };
        let [least, most] = ["minimum", "maximum"].map(|name| {
            let [newer, older] = size_keys(name, unit);
            if reader.string(&newer).is_some() { newer } else { older }
        });
        let message = format!(
            "the smallest container ({minimum}) is larger than the largest ({maximum}); lower \
             this, or raise {most}"
        );
        reader.error(&least, message);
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
    let count_vcores = count_vcores.unwrap_or(default.count_vcores);
    if !extras.is_empty() && !count_vcores {
        let message = "only memory is counted, so these would not be; set \
                       yarn.scheduler.capacity.resource-calculator to DominantResourceCalculator";
        reader.error("yarn.resource-types", message);
    }
    Sizes { minimum, maximum, count_vcores }
}

/// Hadoop counts missed node heartbeats, up to the number of nodes: at most one interval.
fn locality_waits(reader: &mut Reader<'_>) -> (Duration, Duration) {
    let interval = heartbeat_interval(reader);
    let [node, rack] = ["node-locality-delay", "rack-locality-additional-delay"]
        .map(|name| reader.int(&queues::key("", name)));
    let for_hosts = node.is_none_or(|offers| offers > 0);
    let for_racks = rack.filter(|&offers| offers >= 0).map_or(for_hosts, |offers| offers > 0);
    let mut wait = |name: &str, waits: bool| {
        let own = reader.duration(&format!("raddle.locality.{name}-wait"), SECOND);
        own.unwrap_or(interval * waits.into()).min(86_400 * SECOND)
    };
    (wait("host", for_hosts), wait("rack", for_racks))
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
        probes: default.probes,
        half_life: span("half-life", default.half_life),
        probation_delay: span("probation-delay", default.probation_delay),
        max_probation_delay: span("max-probation-delay", default.max_probation_delay),
        mode: reader
            .parsed(&key("mode"), "enforce or observe", |mode| match &*mode.to_lowercase() {
                "enforce" => Some(HealthMode::Enforce),
                "observe" => Some(HealthMode::Observe),
                _ => None,
            })
            .unwrap_or(default.mode),
        max_barred_share: share(reader, &key("max-barred-share"))
            .unwrap_or(default.max_barred_share),
        max_quarantined_share: share(reader, &key("max-quarantined-share"))
            .unwrap_or(default.max_quarantined_share),
    }
}
