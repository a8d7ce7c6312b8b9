//! Group mappings written in Java. raddle takes groups from the operating system.

use raddle_core::Settings;
use raddle_types::Acl;
use raddle_types::text::in_words;

use crate::Reader;

const KEY: &str = "hadoop.security.group.mapping";
/// Hadoop's classes that ask the operating system too.
const FROM_THE_SYSTEM: [&str; 3] = [
    "org.apache.hadoop.security.JniBasedUnixGroupsMapping",
    "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
    "org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
];

/// Where groups decide nothing, this leaves the keys unread, to be listed among the harmless ones.
pub(super) fn report(reader: &mut Reader<'_>, settings: &Settings) {
    let class = reader.configuration().get(KEY).ok().flatten().unwrap_or_default();
    let class = class.trim();
    if class.is_empty() || FROM_THE_SYSTEM.contains(&class) {
        return reader.accept(KEY);
    }
    let decided = decided_by_groups(reader, settings);
    if !decided.is_empty() {
        let message = format!(
            "raddle cannot load the Java class {class} and takes groups from the operating system, \
             so {} go by other groups than in Hadoop; make the same groups visible on this host, \
             for example with SSSD, and check them with `id USER`",
            in_words(decided)
        );
        reader.warn_of_all(&reader.unread(KEY), message);
    }
}

fn decided_by_groups(reader: &Reader<'_>, settings: &Settings) -> Vec<String> {
    let configuration = reader.configuration();
    let names_groups = |acl: &Acl| acl.groups.iter().any(|group| group != "*");
    let limits_a_proxy = |(key, groups): (&str, &str)| {
        key.contains(".proxyuser.") && key.ends_with(".groups") && groups.trim() != "*"
    };
    [
        // With ACLs on, an application's own may name groups even if no queue's does.
        (settings.acls_enabled || names_groups(&settings.admins), "ACLs"),
        (settings.queues.placement.depends_on_groups(), "queue mappings"),
        (configuration.entries().any(limits_a_proxy), "the rules for proxy users"),
    ]
    .into_iter()
    .filter(|(is_decided, _)| *is_decided)
    .map(|(_, what)| what.into())
    .collect()
}
