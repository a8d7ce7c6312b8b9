//! Finds the key that holds a queue's setting: its own, or else a template's.

use std::collections::BTreeSet;

use crate::{Configuration, Reader};

pub(in crate::rm) const PREFIX: &str = "yarn.scheduler.capacity.";

/// With an empty path, the key for all queues.
pub(in crate::rm) fn key(path: &str, name: &str) -> String {
    if path.is_empty() { format!("{PREFIX}{name}") } else { format!("{PREFIX}{path}.{name}") }
}

pub(super) struct Keys<'a> {
    configuration: &'a Configuration,
    /// The first under which a setting is found counts.
    prefixes: Vec<String>,
    /// Where the operator would add a setting that is under none of them.
    pub(super) home: String,
}

impl<'a> Keys<'a> {
    pub(super) fn own(reader: &Reader<'a>, path: &str) -> Self {
        Self::among(reader, key(path, ""), [key(path, "")])
    }

    pub(super) fn among(
        reader: &Reader<'a>,
        home: String,
        prefixes: impl IntoIterator<Item = String>,
    ) -> Self {
        let configuration = reader.configuration();
        let is_used = |prefix: &String| configuration.keys(prefix).next().is_some();
        Self { configuration, prefixes: prefixes.into_iter().filter(is_used).collect(), home }
    }

    pub(super) fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    pub(super) fn of(&self, name: &str) -> String {
        let is_set = |key: &String| self.configuration.keys(key).next() == Some(key);
        let mut keys = self.prefixes.iter().map(|prefix| format!("{prefix}{name}"));
        keys.find(is_set).unwrap_or_else(|| format!("{}{name}", self.home))
    }

    /// The rest of each setting's name that starts with `start`.
    pub(super) fn after(&self, start: &str) -> BTreeSet<&'a str> {
        let mut rests = BTreeSet::new();
        for prefix in self.prefixes.iter().map(|prefix| format!("{prefix}{start}")) {
            rests.extend(self.configuration.keys(&prefix).map(|key| &key[prefix.len()..]));
        }
        rests
    }

    /// A template's key is no mistake just because a nearer one overrides it.
    pub(super) fn accept_overridden(&self, reader: &mut Reader<'_>) {
        for prefix in &self.prefixes {
            for key in reader.unread(prefix) {
                if self.of(&key[prefix.len()..]) != key {
                    reader.accept(key);
                }
            }
        }
    }
}
