//! The ledger of who used how much.

use std::time::Duration;

use raddle_view::usage::{By, Tally};

use super::prelude::*;

const DAY: Duration = Duration::from_secs(86_400);

fn totals(world: &World, by: By, since: Duration) -> Vec<(String, Tally)> {
    let sheets = world.view().usage(world.now.earlier_by(since)..world.now + SECOND).unwrap();
    sheets
        .into_rows(by)
        .totals()
        .into_iter()
        .map(|(name, tally)| (name.to_string(), tally))
        .collect()
}

fn of_user(world: &World, name: &str) -> Tally {
    totals(world, By::User, DAY).into_iter().find(|(user, _)| user == name).unwrap().1
}

fn pass(world: &mut World, seconds: u32) {
    (0..seconds).for_each(|_| world.advance(SECOND));
}

fn run_for(world: &mut World, user: &str, seconds: u32) {
    let app = world.submit(user);
    world.register(app);
    pass(world, seconds);
    world.finish(app);
}

#[test]
fn usage_is_counted_once_through_restarts_and_after_the_application_is_forgotten() {
    let mut world = World::durable(Settings { max_finished_apps: 0, ..roomy() }, 1);
    let app = world.submit("ada");
    world.register(app);
    let tasks = world.ask(app, [sized(2, 1)]);
    world.start_all(&tasks);
    pass(&mut world, 35);
    assert_eq!(of_user(&world, "ada").memory_mb_seconds, 35.0 * 3072.0);
    world.restart();
    // Bookings go by before the node is back.
    pass(&mut world, 15);
    world.all_come_back();
    world.register(app);
    pass(&mut world, 10);
    world.finish(app);
    world.core.on_stopping(world.now);
    world.restart();

    assert!(world.view().app_state(app).is_err());
    let used = Tally {
        memory_mb_seconds: 60.0 * 3072.0,
        vcore_seconds: 120.0,
        ended: 1,
        ..Tally::default()
    };
    for since in [DAY, 30 * DAY] {
        assert_eq!(totals(&world, By::User, since), [("ada".into(), used)]);
        assert_eq!(totals(&world, By::Queue, since), [("root.default".into(), used)]);
    }
}

#[test]
fn an_application_waits_while_it_has_nothing_but_its_am() {
    let mut world = World::new(1);
    let (filler, _) = world.fill(&["n1"]);
    let app = world.submit("bo");
    pass(&mut world, 20);
    world.finish(filler);
    world.register(app);
    pass(&mut world, 5);
    world.ask(app, [sized(4, 1)]);
    pass(&mut world, 7);
    let tasks = world.ask(app, [sized(2, 2)]);
    world.start_all(&tasks);
    pass(&mut world, 9);
    assert_eq!(of_user(&world, "bo").waited_seconds, 27.0);
}

#[test]
fn a_job_is_lost_to_a_host_that_turns_out_bad_later_but_not_if_it_fails_elsewhere_too() {
    let mut world = World::new(3);
    let victim = world.submit_with("ada", |job| job.max_attempts = Some(1));
    let (_, bad) = world.am(victim).unwrap();
    world.crash_am(victim, 1, "boom");
    pass(&mut world, 60);
    assert_eq!((of_user(&world, "ada").failed, of_user(&world, "ada").lost_to_bad_hosts), (1, 0));

    world.core.on_override(&bad, Some((Override::Quarantine, Order::default()))).unwrap();
    let buggy = world.submit("bo");
    world.play(buggy, |_| true);
    pass(&mut world, 30);
    assert_eq!(of_user(&world, "ada").lost_to_bad_hosts, 1);
    assert_eq!((of_user(&world, "bo").failed, of_user(&world, "bo").lost_to_bad_hosts), (1, 0));
}

#[test]
fn space_is_bounded_in_time_and_in_names_and_retention_0_empties_the_store() {
    let settings = Settings { usage_retention: 10 * DAY, ..roomy() };
    let mut world = World::durable(settings.clone(), 1);
    for _ in 0..30 {
        run_for(&mut world, "ada", 1);
        world.advance(10 * SECOND);
        world.advance(DAY);
    }
    let stored =
        |world: &World, start| world.disk.keys().filter(|key| key.starts_with(start)).count();
    assert_eq!(stored(&world, "usage/day-"), 11);
    assert!((10..=11).contains(&totals(&world, By::User, 99 * DAY)[0].1.ended));
    let long_ago = world.now.earlier_by(25 * DAY)..world.now.earlier_by(20 * DAY);
    assert!(world.view().usage(long_ago).unwrap().into_rows(By::User).totals().is_empty());

    run_for(&mut world, "large", 1);
    for number in 0..1100 {
        let app = world.unmanaged_with(&format!("u{number}"), |_| {});
        world.finish(app);
    }
    world.advance(10 * SECOND);
    let rows = totals(&world, By::User, 60 * SECOND);
    assert_eq!((&rows[0].0[..], rows.len()), ("large", 1001));
    assert_eq!(rows.iter().map(|(_, tally)| tally.ended).sum::<u64>(), 1101);

    world.restart_with(Settings { usage_retention: Duration::ZERO, ..settings });
    world.advance(SECOND);
    assert_eq!(stored(&world, "usage/"), 0);
    assert!(world.view().usage(Time(0)..world.now).is_err());
}

#[test]
fn a_damaged_period_is_counted_and_stops_nothing() {
    let mut world = World::durable(roomy(), 1);
    run_for(&mut world, "ada", 20);
    world
        .disk
        .iter_mut()
        .filter(|(key, _)| key.starts_with("usage/hour"))
        .for_each(|(_, value)| value.truncate(3));
    world.restart();
    let sheets = world.view().usage(world.now.earlier_by(DAY)..world.now).unwrap();
    assert_eq!(sheets.into_rows(By::User).unreadable, 1);
}
