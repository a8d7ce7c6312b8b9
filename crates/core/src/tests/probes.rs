//! Testing hosts with the ResourceManager's own containers.

use raddle_health::Fault;

use super::prelude::*;

/// The nodes have joined, and their probes are under way.
fn joined(nodes: usize) -> World {
    let mut settings = roomy();
    settings.probe.user = Some("yarn".into());
    let mut world = World::with(settings, nodes);
    world.advance(SECOND);
    world
}

/// Ends each probe that is under way, and those that follow from it. Returns their hosts.
fn end_probes(world: &mut World, fails: &[&str]) -> Vec<String> {
    let mut probed = Vec::new();
    while !world.probes.is_empty() {
        let Grant { id, node, .. } = world.probes.remove(0);
        world.exit(
            id,
            &node.host,
            if fails.contains(&&*node.host) { -1000 } else { 0 },
            "no folder",
        );
        assert!(world.node(&node.host).cleaned.contains(&id.app()));
        probed.push(node.host.to_string());
    }
    probed
}

#[test]
fn no_am_goes_to_a_node_that_was_broken_when_it_joined() {
    let mut world = joined(3);
    let apps = ["ada", "bo", "cy"].map(|user| world.submit(user));
    assert!(apps.iter().all(|&app| world.am(app).is_none()));
    end_probes(&mut world, &["n1"]);
    assert!(apps.iter().all(|&app| world.am(app).unwrap().1 != "n1"));
    assert_eq!(
        (world.standing("n1"), world.health("n1").faults),
        (Standing::Quarantined, vec![Fault::Refuses])
    );
    assert_eq!(world.view().app_ids().len(), 3, "probes are not applications");

    world.advance(MINUTE);
    assert_eq!(end_probes(&mut world, &[]), ["n1"]);
    assert_eq!(world.standing("n1"), Standing::Healthy);
}

#[test]
fn a_probe_that_fails_everywhere_is_blamed_once_and_few_run_at_a_time() {
    let mut world = joined(40);
    assert_eq!(world.probes.len(), 16);
    let all = Vec::from_iter(world.nodes.keys().cloned());
    assert_eq!(end_probes(&mut world, &Vec::from_iter(all.iter().map(|host| &host[..]))).len(), 40);
    assert!(all.iter().all(|host| world.standing(host) == Standing::Healthy));
    assert_eq!(world.log.iter().filter(|line| line.contains("raddle.probe.command")).count(), 1);
    let app = world.submit("ada");
    assert!(world.am(app).is_some());
}

#[test]
fn one_failure_has_a_host_probed_and_another_host_confirms_the_result() {
    let mut world = joined(3);
    end_probes(&mut world, &[]);
    world.advance(5 * MINUTE);
    let app = world.submit("ada");
    let (_, broken) = world.am(app).unwrap();
    world.crash_am(app, -1000, "no folder");
    world.register(app);
    assert_eq!(end_probes(&mut world, &[&broken]).len(), 2);
    assert_eq!(world.standing(&broken), Standing::Quarantined);
}

#[test]
fn a_pass_does_not_wash_away_what_it_does_not_test() {
    let mut world = joined(3);
    end_probes(&mut world, &[]);
    let app = world.submit("ada");
    let (_, sick) = world.am(app).unwrap();
    world.crash_am(app, 1, "no python3");
    world.register(app);
    assert_eq!(end_probes(&mut world, &[]), [&sick[..]]);
    assert!(world.health(&sick).score > 6.0);
}

#[test]
fn a_probe_that_hangs_counts_unless_its_node_has_died() {
    let mut world = joined(4);
    let [hung, dead] = [(); 2].map(|()| world.probes.remove(0).node.host.to_string());
    end_probes(&mut world, &[]);
    world.node(&dead).silent = true;
    world.advance(MINUTE + SECOND);
    end_probes(&mut world, &[]);
    assert_eq!((world.health(&hung).faults, world.health(&dead).probe), (vec![Fault::Hangs], None));
}

#[test]
fn without_a_user_there_are_no_probes_and_an_admin_is_told_so() {
    let mut world = World::new(2);
    world.advance(SECOND);
    assert_eq!(world.probes, []);
    assert!(world.core.on_probe_request("n1").unwrap_err().message.contains("raddle.probe.user"));
}
