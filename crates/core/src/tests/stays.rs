//! What is remembered of where containers ran.

use super::prelude::*;

#[test]
fn failures_and_masters_outlast_any_number_of_successes() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.crash_master(app, 13, "");
    world.register(app);
    let mut run = |status| {
        let task = world.ask(app, [row(ANYWHERE, 1)]).remove(0);
        world.start(task.id, &task.node.host);
        world.exit(task.id, &task.node.host, status, "");
        world.ask(app, [row(ANYWHERE, 0)]);
        task
    };
    let failed = run(7);
    let last = (0..100).map(|_| run(0)).reduce(|_, last| last).unwrap();

    let stays = world.core.stays(world.app(app), 0);
    assert_eq!((stays.listed.len(), stays.unlisted, stays.forgotten), (2 + 1 + 64, 0, 36));
    let told = |index: usize| {
        let stay = &stays.listed[index];
        (stay.is_master, stay.status.map(|status| status.0), stay.ended.is_some())
    };
    assert_eq!(
        [0, 1, 2].map(told),
        [(true, Some(13), true), (true, None, false), (false, Some(7), true)]
    );
    assert_eq!((stays.listed[2].id, &stays.listed[2].site.node), (failed.id, &failed.node));
    assert_eq!(stays.listed.last().unwrap().id, last.id);
}
