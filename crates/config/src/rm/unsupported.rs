//! Names every setting that a ResourceManager would act on and raddle does not. One whose loss
//! would weaken security or quotas is an error; the rest are warnings.

use raddle_core::Settings;

use super::queues::PREFIX as QUEUES;
use crate::{Reader, Recovery};

const KEEP_STOCK: &str = "remove it, or keep Hadoop's ResourceManager for this cluster";

/// Keys that may be set only to the value that describes what raddle does.
const FIXED: [(&str, &str, &str); 12] = [
    ("hadoop.security.authorization", "false", "service-level authorization"),
    ("hadoop.rpc.protection", "authentication", "signed or encrypted RPC"),
    (
        "hadoop.security.secret-manager.key-generator.algorithm",
        "HmacSHA1",
        "other token signatures",
    ),
    (
        "yarn.authorization-provider",
        "org.apache.hadoop.yarn.security.ConfiguredYarnAuthorizer",
        "Java plug-ins",
    ),
    ("yarn.federation.enabled", "false", "federation"),
    ("yarn.node-labels.exclusive-enforced-partitions", "", "enforced partitions"),
    (
        "yarn.resourcemanager.scheduler.class",
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler",
        "other schedulers (Hadoop's fs2cs tool converts Fair Scheduler queues)",
    ),
    ("yarn.resourcemanager.application-tag-based-placement.enable", "false", "placing by tag"),
    ("yarn.scheduler.capacity.mapping-rule-format", "legacy", "JSON mapping rules"),
    ("yarn.scheduler.capacity.queue-mappings.app-name", "", "mapping by application name"),
    (
        "yarn.scheduler.configuration.store.class",
        "file",
        "queues kept outside capacity-scheduler.xml, which may be stale",
    ),
    ("yarn.scheduler.queue-placement-rules", "user-group", "other placement rules"),
];

/// Features that are simply absent when their switch is on.
const ABSENT: [(&str, &str); 2] = [
    (
        "yarn.resourcemanager.scheduler.monitor.enable",
        "raddle does not support preemption, so a queue gets its share back only as containers end; remove the key",
    ),
    (
        "yarn.system-metrics-publisher.enabled",
        "raddle publishes nothing to the timeline server; remove the key",
    ),
];

/// Endings of Capacity Scheduler keys, with the value under which each asks for nothing.
const NEUTRAL: [(&str, &str); 9] = [
    (".acl_application_max_priority", "*"),
    (".application.fail-fast", "false"),
    (".auto-create-child-queue.enabled", "false"),
    (".auto-queue-creation-v2.enabled", "false"),
    (".disable_preemption", "true"),
    (".legacy-queue-mode.enabled", "true"),
    (".maximum-offswitch-assignments", "1"),
    (".reservable", "false"),
    (".workflow-priority-mappings-override.enable", "false"),
];

const OURS: [&str; 11] = [
    "hadoop.security.group.mapping",
    "raddle.",
    "yarn.am.",
    "yarn.app.attempt.",
    "yarn.nm.",
    "yarn.node-attribute.",
    "yarn.node-labels.",
    "yarn.resource-types.",
    "yarn.resourcemanager.",
    "yarn.rm.",
    "yarn.scheduler.",
];

/// Keys among ours that are other programs' business.
const FOR_OTHERS: [&str; 4] = [
    "raddle.run.restart-wait",
    "yarn.resourcemanager.connect.",
    "yarn.resourcemanager.ha.rm-ids",
    "yarn.scheduler.fair.",
];

pub(super) fn report(reader: &mut Reader<'_>, settings: &Settings, recovery: &Recovery) {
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
    if settings.labels_enabled && !settings.nodes_report_labels {
        let when =
            if recovery.keeps_state() { "after the first start" } else { "after each start" };
        let message = format!(
            "raddle does not read or write Hadoop's label store; {when}, label the nodes with `yarn rmadmin`"
        );
        reader.warn("yarn.node-labels.enabled", message);
    }

    let known: Vec<String> = reader.known_keys().map(Into::into).collect();
    for key in reader.unread("") {
        let value = reader.configuration().get(key).ok().flatten().unwrap_or_default();
        let is_neutral = |&(ending, neutral): &(&str, &str)| {
            key.ends_with(ending) && value.trim().eq_ignore_ascii_case(neutral)
        };
        if NEUTRAL.iter().any(is_neutral) || FOR_OTHERS.iter().any(|prefix| key.starts_with(prefix))
        {
            continue;
        }
        if let Some(feature) = lost_quota(key, settings) {
            reader.error(key, format!("raddle has no support for {feature}; {KEEP_STOCK}"));
        } else if let Some(meant) = nearest(key, &known) {
            reader.warn(
                key,
                format!("is not a known key, so it has no effect; did you mean {meant}?"),
            );
        } else if let Some(path) = undeclared_queue(key, &known, settings) {
            reader.warn(key, format!("has no effect, since there is no queue {path}; list it in its parent's queues key"));
        } else if OURS.iter().any(|prefix| key.starts_with(prefix)) {
            reader.warn(key, why_unused(key));
        }
    }
}

fn why_unused(key: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| key.contains(word));
    if key.starts_with("raddle.") {
        "is not one of raddle's keys; see the configuration page"
    } else if mentions(&["preemption", ".monitor.policies"]) {
        "has no effect, since raddle does not support preemption; remove it"
    } else if mentions(&["keytab", "principal"]) {
        "is for Kerberos, which raddle does not support, and hadoop.security.authentication is not \
         kerberos here, so callers are not authenticated; if this cluster is meant to be secure, \
         keep Hadoop's ResourceManager"
    } else {
        "has no effect on raddle; remove it unless another daemon needs it"
    }
}

fn lost_quota(key: &str, settings: &Settings) -> Option<&'static str> {
    let name = key.strip_prefix(QUEUES)?;
    if name.ends_with(".auto-create-child-queue.enabled")
        || name.ends_with(".auto-queue-creation-v2.enabled")
    {
        Some("queues that create themselves")
    } else if name.contains(".user-settings.") {
        Some("weights for users")
    } else {
        (name.ends_with(".acl_application_max_priority") && settings.acls_enabled)
            .then_some("ACLs on priorities")
    }
}

/// The known key that a slip of the finger could have turned into this one.
fn nearest<'a>(key: &str, known: &'a [String]) -> Option<&'a str> {
    const SLIPS: usize = 2;
    // Comparing only the part that differs keeps thousands of queue keys quick.
    let distance = |other: &str| {
        let shared = key
            .chars()
            .zip(other.chars())
            .take_while(|(a, b)| a == b)
            .map(|(a, _)| a.len_utf8())
            .sum();
        strsim::osa_distance(&key[shared..].to_lowercase(), &other[shared..].to_lowercase())
    };
    let close = known.iter().filter(|other| other.len().abs_diff(key.len()) <= SLIPS);
    let (distance, other) = close.map(|other| (distance(other), other)).min()?;
    // A NodeManager's key can be two letters from ours without being a slip.
    (distance <= SLIPS && !key.starts_with("yarn.nodemanager.")).then_some(other)
}

/// The path in a key that would be a queue's setting, if there were such a queue.
fn undeclared_queue<'a>(key: &'a str, known: &[String], settings: &Settings) -> Option<&'a str> {
    let (path, name) =
        key.strip_prefix(QUEUES).filter(|rest| rest.starts_with("root."))?.rsplit_once('.')?;
    let is_setting = known.contains(&format!("{QUEUES}root.{name}"));
    let path = path.split(".accessible-node-labels.").next()?;
    (is_setting && !settings.queues.queues.iter().any(|queue| queue.path == path)).then_some(path)
}
