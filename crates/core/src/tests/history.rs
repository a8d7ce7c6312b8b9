//! What is remembered of where containers ran.

use super::prelude::*;

#[test]
fn failures_and_ams_outlast_any_number_of_successes() {
    let mut world = World::new(2);
    let app = world.submit("ada");
    world.crash_am(app, 13, "");
    world.register(app);
    let mut run = |status| {
        let task = world.ask(app, [request(ANYWHERE, 1)]).remove(0);
        world.start(task.id, &task.node.host);
        world.exit(task.id, &task.node.host, status, "");
        world.ask(app, [request(ANYWHERE, 0)]);
        task
    };
    let failed = run(7);
    let last = (0..100).map(|_| run(0)).reduce(|_, last| last).unwrap();

    let history = world.view().container_history(app, 0).unwrap();
    assert_eq!((history.listed.len(), history.unlisted, history.forgotten), (2 + 1 + 64, 0, 36));
    let told = |index: usize| {
        let row = &history.listed[index];
        (row.is_am, row.status.map(|status| status.0), row.ended.is_some())
    };
    assert_eq!(
        [0, 1, 2].map(told),
        [(true, Some(13), true), (true, None, false), (false, Some(7), true)]
    );
    assert_eq!((history.listed[2].id, &history.listed[2].logs.node), (failed.id, &failed.node));
    assert_eq!(history.listed.last().unwrap().id, last.id);
}
