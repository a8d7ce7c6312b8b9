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
    loop {
        if world.probes.is_empty() {
            world.advance(SECOND);
        }
        if world.probes.is_empty() {
            return probed;
        }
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

#[test]
fn after_a_restart_a_quarantined_host_is_probed_again_and_another_confirms_it() {
    for (fails, standing) in [(&["n1"][..], Standing::Quarantined), (&[], Standing::Healthy)] {
        let mut settings = roomy();
        settings.probe.user = Some("yarn".into());
        let mut world = World::durable(settings, 3);
        world.advance(SECOND);
        end_probes(&mut world, &["n1"]);
        world.advance(5 * SECOND);
        world.restart();
        world.all_come_back();
        assert_eq!(end_probes(&mut world, fails)[0], "n1");
        assert_eq!(world.standing("n1"), standing);
    }
}

#[test]
fn no_task_goes_to_a_node_before_its_probe_has_passed() {
    let mut world = joined(1);
    let app = world.unmanaged();
    assert_eq!(world.ask(app, [request(ANYWHERE, 1)]), []);
    assert_eq!(world.notes(app, Obstacle::Untested), [on("n1")]);
    end_probes(&mut world, &[]);
    assert_eq!(world.poll(app).granted.len(), 1);
}

fn quarantine_n1(world: &mut World) {
    for user in ["ada", "bo", "cy", "di"] {
        let app = world.unmanaged_with(user, |_| {});
        for (host, status) in [("n1", 1), ("n2", 0), ("n2", 0), ("n3", 0)] {
            let grants = world.ask(app, on_host(host, false));
            world.start_all(&grants);
            world.exit(grants[0].id, host, status, "");
        }
    }
    end_probes(world, &[]);
    assert_eq!(world.standing("n1"), Standing::Quarantined);
}

#[test]
fn a_restart_of_the_rm_or_the_node_lifts_no_bar_that_jobs_have_earned() {
    let mut settings = roomy();
    settings.probe.user = Some("yarn".into());
    let mut world = World::durable(settings, 3);
    end_probes(&mut world, &[]);
    quarantine_n1(&mut world);
    world.advance(5 * SECOND);
    world.restart();
    world.all_come_back();
    assert_eq!(end_probes(&mut world, &[]), ["n1"]);
    world.core.on_node_unregister(&id("n1"), world.now);
    world.join("n1", "/r", 4).unwrap();
    assert_eq!(end_probes(&mut world, &[]), ["n1"]);
    assert_eq!(world.standing("n1"), Standing::Quarantined);
}

#[test]
fn a_new_machine_under_a_quarantined_name_is_tested_at_once_and_serves_if_it_passes() {
    for mut world in [joined(3), World::new(3)] {
        end_probes(&mut world, &[]);
        quarantine_n1(&mut world);
        for exclude in [[("n1".into(), None)].into(), Default::default()] {
            let rules = HostRules { exclude, ..HostRules::default() };
            world.core.on_host_rules(rules, Decommission::Now, world.now);
        }
        world.join("n1", "/r", 4).unwrap();
        end_probes(&mut world, &[]);
        assert_eq!(world.standing("n1"), Standing::Probation);
        for user in ["ed", "flo", "gus"] {
            let app = world.submit(user);
            world.play(app, |_| false);
        }
        assert_eq!(world.standing("n1"), Standing::Healthy);
    }
}

#[test]
fn hosts_that_fail_before_the_others_have_passed_get_no_work() {
    let mut world = joined(10);
    let slow = world.probes.split_off(3);
    let broken = end_probes(&mut world, &["n1", "n2", "n3"]);
    assert_eq!(broken, ["n1", "n2", "n3"]);
    let app = world.submit("ada");
    assert_eq!(world.am(app), None);
    world.probes = slow;
    end_probes(&mut world, &[]);
    assert!(!broken.contains(&world.am(app).unwrap().1));
    assert!(!world.log.iter().any(|line| line.contains("raddle.probe.command")));
}

#[test]
fn a_probe_that_begins_to_fail_everywhere_bars_nobody() {
    let (mut world, all) = (joined(5), ["n1", "n2", "n3", "n4", "n5"]);
    end_probes(&mut world, &[]);
    world.core.on_probe_request("n1").unwrap();
    end_probes(&mut world, &all);
    assert_eq!(all.map(|host| world.standing(host)), [Standing::Healthy; 5]);
    let app = world.unmanaged();
    assert_eq!(hosts(&world.ask(app, on_host("n1", false))), ["n1"]);
}

#[test]
fn a_node_that_died_during_its_probe_gets_another_when_it_is_back() {
    let mut world = joined(3);
    world.probes.remove(0);
    world.node("n1").silent = true;
    world.advance(2 * MINUTE);
    end_probes(&mut world, &[]);
    world.node("n1").silent = false;
    world.advance(SECOND);
    assert_eq!(end_probes(&mut world, &[]), ["n1"]);
}
