//! The real core under virtual time, among nodes, AMs, clients and a disk that all fail. A seed
//! decides everything, so it replays a failure exactly.
//!
//! The promises in `checks` must hold after every step. Then the faults are healed, and every
//! application must end and leave nothing behind.

mod ams;
mod chaos;
mod checks;
mod clients;
mod nodes;
mod queues;
mod rm;
mod transcript;

use std::collections::BTreeMap;
use std::time::Duration;

use raddle_core::Launch;
use raddle_types::{AppId, AttemptId, Time};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use self::ams::Am;
use self::chaos::Weather;
use self::checks::Ledger;
use self::clients::Job;
use self::nodes::Node;
use self::rm::{Call, Reply, Rm};

/// How often nodes, AMs and clients act, and repeat a call that got no answer.
const TURN: Duration = Duration::from_secs(2);
const STORM: Duration = Duration::from_secs(150);
/// Several expiries and avoidance waits, one after the other.
const TIME_TO_HEAL: Duration = Duration::from_secs(1800);
const LONGEST_DELAY: Duration = Duration::from_secs(8);

/// How often each fault struck and each outcome came about, to show that a run tested something.
pub type Tally = BTreeMap<String, u64>;

#[derive(Debug, thiserror::Error)]
#[error("seed {seed}, after {:.3} s: {promise}", .after.as_secs_f64())]
pub struct Broken {
    pub seed: u64,
    after: Duration,
    promise: String,
    /// As in [`Passed`].
    pub log: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Passed {
    pub tally: Tally,
    /// Every fault, and every reply, effect and write of the ResourceManager, in order.
    pub log: Vec<String>,
}

type Checked<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Caller {
    Node(usize),
    Am(AttemptId),
    Client(usize),
    Admin,
}

/// Pairs a reply with its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct CallId {
    caller: Caller,
    serial: u64,
}

enum Event {
    Turn(Caller),
    Chaos,
    Reply(CallId, Reply),
    /// With the identifier in its token.
    Launch(i64, Launch),
    Start,
    /// Dropped unless the run of the ResourceManager with this identifier is still going.
    ForRm(i64, rm::Input),
}

struct World {
    rng: SmallRng,
    now: Time,
    timeline: BTreeMap<(Time, u64), Event>,
    serial: u64,
    weather: Weather,
    rm: Rm,
    nodes: Vec<Node>,
    ams: BTreeMap<AttemptId, Am>,
    jobs: Vec<Job>,
    ledger: Ledger,
    tally: Tally,
    log: Vec<String>,
}

/// Runs one seed.
pub fn simulate(seed: u64) -> Result<Passed, Broken> {
    let (mut rng, started) = (SmallRng::seed_from_u64(seed), Time(1_700_000_000_000));
    let mut world = World {
        now: started,
        timeline: BTreeMap::new(),
        serial: 0,
        weather: Weather::draw(&mut rng),
        rm: Rm::draw(&mut rng),
        nodes: (0..rng.random_range(3..=6)).map(Node::new).collect(),
        ams: BTreeMap::new(),
        jobs: Vec::new(),
        ledger: Ledger::default(),
        tally: Tally::new(),
        log: Vec::new(),
        rng,
    };
    match world.run() {
        Ok(()) => Ok(Passed { tally: world.tally, log: world.log }),
        Err(promise) => Err(Broken { seed, after: world.now - started, promise, log: world.log }),
    }
}

impl World {
    fn run(&mut self) -> Checked {
        self.after(Duration::ZERO, Event::Start);
        self.after(TURN, Event::Chaos);
        for node in 0..self.nodes.len() {
            let offset = self.up_to(TURN);
            self.after(offset, Event::Turn(Caller::Node(node)));
        }
        let calm = self.now + STORM;
        while self.now < calm {
            self.step()?;
        }
        self.heal()?;
        self.settle()?;
        self.add_job(Job::sound());
        self.settle()?;
        self.check_healed()
    }

    fn settle(&mut self) -> Checked {
        let deadline = self.now + TIME_TO_HEAL;
        loop {
            let next_look = self.now + LONGEST_DELAY * 2;
            while self.now < next_look {
                self.step()?;
            }
            match self.unfinished() {
                Some(what) if self.now > deadline => {
                    return Err(format!("all is healed, but {what}"));
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    fn step(&mut self) -> Checked {
        let ((at, _), event) = self.timeline.pop_first().ok_or("nothing is left to happen")?;
        self.now = at;
        match event {
            Event::Turn(caller) => {
                let goes_on = match caller {
                    Caller::Node(node) => self.node_turn(node),
                    Caller::Am(attempt) => self.am_turn(attempt),
                    Caller::Client(job) => self.client_turn(job),
                    Caller::Admin => false,
                };
                if goes_on {
                    self.after(TURN, Event::Turn(caller));
                }
            }
            Event::Chaos => self.strike()?,
            Event::Reply(call_id, reply) => match call_id.caller {
                Caller::Node(node) => self.node_hears(node, call_id.serial, reply),
                Caller::Am(attempt) => self.am_hears(attempt, call_id.serial, reply),
                Caller::Client(job) => self.client_hears(job, call_id.serial, reply),
                Caller::Admin => {}
            },
            Event::Launch(rm, launch) => self.launch(rm, &launch)?,
            Event::Start => self.start_rm()?,
            Event::ForRm(rm, input) => self.feed_rm(rm, input)?,
        }
        Ok(())
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn after(&mut self, delay: Duration, event: Event) {
        let order = self.next_serial();
        self.timeline.insert((self.now + delay, order), event);
    }

    fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_millis(self.rng.random_range(1..=longest.as_millis() as u64))
    }

    /// When the copies of one message arrive. There may be none.
    fn deliveries(&mut self) -> Vec<Duration> {
        let unreliability = self.weather.network;
        let copies = match (self.rng.random_bool(unreliability), self.rng.random_bool(0.6)) {
            (true, true) => self.count("message lost", 0),
            (true, false) => self.count("message repeated", 2),
            (false, _) => 1,
        };
        let delay = |_| {
            let longest = match self.rng.random_bool(unreliability / 4.0) {
                true => self.count("message late", LONGEST_DELAY),
                false => Duration::from_millis(50),
            };
            self.up_to(longest)
        };
        (0..copies).map(delay).collect()
    }

    /// A connection does not outlive the run of the ResourceManager that it was made to.
    fn send(&mut self, caller: Caller, (serial, call): (u64, Call)) {
        let Some(rm) = self.rm.identifier() else { return };
        for delay in self.deliveries() {
            let input = rm::Input::Call(CallId { caller, serial }, Box::new(call.clone()));
            self.after(delay, Event::ForRm(rm, input));
        }
    }

    fn answer(&mut self, call_id: CallId, reply: &Reply) {
        for delay in self.deliveries() {
            self.after(delay, Event::Reply(call_id, reply.clone()));
        }
    }

    fn count<T>(&mut self, what: &str, pass_on: T) -> T {
        *self.tally.entry(what.into()).or_default() += 1;
        pass_on
    }

    fn note(&mut self, what: &str, subject: impl std::fmt::Display) {
        self.count(what, ());
        self.record(format!("* {what}: {subject}"));
    }

    fn record(&mut self, line: String) {
        self.log.push(format!("{} {line}", self.now.0));
    }

    fn job_of(&self, app: AppId) -> Option<&Job> {
        self.jobs.iter().find(|job| job.id == Some(app))
    }
}
