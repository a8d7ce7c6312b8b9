//! Which write each kind of reply waits for.

use super::prelude::*;

/// One application that is stored, and one whose submission is on its way to a store that hangs.
fn stored_and_unstored() -> (World, AppId, AppId) {
    let mut world = World::durable(roomy(), 2);
    let stored = world.unmanaged();
    world.disk_hangs = true;
    let unstored = world.submit("bo");
    (world, stored, unstored)
}

fn report(world: &mut World, app: AppId) -> Option<Batch> {
    let now = world.now;
    world.core.serve(|core| core.view(now).app(app, Detail::Full).unwrap()).after
}

fn release(world: &World, after: Option<Batch>) -> Option<Result<(), String>> {
    world.core.store_progress().release(after)
}

#[test]
fn a_read_waits_only_for_the_application_that_it_shows() {
    let (mut world, stored, unstored) = stored_and_unstored();
    assert_eq!(report(&mut world, stored), None);
    let after = report(&mut world, unstored);
    assert_eq!(release(&world, after), None);

    world.disk_hangs = false;
    world.settle();
    assert_eq!((release(&world, after), report(&mut world, unstored)), (Some(Ok(())), None));
}

#[test]
fn a_change_during_a_write_waits_for_the_next_write() {
    let (mut world, stored, _) = stored_and_unstored();
    let now = world.now;
    world.core.take_writes(now).unwrap();
    let after = world.core.serve(|core| core.on_kill(stored, "enough".into(), now).unwrap()).after;
    world.core.on_stored();
    assert_eq!(release(&world, after), None);
    world.core.take_writes(now).unwrap();
    world.core.on_stored();
    assert_eq!(release(&world, after), Some(Ok(())));
}

#[test]
fn nodes_and_other_ams_wait_for_nothing() {
    let (mut world, stored, _) = stored_and_unstored();
    let (now, attempt) = (world.now, world.attempt(stored));
    let beat = world.heartbeat("n1");
    assert_eq!(world.core.serve(|core| core.on_heartbeat(beat, now)).after, None);
    let call = AllocateRequest { requests: vec![request(ANYWHERE, 1)], ..Default::default() };
    let reply = world.core.serve(|core| core.on_allocate(attempt, call, now).unwrap());
    assert_eq!((reply.value.granted.len(), reply.after), (1, None));
}

#[test]
fn a_failing_store_holds_no_reply_back_and_says_why() {
    let (mut world, _, unstored) = stored_and_unstored();
    let after = report(&mut world, unstored);
    (world.disk_hangs, world.disk_is_full) = (false, true);
    world.settle();
    assert_eq!(release(&world, after), Some(Err("the disk is full".into())));
}
