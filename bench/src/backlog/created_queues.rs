//! 10,000 queues that applications create, beside as many declared ones.

use raddle_core::Settings;
use raddle_types::{
    Creation, CreationKind, FairQueue, FairScheduler, Ordering, QueueSettings, Template,
};

use super::rig::{Rig, queues, request};
use super::{Load, NODE_GB, PLENTY, exit_and_call, size_of};

const QUEUES: usize = 10_000;

fn settings(is_created: bool, is_fair: bool) -> Settings {
    let mut settings = queues(QUEUES, |leaf| leaf);
    let tree = &mut settings.queues;
    if is_fair {
        tree.fair = Some(FairScheduler::default());
        for queue in &mut tree.queues {
            (queue.fair, queue.ordering) = (Some(FairQueue::default()), Ordering::Fair);
        }
    }
    if is_created {
        let kind = CreationKind::Flexible;
        let leaf = QueueSettings { created: Some(kind), ..tree.queues.split_off(1).swap_remove(0) };
        let for_any = Template { leaf, parent: None };
        tree.queues[0].creation =
            Some(Creation { kind, most_children: QUEUES, for_any, for_named: [].into() }.into());
    }
    settings
}

pub fn run(steps: u32) {
    println!(
        "\n| 10,000 queues, each with an application | A submission, µs | An exit and an `allocate`, µs \
         | Longest turn, ms |\n|---|---|---|---|"
    );
    for (name, is_created, is_fair) in [
        ("Declared", false, false),
        ("Created", true, false),
        ("Declared, Fair Scheduler", false, true),
        ("Created, Fair Scheduler", true, true),
    ] {
        let (mut rig, mut next) = (Rig::new(settings(is_created, is_fair), 5000, NODE_GB), 0);
        rig.longest_turn = Default::default();
        let submission = rig.cost_of(QUEUES as u32, &mut |rig: &mut Rig| {
            rig.now = rig.now + std::time::Duration::from_millis(10);
            rig.submit(next % 50, next);
            next += 1;
        });
        for count in [2, PLENTY] {
            for app in rig.running.clone() {
                rig.allocate(app, vec![request(0, raddle_types::ANYWHERE, size_of(app), count)]);
            }
        }
        rig.settle();
        let mut load =
            Load::steady(rig, |rig| exit_and_call(rig, raddle_types::ExitStatus::SUCCESS));
        let [_, exit] = [(); 2].map(|()| load.cost(steps));
        let longest = load.rig.longest_turn.as_secs_f64() * 1e3;
        println!("| {name} | {submission:.0} | {exit:.1} | {longest:.1} |");
    }
}
