//! What one event costs the core when the cluster is full and much is waiting.

mod created_queues;
mod preemption;
mod rig;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;
use raddle_types::{ANYWHERE, AppId, ExitStatus, Ordering, QueueSettings};
use rand::prelude::*;

use self::rig::{Rig, queues, request, strict};

const NODE_GB: u64 = 32;
const SIZES_GB: [u64; 5] = [2, 1, 4, 2, 8];
/// More containers than any run grants.
const PLENTY: u32 = 1_000_000;
/// The cases that are compared take turns, so that a drift in the machine's speed affects them alike.
const ROUNDS: u32 = 5;

/// The core's CPU time for one event, at full size and at a tenth of it
#[derive(clap::Args)]
pub struct Args {
    /// How many events each figure is the mean of
    #[arg(long, default_value_t = 20_000)]
    steps: u32,
    /// Only the cases whose names hold this
    #[arg(long, default_value = "")]
    only: String,
}

/// A cluster, and the event whose cost is measured on it.
struct Load {
    rig: Rig,
    step: Box<dyn FnMut(&mut Rig)>,
    /// For an event that changes the cluster for good.
    most_steps: u32,
}

impl Load {
    /// One that can go on for ever. A millisecond passes with each step, so timers are counted too.
    fn steady(mut rig: Rig, mut step: impl FnMut(&mut Rig) + 'static) -> Self {
        rig.report_all();
        let step = move |rig: &mut Rig| {
            rig.now = rig.now + Duration::from_millis(1);
            step(rig);
        };
        Self { rig, step: Box::new(step), most_steps: u32::MAX }
    }

    fn cost(&mut self, steps: u32) -> f64 {
        self.rig.cost_of(steps.min(self.most_steps), &mut self.step)
    }
}

/// It is given 1 for a tenth of the size and 10 for all of it.
type Case = fn(usize) -> anyhow::Result<Load>;

const CASES: [(&str, Case); 9] = [
    ("An exit and an `allocate`, at 9% use", nearly_empty),
    (
        "The same when full: 500 users with limits, 1,000 AMs, 5,000 applications waiting",
        many_users,
    ),
    ("The same with 1,000 leaf queues", many_queues),
    ("10,000 requests, each for one host only", strict_requests),
    ("A `fair` queue, and one AM with 10,000 request ids", fair_request_ids),
    ("50,000 requests waiting", |tenths| failing(0.0, tenths)),
    ("The same, and 5% of containers fail", |tenths| failing(0.05, tenths)),
    ("A node joins, with 100,000 requests blocked", joining),
    ("A report on one of 1,000 waiting applications", reporting),
];

pub fn run(Args { steps, only }: Args) -> anyhow::Result<()> {
    println!(
        "| Case, on 5,000 nodes | µs | Times a tenth of the size | Times the nearly empty case \
         | Longest turn, ms | In use, % |\n|---|---|---|---|---|---|"
    );
    for (name, case) in CASES.into_iter().filter(|(name, _)| name.contains(&only)) {
        let mut loads = [case(10)?, case(1)?, nearly_empty(10)?];
        // A first pass lets the mix of containers settle.
        loads.iter_mut().for_each(|load| _ = load.cost(steps));
        let mut costs = [0.0; 3];
        for _ in 0..ROUNDS {
            for (cost, load) in costs.iter_mut().zip(&mut loads) {
                *cost += load.cost(steps.div_ceil(ROUNDS)) / f64::from(ROUNDS);
            }
        }
        let ([large, small, empty], rig) = (costs, &loads[0].rig);
        let (longest, in_use) = (rig.longest_turn.as_secs_f64() * 1e3, rig.occupancy() * 100.0);
        let (to_small, to_empty) = (large / small, large / empty);
        println!(
            "| {name} | {large:.1} | {to_small:.2} | {to_empty:.2} | {longest:.1} | {in_use:.1} |"
        );
    }
    if "Large containers".contains(&only) {
        large_containers();
    }
    if "Preemption".contains(&only) {
        preemption::run()?;
    }
    if "Created queues".contains(&only) {
        created_queues::run(steps);
    }
    Ok(())
}

fn size_of(app: AppId) -> u64 {
    SIZES_GB[app.number as usize % SIZES_GB.len()]
}

fn nearly_empty(tenths: usize) -> anyhow::Result<Load> {
    let mut rig = Rig::new(queues(10 * tenths, |leaf| leaf), 500 * tenths, NODE_GB);
    for number in 0..50 * tenths {
        let app = rig.submit(number % 50, number % (10 * tenths));
        rig.allocate(app, vec![request(0, ANYWHERE, size_of(app), 8)]);
    }
    Ok(Load::steady(rig, move |rig| {
        let app = rig.end_any(ExitStatus::SUCCESS).id.app();
        rig.allocate(app, vec![request(0, ANYWHERE, size_of(app), 1)]);
    }))
}

/// The queues must let 100 AMs run for each tenth. Five times as many then wait.
fn backlog(
    mut rig: Rig,
    tenths: usize,
    place: impl Fn(usize) -> (usize, usize),
) -> anyhow::Result<Load> {
    for (user, queue) in (0..600 * tenths).map(place) {
        rig.submit(user, queue);
    }
    ensure!(rig.running.len() == 100 * tenths, "{} AMs run", rig.running.len());
    for count in [4, PLENTY] {
        for app in rig.running.clone() {
            rig.allocate(app, vec![request(0, ANYWHERE, size_of(app), count)]);
        }
    }
    rig.settle();
    Ok(Load::steady(rig, move |rig| exit_and_call(rig, ExitStatus::SUCCESS)))
}

/// Every AM must call now and then, also one that has no container yet.
fn exit_and_call(rig: &mut Rig, status: ExitStatus) {
    rig.end_any(status);
    let app = rig.running[rig.now.0 as usize % rig.running.len()];
    rig.allocate(app, Vec::new());
}

fn many_users(tenths: usize) -> anyhow::Result<Load> {
    let am_share = 100.0 / (500 * NODE_GB) as f64;
    let settings = queues(1, |leaf| QueueSettings {
        user_share: 0.001,
        user_limit_factor: Some(1.0),
        am_share,
        ..leaf
    });
    backlog(Rig::new(settings, 500 * tenths, NODE_GB), tenths, |app| (app % (50 * tenths), 0))
}

fn many_queues(tenths: usize) -> anyhow::Result<Load> {
    let settings = queues(100 * tenths, |leaf| QueueSettings { am_share: 1e-9, ..leaf });
    let place = |app| (app % (50 * tenths), app % (100 * tenths));
    backlog(Rig::new(settings, 500 * tenths, NODE_GB), tenths, place)
}

/// Containers of 2 GB fill the cluster, but for what is left beside the AMs.
fn filled(ordering: Ordering, tenths: usize, apps: usize) -> Rig {
    let mut rig =
        Rig::new(queues(1, |leaf| QueueSettings { ordering, ..leaf }), 500 * tenths, NODE_GB);
    (0..apps).for_each(|number| _ = rig.submit(number % 50, 0));
    let share = (rig.nodes() * NODE_GB as usize / 2).div_ceil(apps) as u32;
    for app in rig.running.clone() {
        let mut granted = rig.allocate(app, vec![request(0, ANYWHERE, 2, share)]);
        while granted > 0 {
            granted = rig.allocate(app, Vec::new());
        }
        rig.allocate(app, vec![request(0, ANYWHERE, 2, 0)]);
    }
    rig.settle();
    rig
}

/// The next AM in turn calls, and makes a new request for each container that it was last given.
fn topping_up(
    mut new: impl FnMut(&mut Rig, i64) -> Vec<raddle_core::ResourceRequest>,
) -> impl FnMut(&mut Rig) {
    let (mut owed, mut id) = (BTreeMap::<AppId, usize>::new(), i64::from(PLENTY));
    move |rig| {
        let app = rig.running[rig.now.0 as usize % rig.running.len()];
        let ids = id..id + owed.remove(&app).unwrap_or(0) as i64;
        id = ids.end;
        let requests = ids.flat_map(|id| new(rig, id)).collect();
        owed.insert(app, rig.allocate(app, requests));
    }
}

fn strict_requests(tenths: usize) -> anyhow::Result<Load> {
    let mut rig = filled(Ordering::Fifo, tenths, 10 * tenths);
    let nodes = rig.nodes();
    for (number, app) in rig.running.clone().into_iter().enumerate() {
        let own = (1..=100).flat_map(|id| strict(id as i64, (number * 100 + id) % nodes, 2));
        rig.allocate(app, own.collect());
    }
    // Each asks again for a node that has just served one, so that all nodes stay in demand.
    let served = Rc::new(RefCell::new(Vec::new()));
    let wanted = served.clone();
    let mut call = topping_up(move |_, id| strict(id, wanted.borrow_mut().pop().unwrap_or(0), 2));
    Ok(Load::steady(rig, move |rig| {
        let node = rig.end_any(ExitStatus::SUCCESS).node;
        served.borrow_mut().push(node);
        call(rig);
    }))
}

fn separate(rig: &mut Rig, each: i64, gb: u64) {
    for app in rig.running.clone() {
        rig.allocate(app, (1..=each).map(|id| request(id, ANYWHERE, gb, 1)).collect());
    }
}

fn fair_request_ids(tenths: usize) -> anyhow::Result<Load> {
    let mut rig = filled(Ordering::Fair, tenths, 1);
    separate(&mut rig, 1000 * tenths as i64, 2);
    let mut call = topping_up(|_, id| vec![request(id, ANYWHERE, 2, 1)]);
    Ok(Load::steady(rig, move |rig| {
        rig.end_any(ExitStatus::SUCCESS);
        call(rig);
    }))
}

fn failing(share: f64, tenths: usize) -> anyhow::Result<Load> {
    let mut rig = filled(Ordering::Fair, tenths, 50 * tenths);
    separate(&mut rig, 100, 2);
    let mut call = topping_up(|_, id| vec![request(id, ANYWHERE, 2, 1)]);
    Ok(Load::steady(rig, move |rig| {
        let status = ExitStatus(rig.random.random_bool(share).into());
        rig.end_any(status);
        call(rig);
    }))
}

fn joining(tenths: usize) -> anyhow::Result<Load> {
    let mut rig = filled(Ordering::Fifo, tenths, 50 * tenths);
    separate(&mut rig, 200, 16);
    Ok(Load { rig, step: Box::new(Rig::join), most_steps: 10 })
}

fn reporting(tenths: usize) -> anyhow::Result<Load> {
    let mut rig = filled(Ordering::Fifo, tenths, 10 * tenths);
    let filler = rig.running[0];
    rig.allocate(filler, vec![request(1, ANYWHERE, 1, PLENTY)]);
    let waiting = Vec::from_iter((0..100 * tenths).map(|number| rig.submit(number % 50, 0)));
    let reason = rig.report(waiting[0]).concat();
    ensure!(reason.contains("are full"), "it waits for something else: {reason}");
    // No time passes, for the timers would cost as much as the reports.
    let mut in_turn = waiting.into_iter().cycle();
    let step = move |rig: &mut Rig| _ = in_turn.next().map(|app| rig.report(app));
    Ok(Load { rig, step: Box::new(step), most_steps: u32::MAX })
}

/// A queue that is guaranteed half of 1,000 nodes wants it in containers of 32 GB, while another
/// keeps them all filled with short tasks of 2 GB.
fn large_containers() {
    const LIFETIME_MS: i64 = 60_000;
    let mut rig = Rig::new(queues(2, |leaf| leaf), 1000, 64);
    let [small, large] = [0, 1].map(|number| rig.submit(number, number));
    rig.allocate(small, vec![request(0, ANYWHERE, 2, PLENTY)]);
    rig.settle();
    let (mut ends, mut granted, start) = (BTreeMap::new(), 0, rig.now);
    // The first tasks are part of the way through their lives.
    let mut lives = 0..LIFETIME_MS;
    rig.allocate(large, vec![request(0, ANYWHERE, 32, 1000)]);
    println!(
        "\n| Task lifetimes | Containers of 32 GB, of 1,000 | Room idle until then, % |\n|---|---|---|"
    );
    let (mut idle, mut seconds) = (0.0, 0.0);
    while rig.now - start < Duration::from_millis(3 * LIFETIME_MS as u64) {
        for task in std::mem::take(&mut rig.tasks).into_iter().filter(|task| task.id.app() == small)
        {
            ends.insert((rig.now.0 + rig.random.random_range(lives.clone()), task.id), task);
        }
        lives = LIFETIME_MS / 2..LIFETIME_MS * 3 / 2;
        rig.now = rig.now + Duration::from_secs(1);
        while let Some(due) = ends.first_entry().filter(|due| due.key().0 <= rig.now.0) {
            rig.end(due.remove(), ExitStatus::SUCCESS);
        }
        rig.allocate(small, Vec::new());
        granted += rig.allocate(large, Vec::new());
        (idle, seconds) = (idle + 1.0 - rig.occupancy(), seconds + 1.0);
        let passed = rig.now.0 - start.0;
        if passed % (LIFETIME_MS / 2) == 0 {
            let lifetimes = passed as f64 / LIFETIME_MS as f64;
            println!("| {lifetimes:.1} | {granted} | {:.1} |", 100.0 * idle / seconds);
        }
    }
}
