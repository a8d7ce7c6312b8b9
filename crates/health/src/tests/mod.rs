mod cases;
mod properties;

use raddle_types::ExitStatus;

use super::*;
use Outcome::{Failure, NoEvidence, Success};
use Standing::{Healthy, NoMasters, Probation, Quarantined, Suspect};

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

struct Cluster {
    health: Health,
    now: Time,
    apps: i32,
}

#[derive(Clone, Copy)]
struct App(AppId, UserKey);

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
        App(AppId { cluster: 1, number: self.apps }, UserKey(user))
    }

    fn exit(&mut self, App(app, user): App, host: u32, outcome: Outcome) {
        let exit = Exit { host: HostKey(host), app, user, outcome, cause: "disk full" };
        self.health.record(self.now, exit);
    }

    /// A whole job of AMs alone.
    fn job(&mut self, user: u32, fails_on: &[u32], succeeds_on: Option<u32>) {
        let app = self.submit(user);
        fails_on.iter().for_each(|&host| self.exit(app, host, Failure));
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
        self.health.standing_for(HostKey(host), UserKey(user))
    }

    fn explain(&self, host: u32) -> Explanation {
        self.health.explain(HostKey(host), self.now)
    }

    fn changes_for_everyone(&mut self) -> Vec<StandingChange> {
        let changes = std::iter::from_fn(|| self.health.poll_change());
        changes.filter(|change| change.user.is_none()).collect()
    }
}
