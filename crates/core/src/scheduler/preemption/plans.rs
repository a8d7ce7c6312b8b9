//! The claims and the victims on each node, with the indexes that find them.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, ContainerId, NodeKey, QueueKey, RequestKey, Resource, Time};

use super::ledger::{Account, Ledger, Planned};
use super::rules::Ground;
use crate::model::Model;
use crate::model::apps::PendingRequest;

/// Room on one node for one container of a request.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub app: AppId,
    pub key: RequestKey,
    pub size: Resource,
    pub account: Account,
    pub ground: Ground,
    /// Later claims have higher numbers, and costlier victims.
    pub number: u64,
}

impl Claim {
    fn entry(&self) -> Planned {
        Planned { gains: self.size, ..Planned::default() }
    }
}

/// A container that is in the way of a claim, or could be chosen as one that is.
#[derive(Clone, Copy, Debug)]
pub struct Victim {
    pub id: ContainerId,
    pub size: Resource,
    pub is_am: bool,
    /// How far ahead its application is in a queue that preempts within itself. The least goes first,
    /// since the others would take the room back from it.
    pub precedence: [u32; 2],
    pub account: Account,
    /// The work that would be lost, as a part of the partition times seconds.
    pub work: f64,
    pub due: Time,
}

impl Victim {
    pub fn entry(&self) -> Planned {
        let lost_ams = if self.is_am { self.size } else { Resource::ZERO };
        Planned { gains: Resource::ZERO, losses: self.size, lost_ams }
    }
}

/// The claims on one node, oldest first. Together with its free room, the victims cover them.
#[derive(Default)]
pub struct Plan {
    pub claims: Vec<Claim>,
    pub victims: Vec<Victim>,
}

impl Plan {
    pub fn claimed(&self) -> Resource {
        self.claims.iter().map(|claim| claim.size).sum()
    }

    pub fn claims_of(&self, app: AppId, key: RequestKey) -> usize {
        self.claims.iter().filter(|claim| (claim.app, claim.key) == (app, key)).count()
    }
}

#[derive(Default)]
pub struct Plans {
    pub ledger: Ledger,
    by_node: BTreeMap<NodeKey, Plan>,
    by_request: BTreeMap<(AppId, RequestKey), BTreeSet<(u64, NodeKey)>>,
    /// For each application, when each of its victims is due, and which leaf it makes room for.
    by_victim: BTreeMap<AppId, BTreeMap<(Time, ContainerId), QueueKey>>,
    alarms: BTreeSet<(Time, NodeKey)>,
    /// The nodes whose plans may be out of date.
    changed: BTreeSet<NodeKey>,
    last_number: u64,
}

impl Plans {
    pub fn on(&self, node: NodeKey) -> &Plan {
        static NONE: Plan = Plan { claims: Vec::new(), victims: Vec::new() };
        self.by_node.get(&node).unwrap_or(&NONE)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeKey> {
        self.by_node.keys().copied()
    }

    /// The node of each of a request's claims, oldest first.
    pub fn claimed_by(
        &self,
        app: AppId,
        key: RequestKey,
    ) -> impl ExactSizeIterator<Item = NodeKey> {
        static NONE: BTreeSet<(u64, NodeKey)> = BTreeSet::new();
        self.by_request.get(&(app, key)).unwrap_or(&NONE).iter().map(|&(_, node)| node)
    }

    /// How many of an application's containers are victims, when the first is due, and for whom.
    pub fn victims_of(&self, app: AppId) -> Option<(usize, Time, QueueKey)> {
        let victims = self.by_victim.get(&app)?;
        victims.first_key_value().map(|(&(due, _), &leaf)| (victims.len(), due, leaf))
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn add(&mut self, model: &Model, node: NodeKey, claim: Claim, victims: &[Victim]) {
        self.ledger.enter(model, claim.account, claim.entry());
        self.by_request.entry((claim.app, claim.key)).or_default().insert((claim.number, node));
        for victim in victims {
            self.ledger.enter(model, victim.account, victim.entry());
            let of_app = self.by_victim.entry(victim.id.app()).or_default();
            of_app.insert((victim.due, victim.id), claim.account.leaf);
            self.alarms.insert((victim.due, node));
        }
        let plan = self.by_node.entry(node).or_default();
        plan.claims.push(claim);
        plan.victims.extend(victims);
    }

    pub fn remove_first_claim(&mut self, model: &Model, node: NodeKey) {
        let claim = self.by_node.get_mut(&node).expect("the node has a plan").claims.remove(0);
        self.unlist(model, node, &claim);
    }

    pub fn remove(&mut self, model: &Model, node: NodeKey) -> Plan {
        let plan = self.by_node.remove(&node).unwrap_or_default();
        plan.claims.iter().for_each(|claim| self.unlist(model, node, claim));
        for victim in &plan.victims {
            self.ledger.cancel(model, victim.account, victim.entry());
            self.alarms.remove(&(victim.due, node));
            let of_app = self.by_victim.entry(victim.id.app()).or_default();
            of_app.remove(&(victim.due, victim.id));
            if of_app.is_empty() {
                self.by_victim.remove(&victim.id.app());
            }
        }
        plan
    }

    fn unlist(&mut self, model: &Model, node: NodeKey, claim: &Claim) {
        self.ledger.cancel(model, claim.account, claim.entry());
        let of_request = self.by_request.entry((claim.app, claim.key)).or_default();
        of_request.remove(&(claim.number, node));
        if of_request.is_empty() {
            self.by_request.remove(&(claim.app, claim.key));
        }
    }

    #[inline]
    pub fn note_node(&mut self, node: NodeKey) {
        if self.by_node.contains_key(&node) {
            self.changed.insert(node);
        }
    }

    pub fn note_everything(&mut self) {
        self.changed.extend(self.by_node.keys());
    }

    /// A request that wants fewer containers than it has claims gives up the latest.
    #[inline]
    pub fn note_request(&mut self, model: &Model, app: AppId, key: RequestKey) {
        if let Some(claims) = self.by_request.get(&(app, key)) {
            let wanted = model.apps.find_request(app, key).map_or(0, PendingRequest::wanted);
            let needless = claims.iter().rev().take(claims.len().saturating_sub(wanted as usize));
            self.changed.extend(needless.map(|&(_, node)| node));
        }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub fn ring_alarms(&mut self, now: Time) {
        while let Some(&(_, node)) = self.alarms.first().filter(|&&(at, _)| at <= now) {
            self.alarms.pop_first();
            self.changed.insert(node);
        }
    }

    #[inline]
    pub fn take_changed(&mut self) -> Option<NodeKey> {
        self.changed.pop_first()
    }

    pub fn check_invariants(&self, model: &Model) {
        let (mut ledger, mut claims, mut victims) = (Ledger::default(), 0, 0);
        for plan in self.by_node.values() {
            plan.claims.iter().for_each(|it| ledger.enter(model, it.account, it.entry()));
            plan.victims.iter().for_each(|it| ledger.enter(model, it.account, it.entry()));
            (claims, victims) = (claims + plan.claims.len(), victims + plan.victims.len());
        }
        assert!(ledger.has_the_entries_of(&self.ledger), "{ledger:?} {:?}", self.ledger);
        assert_eq!(claims, self.by_request.values().map(BTreeSet::len).sum());
        assert_eq!(victims, self.by_victim.values().map(BTreeMap::len).sum());
        for node in model.cluster.nodes().filter(|node| node.claimed != Resource::ZERO) {
            assert_eq!(node.claimed, self.on(node.key).claimed(), "{}", node.id);
        }
    }
}
