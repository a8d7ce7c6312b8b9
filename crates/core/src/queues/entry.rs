//! Which queue an application goes to, and whether that queue takes it.

use raddle_types::{AppId, text};

use super::access::Identity;
use super::settings::{QueueTree, Who};
use crate::Core;
use crate::keys::{QueueKey, UserKey};
use crate::refusal::{Refusal, RefusalKind};

const DEFAULT: &str = "default";

impl Core {
    /// The queue that the mappings give, or else the one that was asked for.
    pub(crate) fn mapped_queue(&self, asked: &str, owner: &Identity) -> String {
        let QueueTree { mappings, mappings_override, .. } = &self.settings.queues;
        let asked = if asked.is_empty() { DEFAULT } else { asked };
        let applies = |who: &Who| match who {
            Who::Anyone => true,
            Who::User(user) => **user == *owner.user,
            Who::Group(group) => owner.groups.contains(group),
        };
        let mapping = mappings.iter().find(|mapping| applies(&mapping.who));
        let Some(mapping) = mapping.filter(|_| asked == DEFAULT || *mappings_override) else {
            return asked.into();
        };
        // A dot would read as a step down the tree.
        let plain = |name: &str| name.replace('.', "_dot_");
        let primary = owner.groups.first().map_or("", String::as_str);
        let secondary = owner
            .groups
            .iter()
            .skip(1)
            .find(|group| self.queues.named(&plain(group)).next().is_some());
        let target = (mapping.queue.replace("%user", &plain(&owner.user)))
            .replace("%primary_group", &plain(primary))
            .replace("%secondary_group", &plain(secondary.map_or("", String::as_str)));
        // `parent.leaf` may start with a short name too.
        let below_parent = || {
            let (parent, rest) = target.split_once('.')?;
            self.queues
                .find(&format!("{}.{rest}", self.queues[self.queues.find(parent)?].settings.path))
        };
        let found = self
            .queues
            .find(&target)
            .or_else(below_parent)
            .filter(|&key| self.queues[key].is_leaf());
        found.map_or(DEFAULT.into(), |key| self.queues[key].settings.path.clone())
    }

    /// An error completes "submitted to ...".
    pub(crate) fn leaf_named(&self, name: &str) -> Result<QueueKey, String> {
        let paths = |keys: &mut dyn Iterator<Item = QueueKey>| {
            text::some_of(
                keys.map(|key| &self.queues[key].settings.path).collect::<Vec<_>>().iter(),
                10,
            )
        };
        let leaves_under = |top: QueueKey| {
            let is_below = |key: &QueueKey| self.queues[*key].lineage.contains(&top);
            paths(
                &mut self
                    .queues
                    .keys()
                    .filter(|&key| self.queues[key].exists && self.queues[key].is_leaf())
                    .filter(is_below),
            )
        };
        match self.queues.find(name) {
            Some(key) if self.queues[key].is_leaf() => Ok(key),
            Some(key) => Err(format!("non-leaf queue: {name}. Name one of {}.", leaves_under(key))),
            None if self.queues.named(name).next().is_some() => Err(format!(
                "ambiguous queue: {name}. Name one of {}.",
                paths(&mut self.queues.named(name))
            )),
            None => {
                Err(format!("unknown queue: {name}. The queues are {}.", leaves_under(super::ROOT)))
            }
        }
    }

    pub(crate) fn require_submitter(
        &self,
        leaf: QueueKey,
        who: &Identity,
        id: AppId,
    ) -> Result<(), Refusal> {
        let path = &self.queues[leaf].settings.path;
        self.may_submit(leaf, who).then_some(()).ok_or_else(|| {
            RefusalKind::Other.because(format!(
                "User {} does not have permission to submit {id} to queue {path}; see \
                 yarn.scheduler.capacity.{path}.acl_submit_applications",
                who.user
            ))
        })
    }

    /// How many live applications a leaf takes, in all and from one user.
    pub(crate) fn app_limits(&self, leaf: QueueKey) -> (usize, usize) {
        let (queue, all) = (&self.queues[leaf], self.settings.queues.max_apps);
        let settings = &queue.settings;
        let best_part = self
            .cluster
            .partitions
            .iter()
            .map(|(key, _)| queue.book(key).guaranteed_part)
            .fold(0.0, f64::max);
        let part_of = |count: usize, part: f64| (count as f64 * part + 1e-6) as usize;
        let most = settings.max_apps.unwrap_or(if best_part > 0.0 {
            part_of(all, best_part)
        } else {
            all
        });
        let most_each = settings
            .user_limit_factor
            .map_or(most, |factor| part_of(most, settings.user_share * factor));
        (most, most_each)
    }

    /// Why a leaf would not take one more of this user's applications.
    pub(crate) fn objection_of(&self, leaf: QueueKey, user: UserKey) -> Option<String> {
        let (queue, (most, most_each)) = (&self.queues[leaf], self.app_limits(leaf));
        let path = &queue.settings.path;
        let full = |count: usize, whose: &str, keys: &str| {
            let count = text::count(count, "application");
            format!(
                "Queue {path} already has {count}{whose}, the most that yarn.scheduler.capacity.{keys} allows. Submit again later."
            )
        };
        if let Some(stopped) = self.queues.lineage(leaf).find(|queue| queue.settings.stopped) {
            let key = format!("yarn.scheduler.capacity.{}.state", stopped.settings.path);
            Some(format!("Queue {path} is STOPPED ({key}), and takes no new applications."))
        } else if queue.apps.values().map(|apps| apps.len()).sum::<usize>() >= most {
            Some(full(
                most,
                "",
                &format!("{path}.maximum-applications, or its part of maximum-applications,"),
            ))
        } else if queue.apps.get(&user).map_or(0, |apps| apps.len()) >= most_each {
            let whose = format!(" from user {}", self.users[user]);
            Some(full(
                most_each,
                &whose,
                &format!("{path}.minimum-user-limit-percent with user-limit-factor"),
            ))
        } else {
            None
        }
    }
}
