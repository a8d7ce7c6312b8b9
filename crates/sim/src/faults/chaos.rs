//! What goes wrong, and its healing.

use std::time::Duration;

use raddle_core::{Decommission, HostRules};
use raddle_health::Override;
use raddle_types::ExitStatus;
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::clients::Job;
use super::rm::{Call, Input, Setting};
use super::{CallId, Caller, Checked, Event, World};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    RmCrash,
    FullDisk,
    PowerCut,
    CutOff,
    Sickness,
    Unhealthy,
    MasterCrash,
    Drain,
    Admin,
}

/// Each seed has its own mix. With every fault always on, nothing would get far enough to meet the
/// rarer ones.
#[derive(Default)]
pub struct Weather {
    /// The share of messages that are lost or repeated.
    pub network: f64,
    pub crash_per_write: f64,
    faults: Vec<Fault>,
}

impl Weather {
    pub fn draw(rng: &mut SmallRng) -> Self {
        use Fault::*;
        let some = [FullDisk, PowerCut, CutOff, Sickness, Unhealthy, MasterCrash, Drain, Admin];
        Self {
            network: [0.0, 0.02, 0.15][rng.random_range(0..3)],
            crash_per_write: [0.0, 0.03, 0.15][rng.random_range(0..3)],
            faults: some.into_iter().filter(|_| rng.random_bool(0.5)).chain([RmCrash]).collect(),
        }
    }
}

impl World {
    pub(super) fn strike(&mut self) -> Checked {
        let Some(&fault) = self.weather.faults.choose(&mut self.rng) else { return Ok(()) };
        let pause = self.up_to(Duration::from_secs(8));
        self.after(pause, Event::Chaos);
        if self.rng.random_bool(0.4) {
            let job = Job::draw(&mut self.rng, self.now);
            self.add_job(job);
        }
        // A fault that lasts is more often mended than begun.
        let (begins, index) =
            (self.rng.random_bool(0.4), self.rng.random_range(0..self.nodes.len()));
        let node = &mut self.nodes[index];
        let id = node.id.clone();
        let what = match fault {
            Fault::RmCrash if begins && self.rng.random_bool(0.5) => {
                self.crash_rm();
                return Ok(());
            }
            Fault::RmCrash => return Ok(()),
            Fault::FullDisk => {
                self.rm.disk_is_full = begins;
                "disk full"
            }
            Fault::PowerCut => {
                self.nodes.iter_mut().for_each(|node| node.is_on = true);
                if begins {
                    self.power_off(index);
                }
                "node lost"
            }
            Fault::CutOff => {
                node.is_cut_off = begins;
                "node cut off"
            }
            Fault::Sickness => {
                node.is_sick = begins;
                "node sick"
            }
            Fault::Unhealthy => {
                node.is_unhealthy = begins;
                "node unhealthy"
            }
            Fault::MasterCrash => {
                if let Some(&attempt) = self.ams.keys().choose(&mut self.rng) {
                    self.end_am(attempt, ExitStatus(137));
                    self.note("AM crashed", attempt);
                }
                return Ok(());
            }
            Fault::Drain => {
                let exclude = begins.then(|| (id.host.to_string(), None)).into_iter().collect();
                self.set_rules(HostRules { exclude, ..HostRules::default() })?;
                "node drained"
            }
            Fault::Admin => {
                let standing = [None, Some(Override::Trust), Some(Override::Quarantine)];
                let setting = match self.rng.random_range(0..3) {
                    0 => Setting::Label(self.nodes[0].id.clone(), begins),
                    1 => Setting::Override(id, standing[self.rng.random_range(0..3)]),
                    _ => Setting::Keys(self.rng.random()),
                };
                return self.set(setting);
            }
        };
        self.note(&if begins { what.into() } else { format!("{what}: mended") }, id);
        Ok(())
    }

    fn set_rules(&mut self, rules: HostRules) -> Checked {
        self.rm.host_rules = rules.clone();
        let how = Decommission::Gracefully { timeout: 20 };
        self.with_core(|core, now| core.on_host_rules(rules, how, now))
    }

    fn set(&mut self, setting: Setting) -> Checked {
        let Some(rm) = self.rm.identifier() else { return Ok(()) };
        self.note("admin call", format!("{setting:?}"));
        let call_id = CallId { caller: Caller::Admin, serial: 0 };
        self.feed_rm(rm, Input::Call(call_id, Box::new(Call::Set(setting))))
    }

    /// Overrides and labels stay: neither may keep an application from ending.
    pub(super) fn heal(&mut self) -> Checked {
        self.note("healed", "");
        (self.weather, self.rm.disk_is_full) = (Weather::default(), false);
        self.set_rules(HostRules::default())?;
        // A node may yet hear a late order to shut down.
        let quiet = self.now + super::LONGEST_DELAY;
        while self.now <= quiet {
            self.step()?;
        }
        for node in &mut self.nodes {
            (node.is_on, node.is_cut_off, node.is_sick, node.is_unhealthy) =
                (true, false, false, false);
        }
        Ok(())
    }
}
