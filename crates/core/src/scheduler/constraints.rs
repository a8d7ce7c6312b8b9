//! Whether a node meets a request's placement constraint.

use std::time::Duration;

use raddle_types::{AppId, HOST_ATTRIBUTE, PartitionKey, RACK_ATTRIBUTE, Time};

use crate::api::Constraint;
use crate::model::Model;
use crate::model::apps::Placement;
use crate::model::cluster::Node;

/// A request is filed in one partition only, so it polls its other partitions this often.
const OTHER_PARTITIONS_EVERY: Duration = Duration::from_millis(500);

/// When a blocked request with this placement must be tried again, even if nothing has changed.
pub fn next_try(placement: &Placement, now: Time) -> Option<Time> {
    let look = (placement.partitions.len() > 1).then_some(now + OTHER_PARTITIONS_EVERY);
    placement.widens(now).into_iter().chain(look).min()
}

/// One reading of an application's constraint.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub model: &'a Model,
    pub app: AppId,
    pub placement: &'a Placement,
    /// The alternatives of a delayed constraint that open by this age count.
    pub age: Duration,
    /// Whether to read it as if the containers in the way had ended.
    pub ignores_upper_bounds: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// The rule holds, provided that the node is in the request's own partition.
    InOwnPartition,
    /// The rule holds, and it names the node's partition.
    InNamedPartition,
}

impl<'a> Check<'a> {
    pub fn new(model: &'a Model, app: AppId, placement: &'a Placement, now: Time) -> Self {
        Self { model, app, placement, age: now - placement.since, ignores_upper_bounds: false }
    }

    pub fn admits(self, node: &Node) -> bool {
        let own = self.placement.own_partition;
        match self.fit(&self.placement.rule, node) {
            Fit::No => false,
            Fit::InNamedPartition => true,
            Fit::InOwnPartition => {
                node.partition == own
                    || (own == PartitionKey::DEFAULT && self.model.cluster[node.partition].shared)
            }
        }
    }

    /// The direct parts of a rule that are open, each with how to read it.
    pub fn open_parts(self, rule: &Constraint) -> impl Iterator<Item = (Self, &Constraint)> {
        let parts = rule.parts(self.placement.nodes);
        parts.filter_map(move |(part, opens)| {
            Some((Self { age: self.age.checked_sub(opens)?, ..self }, part))
        })
    }

    pub fn fit(self, rule: &Constraint, node: &Node) -> Fit {
        let Model { cluster, allocations, .. } = self.model;
        let mut parts = self.open_parts(rule).map(|(check, part)| check.fit(part, node));
        let fit_if = |holds: bool| if holds { Fit::InOwnPartition } else { Fit::No };
        match rule {
            Constraint::Count { tag, whose, scope, least, most } => {
                let count = allocations.tags().count(tag, whose, self.app, *scope, node);
                fit_if(count >= *least && (count <= *most || self.ignores_upper_bounds))
            }
            Constraint::Attribute { name, equal, values } => {
                let value = match &**name {
                    HOST_ATTRIBUTE => Some(&node.id.host),
                    RACK_ATTRIBUTE => Some(&cluster[node.rack].name),
                    _ => cluster[node.host].attributes.get(name),
                };
                let is_listed =
                    value.is_some_and(|value| values.iter().any(|one| **one == **value));
                fit_if(is_listed == *equal)
            }
            Constraint::Partition(label) if *cluster[node.partition].label == **label => {
                Fit::InNamedPartition
            }
            Constraint::Partition(_) => Fit::No,
            Constraint::All(_) => {
                let best = |best: Fit, fit| (fit != Fit::No).then(|| best.max(fit));
                parts.try_fold(Fit::InOwnPartition, best).unwrap_or(Fit::No)
            }
            Constraint::Any(_) | Constraint::Delayed(_) => parts.max().unwrap_or(Fit::No),
        }
    }
}
