//! The queue tree, from capacity-scheduler.xml.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use raddle_types::{Acl, Label, Mapping, Ordering, QueueSettings, QueueTree, Who};
use raddle_types::{ExtraResource, Resource};

use super::capacities::{self, amounts};
use crate::Reader;
use crate::reader::split_list;

pub(super) const PREFIX: &str = "yarn.scheduler.capacity.";
/// Levels below the root. Reports nest as queues do, and protobuf readers stop at 100 levels.
const MAX_DEPTH: usize = 64;
const POLICY_CLASSES: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.policy.";
/// Settings that Hadoop reads on leaf queues only.
pub(super) const FOR_LEAVES: [&str; 5] = [
    "minimum-user-limit-percent",
    "user-limit-factor",
    "maximum-applications",
    "maximum-am-resource-percent",
    "default-application-priority",
];

pub(super) fn key(path: &str, name: &str) -> String {
    if path.is_empty() { format!("{PREFIX}{name}") } else { format!("{PREFIX}{path}.{name}") }
}

/// Reads as much of the tree as makes sense, so that `raddle check` can show it beside its faults.
pub fn read(reader: &mut Reader<'_>, extras: &[ExtraResource]) -> QueueTree {
    let default = QueueTree::default();
    let mut template = QueueSettings::new("root");
    read_limits(reader, "", &mut template);
    template.max_apps =
        count(reader, &key("", "global-queue-max-application")).filter(|&most| most > 0);
    let mut walk = Walk { reader, extras, template, queues: Vec::new() };
    walk.visit("root", None);
    let queues = walk.queues;
    QueueTree {
        mappings: mappings(reader, &queues),
        mappings_override: reader.bool(&key("", "queue-mappings-override.enable"), false),
        max_apps: count(reader, &key("", "maximum-applications")).unwrap_or(default.max_apps),
        user_parallel_apps: user_parallel_apps(reader),
        queues,
    }
}

/// A negative number is "not set".
fn count(reader: &mut Reader<'_>, key: &str) -> Option<usize> {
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
fn read_limits(reader: &mut Reader<'_>, path: &str, queue: &mut QueueSettings) {
    let factor = key(path, "user-limit-factor");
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
    let percent = key(path, "minimum-user-limit-percent");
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
        am_share(reader, &key(path, "maximum-am-resource-percent")).unwrap_or(queue.am_share);
    queue.max_parallel_apps =
        count(reader, &key(path, "max-parallel-apps")).unwrap_or(queue.max_parallel_apps);
}

struct Walk<'a, 'b> {
    reader: &'a mut Reader<'b>,
    extras: &'a [ExtraResource],
    /// Holds the settings for all queues.
    template: QueueSettings,
    queues: Vec<QueueSettings>,
}

impl Walk<'_, '_> {
    /// Adds a queue and all below it, and returns its index.
    fn visit(&mut self, path: &str, parent: Option<usize>) -> usize {
        let children = self.children_of(path);
        let parent = parent.map(|at| self.queues[at].clone());
        let queue = self.queue(path, parent.as_ref(), children.is_empty());
        let at = self.queues.len();
        self.queues.push(queue);
        let children: Vec<_> =
            children.iter().map(|name| self.visit(&format!("{path}.{name}"), Some(at))).collect();
        if let [only] = children[..] {
            capacities::give_all_if_unset(self.reader, &mut self.queues[only]);
        }
        let children: Vec<_> = children.into_iter().map(|child| &self.queues[child]).collect();
        capacities::check_sums(self.reader, &self.queues[at], &children);
        at
    }

    fn children_of(&mut self, path: &str) -> Vec<String> {
        let key = key(path, "queues");
        let mut names = self.reader.list(&key).unwrap_or_default();
        if !names.is_empty() && path.matches('.').count() >= MAX_DEPTH {
            let message = format!("nests queues more than {MAX_DEPTH} deep; flatten the tree");
            self.reader.error(&key, message);
            // Otherwise each key of the queues below would be reported too.
            for below in self.reader.unread(&format!("{PREFIX}{path}.")) {
                self.reader.accept(below);
            }
            return Vec::new();
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| {
            let fault = match () {
                () if name.contains(|c: char| c == '.' || c.is_whitespace() || c.is_control()) => {
                    "is not a queue name; separate names with commas, and list a child under its own parent"
                }
                () if !seen.insert(name.clone()) => "is listed twice; remove one",
                () => return true,
            };
            self.reader.error(&key, format!("{name:?} {fault}"));
            false
        });
        if names.is_empty() && path == "root" { vec!["default".into()] } else { names }
    }

    fn queue(
        &mut self,
        path: &str,
        parent: Option<&QueueSettings>,
        is_leaf: bool,
    ) -> QueueSettings {
        let (reader, key) = (&mut *self.reader, |name: &str| key(path, name));
        let QueueSettings { shares, submitters, admins, .. } = QueueSettings::new(path);
        let mut queue = QueueSettings {
            path: path.into(),
            shares,
            submitters,
            admins,
            ..self.template.clone()
        };
        if let Some(parent) = parent {
            queue.labels = parent.labels.clone();
            queue.default_label = parent.default_label.clone();
            queue.max_container = parent.max_container;
            (queue.max_lifetime, queue.default_lifetime) =
                (parent.max_lifetime, parent.default_lifetime);
        }
        if !is_leaf {
            for key in FOR_LEAVES.map(key) {
                if reader.string(&key).is_some() {
                    reader.warn(
                        &key,
                        "has no effect on a parent queue, in Hadoop either; set it on the leaves",
                    );
                }
            }
        }
        read_limits(reader, path, &mut queue);
        read_labels(reader, &mut queue, parent);
        read_lifetimes(reader, &mut queue);
        capacities::read(reader, &mut queue, self.extras);
        queue.max_container = max_container(reader, &queue, self.extras);
        queue.max_apps = count(reader, &key("maximum-applications")).or(queue.max_apps);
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
        let wanted = if is_leaf { "fifo or fair" } else { "utilization or priority-utilization" };
        let inherited = parent.map(|parent| parent.ordering).filter(|_| !is_leaf);
        queue.ordering = reader
            .parsed(&key("ordering-policy"), wanted, |policy| {
                let policy = policy.strip_prefix(POLICY_CLASSES).unwrap_or(policy);
                match (&*policy.to_lowercase(), is_leaf) {
                    // The last differs only with enforced partitions, which are refused.
                    ("fifo" | "fifoorderingpolicy" | "fifo-with-partitions", true)
                    | ("utilization", false) => Some(Ordering::Fifo),
                    ("fair" | "fairorderingpolicy", true) => Some(Ordering::Fair),
                    ("priority-utilization", false) => Some(Ordering::Priority),
                    _ => None,
                }
            })
            .or(inherited)
            .unwrap_or(Ordering::Fifo);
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
}

fn read_labels(reader: &mut Reader<'_>, queue: &mut QueueSettings, parent: Option<&QueueSettings>) {
    let access = key(&queue.path, "accessible-node-labels");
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
    let default = key(&queue.path, "default-node-label-expression");
    let own = reader.untrimmed(&default).map(|label| label.trim().to_owned());
    if let Some(label) = own.as_ref().filter(|label| !queue.may_use(label)) {
        reader.error(&default, format!("the queue may not use {label}; add it to {access}"));
    }
    queue.default_label = own
        .or(queue.default_label.take())
        .filter(|label| !label.is_empty() && queue.may_use(label));
}

fn read_lifetimes(reader: &mut Reader<'_>, queue: &mut QueueSettings) {
    let keys = ["maximum", "default"]
        .map(|kind| key(&queue.path, &format!("{kind}-application-lifetime")));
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
    queue: &QueueSettings,
    extras: &[ExtraResource],
) -> Resource {
    let key = |suffix: &str| key(&queue.path, &format!("maximum-allocation{suffix}"));
    let mut most = queue.max_container;
    let mut bound = |suffix| count(reader, &key(suffix)).filter(|&bound| bound > 0);
    most.memory_mb = bound("-mb").map_or(most.memory_mb, |mb| mb as u64);
    most.vcores = bound("-vcores").map_or(most.vcores, |vcores| vcores as u32);
    let listed = reader.string(&key(""));
    listed.and_then(|text| amounts(reader, &key(""), &text, most, extras)).unwrap_or(most)
}

fn mappings(reader: &mut Reader<'_>, queues: &[QueueSettings]) -> Vec<Mapping> {
    let key = key("", "queue-mappings");
    let leaves = leaves_by_name(queues);
    let mut mappings = Vec::new();
    for rule in split_list(&reader.untrimmed(&key).unwrap_or_default()) {
        let (who, queue) = match rule.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            ["u", "%user", queue] => (Who::Anyone, queue),
            ["u", user, queue] => (Who::User(user.into()), queue),
            ["g", group, queue] => (Who::Group(group.into()), queue),
            _ => {
                reader.error(
                    &key,
                    format!("{rule:?} is not a mapping; write u:user:queue or g:group:queue"),
                );
                continue;
            }
        };
        let fixed = ["%user", "%primary_group", "%secondary_group"]
            .iter()
            .fold(queue.to_owned(), |rest, name| rest.replace(name, ""));
        match leaves.get(queue).copied().unwrap_or(0) {
            _ if fixed.contains('%') => reader.error(&key, format!("{rule:?} has an unknown variable; use %user, %primary_group or %secondary_group")),
            0 if fixed == queue => reader.error(&key, format!("{rule:?} names no leaf queue; correct it, or add the queue")),
            2.. => reader.error(&key, format!("{rule:?} could mean several queues; give the full path")),
            _ => mappings.push(Mapping { who, queue: queue.into() }),
        }
    }
    mappings
}

/// How many leaves each name could mean: a leaf goes by its path and by every ending of it.
fn leaves_by_name(queues: &[QueueSettings]) -> BTreeMap<&str, usize> {
    let parents: BTreeSet<_> = queues.iter().filter_map(QueueSettings::parent_path).collect();
    let mut counts = BTreeMap::new();
    for path in queues.iter().map(|queue| &*queue.path).filter(|path| !parents.contains(path)) {
        for name in path.match_indices('.').map(|(dot, _)| &path[dot + 1..]).chain([path]) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts
}

fn user_parallel_apps(reader: &mut Reader<'_>) -> (usize, BTreeMap<String, usize>) {
    let prefix = key("", "user.");
    let keys = reader.configuration().keys(&prefix);
    let own = |key: &str| {
        Some((key[prefix.len()..].strip_suffix(".max-parallel-apps")?.into(), count(reader, key)?))
    };
    let own = keys.filter_map(own).collect();
    (count(reader, &format!("{prefix}max-parallel-apps")).unwrap_or(usize::MAX), own)
}
