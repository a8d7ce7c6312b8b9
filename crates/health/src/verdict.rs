//! From a score to a standing, through bars and probations.

use std::time::Duration;

use raddle_types::Time;

use super::score::Score;
use super::{HealthSettings, Standing};

/// From here AMs prefer other hosts. That costs next to nothing, so nobody is told.
pub(super) const DOUBTED_AT: f32 = 3.0;
const SUSPECT_AT: f32 = 7.0;
const BAR_AT: f32 = 10.5;
const QUARANTINE_AT: f32 = 15.0;
/// The score that earns each standing.
pub const THRESHOLDS: [(f32, Standing); 3] = [
    (SUSPECT_AT, Standing::Suspect),
    (BAR_AT, Standing::NoMasters),
    (QUARANTINE_AT, Standing::Quarantined),
];
/// A standing is kept until the score falls to this share of what earned it, so it does not flap.
const KEEP_SHARE: f32 = 2.0 / 3.0;
/// A probation that no container comes to ends when the score has faded to this.
const PROBATION_LAPSES_AT: f32 = 2.0;
const TRIALS_TO_PASS: u8 = 3;
/// A host barred again this soon after a probation has relapsed.
const RELAPSE_WINDOW: Duration = Duration::from_secs(24 * 3600);

impl Score {
    pub fn is_suspicious(self) -> bool {
        self.points >= SUSPECT_AT
    }

    fn bars(self) -> bool {
        self.corroborated && self.points >= BAR_AT
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Clear,
    Suspect,
    Barred {
        until: Time,
        quarantined: bool,
    },
    Probation {
        passed: u8,
    },
}

/// Where one host stands, for everyone or for one user.
#[derive(Clone, Debug, Default)]
pub(super) struct Verdict {
    pub score: f32,
    /// The earned standing after caps and overrides.
    pub in_force: Standing,
    pub phase: Phase,
    pub relapses: u32,
    pub acquitted_at: Option<Time>,
}

impl Verdict {
    pub fn earned(&self) -> Standing {
        match self.phase {
            Phase::Clear => Standing::Healthy,
            Phase::Suspect => Standing::Suspect,
            Phase::Barred { quarantined: false, .. } => Standing::NoMasters,
            Phase::Barred { quarantined: true, .. } => Standing::Quarantined,
            Phase::Probation { .. } => Standing::Probation,
        }
    }

    pub fn barred_until(&self) -> Option<Time> {
        match self.phase {
            Phase::Barred { until, .. } => Some(until),
            _ => None,
        }
    }

    pub fn trials_left(&self) -> Option<u8> {
        match self.phase {
            Phase::Probation { passed } => Some(TRIALS_TO_PASS - passed),
            _ => None,
        }
    }

    /// How long a suspect host takes to turn healthy by time alone.
    pub fn fades_in(&self, half_life: Duration) -> Duration {
        let halvings = (self.score / (SUSPECT_AT * KEEP_SHARE)).log2().max(0.0);
        Duration::try_from_secs_f32(half_life.as_secs_f32() * halvings).unwrap_or(Duration::MAX)
    }

    /// Whether failures, and not only slowness, keep it from being healthy.
    pub fn has_points(&self) -> bool {
        self.earned().bars_ams() || self.score >= SUSPECT_AT * KEEP_SHARE
    }

    /// Whether it holds nothing worth keeping.
    pub fn is_blank(&self, now: Time) -> bool {
        self.phase == Phase::Clear && self.in_force == Standing::Healthy && !self.may_relapse(now)
    }

    /// A host that `lags` is at least suspect.
    pub fn update(&mut self, score: Score, lags: bool, now: Time, settings: &HealthSettings) {
        self.score = score.points;
        let quarantines = |was: bool| {
            let needed = if was { QUARANTINE_AT * KEEP_SHARE } else { QUARANTINE_AT };
            score.proven >= needed && (was || score.corroborated)
        };
        self.phase = match self.phase {
            Phase::Probation { .. } if score.points > PROBATION_LAPSES_AT => self.phase,
            Phase::Barred { until, quarantined } if score.points >= SUSPECT_AT * KEEP_SHARE => {
                if now >= until {
                    Phase::Probation { passed: 0 }
                } else {
                    Phase::Barred { until, quarantined: quarantines(quarantined) }
                }
            }
            _ if score.bars() => {
                self.relapses = if self.may_relapse(now) { self.relapses + 1 } else { 0 };
                self.acquitted_at = None;
                Phase::Barred {
                    until: self.bar_ends(now, settings),
                    quarantined: quarantines(false),
                }
            }
            _ if lags || score.is_suspicious() => Phase::Suspect,
            Phase::Clear => Phase::Clear,
            _ if score.points >= SUSPECT_AT * KEEP_SHARE => Phase::Suspect,
            _ => Phase::Clear,
        };
    }

    /// Counts a success. Returns whether it ended a probation.
    pub fn pass_trial(&mut self, now: Time) -> bool {
        let Phase::Probation { passed } = &mut self.phase else { return false };
        *passed += 1;
        let over = *passed == TRIALS_TO_PASS;
        if over {
            self.acquit(now);
        }
        over
    }

    /// Counts a failure. Returns whether it ended a probation.
    pub fn fail_trial(&mut self, now: Time, settings: &HealthSettings) -> bool {
        let on_trial = self.trials_left().is_some();
        if on_trial {
            self.relapses = self.relapses.saturating_add(1);
            self.phase = Phase::Barred { until: self.bar_ends(now, settings), quarantined: false };
        }
        on_trial
    }

    /// Whatever the score, and with no probation to come.
    pub fn quarantine(&mut self, now: Time, settings: &HealthSettings) {
        self.phase = Phase::Barred { until: self.bar_ends(now, settings), quarantined: true };
    }

    /// Lets a probation begin with the next update.
    pub fn end_bar(&mut self, now: Time) {
        if let Phase::Barred { until, .. } = &mut self.phase {
            *until = now;
        }
    }

    pub fn acquit(&mut self, now: Time) {
        if self.earned().bars_ams() {
            self.acquitted_at = Some(now);
        }
        self.phase = Phase::Clear;
    }

    /// Forgets everything but the standing in force, whose change is yet to be announced.
    pub fn reset(&mut self) {
        *self = Self { in_force: self.in_force, ..Self::default() };
    }

    fn may_relapse(&self, now: Time) -> bool {
        self.acquitted_at.is_some_and(|at| now - at < RELAPSE_WINDOW)
    }

    fn bar_ends(&self, now: Time, settings: &HealthSettings) -> Time {
        let delay = settings.probation_delay.saturating_mul(1 << self.relapses.min(31));
        let longest = settings.max_probation_delay.max(settings.probation_delay);
        now + delay.min(longest).max(Duration::from_millis(1))
    }
}
