//! Names every setting that a ResourceManager would act on and raddle does not. One whose loss
//! would weaken security or quotas is an error; the rest are warnings.

use crate::Reader;

const QUEUES: &str = "yarn.scheduler.capacity.";
const KEEP_STOCK: &str = "remove it, or keep Hadoop's ResourceManager for this cluster";

/// Keys that may be set only to the value that describes what raddle does.
const FIXED: [(&str, &str, &str); 8] = [
    ("yarn.acl.enable", "false", "application and queue ACLs"),
    ("hadoop.security.authorization", "false", "service-level authorization"),
    ("hadoop.rpc.protection", "authentication", "signed or encrypted RPC"),
    (
        "hadoop.security.secret-manager.key-generator.algorithm",
        "HmacSHA1",
        "other token signatures",
    ),
    (
        "yarn.resourcemanager.ha.enabled",
        "false",
        "failover, and would run beside another active ResourceManager",
    ),
    ("yarn.federation.enabled", "false", "federation"),
    ("yarn.node-labels.configuration-type", "centralized", "labels set other than by rmadmin"),
    (
        "yarn.resourcemanager.scheduler.class",
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler",
        "other schedulers",
    ),
];

/// Features that are simply absent when their switch is on.
const ABSENT: [(&str, &str); 4] = [
    (
        "yarn.resourcemanager.recovery.enabled",
        "raddle keeps no state, so restarting it ends running jobs; drain the cluster first",
    ),
    (
        "yarn.resourcemanager.scheduler.monitor.enable",
        "raddle does not preempt containers; remove the key",
    ),
    (
        "yarn.system-metrics-publisher.enabled",
        "raddle publishes nothing to the timeline server; remove the key",
    ),
    (
        "yarn.node-labels.enabled",
        "labels are kept in memory only; set them with `yarn rmadmin` after each start",
    ),
];

/// Capacity scheduler keys with the values under which they restrict nothing in a single queue.
const NEUTRAL: [(&str, &[&str]); 18] = [
    ("root.queues", &["default"]),
    ("root.capacity", &["100"]),
    ("root.maximum-capacity", &["100", "-1"]),
    ("root.default.capacity", &["100"]),
    ("root.default.maximum-capacity", &["100", "-1"]),
    ("root.default.minimum-user-limit-percent", &["100"]),
    ("root.default.state", &["running"]),
    ("root.default.ordering-policy", &["fifo"]),
    ("root.accessible-node-labels", &["*"]),
    ("root.default.accessible-node-labels", &["*"]),
    ("root.default.acl_application_max_priority", &["*"]),
    ("root.default.maximum-application-lifetime", &["-1", "0"]),
    ("root.default.default-application-lifetime", &["-1", "0"]),
    ("queue-mappings-override.enable", &["true", "false"]),
    ("workflow-priority-mappings-override.enable", &["true", "false"]),
    ("application.fail-fast", &["true", "false"]),
    ("rack-locality-additional-delay", &["-1"]),
    ("per-node-heartbeat.maximum-offswitch-assignments", &["1"]),
];

/// Keys under our prefixes that are other programs' business.
const FOR_OTHERS: [&str; 3] =
    ["yarn.resourcemanager.connect.", "yarn.resourcemanager.ha.rm-ids", "yarn.scheduler.fair."];

pub(super) fn report(reader: &mut Reader<'_>) {
    for (key, only, feature) in FIXED {
        if let Some(value) = reader.string(key).filter(|value| !value.eq_ignore_ascii_case(only)) {
            reader.error(
                key,
                format!("is {value:?}, but raddle has no support for {feature}; {KEEP_STOCK}"),
            );
        }
    }
    for (key, consequence) in ABSENT {
        if reader.bool(key, false) {
            reader.warn(key, consequence);
        }
    }
    for key in ["yarn.resource-types", "yarn.authorization-provider"] {
        if reader.string(key).is_some() {
            reader.error(key, format!("raddle could not enforce this; {KEEP_STOCK}"));
        }
    }
    report_queues(reader);

    for key in reader.unread("raddle.") {
        reader.warn(
            key,
            "is not one of raddle's keys; check its spelling against the configuration page",
        );
    }
    let prefixes = [
        "yarn.resourcemanager.",
        "yarn.scheduler.",
        "yarn.node-labels.",
        "yarn.node-attribute.",
        "yarn.resource-types.",
        "yarn.am.",
        "yarn.nm.",
        "yarn.rm.",
        "yarn.app.attempt.",
        "hadoop.security.group.mapping",
        "hadoop.user.group.static.mapping",
    ];
    for key in prefixes.into_iter().flat_map(|prefix| reader.unread(prefix)).collect::<Vec<_>>() {
        if !FOR_OTHERS.iter().any(|prefix| key.starts_with(prefix)) {
            reader.warn(key, "has no effect on raddle; remove it unless another daemon needs it");
        }
    }
}

fn report_queues(reader: &mut Reader<'_>) {
    let mut refused = Vec::new();
    for key in reader.unread(QUEUES) {
        let name = &key[QUEUES.len()..];
        let limits =
            name.starts_with("root.") || name.contains("mapping") || name.contains("max-parallel");
        match reader.string(key) {
            Some(value) if is_neutral(name, &value) => {}
            Some(_) if limits => refused.push(key),
            Some(_) => reader.warn(key, "has no effect on raddle; remove it"),
            None => {}
        }
    }
    // With more queues, each of their keys would only repeat the same news.
    let tree = refused.iter().find(|key| key.ends_with(".root.queues")).copied();
    for key in tree.map_or(refused, |key| vec![key]) {
        let message = "raddle has one queue, root.default, and would not enforce this";
        reader.error(key, format!("{message}; {KEEP_STOCK}"));
    }
}

fn is_neutral(name: &str, value: &str) -> bool {
    let number = value.trim_end_matches(['f', 'F']).parse::<f64>().ok();
    let same = |neutral: &&str| {
        neutral.eq_ignore_ascii_case(value) || (number.is_some() && neutral.parse().ok() == number)
    };
    let leaf = name.rsplit('.').next().unwrap_or_default();
    match leaf {
        // Hadoop too ignores these unless yarn.acl.enable is on, and that is refused.
        "acl_submit_applications" | "acl_administer_queue" => true,
        "user-limit-factor" => number.is_some_and(|factor| factor >= 1.0 || factor == -1.0),
        "capacity" | "maximum-capacity" if name.contains(".accessible-node-labels.") => {
            number == Some(100.0)
        }
        _ => NEUTRAL.iter().any(|(key, values)| *key == name && values.iter().any(same)),
    }
}
