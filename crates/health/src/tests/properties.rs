use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const USERS: u32 = 5;

fn for_seeds(seeds: u64, test: impl Fn(u64, &mut StdRng)) {
    (0..seeds).for_each(|seed| test(seed, &mut StdRng::seed_from_u64(seed)));
}

fn churn(cluster: &mut Cluster, hosts: u32, rng: &mut StdRng) {
    let (host, user) = (rng.random_range(0..hosts), rng.random_range(0..USERS));
    let partition = rng.random_bool(0.8).then(|| PartitionKey(rng.random_bool(0.2).into()));
    match rng.random_range(0..100) {
        0..3 => cluster.health.set_host(HostKey(host), partition),
        3 => cluster.health.set_override(HostKey(host), Some(Override::Trust)),
        4 => cluster.health.set_override(HostKey(host), Some(Override::Quarantine)),
        5..8 => cluster.health.set_override(HostKey(host), None),
        8 => cluster.health.clear(HostKey(host)),
        9..12 => cluster.wait(rng.random_range(0..4 * MINUTE)),
        12..25 => cluster.job(user, &[], Some(host)),
        25..30 => cluster.job(user, &[host, rng.random_range(0..hosts)], None),
        _ => cluster.job(user, &[host], Some(0)),
    }
}

#[test]
fn caps_hold_for_every_user_and_every_change_is_announced() {
    for_seeds(24, |seed, rng| {
        let hosts = [1, 2, 3, 4, 20, 70][seed as usize % 6];
        let mut cluster = Cluster::working(hosts);
        let mut announced = vec![Healthy; hosts as usize];
        for _ in 0..800 {
            churn(&mut cluster, hosts, rng);
            for change in cluster.changes_for_everyone() {
                assert_eq!(announced[change.host.index()], change.from, "seed {seed}");
                announced[change.host.index()] = change.to;
            }
            assert!((0..hosts).all(|host| cluster.standing(host) == announced[host as usize]));
            for (partition, user) in (0..2).flat_map(|at| (0..USERS).map(move |user| (at, user))) {
                assert_caps(&cluster, PartitionKey(partition), user, seed);
            }
        }
    });
}

fn assert_caps(cluster: &Cluster, partition: PartitionKey, user: u32, seed: u64) {
    let (mut size, mut barred, mut quarantined) = (0_usize, 0, 0);
    for (host, state) in cluster.health.hosts.iter().enumerate() {
        let standing = cluster.standing_for(host as u32, user);
        assert!(standing == Healthy || cluster.health.troubled().contains(host), "seed {seed}");
        if state.capped_in() == Some(partition) {
            size += 1;
            barred += usize::from(standing.bars_ams());
            quarantined += usize::from(standing == Quarantined);
        }
    }
    let cap = |part: usize| (size / part).max(1).min(size.saturating_sub(1));
    assert!(barred <= cap(5), "seed {seed}: {barred} of {size} barred");
    assert!(quarantined <= cap(10), "seed {seed}: {quarantined} of {size} quarantined");
}

#[test]
fn one_users_jobs_failing_everywhere_move_no_standing() {
    for_seeds(30, |seed, rng| {
        let hosts = rng.random_range(1..40);
        let mut cluster = if seed % 2 == 0 { Cluster::of(hosts) } else { Cluster::working(hosts) };
        let buggy: Vec<_> = (0..rng.random_range(1..20)).map(|_| cluster.submit(0)).collect();
        for _ in 0..500 {
            let host = rng.random_range(0..hosts);
            match rng.random_bool(0.8) {
                true => cluster.exit(buggy[rng.random_range(0..buggy.len())], host, FAILURE),
                false => cluster.job(rng.random_range(0..USERS), &[], Some(host)),
            }
        }
        assert_eq!(cluster.changes_for_everyone(), [], "seed {seed}");
    });
}

#[test]
fn one_user_cannot_bar_a_host_for_others() {
    for_seeds(20, |seed, rng| {
        let mut cluster = Cluster::working(10);
        for _ in 0..300 {
            let host = rng.random_range(7..10);
            cluster.job(0, &[host; 3][rng.random_range(0..3)..], Some(rng.random_range(0..7)));
            cluster.wait(rng.random_range(0..MINUTE));
            assert!(cluster.standing_for(host, 1) <= Suspect, "seed {seed}");
        }
    });
}

#[test]
fn the_witnesses_parts_add_up_to_the_score_and_the_trail_ends_at_it() {
    let mut discounts = Vec::new();
    for seed in 0..5 {
        let (rng, mut cluster) = (&mut StdRng::seed_from_u64(seed), Cluster::working(10));
        for step in 0..1000 {
            churn(&mut cluster, 10, rng);
            let Explanation { score, standing, witnesses, .. } = cluster.explain(step % 10);
            let sum: f32 = witnesses.iter().map(|witness| witness.counted).sum();
            assert!((sum - score).abs() < 0.051, "seed {seed}: {sum} of {score}");
            discounts.extend(witnesses.iter().filter_map(|witness| witness.discount));
            let last = cluster.health.trail(HostKey(step % 10)).last().copied().unwrap_or_default();
            assert!(last.standing == standing && (last.score - score).abs() < 0.05, "seed {seed}");
        }
    }
    assert!(discounts.contains(&Discount::Unproven) && discounts.contains(&Discount::UserLimit));
}

#[test]
fn time_alone_returns_every_host_and_frees_every_record() {
    for_seeds(10, |seed, rng| {
        let mut cluster = Cluster::working(10);
        (0..3000).for_each(|_| churn(&mut cluster, 10, rng));
        assert!(cluster.health.records.size().1 <= 10 * evidence::MAX_WITNESSES + 1, "seed {seed}");
        (0..10).for_each(|host| cluster.health.set_override(HostKey(host), None));
        (0..48).for_each(|_| cluster.wait(HOUR));
        assert!(cluster.health.troubled().is_clear(), "seed {seed}");
        assert!(cluster.health.reviews.is_empty(), "seed {seed}");
        (0..10).for_each(|host| cluster.job(0, &[], Some(host)));
        assert_eq!(cluster.health.records.size().0, 0, "seed {seed}");
    });
}

/// 300 jobs of AMs alone, with two attempts, arrive at once at 20 hosts of one slot each. Hosts 0
/// and 1 fail everything in one step, and a sound job takes 20.
#[test]
fn a_burst_of_short_jobs_wastes_few_attempts_on_two_broken_hosts() {
    for_seeds(20, |seed, rng| {
        let users = if seed % 4 == 0 { 1 } else { USERS };
        let mut cluster = Cluster::of(20);
        let mut waiting: VecDeque<(App, bool, Option<u32>)> = (0..300)
            .map(|_| (cluster.submit(rng.random_range(0..users)), rng.random_bool(0.05), None))
            .collect();
        let (mut running, mut wasted) = ([None; 20], 0);
        for step in 0..1000 {
            for host in 0..20 {
                let slot = &mut running[host as usize];
                if let Some((_, (app, buggy, failed_on))) = slot.take_if(|(end, _)| *end <= step) {
                    let fails = buggy || host < 2;
                    cluster.exit(app, host, if fails { FAILURE } else { Success });
                    wasted += usize::from(host < 2);
                    if fails && Option::is_none(&failed_on) {
                        waiting.push_front((app, buggy, Some(host)));
                    }
                }
                let fits = |&(app, _, failed_on): &(App, bool, Option<u32>)| {
                    failed_on != Some(host) && !cluster.standing_for(host, app.1.user.0).bars_ams()
                };
                if slot.is_none() {
                    let job = waiting.iter().position(fits).and_then(|at| waiting.remove(at));
                    *slot = job.map(|job| (step + if host < 2 { 1 } else { 20 }, job));
                }
            }
        }
        assert!(waiting.is_empty() && wasted <= 20, "seed {seed}: {wasted} wasted");
        assert!((2..20).all(|host| !cluster.standing(host).bars_ams()), "seed {seed}");
    });
}
