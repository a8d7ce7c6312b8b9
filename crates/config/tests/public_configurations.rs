//! Real public configurations, read from `../shared/configs`, beside the repository. Without that
//! folder the test is reported as ignored.

use std::path::Path;

use libtest_mimic::{Arguments, Trial};
use raddle_config::{Configuration, Reader, RmSettings};

/// Cargo runs tests in the crate's folder.
const SETS: &str = "../../../shared/configs";

const CAPACITY: [&str; 7] = [
    "ambari-bigtop-preemption",
    "emr-mappings",
    "fs2cs-json-weights",
    "hadoop-default",
    "hadoop-ui-auto-create",
    "submarine-absolute-ha",
    "test-cluster-kerberos",
];
/// These hold only the allocation file.
const FAIR: [&str; 3] = ["fair-ansible-pools", "fair-hadoop-conversion", "fair-pnda"];
const CHOOSE_FAIR: (&str, &str) = (
    "yarn.resourcemanager.scheduler.class",
    "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
);

fn main() {
    let test = Trial::test("real_configurations_load", || {
        CAPACITY.into_iter().for_each(|name| check(name, None));
        FAIR.into_iter().for_each(|name| check(name, Some(CHOOSE_FAIR)));
        Ok(())
    });
    let test = test.with_ignored_flag(!Path::new(SETS).is_dir());
    libtest_mimic::run(&Arguments::from_args(), vec![test]).exit();
}

fn check(name: &str, scheduler: Option<(&str, &str)>) {
    let configuration =
        Configuration::load(&Path::new(SETS).join(name)).unwrap().with_overrides(scheduler);
    assert!(configuration.keys("").all(|key| configuration.get(key).is_ok()), "{name}");
    let mut reader = Reader::new(&configuration);
    let tree = RmSettings::read(&mut reader).core.queues;
    assert!(tree.queues.len() > 1 && tree.fair.is_some() == scheduler.is_some(), "{name}");
    let errors: Vec<_> = reader.finish().into_iter().filter(|it| it.is_error()).collect();
    assert_eq!(errors, [], "{name}");
}
