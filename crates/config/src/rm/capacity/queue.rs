//! One queue's settings.

use std::time::Duration;

use raddle_types::{Acl, ExtraResource, Label, Ordering, QueueSettings, Resource};

use super::capacities::{self, amounts};
use super::keys::Keys;
use super::users;
use crate::Reader;

const POLICY_CLASSES: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.policy.";
/// Settings that Hadoop reads on leaf queues only.
pub(in crate::rm) const FOR_LEAVES: [&str; 5] = [
    "minimum-user-limit-percent",
    "user-limit-factor",
    "maximum-applications",
    "maximum-am-resource-percent",
    "default-application-priority",
];

/// A negative number is "not set".
pub(super) fn count(reader: &mut Reader<'_>, key: &str) -> Option<usize> {
    reader.int_in(key, i32::MIN..=i32::MAX).and_then(|count| count.try_into().ok())
}

/// Hadoop multiplies by any number, so 10, meant as 10%, is ten times the queue.
pub(super) fn am_share(reader: &mut Reader<'_>, key: &str) -> Option<f64> {
    let share = reader.float(key)?;
    if share > 1.0 {
        let message = format!(
            "{share} is a multiple of the queue and not a percentage, in Hadoop too, so AMs may \
             fill the queue and leave no room for their containers; use a number from 0 to 1, \
             such as 0.1 for 10%"
        );
        reader.warn(key, message);
    } else if share < 0.0 {
        let message = "is negative, so a queue runs one AM at a time, in Hadoop too; use a number \
                       from 0 to 1";
        reader.warn(key, message);
    }
    Some(share.clamp(0.0, 100.0))
}

/// The limits that have a key for all queues as well as one for each.
pub(super) fn read_limits(reader: &mut Reader<'_>, keys: &Keys<'_>, queue: &mut QueueSettings) {
    let factor = keys.of("user-limit-factor");
    match reader.float(&factor) {
        Some(-1.0) => queue.user_limit_factor = None,
        Some(times) if times > 0.0 => queue.user_limit_factor = Some(times),
        Some(0.0) => {
            queue.user_limit_factor = Some(0.0);
            let message = "holds each user to one container, in Hadoop too; use a number above 0, \
                           or -1 for no limit";
            reader.warn(&factor, message);
        }
        Some(_) => reader.error(
            &factor,
            "would let no user run anything; use a number above 0, or -1 for no limit",
        ),
        None => {}
    }
    let percent = keys.of("minimum-user-limit-percent");
    match reader.float(&percent) {
        Some(part) if (0.0..=100.0).contains(&part) => queue.user_share = part / 100.0,
        Some(100.0..) => {
            queue.user_share = 1.0;
            reader.warn(&percent, "is read as 100; use a number from 0 to 100");
        }
        Some(_) => reader.error(&percent, "is not a percentage; use a number from 0 to 100"),
        None => {}
    }
    queue.am_share =
        am_share(reader, &keys.of("maximum-am-resource-percent")).unwrap_or(queue.am_share);
    queue.max_parallel_apps =
        count(reader, &keys.of("max-parallel-apps")).unwrap_or(queue.max_parallel_apps);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Leaf,
    Parent,
    /// A template's keys may be meant for the other kind of queue as well.
    CreatedLeaf,
    CreatedParent,
}

impl Role {
    fn is_leaf(self) -> bool {
        matches!(self, Self::Leaf | Self::CreatedLeaf)
    }

    fn is_declared(self) -> bool {
        matches!(self, Self::Leaf | Self::Parent)
    }
}

/// Reads over `queue`, which has the path and the defaults.
pub(super) fn read(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    mut queue: QueueSettings,
    (parent, role): (Option<&QueueSettings>, Role),
    extras: &[ExtraResource],
) -> QueueSettings {
    let key = |name: &str| keys.of(name);
    if let Some(parent) = parent {
        queue.labels = parent.labels.clone();
        queue.default_label = parent.default_label.clone();
        queue.max_container = parent.max_container;
        queue.user_weights = parent.user_weights.clone();
        (queue.preemptable, queue.preemptable_within) =
            (parent.preemptable, parent.preemptable_within);
        (queue.max_lifetime, queue.default_lifetime) =
            (parent.max_lifetime, parent.default_lifetime);
    }
    if role == Role::Parent {
        for key in FOR_LEAVES.map(key) {
            if reader.string(&key).is_some() {
                reader.warn(
                    &key,
                    "has no effect on a parent queue, in Hadoop either; set it on the leaves",
                );
            }
        }
    }
    read_limits(reader, keys, &mut queue);
    read_labels(reader, keys, &mut queue, parent);
    read_lifetimes(reader, keys, &mut queue);
    capacities::read(reader, keys, &mut queue, extras);
    users::read_weights(reader, keys, &mut queue, role.is_leaf());
    queue.priority_acls = users::priority_acls(reader, &key("acl_application_max_priority"));
    queue.max_container = max_container(reader, keys, queue.max_container, extras);
    queue.max_apps = count(reader, &key("maximum-applications")).or(queue.max_apps);
    queue.preemptable = !reader.bool(&key("disable_preemption"), !queue.preemptable);
    queue.preemptable_within =
        !reader.bool(&key("intra-queue-preemption.disable_preemption"), !queue.preemptable_within);
    queue.priority = reader.int_in(&key("priority"), i32::MIN..=i32::MAX).unwrap_or(0);
    queue.default_app_priority =
        reader.int_in(&key("default-application-priority"), i32::MIN..=i32::MAX).unwrap_or(0);
    queue.stopped = reader
        .parsed(&key("state"), "RUNNING or STOPPED", |state| match &*state.to_uppercase() {
            "RUNNING" => Some(false),
            "STOPPED" => Some(true),
            _ => None,
        })
        .unwrap_or(false);
    let inherited = parent.map(|parent| parent.ordering).filter(|_| !role.is_leaf());
    queue.ordering =
        ordering(reader, &key("ordering-policy"), role).or(inherited).unwrap_or(Ordering::Fifo);
    for (name, acl) in [
        ("acl_submit_applications", &mut queue.submitters),
        ("acl_administer_queue", &mut queue.admins),
    ] {
        if let Some(text) = reader.untrimmed(&key(name)) {
            *acl = Acl::parse(&text);
        }
    }
    queue
}

fn ordering(reader: &mut Reader<'_>, key: &str, role: Role) -> Option<Ordering> {
    let wanted =
        if role.is_leaf() { "fifo or fair" } else { "utilization or priority-utilization" };
    let parse = |policy: &str| {
        let policy = policy.strip_prefix(POLICY_CLASSES).unwrap_or(policy);
        let (ordering, is_for_leaves) = match &*policy.to_lowercase() {
            // The last differs only with enforced partitions, which are refused.
            "fifo" | "fifoorderingpolicy" | "fifo-with-partitions" => (Ordering::Fifo, true),
            "fair" | "fairorderingpolicy" => (Ordering::Fair, true),
            "utilization" => (Ordering::Fifo, false),
            "priority-utilization" => (Ordering::Priority, false),
            _ => return None,
        };
        let applies = is_for_leaves == role.is_leaf();
        (applies || !role.is_declared()).then_some(applies.then_some(ordering))
    };
    reader.parsed(key, wanted, parse).flatten()
}

fn read_labels(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    queue: &mut QueueSettings,
    parent: Option<&QueueSettings>,
) {
    let access = keys.of("accessible-node-labels");
    // The root may use every label, whatever it says.
    if let Some((labels, parent)) = reader.list(&access).zip(parent) {
        queue.labels =
            (!labels.iter().any(|label| label == "*")).then(|| labels.iter().cloned().collect());
        for label in &labels {
            if let Some(fault) = Label::check_name(label).err().filter(|_| label != "*") {
                reader.error(&access, fault);
            } else if !parent.may_use(label) {
                let message = format!(
                    "its parent {} may not use {label}; add it there, or remove it here",
                    parent.path
                );
                reader.error(&access, message);
            }
        }
    }
    let default = keys.of("default-node-label-expression");
    let own = reader.untrimmed(&default).map(|label| label.trim().to_owned());
    if let Some(label) = own.as_ref().filter(|label| !queue.may_use(label)) {
        reader.error(&default, format!("the queue may not use {label}; add it to {access}"));
    }
    queue.default_label = own
        .or(queue.default_label.take())
        .filter(|label| !label.is_empty() && queue.may_use(label));
}

fn read_lifetimes(reader: &mut Reader<'_>, keys: &Keys<'_>, queue: &mut QueueSettings) {
    let keys = ["maximum", "default"].map(|kind| keys.of(&format!("{kind}-application-lifetime")));
    // Negative inherits, and 0 is no limit.
    let mut seconds = |key: &str| reader.int(key).and_then(|seconds| u64::try_from(seconds).ok());
    let limit = |seconds: u64| (seconds > 0).then(|| Duration::from_secs(seconds));
    let (most, default) = (seconds(&keys[0]), seconds(&keys[1]));
    queue.max_lifetime = most.map_or(queue.max_lifetime, limit);
    queue.default_lifetime = default.map_or(queue.default_lifetime, limit);
    if default.is_some()
        && queue.max_lifetime.is_some_and(|most| queue.default_lifetime > Some(most))
    {
        reader.error(
            &keys[1],
            format!("is longer than the queue's maximum; lower it, or raise {}", keys[0]),
        );
    }
}

fn max_container(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    mut most: Resource,
    extras: &[ExtraResource],
) -> Resource {
    let key = |suffix: &str| keys.of(&format!("maximum-allocation{suffix}"));
    let mut bound = |suffix| count(reader, &key(suffix)).filter(|&bound| bound > 0);
    most.memory_mb = bound("-mb").map_or(most.memory_mb, |mb| mb as u64);
    most.vcores = bound("-vcores").map_or(most.vcores, |vcores| vcores as u32);
    let listed = reader.string(&key(""));
    listed.and_then(|text| amounts(reader, &key(""), &text, most, extras)).unwrap_or(most)
}
