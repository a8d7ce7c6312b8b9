//! How users' groups are found, and for how long they are kept.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Reader;
use crate::reader::split_list;

/// For a cache in front of a name service. The keys set the one for users' groups.
#[derive(Clone, Copy, Debug)]
pub struct CachePolicy {
    /// How long an answer is used before it is looked up again.
    pub keep: Duration,
    /// The same, for an empty answer.
    pub keep_empty: Duration,
    /// Whether callers go on with the old answer while it is looked up again.
    pub background_reload: bool,
    pub threads: usize,
    /// How long a caller waits for a look-up.
    pub timeout: Duration,
    /// A look-up that takes longer is logged.
    pub warn_after: Duration,
}

impl CachePolicy {
    pub(super) fn read(reader: &mut Reader<'_>) -> Self {
        let key = |name| format!("hadoop.security.groups.{name}");
        // As in Hadoop, a negative time turns a cache off.
        let mut amount = |name, default| reader.int(&key(name)).unwrap_or(default).max(0) as u64;
        let keep = Duration::from_secs(amount("cache.secs", 300));
        let keep_empty = Duration::from_secs(amount("negative-cache.secs", 30));
        let warn_after = Duration::from_millis(amount("cache.warn.after.ms", 5000));
        // Hadoop's default is 3, but there they only reload, and here they do every look-up.
        let threads = amount("cache.background.reload.threads", 8).clamp(1, 256) as usize;
        // Hadoop's default of 0 is no limit.
        let timeout = reader.duration(&key("shell.command.timeout"), Duration::from_millis(1));
        Self {
            keep,
            keep_empty,
            background_reload: reader.bool(&key("cache.background.reload"), false),
            threads,
            timeout: timeout.filter(|limit| !limit.is_zero()).unwrap_or(Duration::from_secs(10)),
            warn_after,
        }
    }
}

/// `ada=ops,etl;bo=;`
pub(crate) fn static_groups(reader: &mut Reader<'_>) -> BTreeMap<String, Vec<String>> {
    let parse = |text: &str| {
        let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
        let entry = |entry: &str| {
            entry.split_once('=').map(|(user, groups)| (user.trim().into(), split_list(groups)))
        };
        entries.map(entry).collect()
    };
    let key = "hadoop.user.group.static.mapping.overrides";
    let given = reader.parsed(key, "entries such as ada=ops,etl;bo=", parse);
    // Hadoop's default, which keeps anonymous web requests away from the directory.
    given.unwrap_or_else(|| [("dr.who".into(), Vec::new())].into())
}
