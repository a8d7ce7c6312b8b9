//! A configuration as others may see it, with its secrets hidden.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::defaults::{hadoop_default, hadoop_defaults};
use crate::{Configuration, Origin};

const SENSITIVE_KEYS: &str = "hadoop.security.sensitive-config-keys";
/// Hadoop's own list misses some, such as ZooKeeper's logins.
const MORE_KEYS: [&str; 2] = [
    r"(?i)(passw(or)?d|pwd|secret(.?key)?|[._-]pass|\.key|\.token)$|\.sas\.",
    r"(zk|zookeeper)[.-](auth|acl)$|root-node\.acl$",
];
/// Java options and database addresses have passwords inside them.
const SENSITIVE_VALUES: &str =
    r"(?i)(passw(or)?d|secret|token|[._]key)\w*\s*=|\bsig=|\bdigest:|://[^/\s]*:[^/\s]*@";
/// Where Hadoop's default would misstate what raddle does.
const OWN_DEFAULTS: [(&str, &str); 4] = [
    ("hadoop.security.groups.cache.background.reload.threads", "8"),
    ("hadoop.security.groups.shell.command.timeout", "10s"),
    ("yarn.client.nodemanager-connect.max-wait-ms", "30000"),
    ("yarn.webapp.enable-rest-app-submissions", "false"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    /// With its variables expanded. `None` if it is a secret.
    pub value: Option<String>,
    pub is_final: bool,
    pub origin: Origin,
}

struct Redactor {
    keys: Vec<Regex>,
    values: Regex,
    /// The keys from which a secret takes its value.
    sources: BTreeSet<String>,
}

impl Redactor {
    /// Hadoop's default patterns hold even where the operator has replaced them.
    fn new(configuration: &Configuration) -> Self {
        let lists = [hadoop_default(SENSITIVE_KEYS), configuration.unexpanded(SENSITIVE_KEYS)];
        let patterns = lists.into_iter().flatten().flat_map(|list| list.split([',', '\n']));
        let patterns = patterns.map(str::trim).filter(|pattern| !pattern.is_empty());
        // A pattern that cannot be read could mean any key.
        let compile = |pattern| Regex::new(pattern).or_else(|_| Regex::new("")).ok();
        let mut redactor = Self {
            sources: BTreeSet::new(),
            keys: patterns.chain(MORE_KEYS).filter_map(compile).collect(),
            values: Regex::new(SENSITIVE_VALUES).expect("the pattern is valid"),
        };
        let written = |key: &str| configuration.unexpanded(key).unwrap_or_default();
        let hidden = configuration.keys("").filter(|key| redactor.hides(key, written(key)));
        let mut values = Vec::from_iter(hidden.map(written));
        while let Some(value) = values.pop() {
            for (name, _) in value.split("${").skip(1).filter_map(|rest| rest.split_once('}')) {
                if redactor.sources.insert(name.into()) {
                    values.push(written(name));
                }
            }
        }
        redactor
    }

    fn hides(&self, key: &str, value: &str) -> bool {
        self.sources.contains(key)
            || self.keys.iter().any(|pattern| pattern.is_match(key))
            || self.values.is_match(value)
    }
}

impl Configuration {
    /// In order of key. A variable that names a secret, or the environment, is left as it is written.
    pub fn listing(&self, with_defaults: bool) -> Vec<Property> {
        let redactor = Redactor::new(self);
        let defaults = hadoop_defaults().filter(|_| with_defaults);
        let keys = BTreeSet::from_iter(self.keys("").chain(defaults));
        let written =
            |key: &str| self.unexpanded(key).or_else(|| crate::configuration::implied(key));
        let lookup = |key: &str| {
            let is_public = |value: &&str| !redactor.hides(key, value) && !value.contains("${env.");
            written(key).filter(is_public).map(String::from)
        };
        let property = |key: &str| {
            let own = OWN_DEFAULTS.into_iter().find(|own| own.0 == key).map(|own| own.1);
            let value = self.unexpanded(key).or(own).or(written(key)).unwrap_or_default();
            let expanded = match value.contains("${env.") {
                true => None,
                false => crate::variables::expand(value, lookup).ok(),
            };
            let value = expanded.unwrap_or(value.into());
            Property {
                key: key.into(),
                value: (!redactor.hides(key, &value)).then_some(value),
                is_final: self.is_final(key),
                origin: self.origin(key),
            }
        };
        keys.into_iter().map(property).collect()
    }
}
