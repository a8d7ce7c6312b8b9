//! What both sides are told of a preemption, and of a debt that none repays.

use std::collections::BTreeSet;

use raddle_types::{RequestKey, Time};
use raddle_view::waits::{Countdown, Debt, Debtor, Hindrance, Warning};

use super::ledger::Ledger;
use super::rules::Ground;
use super::{Preemptor, debts, rules, starvation};
use crate::model::Model;
use crate::model::apps::{App, PendingRequest};
use crate::scheduler::census::partition_name;
use crate::scheduler::explain::amount;

/// A report looks at this many debtors, so that its cost does not grow with the queues.
const DEBTORS: usize = 32;

impl Preemptor {
    /// The victims on the nodes that a request has claimed.
    pub fn countdown(
        &self,
        model: &Model,
        app: &App,
        key: RequestKey,
        now: Time,
    ) -> Option<Countdown> {
        model.settings.queues.preemption.filter(|it| !it.observe_only)?;
        let nodes = BTreeSet::from_iter(self.plans.claimed_by(app.id(), key));
        let victims = || nodes.iter().map(|&node| &self.plans.on(node).victims);
        let first = victims().filter_map(|on_node| on_node.first()).map(|it| it.due).min()?;
        Some(Countdown { containers: victims().map(Vec::len).sum(), left: first - now })
    }

    /// If the request is within its queue's guarantee, and another queue holds that room.
    pub fn debt(
        &self,
        model: &Model,
        app: &App,
        key: RequestKey,
        request: &PendingRequest,
    ) -> Option<Debt> {
        let (partition, as_it_is) = (request.partition, &Ledger::default());
        let (own, settings) = ((partition, app.queue), model.settings.queues.preemption);
        let depth_for = |size| rules::depth_within_guarantee(model, as_it_is, own, size);
        let (depth, is_too_large) = match depth_for(request.size) {
            Some(depth) => (depth, false),
            None if model
                .limits(partition)
                .maximum_in_the_way(app.queue, request.size)
                .is_some() =>
            {
                return None;
            }
            None => (settings.and(depth_for(model.settings.sizes.minimum))?, true),
        };
        let fair = model.queues[app.queue].settings.fair;
        let is_starved =
            || rules::is_starved(model, &self.plans.ledger, app, request.size, Ground::Guarantee);
        let hindrance = |debtor: &debts::Debtor| match &settings {
            None => Some(Hindrance::Off),
            Some(_) if is_too_large => Some(Hindrance::TooLarge),
            Some(_) if !model.queues[debtor.leaf].settings.preemptable => Some(Hindrance::Disabled),
            Some(_) if !starvation::is_busy_enough(model) => Some(Hindrance::NotBusy),
            Some(_) if !is_starved() => Some(Hindrance::NotStarved),
            Some(it) if rules::is_in_dead_zone(model, it, (partition, debtor.leaf)) => {
                Some(Hindrance::DeadZone)
            }
            Some(it) if it.observe_only => Some(Hindrance::ObserveOnly),
            Some(_) => self.resting.contains_key(&app.id()).then_some(Hindrance::NoVictims),
        };
        let first_node = self.plans.claimed_by(app.id(), key).next();
        let victim = first_node.and_then(|node| self.plans.on(node).victims.first());
        let (debtor, hindrance) =
            match victim.filter(|_| settings.is_some_and(|it| !it.observe_only)) {
                Some(victim) if victim.account.leaf == app.queue => return None,
                Some(victim) => (
                    debts::Debtor { leaf: victim.account.leaf, largest_app: Some(victim.id.app()) },
                    None,
                ),
                None => (self.debts.debtors(partition).iter().take(DEBTORS))
                    .filter(|debtor| rules::owes(model, as_it_is, own, depth, debtor.leaf))
                    .map(|debtor| (*debtor, hindrance(debtor)))
                    .min_by_key(|&(_, hindrance)| hindrance)?,
            };
        let [ours, theirs] = [app.queue, debtor.leaf].map(|leaf| &model.queues[leaf]);
        let (under, over) = (ours.usage(partition), theirs.usage(partition));
        let limits = model.limits(partition);
        Some(Debt {
            queue: ours.settings.path.clone(),
            partition: partition_name(&model.cluster, partition),
            short: amount(model, under.guaranteed - limits.shared(app.queue, under.used)),
            debtor: Debtor {
                queue: theirs.settings.path.clone(),
                excess: amount(model, limits.shared(debtor.leaf, over.used) - over.guaranteed),
                app: debtor.largest_app,
            },
            hindrance,
            key: match hindrance {
                Some(Hindrance::Disabled) => theirs.settings.name_of("disable_preemption"),
                Some(Hindrance::NotStarved) => ours.settings.name_of("preemption-timeout"),
                _ => theirs.settings.name_of("maximum-capacity"),
            },
            is_fair: fair.is_some(),
        })
    }

    /// If some of the application's containers are victims.
    pub fn warning(&self, model: &Model, app: &App, now: Time) -> Option<Warning> {
        model.settings.queues.preemption.filter(|it| !it.observe_only)?;
        let (containers, due, claimant) = self.plans.victims_of(app.id())?;
        let path = |leaf| model.queues[leaf].settings.path.clone();
        Some(Warning {
            countdown: Countdown { containers, left: due - now },
            queue: path(app.queue),
            for_queue: (claimant != app.queue).then(|| path(claimant)),
            is_fair: model.settings.queues.fair.is_some(),
        })
    }
}
