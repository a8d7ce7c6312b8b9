use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::file::trim;
use crate::site::{Property, Site};
use crate::variables::{TooDeep, expand};
use crate::{Origin, Problem};

/// In the order that the stock ResourceManager layers them.
const SITE_FILES: [&str; 4] =
    ["core-site.xml", "yarn-site.xml", "resource-types.xml", "capacity-scheduler.xml"];

/// Old names and the keys they now stand for.
const DEPRECATED: [(&str, &str); 18] = [
    ("dfs.df.interval", "fs.df.interval"),
    ("dfs.nfs.exports.allowed.hosts", "nfs.exports.allowed.hosts"),
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
    ("fs.default.name", "fs.defaultFS"),
    ("hadoop.configured.node.mapping", "net.topology.configured.node.mapping"),
    ("hadoop.http.rmwebapp.scheduler.page.class", "yarn.http.rmwebapp.scheduler.page.class"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("topology.script.number.args", "net.topology.script.number.args"),
    ("yarn.client.max-nodemanagers-proxies", "yarn.client.max-cached-nodemanagers-proxies"),
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
    (
        "yarn.resourcemanager.system-metrics-publisher.enabled",
        "yarn.system-metrics-publisher.enabled",
    ),
    ("yarn.resourcemanager.zk-acl", "hadoop.zk.acl"),
    ("yarn.resourcemanager.zk-address", "hadoop.zk.address"),
    ("yarn.resourcemanager.zk-auth", "hadoop.zk.auth"),
    ("yarn.resourcemanager.zk-num-retries", "hadoop.zk.num-retries"),
    ("yarn.resourcemanager.zk-retry-interval-ms", "hadoop.zk.retry-interval-ms"),
    ("yarn.resourcemanager.zk-timeout-ms", "hadoop.zk.timeout-ms"),
];

/// Defaults that site files commonly refer to as variables without setting them.
const IMPLIED: [(&str, &str); 3] = [
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("yarn.nodemanager.hostname", "0.0.0.0"),
    ("yarn.resourcemanager.hostname", crate::address::LOOPBACK),
];

fn paired<'a>(table: &[(&str, &'a str)], key: &str) -> Option<&'a str> {
    table.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
}

pub(crate) fn current_name(key: &str) -> &str {
    paired(&DEPRECATED, key).unwrap_or(key)
}

#[derive(Clone, Debug)]
struct Entry {
    value: String,
    origin: Origin,
}

/// Keys and their values, each with the place where it was set.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    entries: BTreeMap<String, Entry>,
    finals: BTreeSet<String>,
    warnings: Vec<Problem>,
}

impl Configuration {
    /// Reads the site files that a folder has.
    pub fn load(folder: &Path) -> Result<Self, Problem> {
        if let Err(error) = folder.read_dir() {
            let message = format!(
                "cannot be read as a configuration folder: {error}; \
                 name the folder that holds yarn-site.xml"
            );
            return Err(Problem::in_file(folder, None, message));
        }
        let mut configuration = Self::default();
        for path in SITE_FILES.map(|name| folder.join(name)) {
            // A dangling link is a file that was meant to be there.
            if !path.symlink_metadata().is_err_and(|e| e.kind() == std::io::ErrorKind::NotFound) {
                configuration.add_file(&path)?;
            }
        }
        Ok(configuration)
    }

    /// Layers one more file over the earlier ones.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Problem> {
        let site = Site::read(path)?;
        self.warnings.extend(site.warnings);
        site.properties.into_iter().for_each(|property| self.define(property));
        Ok(())
    }

    fn define(&mut self, Property { key, value, is_final, origin }: Property) {
        let key = current_name(&key);
        match value {
            Some(value) if !self.finals.contains(key) => {
                self.entries.insert(key.into(), Entry { value, origin });
            }
            Some(value) if self.entries.get(key).is_none_or(|kept| kept.value != value) => {
                let message = "has no effect, since an earlier definition is final; remove one";
                self.warnings.push(Problem::warning(origin, key, message));
            }
            _ => {}
        }
        if is_final {
            self.finals.insert(key.into());
        }
    }

    /// Applies `-D key=value` arguments. As in Hadoop, they win even over `final`.
    pub fn with_overrides<K: AsRef<str>, V: Into<String>>(
        mut self,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        for (key, value) in pairs {
            let entry = Entry { value: value.into(), origin: Origin::Override };
            self.entries.insert(current_name(trim(key.as_ref())).into(), entry);
        }
        self
    }

    /// Gives values to the keys that have none.
    pub fn with_defaults<K: AsRef<str>, V: Into<String>>(
        mut self,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        for (key, value) in pairs {
            let entry = Entry { value: value.into(), origin: Origin::Default };
            self.entries.entry(current_name(key.as_ref()).into()).or_insert(entry);
        }
        self
    }

    /// The value with its variables expanded, not trimmed.
    pub fn get(&self, key: &str) -> Result<Option<String>, Problem> {
        let Some(value) = self.unexpanded(key) else { return Ok(None) };
        let lookup = |name: &str| self.unexpanded(name).or_else(|| paired(&IMPLIED, name));
        expand(value, lookup).map(Some).map_err(|TooDeep| {
            let message = "its variables form a cycle, or need 20 or more replacements; \
                           write some of them out";
            Problem::error(self.origin(key), key, message)
        })
    }

    fn unexpanded(&self, key: &str) -> Option<&str> {
        self.entries.get(current_name(key)).map(|entry| entry.value.as_str())
    }

    pub fn origin(&self, key: &str) -> Origin {
        self.entries.get(current_name(key)).map_or(Origin::Default, |entry| entry.origin.clone())
    }

    /// Every key with its value as written, in key order.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry.value.as_str()))
    }

    /// The keys that start with `prefix`, in order.
    pub fn keys<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a str> {
        let keys = self.entries.range(prefix.to_owned()..).map(|(key, _)| key.as_str());
        keys.take_while(move |key| key.starts_with(prefix))
    }

    pub(crate) fn warnings(&self) -> &[Problem] {
        &self.warnings
    }
}

/// Splits the argument of `-D`.
pub fn parse_override(argument: &str) -> Result<(String, String), String> {
    match argument.split_once('=') {
        Some((key, value)) if !trim(key).is_empty() => Ok((trim(key).into(), value.into())),
        _ => Err("expected key=value, such as yarn.resourcemanager.hostname=rm1".into()),
    }
}
