//! Real public configurations, read from `../shared/configs`, beside the repository. Without that
//! folder the test is reported as ignored.

use std::path::Path;

use libtest_mimic::{Arguments, Trial};
use raddle_config::{Configuration, Reader, RmSettings};

/// Cargo runs tests in the crate's folder.
const SETS: &str = "../../../shared/configs";

/// Each set, and the missing features that keep it from starting.
const REFUSED_FOR: [(&str, &[&str]); 7] = [
    ("ambari-bigtop-preemption", &[]),
    ("emr-mappings", &[]),
    ("fs2cs-json-weights", &["JSON mapping rules", "queues that create themselves"]),
    ("hadoop-default", &[]),
    ("hadoop-ui-auto-create", &["queues that create themselves"]),
    ("submarine-absolute-ha", &[]),
    ("test-cluster-kerberos", &[]),
];

fn main() {
    let test = Trial::test("real_configurations_load", || {
        REFUSED_FOR.into_iter().for_each(|(name, features)| check(name, features));
        Ok(())
    });
    let test = test.with_ignored_flag(!Path::new(SETS).is_dir());
    libtest_mimic::run(&Arguments::from_args(), vec![test]).exit();
}

fn check(name: &str, features: &[&str]) {
    let configuration = Configuration::load(&Path::new(SETS).join(name)).unwrap();
    assert!(configuration.keys("").all(|key| configuration.get(key).is_ok()), "{name}");
    let mut reader = Reader::new(&configuration);
    assert!(reader.list("yarn.scheduler.capacity.root.queues").is_some(), "{name}");
    RmSettings::read(&mut reader);
    let errors: Vec<_> = reader.finish().into_iter().filter(|it| it.is_error()).collect();
    assert_eq!(errors.is_empty(), features.is_empty(), "{name}: {errors:?}");
    for error in errors {
        assert!(features.iter().any(|feature| error.message.contains(feature)), "{error}");
    }
}
