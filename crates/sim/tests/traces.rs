//! The detection targets, on real public traces read from `../shared/traces`.

mod trials;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use raddle_sim::History;
use trials::{Fault, Trial, as_one_account, barred, load, never_succeeding};

fn traces(test: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/traces");
    if !folder.is_dir() {
        // Written directly, because the test harness hides what a passing test prints.
        let mut stderr = std::io::stderr();
        writeln!(stderr, "SKIPPED {test}: ../shared/traces is absent").unwrap();
        return None;
    }
    Some(folder)
}

#[test]
fn the_dead_hosts_of_a_real_hadoop_cluster_are_barred() {
    let Some(traces) = traces("hadoop-2009") else { return };
    let history = load(&traces, "hadoop-2009");
    let rumen = File::open(traces.join("hadoop-2009/19-jobs.trace.json.gz")).unwrap();
    assert!(History::read(rumen).unwrap() == history, "Rumen and CSV hold the same exits");
    for history in [as_one_account(&history), history] {
        let (sick, barred) = (never_succeeding(&history), barred(&history));
        let found = sick.iter().filter(|host| barred.contains_key(host)).count();
        assert_eq!(sick.len(), 37);
        assert!(found >= 35 && barred.len() - found <= 3, "{found} of {} are right", barred.len());
    }
}

#[test]
fn buggy_jobs_and_a_framing_user_bar_few_hosts() {
    let Some(traces) = traces("google-2011, false alarms") else { return };
    let history = load(&traces, "google-2011");
    let as_it_is = barred(&history).len();
    assert!(as_it_is <= 15, "{as_it_is} barred");
    let mut trial = Trial::new(&history, 1);
    trial.add_buggy_jobs();
    trial.add_framing_user();
    let with_noise = trial.count_barred();
    assert!(with_noise <= as_it_is + 5, "{with_noise} barred, up from {as_it_is}");
}

#[test]
fn broken_hosts_are_barred_after_a_few_failures() {
    let Some(traces) = traces("google-2011, broken hosts") else { return };
    let history = load(&traces, "google-2011");
    for fault in [Fault::FailsShare(1.0), Fault::NeverSucceeds] {
        let found = Trial::new(&history, 1).break_hosts(fault, 0.0);
        assert!(found.barred * 100 >= found.broken * 98, "{} of {}", found.barred, found.broken);
        assert!(found.median_failures.unwrap() <= 5 && found.others_barred <= 15);
    }
}
