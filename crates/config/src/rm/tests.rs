use super::*;
use crate::{Configuration, Problem};

fn read(pairs: &[(&str, &str)]) -> (RmSettings, Vec<Problem>) {
    let configuration = Configuration::default().with_overrides(pairs.iter().copied());
    let mut reader = Reader::new(&configuration);
    (RmSettings::read(&mut reader), reader.finish())
}

fn only_problem(key: &str, value: &str) -> Problem {
    let (_, mut problems) = read(&[(key, value)]);
    assert_eq!(problems.len(), 1, "{key}: {problems:?}");
    assert_eq!(problems[0].key, key);
    problems.remove(0)
}

#[test]
fn with_nothing_set_it_stays_on_loopback_and_avoids_bad_hosts() {
    let (settings, problems) = read(&[]);
    assert_eq!(problems, []);
    assert_eq!(settings.addresses.client, Address::new("127.0.0.1", 8032));
    assert!(settings.core.avoidance.enabled);
}

#[test]
fn what_would_weaken_security_or_quotas_is_an_error() {
    for (key, value) in [
        ("hadoop.security.authentication", "kerberos"),
        ("yarn.acl.enable", "true"),
        ("yarn.resourcemanager.ha.enabled", "TRUE"),
        ("yarn.resourcemanager.scheduler.class", "org.example.FairScheduler"),
        ("yarn.scheduler.capacity.root.queues", "default,etl"),
        ("yarn.scheduler.capacity.root.default.maximum-capacity", "50"),
        ("yarn.scheduler.capacity.root.default.user-limit-factor", "0.5"),
        ("yarn.resource-types", "yarn.io/gpu"),
    ] {
        assert!(only_problem(key, value).is_error(), "{key}");
    }
}

#[test]
fn other_unsupported_keys_are_warned_of_by_name() {
    for (key, value) in [
        ("yarn.resourcemanager.recovery.enabled", "true"),
        ("yarn.resourcemanager.client.thread-count", "64"),
        ("yarn.scheduler.capacity.schedule-asynchronously.enable", "true"),
        ("raddle.health.half-lyfe", "1h"),
    ] {
        assert!(!only_problem(key, value).is_error(), "{key}");
    }
}

#[test]
fn other_daemons_keys_and_limits_that_limit_nothing_are_not_noise() {
    let (_, problems) = read(&[
        ("yarn.nodemanager.aux-services", "mapreduce_shuffle"),
        ("yarn.resourcemanager.connect.max-wait.ms", "1000"),
        ("yarn.scheduler.capacity.root.queues", "default"),
        ("yarn.scheduler.capacity.root.default.capacity", "100.0"),
        ("yarn.scheduler.capacity.root.default.user-limit-factor", "2.0f"),
    ]);
    assert_eq!(problems, []);
}

#[test]
fn values_that_cannot_work_are_errors() {
    for (key, value) in [
        ("yarn.scheduler.minimum-allocation-mb", "0"),
        ("yarn.scheduler.minimum-allocation-mb", "9000"),
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "50"),
        ("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", "60"),
        ("raddle.health.mode", "sometimes"),
        ("raddle.health.half-life", "0"),
    ] {
        assert!(only_problem(key, value).is_error(), "{key}");
    }
}

#[test]
fn hadoops_blacklisting_keys_are_honoured() {
    let (settings, _) = read(&[
        ("yarn.resourcemanager.am-scheduling.node-blacklisting-enabled", "false"),
        ("yarn.resourcemanager.am-scheduling.node-blacklisting-disable-threshold", "0.2f"),
    ]);
    assert_eq!(settings.core.avoidance, raddle_core::Avoidance { enabled: false, threshold: 0.2 });
}

#[test]
fn an_acl_is_users_then_groups_and_a_space_is_nobody() {
    let acl = Acl::parse("ada,bo ops");
    assert!(acl.names("bo") && !acl.names("ops"));
    assert_eq!(acl.groups, ["ops"]);
    assert_eq!(Acl::parse(" "), Acl::default());
    assert!(Acl::parse(" *").names("anyone"));
}
