//! One queue has filled 5,000 nodes, and others are owed half of them.

use std::time::Duration;

use anyhow::ensure;
use raddle_types::{ANYWHERE, Preemption};

use super::rig::{Rig, queues, request};
use super::{NODE_GB, PLENTY};

const NODES: usize = 5000;
const TASK_GB: u64 = 2;
const STEP: Duration = Duration::from_millis(500);

pub fn run() -> anyhow::Result<()> {
    println!(
        "\n| Half of 5,000 nodes is owed | Seconds beyond the wait | Killed | The least possible \
         | Longest turn, ms |\n|---|---|---|---|---|"
    );
    for (gb, apps) in [(2, 1), (8, 100)] {
        let (mut settings, rules) = (queues(2, |leaf| leaf), Preemption::default());
        settings.queues.preemption = Some(rules);
        let mut rig = Rig::new(settings, NODES, NODE_GB);
        let claimants = Vec::from_iter((0..apps).map(|_| rig.submit(1, 1)));
        let borrower = rig.submit(0, 0);
        rig.allocate(borrower, vec![request(0, ANYWHERE, TASK_GB, PLENTY)]);
        rig.settle();

        // Each claimant's AM holds 1 GB of the guarantee.
        let each = (NODES * NODE_GB as usize / 2 - apps) / gb as usize / apps;
        let (start, owed) = (rig.now, each * apps);
        (rig.busy, rig.longest_turn) = Default::default();
        for &app in &claimants {
            rig.allocate(app, vec![request(0, ANYWHERE, gb, each as u32)]);
        }
        let mut granted = 0;
        while granted < owed {
            ensure!(rig.now - start < rules.wait * 10, "{granted} of {owed} were granted");
            rig.now = rig.now + STEP;
            rig.allocate(borrower, Vec::new());
            granted += claimants.iter().map(|&app| rig.allocate(app, Vec::new())).sum::<usize>();
        }
        // The rig's clock stands still while the core works.
        let beyond = (rig.now - start - rules.wait + rig.busy).as_secs_f64();
        let (killed, least) = (rig.preempted(borrower), owed as u64 * gb / TASK_GB);
        let longest = rig.longest_turn.as_secs_f64() * 1e3;
        println!(
            "| {owed} containers of {gb} GB | {beyond:.1} | {killed} | {least} | {longest:.1} |"
        );
    }
    Ok(())
}
