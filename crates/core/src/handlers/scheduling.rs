//! Runs the scheduler, launches the AMs that it places, and ends the containers that it preempts.

use raddle_types::Time;

use super::{evidence, lifecycle, preemption};
use crate::model::Model;
use crate::persist::Journal;
use crate::scheduler::{Budget, Pause, Scheduler};

/// Returns true if it stopped with work left.
pub fn schedule(
    model: &mut Model,
    scheduler: &mut Scheduler,
    journal: &mut Journal,
    now: Time,
) -> bool {
    evidence::log_standing_changes(model);
    let mut budget = Budget::default();
    loop {
        match scheduler.run(model, &mut budget, now) {
            Pause::Idle => return false,
            Pause::OutOfBudget => return true,
            Pause::Preempt(victims) => preemption::preempt(model, victims, now),
            Pause::AmPlaced { container, reason } => {
                lifecycle::on_am_placed(model, journal, container, reason, now);
            }
        }
    }
}
