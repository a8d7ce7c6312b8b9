//! What is set for particular users: weights, priorities and running applications.

use std::collections::BTreeMap;

use raddle_types::text::head;
use raddle_types::{Acl, PriorityAcl, QueueSettings};

use super::keys::{Keys, key};
use super::queue::count;
use crate::Reader;
use crate::reader::split_list;

/// Adds to those that the queue has from its parent.
pub(super) fn read_weights(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    queue: &mut QueueSettings,
    is_leaf: bool,
) {
    let key = |user: &str| keys.of(&format!("user-settings.{user}.weight"));
    for user in keys.after("user-settings.").into_iter().filter_map(|it| it.strip_suffix(".weight"))
    {
        match reader.float(&key(user)) {
            Some(weight) if weight < 0.0 => reader.error(&key(user), "is negative; use 0 or more"),
            Some(weight) => _ = queue.user_weights.insert(user.into(), weight),
            None => {}
        }
    }
    // As in Hadoop, a user's least share cannot be more than the queue.
    let most = 1.0 / queue.user_share;
    for (user, weight) in queue.user_weights.iter().filter(|(_, it)| is_leaf && **it > most + 1e-6)
    {
        let message = format!(
            "is {weight} in {}, where the most is {most}; lower it, or lower {}",
            queue.path,
            keys.of("minimum-user-limit-percent")
        );
        reader.error(&key(user), message);
    }
}

pub(super) fn priority_acls(reader: &mut Reader<'_>, key: &str) -> Vec<PriorityAcl> {
    let Some(text) = reader.string(key).filter(|text| text != "*") else { return Vec::new() };
    let mut acls = Vec::new();
    for entry in
        text.split_inclusive(']').map(|entry| entry.trim_start_matches([' ', '\t', '\n', ',']))
    {
        match priority_acl(entry) {
            Some(acl) => acls.push(acl),
            None => {
                let message = format!(
                    "{:?} is not valid; write entries such as [user=ann,bo group=ops max_priority=5 \
                     default_priority=2]",
                    head(entry, 200)
                );
                reader.error(key, message);
            }
        }
    }
    acls.sort_by_key(|acl| acl.most);
    acls
}

fn priority_acl(entry: &str) -> Option<PriorityAcl> {
    let (mut acl, mut most, mut default) = (Acl::default(), None, None);
    for item in entry.strip_prefix('[')?.strip_suffix(']')?.split_whitespace() {
        let (name, value) = item.split_once('=')?;
        match &*name.to_lowercase() {
            "user" | "group" if value == "*" => acl = Acl::everyone(),
            "user" => acl.users.extend(split_list(value)),
            "group" => acl.groups.extend(split_list(value)),
            "max_priority" => most = Some(value.parse().ok()?),
            "default_priority" => default = Some(value.parse().ok()?),
            _ => return None,
        }
    }
    Some(PriorityAcl { acl, most: most?, default })
}

pub(super) fn parallel_apps(reader: &mut Reader<'_>) -> (usize, BTreeMap<String, usize>) {
    let prefix = key("", "user.");
    let keys = reader.configuration().keys(&prefix);
    let own = |key: &str| {
        Some((key[prefix.len()..].strip_suffix(".max-parallel-apps")?.into(), count(reader, key)?))
    };
    let own = keys.filter_map(own).collect();
    (count(reader, &format!("{prefix}max-parallel-apps")).unwrap_or(usize::MAX), own)
}
