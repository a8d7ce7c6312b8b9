//! The Fair Scheduler's allocation file.

use std::time::Duration;

use raddle_config::{Configuration, Reader, RmSettings};
use raddle_types::{FairMaximum, Ordering, QueueTree, Resource};

/// The tree, and each problem as `severity: line: element: message`. The body starts on line 1.
fn read(body: &str) -> (QueueTree, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fair-scheduler.xml");
    std::fs::write(&file, format!("<allocations>{body}</allocations>")).unwrap();
    let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    let configuration = Configuration::load(folder.path()).unwrap();
    let configuration =
        configuration.with_overrides([("yarn.resourcemanager.scheduler.class", class)]);
    let mut reader = Reader::new(&configuration);
    let settings = RmSettings::read(&mut reader);
    assert_eq!(settings.watch.unwrap().file, file);
    let problems = reader.finish().into_iter().map(|it| format!("{}: {it}", it.severity));
    (
        settings.core.queues,
        problems.map(|it| it.replace(&format!("{}:", file.display()), "")).collect(),
    )
}

#[test]
fn amounts_have_many_forms() {
    let both = FairMaximum::Absolute(Resource::new(4096, 2));
    let memory = FairMaximum::Absolute(Resource { memory_mb: 4096, ..Resource::UNLIMITED });
    let cluster = Resource::new(8192, 8);
    for (text, expected) in [
        ("4096 mb, 2 vcores", both),
        ("\n  2VCORES 4096.9MB\n", both),
        ("vcores=2, memory-mb=4096", both),
        ("50% memory, 25% cpu", both),
        ("memory-mb=50%,vcores=25.0%", both),
        ("memory-mb=4096", memory),
        ("50%", memory),
    ] {
        let (tree, problems) =
            read(&format!("<queue name='a'><maxResources>{text}</maxResources></queue>"));
        let (fair, default) = (tree.queues[1].fair.unwrap(), raddle_types::FairQueue::default());
        let expected = raddle_types::FairQueue { maximum: expected, ..default }.maximum_in(cluster);
        let most = fair.maximum_in(cluster);
        assert_eq!((most.memory_mb, problems), (expected.memory_mb, vec![]), "{text}");
        assert_eq!(most.vcores, if text == "50%" { 4 } else { expected.vcores }, "{text}");
    }
}

#[test]
fn defaults_and_parents_fill_in_what_a_queue_or_a_created_one_leaves_out() {
    let (tree, problems) = read(
        "<queueMaxAppsDefault>7</queueMaxAppsDefault>
         <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
         <defaultMinSharePreemptionTimeout>9</defaultMinSharePreemptionTimeout>
         <pool name='p'>
           <fairSharePreemptionTimeout>5</fairSharePreemptionTimeout>
           <allowPreemptionFrom>false</allowPreemptionFrom>
           <maxChildResources>1024 mb, 1 vcores</maxChildResources>
           <queue name='x'><allowPreemptionFrom>true</allowPreemptionFrom></queue>
         </pool>",
    );
    assert_eq!(problems, [""; 0]);
    let [root, parent, declared] = &tree.queues[..] else { panic!() };
    let created = &parent.creation.as_ref().unwrap().for_any.leaf;
    for queue in [declared, created] {
        let fair = queue.fair.unwrap();
        let timeouts = [fair.min_share_timeout, fair.fair_share_timeout];
        assert_eq!(timeouts, [9, 5].map(Duration::from_secs).map(Some));
        assert_eq!(
            (queue.max_parallel_apps, queue.ordering, queue.preemptable),
            (7, Ordering::Drf, false)
        );
        assert_eq!(
            queue.name_of("disable_preemption"),
            "allowPreemptionFrom of root.p (fair-scheduler.xml:6)"
        );
    }
    assert_eq!(root.max_parallel_apps, 7);
    assert_eq!(
        created.name_of("maximum-capacity"),
        "maxChildResources of root.p (fair-scheduler.xml:7)"
    );
    assert_eq!(declared.fair.unwrap().maximum, FairMaximum::Absolute(Resource::UNLIMITED));
}

#[test]
fn each_problem_names_its_element_and_line() {
    let queue = |inside: &str| format!("<queue name='a'>\n{inside}</queue>");
    let rules = |inside: &str| format!("<queuePlacementPolicy>\n{inside}</queuePlacementPolicy>");
    for (body, start) in [
        (
            queue("<maxResources>4096</maxResources>"),
            "error: 2: maxResources of root.a: \"4096\" is not",
        ),
        (queue("<minResources>4 gb, 2 vcores</minResources>"), "error: 2: minResources of root.a"),
        (
            queue("<minResources>10%</minResources>"),
            "warning: 2: minResources of root.a: has no effect",
        ),
        (
            queue("<wieght>2</wieght>"),
            "warning: 2: wieght of root.a: has no effect, in Hadoop either; did you mean weight?",
        ),
        (
            queue("<weight>2</weight>\n<weight>3</weight>"),
            "warning: 2: weight of root.a: has no effect",
        ),
        (
            queue("<schedulingPolicy>drf</schedulingPolicy>"),
            "warning: 2: schedulingPolicy of root.a: is read as fair",
        ),
        (
            queue("<schedulingPolicy>fifo</schedulingPolicy><queue name='b'/>"),
            "error: 2: schedulingPolicy",
        ),
        (queue("<queue name='b.c'/>"), "error: 2: queue of root.a: \"b.c\" is not a queue name"),
        (
            queue("<reservation/>"),
            "warning: 2: reservation of root.a: raddle has no reservation system",
        ),
        ("<queue name='root'/>\n<queue name='a'/>".into(), "error: 2: queue: is beside the root"),
        (rules("<rule name='specified'/>"), "error: 2: rule of queuePlacementPolicy: may leave"),
        (
            rules("<rule name='user'/>\n<rule name='default'/>"),
            "error: 3: rule of queuePlacementPolicy: is never",
        ),
        (
            rules("<rule name='nestedUserQueue'/>"),
            "error: 2: rule of queuePlacementPolicy: needs a rule",
        ),
        (rules("<rule name='group'/>"), "error: 2: rule of queuePlacementPolicy: \"group\" is not"),
        ("\n<queue name='a'>".into(), "error: 2: is not well-formed"),
    ] {
        let (_, problems) = read(&body);
        assert!(
            matches!(&problems[..], [only] if only.starts_with(start)),
            "{body}: {problems:#?}"
        );
    }
}
