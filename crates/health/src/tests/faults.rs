//! Outages, bugs, slow hosts, hangs, and one broken framework.

use super::*;

fn has_no_points(cluster: &Cluster, hosts: u32) -> bool {
    (0..hosts).all(|host| {
        cluster.health.score_for(HostKey(host), work(0)) == 0.0
            && cluster.explain(host).score == 0.0
    })
}

#[test]
fn an_outage_demotes_no_host_and_is_announced_once() {
    for seconds in [30, 120, 600] {
        let mut cluster = Cluster::working(10);
        let apps = Vec::from_iter((0..5).map(|user| cluster.submit(user)));
        let mut run = |seconds: usize, outcome| {
            for exit in 0..seconds * 7 {
                cluster.exit(apps[exit % 5], (exit / 3 % 10) as u32, outcome);
                cluster.wait(u64::from(exit % 7 == 0));
            }
        };
        run(60, Success);
        run(seconds, FAILURE);
        run(60, Success);
        assert!(cluster.health.poll_change().is_none() && has_no_points(&cluster, 10));
        let news = Vec::from_iter(std::iter::from_fn(|| cluster.health.poll_outage()));
        assert_eq!(Vec::from_iter(news.iter().map(|outage| outage.is_over)), [false, true]);
    }
}

#[test]
fn hosts_that_stay_broken_after_an_outage_are_still_found() {
    let mut cluster = Cluster::working(10);
    (0..10).for_each(|host| cluster.job(host, &[host], None));
    (0..40).for_each(|exit| cluster.job(exit % 10, &[], Some(exit % 9)));
    assert!(cluster.health.outage().unwrap().is_over);
    (20..24).for_each(|user| cluster.job(user, &[9], Some(0)));
    assert!(cluster.standing(9).bars_ams());
}

#[test]
fn one_users_buggy_jobs_raise_no_alert() {
    let mut cluster = Cluster::working(4);
    (0..50).for_each(|job| cluster.job(0, &[job % 4, (job + 1) % 4], None));
    assert_eq!((cluster.health.outage(), cluster.health.poll_change()), (None, None));
}

#[test]
fn a_job_that_runs_one_stage_and_then_fails_leaves_no_points() {
    for failing_hosts in 1..=4 {
        let mut cluster = Cluster::working(4);
        for user in 0..3 {
            let app = cluster.submit(user);
            (0..8).for_each(|exit| cluster.exit(app, exit % 4, Success));
            (0..4).for_each(|exit| cluster.exit(app, exit % failing_hosts, FAILURE));
            cluster.health.forget_app(app.0);
            assert!(has_no_points(&cluster, 4), "{failing_hosts} hosts, user {user}");
        }
    }
}

#[test]
fn one_failure_steers_ams_and_names_nobody() {
    let mut cluster = Cluster::working(4);
    cluster.job(0, &[3], Some(0));
    assert!(cluster.health.rank(HostKey(3), work(1)).is_doubted());
    assert_eq!((cluster.standing(3), cluster.health.poll_change()), (Healthy, None));
    (0..4).for_each(|_| cluster.job(1, &[], Some(3)));
    assert!(!cluster.health.rank(HostKey(3), work(1)).is_doubted());
}

#[test]
fn one_broken_framework_is_barred_and_the_others_go_on() {
    for users in [1, 3] {
        let mut cluster = Cluster::of(20);
        let map_reduce = |user| Work { app_type: "MAPREDUCE", ..work(user) };
        for round in 0..12 {
            let other = App(cluster.submit(0).0, map_reduce(round % users));
            let spark = cluster.submit(round % users);
            (0..20).for_each(|_| cluster.exit(other, 7, Success));
            cluster.exit(spark, 7, FAILURE);
            (0..20).for_each(|_| cluster.exit(other, 7, Success));
            (0..100).for_each(|exit| cluster.exit(spark, exit % 7, Success));
        }
        assert_eq!(cluster.standing_for(7, 0), Quarantined, "{users} users");
        assert_eq!(cluster.health.standing_for(HostKey(7), map_reduce(0)), Healthy);
        assert_eq!(
            (cluster.changes_for_everyone(), cluster.explain(7).faults),
            (vec![], vec![Fault::Fails])
        );
    }
}

/// Jobs of 40 containers that take 20 s, and of two more on host 9.
fn jobs_with_stragglers(
    cluster: &mut Cluster,
    users: std::ops::Range<u32>,
    outcome: Outcome,
    seconds: u64,
) {
    for user in users {
        let app = cluster.submit(user);
        (0..40).for_each(|exit| cluster.exit_after(app, exit % 9, Success, Some(20)));
        (0..2).for_each(|_| cluster.exit_after(app, 9, outcome, Some(seconds)));
        cluster.exit_after(app, 0, Success, Some(20));
    }
}

#[test]
fn a_slow_host_is_named_and_never_barred() {
    let mut cluster = Cluster::working(10);
    jobs_with_stragglers(&mut cluster, 0..1, Success, 100);
    assert_eq!(cluster.standing(9), Healthy, "one job's skew says little");
    jobs_with_stragglers(&mut cluster, 1..10, Success, 100);
    assert_eq!((cluster.standing(9), cluster.explain(9).faults), (Suspect, vec![Fault::Slow]));
    jobs_with_stragglers(&mut cluster, 0..6, Success, 20);
    assert_eq!((cluster.standing(9), cluster.explain(9).faults), (Healthy, vec![]));
}

#[test]
fn a_hang_is_never_a_success_and_in_the_end_bars_its_host() {
    let mut cluster = Cluster::of(10);
    jobs_with_stragglers(&mut cluster, 0..6, Stopped, 600);
    assert_eq!(cluster.health.last_success(HostKey(9)), None);
    assert!(cluster.standing(9).bars_ams());
    assert_eq!(cluster.explain(9).faults, [Fault::Hangs]);
}

#[test]
fn failures_of_no_known_type_keep_their_bar_when_another_type_succeeds() {
    let mut cluster = Cluster::working(10);
    for user in 0..3 {
        let app = App(cluster.submit(user).0, Work { app_type: "", ..work(user) });
        cluster.exit(app, 9, FAILURE);
        cluster.exit(app, 0, Success);
    }
    cluster.job(5, &[], Some(9));
    assert!(cluster.standing(9).bars_ams());
}

#[test]
fn a_broken_host_is_found_however_much_fails_all_the_time() {
    for buggy_users in [1, 5] {
        let mut cluster = Cluster::working(20);
        for job in 0..200 {
            cluster.job(10 + job % buggy_users, &[job % 19, (job + 7) % 19], None);
            let app = cluster.submit(job % 8);
            if job >= 100 {
                cluster.exit(app, 19, FAILURE);
            }
            (0..4).for_each(|task| cluster.exit(app, (job * 4 + task) % 19, Success));
        }
        assert!(cluster.standing(19).bars_ams(), "{buggy_users}");
        assert!((0..19).all(|host| cluster.standing(host) == Standing::Healthy));
    }
}

#[test]
fn a_few_typos_on_a_small_cluster_raise_no_alert() {
    let mut cluster = Cluster::of(3);
    (0..3).for_each(|_| cluster.job(0, &[0, 1, 2], None));
    assert_eq!(cluster.health.outage(), None);
}
