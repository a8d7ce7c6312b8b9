//! Brings one node's plan up to date: grants the claims that have their room, drops those that are no
//! longer justified, and says which victims are due.

use raddle_types::{NodeKey, Time};

use super::ledger::Account;
use super::plans::{Claim, Plan, Victim};
use super::rules::Claimant;
use super::victims;
use crate::model::Model;
use crate::scheduler::filter::{Concern, Filter};
use crate::scheduler::search::Pick;
use crate::scheduler::{Budget, LOOKS_PER_TRY, Pause, Scheduler};

impl Scheduler {
    pub(in crate::scheduler) fn review_plan(
        &mut self,
        model: &mut Model,
        node: NodeKey,
        budget: &mut Budget,
        now: Time,
    ) -> Option<Pause> {
        budget.spend(LOOKS_PER_TRY);
        let plans = &mut self.preemptor.plans;
        let is_in_force = model.settings.queues.preemption.is_some_and(|it| !it.observe_only);
        if let Some(&claim) = plans.on(node).claims.first().filter(|_| is_in_force)
            && let Some(pick) = pick_for(model, &claim, node, now)
        {
            plans.remove_first_claim(model, node);
            plans.note_node(node);
            model.cluster.set_claimed(node, plans.on(node).claimed());
            let position = self.index.position(claim.app, claim.key).expect("it is filed");
            return self.grant(model, position.order, pick, now);
        }

        let Plan { claims, victims: before } = plans.remove(model, node);
        budget.spend(claims.len() * (LOOKS_PER_TRY + before.len()));
        let still_there =
            before.iter().filter_map(|it| victims::describe(model, it.id, it.due, now));
        let mut spared = Vec::from_iter(still_there);
        let (mut due, mut all_are_due) = (Vec::new(), true);
        for claim in claims.into_iter().filter(|_| is_in_force) {
            let Some(chosen) = self.victims_for(model, &claim, node, &spared, now) else {
                continue;
            };
            let plans = &mut self.preemptor.plans;
            // With no victim here, no alarm would ever end the claim.
            if chosen.is_empty() && plans.on(node).victims.is_empty() {
                continue;
            }
            spared.retain(|victim| chosen.iter().all(|it| it.id != victim.id));
            plans.add(model, node, claim, &chosen);
            // A claim counts on the room of those before it.
            all_are_due &= chosen.iter().all(|victim| victim.due <= now);
            due.extend(chosen.iter().filter(|_| all_are_due).map(|victim| (victim.id, claim.app)));
        }
        for victim in spared {
            model.apps.channel_mut(victim.id.app()).to_warn_of.remove(victim.id);
        }
        model.cluster.set_claimed(node, self.preemptor.plans.on(node).claimed());
        (!due.is_empty()).then_some(Pause::Preempt(due))
    }

    /// Only containers whose AMs have been warned are candidates.
    fn victims_for(
        &mut self,
        model: &Model,
        claim: &Claim,
        node: NodeKey,
        candidates: &[Victim],
        now: Time,
    ) -> Option<Vec<Victim>> {
        let (plans, node) = (&mut self.preemptor.plans, &model.cluster[node]);
        let filter = filter_for(model, claim, now)?;
        if plans.claimed_by(claim.app, claim.key).len() >= filter.request.wanted() as usize {
            return None;
        }
        victims::locality_on(&filter, node, plans.on(node.key).claims_of(claim.app, claim.key))?;
        let shape = (claim.account.partition, claim.size);
        let claimant = Claimant::new(model, &plans.ledger, filter.app, shape, claim.ground)?;
        victims::choose(&claimant, plans, node, candidates.to_vec())
    }
}

/// `None` if the request is gone, or is no longer the one that the claim was made for.
fn filter_for<'a>(model: &'a Model, claim: &Claim, now: Time) -> Option<Filter<'a>> {
    let (request, app) = (model.apps.find_request(claim.app, claim.key)?, &model.apps[claim.app]);
    (request.size == claim.size && Account::of(app, request.partition) == claim.account)
        .then(|| Filter::new(model, app, request, now))
}

/// If the claim can have its container now.
fn pick_for(model: &Model, claim: &Claim, key: NodeKey, now: Time) -> Option<Pick> {
    let (node, Account { partition, leaf, user, .. }) = (&model.cluster[key], claim.account);
    let limits = model.limits(partition);
    let has_room = limits.fits(node.used + claim.size, node.capacity)
        && limits.maximum_in_the_way(leaf, claim.size).is_none()
        && !limits.is_over_user_limit(leaf, user);
    let filter = filter_for(model, claim, now).filter(|_| has_room)?;
    let locality = victims::locality_on(&filter, node, 0)?;
    Some(Pick { node: key, locality, concern: Concern::None })
}
