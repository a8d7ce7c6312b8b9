//! Takes back what a queue has lent, and kills only for a container that it can then grant.
//!
//! A [`Round`] gives blocked requests *claims*. A claim is room for one container on one node, and the
//! containers in its way are its *victims*. Their AMs are warned, and whatever room the node has or
//! gains is kept for the claim. A node's plan is checked again whenever the node changes, and when a
//! victim is due. The victims that are still needed then end, and the claim is granted in the same run.

mod debts;
mod ledger;
mod plans;
mod review;
mod round;
mod rules;
mod starvation;
mod victims;
pub mod waits;

use std::collections::BTreeMap;
use std::time::Duration;

use raddle_types::{AppId, NodeKey, PartitionKey, Preemption, QueueKey, Time};

use self::debts::Debts;
use self::plans::{Claim, Plans, Victim};
use self::round::Round;
use super::index::RequestIndex;
use super::{Budget, LOOKS_PER_TRY};
use crate::model::Model;

/// The pause after a round, for each thing that it looked at. It bounds the cost of requests for which
/// there are never any victims.
const PAUSE_PER_LOOK: Duration = Duration::from_micros(1);

#[derive(Default)]
pub struct Preemptor {
    pub(super) plans: Plans,
    debts: Debts,
    round: Option<Round>,
    next_round: Time,
    /// The applications that found no victims, and until when they do not look again.
    resting: BTreeMap<AppId, Time>,
    /// The part of the cluster that has been chosen in the present interval, and when that ends.
    chosen: (f64, Time),
}

impl Preemptor {
    /// Since when a leaf has wanted room that is within its guarantee.
    pub fn starved_since(&self, partition: PartitionKey, leaf: QueueKey) -> Option<Time> {
        self.debts.starved_since((partition, leaf))
    }

    pub(super) fn sweep(&mut self, model: &Model, index: &RequestIndex, now: Time) {
        self.debts.update(model, index, now);
        self.resting.retain(|_, until| now < *until);
        let Some(settings) = &model.settings.queues.preemption else { return };
        if model.settings.queues.fair.is_some() {
            self.plans.ledger.starvation.update(model, now);
        }
        if now >= self.chosen.1 {
            self.chosen = (0.0, now + settings.interval);
        }
        if self.round.is_none() && now >= self.next_round {
            (self.round, self.next_round) = (Round::begin(model, self, settings), now);
        }
    }

    /// Does one step of the round. Returns false if there is none.
    #[inline]
    pub(super) fn step(&mut self, model: &mut Model, budget: &mut Budget, now: Time) -> bool {
        if self.round.is_none() {
            return false;
        }
        let Some((mut round, settings)) = self.round.take().zip(model.settings.queues.preemption)
        else {
            return false;
        };
        if round.is_over() || settings.most_per_interval.is_some_and(|most| self.chosen.0 >= most) {
            round.end_app(model, self, &settings, now);
            if settings.observe_only {
                self.plans.note_everything();
            }
        } else {
            let looks = round.step(model, self, &settings, now);
            budget.spend(LOOKS_PER_TRY / 2 + looks);
            self.next_round = self.next_round + PAUSE_PER_LOOK * looks as u32;
            self.round = Some(round);
        }
        true
    }

    /// For when the keys that a round holds may stand for other things.
    pub(super) fn abandon_round(&mut self) {
        self.round = None;
        self.plans.note_everything();
    }

    fn make_claim(
        &mut self,
        model: &mut Model,
        settings: &Preemption,
        node: NodeKey,
        claim: Claim,
        victims: &[Victim],
    ) {
        self.plans.add(model, node, claim, victims);
        let freed = victims.iter().map(|victim| victim.size).sum();
        self.chosen.0 += model.limits(claim.account.partition).fraction(freed);
        if !settings.observe_only {
            model.cluster.set_claimed(node, self.plans.on(node).claimed());
            for victim in victims {
                model.apps.channel_mut(victim.id.app()).to_warn_of.insert(victim.id);
            }
        }
    }
}
