//! Which nodes a constrained ask admits, and when it is worth another try.

use std::time::Duration;

use raddle_types::{AppId, Time};

use super::tags::Move;
use super::{Constraint, Tags};
use crate::Core;
use crate::app::App;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::Node;
use crate::keys::PartitionKey;
use crate::schedule::asks::Ask;
use crate::schedule::lines::{Spot, Ticket};
use crate::schedule::search::{Concern, Pick, Search, Wait};

/// An ask waits in one partition's line, so room in another that it names is found by looking.
const OTHER_PARTITIONS_EVERY: Duration = Duration::from_millis(500);

/// An ask's tags and its constraint.
#[derive(Debug)]
pub(crate) struct Placement {
    pub tags: Tags,
    pub(super) rule: Constraint,
    /// Where the parts of the rule that name no partition apply.
    pub(super) own_partition: PartitionKey,
    /// All in which the rule can be met. The ask is filed in the first.
    pub partitions: Vec<PartitionKey>,
    /// When it began to wait, and how many nodes there were.
    pub(super) since: Time,
    pub(super) nodes: u32,
    /// The ages at which it admits more, in order and from zero.
    pub(super) stages: Vec<Duration>,
}

/// How a search reads a constraint.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    /// The alternatives that open by this age count.
    pub age: Duration,
    /// As if the containers in the way had ended.
    pub hopeful: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    InOwnPartition,
    InNamedPartition,
}

impl Outlook {
    pub fn hopeful(self) -> Self {
        Self { hopeful: true, ..self }
    }
}

impl Placement {
    pub fn outlook(&self, now: Time) -> Outlook {
        Outlook { age: now - self.since, hopeful: false }
    }

    /// When it next admits more.
    pub(super) fn widens(&self, now: Time) -> Option<Time> {
        self.stages.iter().map(|&age| self.since + age).find(|&at| at > now)
    }

    pub fn alarm(&self, now: Time) -> Option<Time> {
        let look = (self.partitions.len() > 1).then_some(now + OTHER_PARTITIONS_EVERY);
        self.widens(now).into_iter().chain(look).min()
    }
}

impl Core {
    pub(crate) fn admits(
        &self,
        app: AppId,
        placement: &Placement,
        node: &Node,
        outlook: Outlook,
    ) -> bool {
        match self.fit(app, placement, &placement.rule, node, outlook) {
            Fit::No => false,
            Fit::InNamedPartition => true,
            Fit::InOwnPartition => {
                let is_lent = self.cluster.partitions[node.partition].shared;
                node.partition == placement.own_partition
                    || (is_lent && placement.own_partition == DEFAULT_PARTITION)
            }
        }
    }

    pub(super) fn meets(
        &self,
        app: AppId,
        placement: &Placement,
        rule: &Constraint,
        node: &Node,
        outlook: Outlook,
    ) -> bool {
        self.fit(app, placement, rule, node, outlook) != Fit::No
    }

    fn fit(
        &self,
        app: AppId,
        placement: &Placement,
        rule: &Constraint,
        node: &Node,
        outlook: Outlook,
    ) -> Fit {
        let mut open = rule.parts(placement.nodes).filter_map(|(part, opens)| {
            let age = outlook.age.checked_sub(opens)?;
            Some(self.fit(app, placement, part, node, Outlook { age, ..outlook }))
        });
        let when = |holds: bool, fit| if holds { fit } else { Fit::No };
        match rule {
            Constraint::Count { tag, whose, scope, least, most } => {
                let count = self.tags.count(tag, whose, app, *scope, (node.key, node.rack));
                when(count >= *least && (count <= *most || outlook.hopeful), Fit::InOwnPartition)
            }
            Constraint::Attribute { name, equal, values } => {
                let value = self.attribute_of(node, name);
                when(
                    values.iter().any(|wanted| Some(&wanted[..]) == value) == *equal,
                    Fit::InOwnPartition,
                )
            }
            Constraint::Partition(label) => when(
                *self.cluster.partitions[node.partition].label == **label,
                Fit::InNamedPartition,
            ),
            Constraint::All(_) => open
                .try_fold(Fit::InOwnPartition, |all, fit| (fit != Fit::No).then(|| all.max(fit)))
                .unwrap_or(Fit::No),
            Constraint::Any(_) | Constraint::Delayed(_) => open.max().unwrap_or(Fit::No),
        }
    }

    /// Earlier alternatives keep their lead over later ones, but not with a host that is in doubt.
    pub(crate) fn decide_constrained(
        &self,
        app: &App,
        ask: &Ask,
        placement: &Placement,
        spot: Spot,
        patience_ends: Time,
        now: Time,
    ) -> Result<Pick, Wait> {
        let open = placement.stages.partition_point(|&age| age <= now - placement.since);
        let mut outcome: Result<Pick, Wait> = Err(Wait::NoNode);
        for &age in &placement.stages[..open] {
            let search = Search::new(self, app, ask, now)
                .with_outlook(Some(Outlook { age, hopeful: false }));
            outcome = Err(Wait::NoNode);
            for &partition in &placement.partitions {
                let here = self.decide_in(
                    app,
                    ask,
                    Spot { partition, ..spot },
                    search,
                    patience_ends,
                    now,
                );
                match (here, outcome) {
                    (Ok(pick), _) if pick.concern <= Concern::None => return here,
                    (Ok(pick), Ok(best)) if best.concern <= pick.concern => {}
                    (Ok(_), _) => outcome = here,
                    // It is parked under what blocks it in the partition where it is filed.
                    (Err(_), Err(_)) if partition == spot.partition => outcome = here,
                    (Err(_), _) => {}
                }
            }
        }
        match (outcome, placement.widens(now)) {
            (Ok(pick), Some(until)) if pick.concern == Concern::Avoided && now < patience_ends => {
                Err(Wait::Avoiding { until: until.min(patience_ends) })
            }
            _ => outcome,
        }
    }

    /// Has a parked ask tried again when a count that it depends on moves its way.
    pub(crate) fn watch_tags(&mut self, Ticket { turn, ask }: Ticket, placement: &Placement) {
        placement.rule.walk(1, Duration::ZERO, &mut |rule, _| {
            if let Constraint::Count { tag, whose, least, most, .. } = rule {
                let ways = [(*least > 0, Move::Up), (*most < u32::MAX, Move::Down)];
                for (_, way) in ways.into_iter().filter(|&(matters, _)| matters) {
                    self.tags.watch(tag, whose, way, (turn.app, ask));
                }
            }
        });
    }
}
