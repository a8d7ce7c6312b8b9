//! Queues that create themselves: the switches of both kinds, and their templates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{Creation, CreationKind, Guarantee, QueueSettings, Template};

use super::keys::{Keys, key};
use super::queue::{self, Role, count};
use super::{MAX_DEPTH, Walk, monitors};
use crate::Reader;

const LEGACY: &str = "auto-create-child-queue";
const FLEXIBLE: &str = "auto-queue-creation-v2";
const DEFAULT_MOST_CHILDREN: usize = 1000;
const DEFAULT_DEPTH: usize = 2;
const DEFAULT_EXPIRY: Duration = Duration::from_secs(300);
/// What follows a queue's path in a key, and is not a child's name.
const GROUPS_OF_SETTINGS: [&str; 8] = [
    "*",
    "accessible-node-labels",
    "intra-queue-preemption",
    "leaf-queue-template",
    "ordering-policy",
    "user-settings",
    FLEXIBLE,
    LEGACY,
];
/// The settings that refusals and reasons for waiting name.
const NAMED_IN_MESSAGES: [&str; 12] = [
    "accessible-node-labels",
    "acl_application_max_priority",
    "acl_submit_applications",
    "auto-queue-creation-v2.max-queues",
    "disable_preemption",
    "max-parallel-apps",
    "maximum-allocation",
    "maximum-am-resource-percent",
    "maximum-applications",
    "maximum-capacity",
    "state",
    "user-limit-factor",
];

pub(super) fn kind(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    children: &[String],
) -> Option<CreationKind> {
    let [legacy, flexible] = [LEGACY, FLEXIBLE].map(|kind| keys.of(&format!("{kind}.enabled")));
    match (reader.bool(&legacy, false), reader.bool(&flexible, false)) {
        (true, _) if !children.is_empty() => {
            let message = format!(
                "is only for a queue that declares no children; remove them, or use {flexible} instead"
            );
            reader.error(&legacy, message);
            None
        }
        (true, is_flexible) => {
            if is_flexible {
                reader.warn(
                    &flexible,
                    format!("has no effect beside {legacy}, in Hadoop either; remove one"),
                );
            }
            Some(CreationKind::Legacy)
        }
        (false, is_flexible) => is_flexible.then_some(CreationKind::Flexible),
    }
}

/// A created queue has a weight, so its declared siblings must too.
pub(super) fn can_join(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    siblings: &[&QueueSettings],
) -> bool {
    let has_weight = |queue: &QueueSettings| {
        matches!(queue.share("").guarantee, Guarantee::Weight(_) | Guarantee::Part(0.0))
    };
    let Some(other) = siblings.iter().find(|queue| !has_weight(queue)) else { return true };
    let message = format!(
        "creates no queue, in Hadoop either, since {} has no weight; give every child a capacity \
         such as 1w",
        other.path
    );
    reader.warn(&keys.of(&format!("{FLEXIBLE}.enabled")), message);
    false
}

impl<'b> Walk<'_, 'b> {
    pub(super) fn creation(
        &mut self,
        kind: CreationKind,
        parent: &QueueSettings,
        keys: &Keys<'b>,
        declared: &[String],
    ) -> Creation {
        if kind == CreationKind::Legacy {
            return self.legacy(parent, keys);
        }
        let depths = [&keys.home, &key("", "")].map(|prefix| {
            self.reader
                .int_in(&format!("{prefix}{FLEXIBLE}.maximum-queue-depth"), 1..=MAX_DEPTH / 4)
        });
        let depth = depths.into_iter().flatten().next().unwrap_or(DEFAULT_DEPTH);
        self.flexible(parent, keys, declared, (depth, depth))
    }

    fn legacy(&mut self, parent: &QueueSettings, keys: &Keys<'b>) -> Creation {
        let home = keys.of("leaf-queue-template.");
        let template = Keys::among(self.reader, home.clone(), [home]);
        let defaults = self.defaults(&format!("{}.*", parent.path));
        let mut leaf = self.template(defaults, &template, parent, Role::CreatedLeaf);
        leaf.created = Some(CreationKind::Legacy);
        if let Guarantee::Weight(_) = leaf.share("").guarantee {
            let message = format!("cannot be a weight; use a percentage, or {FLEXIBLE}");
            self.reader.error(&template.of("capacity"), message);
        }
        let most = count(self.reader, &keys.of(&format!("{LEGACY}.max-queues")));
        Creation {
            kind: CreationKind::Legacy,
            most_children: most.unwrap_or(DEFAULT_MOST_CHILDREN),
            for_any: Template { leaf, parent: None },
            for_named: BTreeMap::new(),
        }
    }

    /// Queues may be made `left` levels below `parent`, and `depth` below the declared one.
    fn flexible(
        &mut self,
        parent: &QueueSettings,
        keys: &Keys<'b>,
        declared: &[String],
        (depth, left): (usize, usize),
    ) -> Creation {
        let own = Keys::own(self.reader, &parent.path);
        let rests = if parent.path.contains('*') { BTreeSet::new() } else { own.after("") };
        let mut names =
            BTreeSet::from_iter(rests.iter().filter_map(|it| Some(it.split_once('.')?.0)));
        for name in GROUPS_OF_SETTINGS.into_iter().chain(declared.iter().map(String::as_str)) {
            names.remove(name);
        }
        let mut template = |name: &str| {
            let mut child = |role| self.flexible_child(name, role, (parent, keys), (depth, left));
            Template {
                leaf: child(Role::CreatedLeaf),
                parent: (left > 1).then(|| child(Role::CreatedParent)),
            }
        };
        let for_any = template("*");
        let for_named = names.into_iter().map(|name| (name.into(), template(name))).collect();
        let most = count(self.reader, &keys.of(&format!("{FLEXIBLE}.max-queues")));
        let most_children = most.unwrap_or(DEFAULT_MOST_CHILDREN);
        Creation { kind: CreationKind::Flexible, most_children, for_any, for_named }
    }

    fn flexible_child(
        &mut self,
        name: &str,
        role: Role,
        (parent, parents_keys): (&QueueSettings, &Keys<'b>),
        (depth, left): (usize, usize),
    ) -> QueueSettings {
        let path = format!("{}.{name}", parent.path);
        let owners = Vec::from_iter(
            parents_keys.prefixes().iter().cloned().chain(wildcards(&parent.path, depth)),
        );
        let typed = if role == Role::CreatedLeaf { "leaf-template" } else { "parent-template" };
        let templates = [typed, "template"]
            .into_iter()
            .flat_map(|kind| owners.iter().map(move |owner| format!("{owner}{FLEXIBLE}.{kind}.")));
        let own = (!path.contains('*')).then(|| key(&path, ""));
        let home = own.clone().unwrap_or(key(&parent.path, &format!("{FLEXIBLE}.template.")));
        let keys = Keys::among(self.reader, home, own.into_iter().chain(templates));

        let mut defaults = self.defaults(&path);
        if role == Role::CreatedLeaf {
            (defaults.user_limit_factor, defaults.am_share) = (None, 1.0);
        }
        let mut child = self.template(defaults, &keys, parent, role);
        self.give_weights(&mut child, &keys);
        child.created = Some(CreationKind::Flexible);
        let is_removable =
            self.reader.bool(&keys.of(&format!("{FLEXIBLE}.queue-auto-removal.enable")), true);
        child.expiry = expiry(self.reader).filter(|_| is_removable);
        if role == Role::CreatedParent {
            child.creation = Some(self.flexible(&child, &keys, &[], (depth, left - 1)).into());
        }
        child
    }

    fn template(
        &mut self,
        defaults: QueueSettings,
        keys: &Keys<'b>,
        parent: &QueueSettings,
        role: Role,
    ) -> QueueSettings {
        let mut queue = queue::read(self.reader, keys, defaults, (Some(parent), role), self.extras);
        keys.accept_overridden(self.reader);
        let names = NAMED_IN_MESSAGES.into_iter().chain([""]).map(|name| (name, keys.of(name)));
        queue.setting_names = Arc::new(names.collect());
        queue
    }

    /// It has a weight of 1 in each partition where its keys give it none.
    fn give_weights(&mut self, child: &mut QueueSettings, keys: &Keys<'b>) {
        let named = child.labels.iter().flatten().cloned();
        for label in Vec::from_iter(named.chain(child.shares.keys().cloned())) {
            let share = child.shares.entry(label.clone()).or_default();
            if !matches!(share.guarantee, Guarantee::Weight(_)) {
                share.guarantee = Guarantee::Weight(1.0);
                let key = keys.of(&super::capacities::for_label(&label, "capacity"));
                if self.reader.string(&key).is_some() && !self.reader.has_error_at(&key) {
                    self.reader.warn(&key, "is read as 1w, since a created queue must have a weight; use one such as 2w");
                }
            }
        }
    }
}

/// The prefixes of `root.a.*` and `root.*.*`, for `root.a.b`.
fn wildcards(path: &str, depth: usize) -> impl Iterator<Item = String> {
    let cuts = path.rmatch_indices('.').map(|(dot, _)| &path[..dot]);
    cuts.zip(1..=depth).map(|(start, levels)| key(&(start.to_owned() + &".*".repeat(levels)), ""))
}

fn expiry(reader: &mut Reader<'_>) -> Option<Duration> {
    let time = reader.seconds(&key("", &format!("{FLEXIBLE}.queue-expiration-time")));
    monitors::is_on(reader, monitors::DELETION).then_some(time.unwrap_or(DEFAULT_EXPIRY))
}
