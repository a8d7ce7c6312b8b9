//! One pass over the requests that may preempt, which makes their claims. It goes one node at a step,
//! and the cluster may change between steps.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};
use std::time::Duration;

use raddle_types::{
    AppId, NodeKey, PartitionKey, Preemption, QueueKey, RequestKey, Resource, Time, UserKey, text,
};
use raddle_view::UserUsage;

use super::Preemptor;
use super::ledger::Account;
use super::plans::{Claim, Plans, Victim};
use super::rules::{self, Claimant, Ground};
use super::starvation::{self, Starving};
use super::victims::{self, Cost};
use crate::model::Model;
use crate::model::apps::{App, Blocked, Locality, PendingRequest};
use crate::model::cluster::Node;
use crate::scheduler::filter::{Filter, NO_NODES};
use crate::scheduler::index::Size;
use crate::scheduler::waking::place_of;

/// A request that is limited to some hosts or racks compares this many of their nodes.
const COMPARED: usize = 16;
/// With `observe_only`, what would be done for an application is logged this often.
const OBSERVED_EVERY: Duration = Duration::from_secs(60);

/// Requests that agree in these mostly have the same cheapest nodes. The leaf is given only for
/// preemption within it.
type Kind = (PartitionKey, Size, Option<QueueKey>);

#[derive(Default)]
pub struct Round {
    apps: VecDeque<AppId>,
    /// How far it has got with the first of `apps`.
    from: Option<RequestKey>,
    turn: Option<Turn>,
    /// Each cost is an estimate from when the node was last looked at.
    cheapest: BTreeMap<Kind, BinaryHeap<Reverse<(Cost, NodeKey)>>>,
    /// No node has victims for this leaf, or for this application of it.
    hopeless: BTreeSet<(Kind, QueueKey, Option<AppId>)>,
    /// The victims that the first of `apps` has found.
    found: (usize, Resource),
}

/// The request whose claims are being made.
struct Turn {
    key: RequestKey,
    ground: Ground,
    kind: Kind,
    /// The nodes that were of no use to it.
    passed: Vec<(Cost, NodeKey)>,
    /// Whether some of those would do for other applications.
    is_choosy: bool,
}

enum Outcome {
    Claim(NodeKey, Vec<Victim>),
    Undecided,
    Hopeless,
}

impl Round {
    /// With the applications of the neediest leaves first. `None` if none could preempt.
    pub fn begin(model: &Model, preemptor: &Preemptor, settings: &Preemption) -> Option<Self> {
        let (mut apps, starvation) = (Vec::new(), &preemptor.plans.ledger.starvation);
        let is_fair = model.settings.queues.fair.is_some();
        if is_fair && !(starvation.is_anyone_due() && starvation::is_busy_enough(model)) {
            return None;
        }
        for (partition, _) in model.cluster.partitions().iter() {
            let limits = model.limits(partition);
            for leaf in model.queues.keys() {
                let (queue, usage) = (&model.queues[leaf], model.queues[leaf].usage(partition));
                if usage.active_users == 0 {
                    continue;
                }
                let live = || queue.apps.values().flatten().map(|&id| &model.apps[id]);
                let is_owed = !preemptor.debts.debtors(partition).is_empty()
                    && limits.is_within_guarantee(leaf, usage.used + model.settings.sizes.minimum);
                let is_within =
                    settings.within_queue.is_some() && queue.settings.preemptable_within;
                let limit = limits.limit_among_all_users(leaf);
                let is_over = |(&user, held): (&UserKey, &UserUsage)| {
                    !limits.fits(held.used, limits.weighted(leaf, user, limit))
                };
                let above_priority =
                    if is_fair || is_owed || is_within && usage.users.iter().any(is_over) {
                        None
                    } else if is_within && let Some(lowest) = lowest_priority(live()) {
                        Some(lowest)
                    } else {
                        continue;
                    };
                let need =
                    (limits.fraction(usage.used) / limits.fraction(usage.guaranteed)).to_bits();
                let asking = live().filter(|app| {
                    Some(app.priority) > above_priority
                        && !app.requests.is_empty()
                        && (!is_fair
                            || [Starving::Queue(leaf), Starving::App(app.id())]
                                .into_iter()
                                .any(|who| starvation.is_due(who)))
                        && !preemptor.resting.contains_key(&app.id())
                });
                apps.extend(asking.map(|app| (need, leaf, place_of(model, app).order)));
            }
        }
        apps.sort_unstable();
        let apps = VecDeque::from_iter(apps.into_iter().map(|(.., order)| order.app));
        (!apps.is_empty()).then(|| Self { apps, from: Some(RequestKey::LEAST), ..Self::default() })
    }

    pub fn is_over(&self) -> bool {
        self.apps.is_empty()
    }

    /// Returns how many nodes and containers it looked at.
    pub fn step(
        &mut self,
        model: &mut Model,
        preemptor: &mut Preemptor,
        settings: &Preemption,
        now: Time,
    ) -> usize {
        let id = self.apps[0];
        let next = self.from.zip(model.apps.find(id)).and_then(|(from, app)| {
            app.requests.range(from..).next().map(|(&key, request)| (app, key, &**request))
        });
        let Some((app, key, request)) = next else {
            self.end_app(model, preemptor, settings, now);
            return 1;
        };
        let (plans, shape) = (&preemptor.plans, (request.partition, request.size));
        let lacks_room = matches!(
            request.wait.reason,
            Some(
                Blocked::NoRoom
                    | Blocked::Avoiding { .. }
                    | Blocked::MaxCapacity(_)
                    | Blocked::UserLimit
            )
        );
        let is_due = lacks_room && plans.claimed_by(id, key).len() < request.wanted() as usize;
        if is_due && self.turn.is_none() {
            self.turn = Some(Turn::new(model, preemptor, settings, app, key));
        }
        let claimant = (self.turn.as_ref())
            .filter(|turn| is_due && turn.key == key && (turn.kind.0, turn.kind.1.into()) == shape)
            .and_then(|turn| Claimant::new(model, &plans.ledger, app, shape, turn.ground));
        let (Some(claimant), Some(turn)) = (claimant, &mut self.turn) else {
            self.end_turn(model, key);
            return 1;
        };

        let filter = Filter::new(model, app, request, now);
        let mut search = Search { claimant, filter, settings, turn, looks: 1 };
        let (kind, ground, plans) = (search.turn.kind, search.turn.ground, &mut preemptor.plans);
        let outcome = if !request.anywhere.relax {
            search.among_own_nodes(plans)
        } else if [None, Some(id)]
            .iter()
            .any(|&who| self.hopeless.contains(&(kind, app.queue, who)))
        {
            Outcome::Hopeless
        } else {
            let all = model.cluster[request.partition].nodes.ones();
            let unknown = || all.map(|node| Reverse((Cost::default(), node.into()))).collect();
            let outcome =
                search.at_cheapest(plans, self.cheapest.entry(kind).or_insert_with(unknown));
            if matches!(outcome, Outcome::Hopeless) {
                let is_own = search.turn.is_choosy || ground == Ground::WithinQueue;
                self.hopeless.insert((kind, app.queue, is_own.then_some(id)));
            }
            outcome
        };
        let looks = search.looks;
        match outcome {
            Outcome::Undecided => {}
            Outcome::Hopeless => {
                preemptor.resting.insert(id, now + settings.interval);
                self.end_turn(model, key);
            }
            Outcome::Claim(node, victims) => {
                let freed: Resource = victims.iter().map(|victim| victim.size).sum();
                self.found = (self.found.0 + victims.len(), self.found.1 + freed);
                let (account, number) = (Account::of(app, request.partition), plans.next_number());
                let claim = Claim { app: id, key, size: request.size, account, ground, number };
                preemptor.make_claim(model, settings, node, claim, &victims);
            }
        }
        looks
    }

    /// Goes on to the request after `key`.
    fn end_turn(&mut self, model: &Model, key: RequestKey) {
        use std::ops::Bound::{Excluded, Unbounded};
        let mut later = model.apps[self.apps[0]].requests.range((Excluded(key), Unbounded));
        self.from = later.next().map(|(&key, _)| key);
        self.put_back_passed();
    }

    fn put_back_passed(&mut self) {
        if let Some(Turn { kind, passed, .. }) = self.turn.take()
            && let Some(cheapest) = self.cheapest.get_mut(&kind)
        {
            cheapest.extend(passed.into_iter().map(Reverse));
        }
    }

    pub fn end_app(
        &mut self,
        model: &mut Model,
        preemptor: &mut Preemptor,
        settings: &Preemption,
        now: Time,
    ) {
        self.put_back_passed();
        self.from = Some(RequestKey::LEAST);
        let (victims, freed) = std::mem::take(&mut self.found);
        let Some(id) = self.apps.pop_front().filter(|_| victims > 0) else { return };
        let (count, memory) = (text::count(victims, "container"), text::memory(freed.memory_mb));
        model.outbox.info(if settings.observe_only {
            preemptor.resting.insert(id, now + OBSERVED_EVERY);
            format!("{count} ({memory}) would be preempted for {id}, but observe_only is set")
        } else {
            format!(
                "{count} ({memory}) will be preempted for {id} in {}",
                text::span(settings.wait)
            )
        });
    }
}

/// Of the applications that hold more than an AM.
fn lowest_priority<'a>(apps: impl Iterator<Item = &'a App>) -> Option<i32> {
    let with_tasks = apps.filter(|app| app.containers.len() > usize::from(app.am.is_some()));
    with_tasks.map(|app| app.priority).min()
}

impl Turn {
    /// A request turns on its own queue only if no other owes it anything.
    fn new(
        model: &Model,
        preemptor: &Preemptor,
        settings: &Preemption,
        app: &App,
        key: RequestKey,
    ) -> Self {
        let PendingRequest { partition, size, .. } = *app.requests[&key];
        let ledger = &preemptor.plans.ledger;
        let is_owed = Claimant::new(model, ledger, app, (partition, size), Ground::Guarantee)
            .is_some_and(|claimant| {
                preemptor.debts.debtors(partition).iter().any(|debtor| {
                    claimant.may_take_from(ledger, debtor.leaf)
                        && !rules::is_in_dead_zone(model, settings, (partition, debtor.leaf))
                })
            });
        Self {
            key,
            ground: if is_owed { Ground::Guarantee } else { Ground::WithinQueue },
            kind: (partition, size.into(), (!is_owed).then_some(app.queue)),
            passed: Vec::new(),
            is_choosy: false,
        }
    }
}

/// Looks for the node of one claim.
struct Search<'a> {
    claimant: Claimant<'a>,
    filter: Filter<'a>,
    settings: &'a Preemption,
    turn: &'a mut Turn,
    looks: usize,
}

impl Search<'_> {
    fn accepts(&self, plans: &Plans, node: &Node) -> bool {
        let claims = plans.on(node.key).claims_of(self.claimant.app.id(), self.turn.key);
        victims::locality_on(&self.filter, node, claims).is_some()
    }

    fn victims_on(&mut self, plans: &mut Plans, node: &Node) -> Option<Vec<Victim>> {
        let (Filter { model, now, .. }, plan) = (self.filter, plans.on(node.key));
        self.looks += 1 + node.containers.len();
        let mut last = None;
        let mut is_open = |leaf| match last {
            Some((known, is_open)) if known == leaf => is_open,
            _ => {
                let is_spared = self.turn.ground == Ground::Guarantee
                    && rules::is_in_dead_zone(model, self.settings, (node.partition, leaf));
                last.insert((leaf, !is_spared && self.claimant.may_take_from(&plans.ledger, leaf)))
                    .1
            }
        };
        let candidates = (node.containers.keys())
            .filter(|id| is_open(model.apps[id.app()].queue))
            .filter(|&&id| plan.victims.iter().all(|victim| victim.id != id))
            .filter_map(|&id| victims::describe(model, id, now + self.settings.wait, now));
        let (candidates, has_victims) = (candidates.collect(), !plan.victims.is_empty());
        // Room that is there already is the scheduler's to give, since it may be reserved.
        victims::choose(&self.claimant, plans, node, candidates)
            .filter(|it| has_victims || !it.is_empty())
    }

    fn among_own_nodes(&mut self, plans: &mut Plans) -> Outcome {
        let (filter, mut found) = (self.filter, Vec::new());
        for locality in [Locality::Host, Locality::Rack] {
            filter.any_at(locality, Resource::ZERO, &NO_NODES, NodeKey(0), |node| {
                let victims = self.accepts(plans, node).then(|| self.victims_on(plans, node));
                found.extend(victims.flatten().map(|victims| (node.key, victims)));
                found.len() >= COMPARED
            });
        }
        let cheapest = found.into_iter().min_by_key(|(_, victims)| Cost::of(victims));
        cheapest.map_or(Outcome::Hopeless, |(node, victims)| Outcome::Claim(node, victims))
    }

    /// Looks at the node that seems cheapest, and takes it if it still does.
    fn at_cheapest(
        &mut self,
        plans: &mut Plans,
        cheapest: &mut BinaryHeap<Reverse<(Cost, NodeKey)>>,
    ) -> Outcome {
        let Some(Reverse((estimate, key))) = cheapest.pop() else { return Outcome::Hopeless };
        let (model, node) = (self.filter.model, &self.filter.model.cluster[key]);
        let is_inside = node.partition == self.claimant.account.partition;
        let Some(victims) = is_inside.then(|| self.victims_on(plans, node)).flatten() else {
            self.turn.passed.push((Cost::IMPOSSIBLE, key));
            return Outcome::Undecided;
        };
        let cost = Cost::of(&victims);
        if !self.accepts(plans, node) {
            self.turn.is_choosy |= !model.health.is_avoided_by_all(node.host);
            self.turn.passed.push((cost, key));
            return Outcome::Undecided;
        }
        let is_cheapest = cost <= estimate || cheapest.peek().is_none_or(|next| cost <= next.0.0);
        cheapest.push(Reverse((cost, key)));
        if is_cheapest { Outcome::Claim(key, victims) } else { Outcome::Undecided }
    }
}
