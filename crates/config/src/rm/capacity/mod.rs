//! The queue tree, from capacity-scheduler.xml.

mod capacities;
mod creation;
mod json_rules;
mod keys;
mod mappings;
pub(super) mod monitors;
mod preemption;
mod queue;
mod users;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{ExtraResource, Preemption, QueueSettings, QueueTree};

use self::keys::Keys;
pub(super) use self::keys::{PREFIX, key};
pub(super) use self::queue::FOR_LEAVES;
use self::queue::{Role, count};
use crate::Reader;

/// Levels below the root. Reports nest as queues do, and protobuf readers stop at 100 levels.
const MAX_DEPTH: usize = 64;

/// Reads as much of the tree as makes sense, so that `raddle check` can show it beside its faults.
pub(super) fn read(reader: &mut Reader<'_>, extras: &[ExtraResource]) -> QueueTree {
    let default = QueueTree::default();
    let mut for_all = QueueSettings::new("root");
    queue::read_limits(reader, &Keys::own(reader, ""), &mut for_all);
    for_all.max_apps =
        count(reader, &key("", "global-queue-max-application")).filter(|&most| most > 0);
    let preemption = preemption::read(reader);
    let mut walk = Walk { reader, extras, for_all, queues: Vec::new() };
    walk.visit("root", None);
    let mut queues = walk.queues;
    queues.iter_mut().for_each(|queue| apply_switches(queue, preemption));
    QueueTree {
        placement: mappings::read(reader, &queues),
        max_apps: count(reader, &key("", "maximum-applications")).unwrap_or(default.max_apps),
        user_parallel_apps: users::parallel_apps(reader),
        preemption,
        queues,
        fair: None,
    }
}

/// How long a request waits for its hosts, and for its racks. Hadoop counts missed node heartbeats,
/// up to the number of nodes: at most one interval.
pub(super) fn locality_waits(reader: &mut Reader<'_>, interval: Duration) -> [Duration; 2] {
    let [node, rack] = ["node-locality-delay", "rack-locality-additional-delay"]
        .map(|name| reader.int(&key("", name)));
    let for_hosts = node.is_none_or(|offers| offers > 0);
    let for_racks = rack.filter(|&offers| offers >= 0).map_or(for_hosts, |offers| offers > 0);
    [for_hosts, for_racks].map(|waits| interval * waits.into())
}

/// Reports show a queue as safe from the kinds of preemption that are off.
fn apply_switches(queue: &mut QueueSettings, preemption: Option<Preemption>) {
    queue.preemptable &= preemption.is_some();
    queue.preemptable_within &=
        queue.preemptable && preemption.is_some_and(|it| it.within_queue.is_some());
    let Some(creation) = queue.creation.as_mut().map(Arc::make_mut) else { return };
    for template in creation.for_named.values_mut().chain([&mut creation.for_any]) {
        for child in template.parent.iter_mut().chain([&mut template.leaf]) {
            apply_switches(child, preemption);
        }
    }
}

struct Walk<'a, 'b> {
    reader: &'a mut Reader<'b>,
    extras: &'a [ExtraResource],
    /// Holds the settings for all queues.
    for_all: QueueSettings,
    queues: Vec<QueueSettings>,
}

impl Walk<'_, '_> {
    /// Adds a queue and all below it, and returns its index.
    fn visit(&mut self, path: &str, parent: Option<usize>) -> usize {
        let keys = Keys::own(self.reader, path);
        let names = self.children_of(path);
        let kind = creation::kind(self.reader, &keys, &names);
        let role = if names.is_empty() && kind.is_none() { Role::Leaf } else { Role::Parent };
        let (defaults, parent) = (self.defaults(path), parent.map(|at| &self.queues[at]));
        let queue = queue::read(self.reader, &keys, defaults, (parent, role), self.extras);
        let at = self.queues.len();
        self.queues.push(queue);
        let children: Vec<_> =
            names.iter().map(|name| self.visit(&format!("{path}.{name}"), Some(at))).collect();
        if let [only] = children[..] {
            capacities::give_all_if_unset(self.reader, &mut self.queues[only], kind.is_some());
        }
        let siblings: Vec<_> = children.iter().map(|&child| &self.queues[child]).collect();
        capacities::check_sums(self.reader, &self.queues[at], &siblings);
        if let Some(kind) = kind.filter(|_| creation::can_join(self.reader, &keys, &siblings)) {
            let parent = self.queues[at].clone();
            self.queues[at].creation = Some(self.creation(kind, &parent, &keys, &names).into());
        }
        at
    }

    fn defaults(&self, path: &str) -> QueueSettings {
        let QueueSettings { path, submitters, admins, .. } = QueueSettings::new(path);
        QueueSettings { path, submitters, admins, ..self.for_all.clone() }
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
}
