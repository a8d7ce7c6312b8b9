use super::*;

#[test]
fn only_exits_that_could_be_the_hosts_doing_are_evidence() {
    let of = |status, seconds| Outcome::of(ExitStatus(status), Duration::from_secs(seconds));
    assert_eq!([of(0, 0), of(-105, 60), of(-107, 600)], [Success, Stopped, Stopped]);
    assert_eq!([of(1, 600), of(137, 1), of(-101, 0)], [FAILURE; 3]);
    assert_eq!(of(-1000, 0), Outcome::Failure(Fault::Refuses));
    assert_eq!([of(-105, 59), of(-102, 600), of(-100, 600), of(-104, 600)], [NoEvidence; 4]);
}

#[test]
fn two_users_whose_jobs_run_elsewhere_bar_a_host() {
    for mut cluster in [Cluster::of(10), Cluster::working(10)] {
        for (user, host) in [(0, 8), (0, 9), (1, 8), (1, 9)] {
            cluster.job(user, &[host], Some(0));
        }
        assert_eq!([cluster.standing(8), cluster.standing(9)], [NoMasters; 2]);
        assert_eq!(cluster.health.troubled().ones().collect::<Vec<_>>(), [8, 9]);
    }
}

#[test]
fn hosts_that_swallow_both_attempts_are_barred_before_any_job_succeeds() {
    let mut cluster = Cluster::of(10);
    (0..4).for_each(|user| cluster.job(user, &[8, 9], None));
    assert_eq!([cluster.standing(8), cluster.standing(9)], [NoMasters; 2]);
}

#[test]
fn a_buggy_job_submitted_50_times_is_told_so_and_demotes_no_host() {
    let mut cluster = Cluster::working(3);
    for round in 0..50 {
        let app = cluster.submit(0);
        cluster.exit(app, round % 3, FAILURE);
        assert_eq!(cluster.health.fault_follows_app(app.0), None);
        cluster.exit(app, (round + 1) % 3, FAILURE);
        let expected = FaultFollowsApp { hosts: 2, working_hosts: 2, failures: 2, successes: 0 };
        assert_eq!(cluster.health.fault_follows_app(app.0), Some(expected));
        cluster.health.forget_app(app.0);
    }
    assert_eq!(cluster.changes_for_everyone(), []);
}

#[test]
fn a_job_that_turns_bad_after_many_successes_demotes_no_host() {
    let mut cluster = Cluster::working(4);
    let app = cluster.submit(0);
    (0..1000).for_each(|exit| cluster.exit(app, exit % 4, Success));
    (0..100).for_each(|exit| cluster.exit(app, exit % 4, FAILURE));
    assert_eq!(cluster.changes_for_everyone(), []);
}

#[test]
fn a_job_found_flaky_withdraws_its_testimony() {
    let mut cluster = Cluster::working(10);
    let app = cluster.submit(0);
    cluster.exit(app, 9, FAILURE);
    cluster.exit(app, 0, Success);
    assert!(cluster.explain(9).score > 6.0);
    (1..4).for_each(|host| cluster.exit(app, host, FAILURE));
    assert!(cluster.explain(9).score < 2.0);
}

#[test]
fn one_account_steers_its_own_work_and_gets_the_host_back() {
    let mut cluster = Cluster::working(2);
    (0..3).for_each(|_| cluster.job(0, &[1], Some(0)));
    assert_eq!([cluster.standing(1), cluster.standing_for(1, 0)], [Suspect, Quarantined]);
    assert_eq!(cluster.explain(1).adjustment, Some(Adjustment::OneUser));
    cluster.wait(5 * MINUTE);
    assert_eq!(cluster.standing_for(1, 0), Probation);
    (0..3).for_each(|_| cluster.job(0, &[], Some(1)));
    assert_eq!(cluster.standing_for(1, 0), Healthy);
}

#[test]
fn other_users_successes_do_not_wash_away_a_fault_that_hits_one_user() {
    let mut cluster = Cluster::working(5);
    (0..3).for_each(|_| cluster.job(0, &[1], Some(0)));
    (0..10).for_each(|_| cluster.job(1, &[], Some(1)));
    assert_eq!(cluster.standing(1), Healthy);
    assert!(cluster.standing_for(1, 0).bars_ams());
}

#[test]
fn each_relapse_doubles_the_wait_and_three_successes_end_it() {
    let mut cluster = Cluster::working(4);
    cluster.accuse(3);
    for minutes in [5, 10, 20, 40, 80, 160, 240, 240] {
        cluster.wait(minutes * MINUTE - 1);
        assert!(cluster.standing(3) >= NoMasters, "{minutes}");
        cluster.wait(1);
        assert_eq!(cluster.standing(3), Probation, "{minutes}");
        cluster.job(5, &[3], Some(0));
    }
    cluster.wait(4 * HOUR);
    (0..2).for_each(|_| cluster.job(5, &[], Some(3)));
    assert_eq!(cluster.explain(3).next, Next::HealthyAfterSuccesses(1));
    cluster.job(5, &[], Some(3));
    assert_eq!(cluster.standing(3), Healthy);
    assert!(cluster.health.troubled().is_clear());
}

#[test]
fn the_only_host_is_never_barred() {
    let mut cluster = Cluster::of(1);
    (0..20).for_each(|job| cluster.job(job % 5, &[0, 0], None));
    assert_eq!([cluster.standing(0), cluster.standing_for(0, 1)], [Suspect; 2]);
    assert_eq!(cluster.explain(0).adjustment, Some(Adjustment::Capped));
}

#[test]
fn a_capped_place_passes_on_when_its_holder_leaves() {
    let mut cluster = Cluster::working(4);
    cluster.accuse(3);
    cluster.accuse(2);
    assert_eq!([cluster.standing(2), cluster.standing(3)], [Suspect, Quarantined]);
    cluster.health.set_host(HostKey(3), None);
    assert_eq!(cluster.standing(2), Quarantined);
}

#[test]
fn admins_overrule_the_evidence() {
    let mut cluster = Cluster::working(10);
    cluster.accuse(9);
    cluster.health.set_override(HostKey(9), Some(Override::Trust));
    assert_eq!(cluster.standing_for(9, 0), Healthy);
    cluster.health.set_override(HostKey(9), None);
    assert_eq!(cluster.standing(9), Quarantined);
    cluster.health.set_override(HostKey(1), Some(Override::Quarantine));
    let badness = |host| cluster.health.badness(HostKey(host), work(0));
    assert!(badness(0) < badness(9) && badness(9) < badness(1));
    cluster.changes_for_everyone();
    cluster.health.clear(HostKey(9));
    let change = cluster.changes_for_everyone().remove(0);
    assert_eq!((change.from, change.to, change.reason), (Quarantined, Healthy, Reason::Admin));
    assert_eq!(cluster.explain(9).witnesses, []);
}

#[test]
fn ended_applications_still_explain_a_standing() {
    let mut cluster = Cluster::working(10);
    cluster.accuse(9);
    let why = cluster.explain(9);
    assert_eq!(why.common_error, Some(("disk full".into(), 3)));
    assert_eq!(why.next, Next::ProbationAt(cluster.now + Duration::from_secs(5 * MINUTE)));
    let witness = &why.witnesses[0];
    let counts = (witness.failures_here, witness.failures_elsewhere, witness.successes_elsewhere);
    assert_eq!(counts, (1, 0, 1));
}

#[test]
fn a_user_who_keeps_failing_on_a_host_cannot_bar_it_with_stray_failures() {
    let mut cluster = Cluster::working(10);
    for round in 0..30 {
        (0..3).for_each(|_| cluster.job(0, &[9], Some(0)));
        if round % 5 == 4 {
            cluster.job(round, &[9], Some(0));
        }
        assert!(cluster.standing(9) <= Suspect, "round {round}");
        (0..3).for_each(|_| cluster.job(1, &[], Some(9)));
        cluster.wait(10 * MINUTE);
    }
}
