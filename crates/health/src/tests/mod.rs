mod cases;
mod faults;
mod properties;

use raddle_types::{ExitStatus, Resource};

use super::*;
use Outcome::{NoEvidence, Stopped, Success};
use Standing::{Healthy, NoMasters, Probation, Quarantined, Suspect};

const FAILURE: Outcome = Outcome::Failure(Fault::Fails);
const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

struct Cluster {
    health: Health,
    now: Time,
    apps: i32,
}

#[derive(Clone, Copy)]
struct App(AppId, Work<'static>);

fn work(user: u32) -> Work<'static> {
    Work { user: UserKey(user), app_type: "SPARK" }
}

impl Cluster {
    fn of(hosts: u32) -> Self {
        let mut health = Health::new(HealthSettings::default());
        (0..hosts).for_each(|host| health.set_host(HostKey(host), Some(PartitionKey(0))));
        Self { health, now: Time(1_700_000_000_000), apps: 0 }
    }

    /// Every host has run a job successfully.
    fn working(hosts: u32) -> Self {
        let mut cluster = Self::of(hosts);
        (0..hosts).for_each(|host| cluster.job(99, &[], Some(host)));
        cluster
    }

    fn submit(&mut self, user: u32) -> App {
        self.apps += 1;
        App(AppId { cluster: 1, number: self.apps }, work(user))
    }

    fn exit(&mut self, app: App, host: u32, outcome: Outcome) {
        self.exit_after(app, host, outcome, None);
    }

    fn exit_after(
        &mut self,
        App(app, work): App,
        host: u32,
        outcome: Outcome,
        seconds: Option<u64>,
    ) {
        let run = seconds.map(|seconds| Run {
            priority: 1,
            size: Resource::ZERO,
            took: Duration::from_secs(seconds),
        });
        let exit = Exit { host: HostKey(host), app, work, outcome, run, cause: "disk full" };
        self.health.record(self.now, exit);
    }

    /// A whole job of AMs alone.
    fn job(&mut self, user: u32, fails_on: &[u32], succeeds_on: Option<u32>) {
        let app = self.submit(user);
        fails_on.iter().for_each(|&host| self.exit(app, host, FAILURE));
        succeeds_on.into_iter().for_each(|host| self.exit(app, host, Success));
        self.health.forget_app(app.0);
    }

    /// Three users' jobs fail on a host and then succeed on host 0.
    fn accuse(&mut self, host: u32) {
        (0..3).for_each(|user| self.job(user, &[host], Some(0)));
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.health.tick(self.now);
    }

    fn standing(&self, host: u32) -> Standing {
        self.health.standing(HostKey(host))
    }

    fn standing_for(&self, host: u32, user: u32) -> Standing {
        self.health.standing_for(HostKey(host), work(user))
    }

    fn explain(&self, host: u32) -> Explanation {
        self.health.explain(HostKey(host), self.now)
    }

    fn changes_for_everyone(&mut self) -> Vec<StandingChange> {
        let changes = std::iter::from_fn(|| self.health.poll_change());
        changes.filter(|change| change.scope == Scope::Everyone).collect()
    }
}
