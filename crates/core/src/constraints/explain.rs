//! Says what a constraint holds against the nodes.

use std::collections::BTreeMap;

use raddle_types::{Time, text};

use super::attributes::{HOST, RACK, SET_BY_ADMINS};
use super::{Constraint, Namespace, Outlook, Placement, Scope};
use crate::app::App;
use crate::cluster::node::{Node, NodeState};
use crate::schedule::asks::Ask;
use crate::{Core, Detail};

/// How many objections, or values, one explanation names.
const NAMED: usize = 3;

impl Core {
    /// Such as "3 of 4 placed; every node already holds a container tagged db."
    pub(crate) fn constraint_wait(
        &self,
        app: &App,
        ask: &Ask,
        detail: Detail,
        now: Time,
    ) -> Option<String> {
        let (placement, key) = (ask.placement.as_ref()?, ask.spot?.ticket.ask);
        let held = app.containers().filter_map(|id| self.containers.get(&id));
        let placed = held.filter(|held| held.shape.ask == key && !held.is_master).count() as u64;
        let mut told = format!("{placed} of {} placed", placed + u64::from(ask.wanted()));
        let mut objections = BTreeMap::<String, usize>::new();
        let mut nodes = 0;
        for node in self.cluster.nodes().filter(|_| detail == Detail::Full) {
            if node.state == NodeState::Running && placement.partitions.contains(&node.partition) {
                nodes += 1;
                if let Some(objection) =
                    self.objection(app, placement, &placement.rule, node, placement.outlook(now))
                {
                    *objections.entry(objection).or_default() += 1;
                }
            }
        }
        let mut objections = Vec::from_iter(objections);
        objections.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        for (objection, count) in objections.into_iter().take(NAMED) {
            told += &match count {
                all if all == nodes => format!("; every node {objection}"),
                1 => format!("; 1 node {objection}"),
                some => format!("; each of {some} nodes {objection}"),
            };
        }
        Some(match placement.widens(now) {
            Some(at) => format!("{told}. Its next alternative opens in {}.", text::span(at - now)),
            None => format!("{told}."),
        })
    }

    /// Completes "the node ...".
    fn objection(
        &self,
        app: &App,
        placement: &Placement,
        rule: &Constraint,
        node: &Node,
        outlook: Outlook,
    ) -> Option<String> {
        if self.meets(app.id(), placement, rule, node, outlook) {
            return None;
        }
        let mut parts = rule.parts(placement.nodes).filter_map(|(part, opens)| {
            let age = outlook.age.checked_sub(opens)?;
            self.objection(app, placement, part, node, Outlook { age, ..outlook })
        });
        Some(match rule {
            Constraint::All(_) => parts.next()?,
            Constraint::Any(_) | Constraint::Delayed(_) => {
                text::in_words(parts.take(NAMED).collect())
            }
            Constraint::Partition(label) if label.is_empty() => {
                "is not in the default partition".into()
            }
            Constraint::Partition(label) => format!("is not in partition {label}"),
            Constraint::Attribute { name, equal, values } => {
                let more = if values.len() > NAMED { " or others" } else { "" };
                let values = values[..values.len().min(NAMED)].join(" or ") + more;
                let short = name
                    .strip_prefix(SET_BY_ADMINS)
                    .map_or(&**name, |rest| rest.trim_start_matches('/'));
                match (&**name, equal) {
                    (HOST, true) => format!("is not {values}"),
                    (RACK, true) => format!("is not in rack {values}"),
                    (_, true) => format!("lacks the attribute {short}={values}"),
                    (_, false) => format!("has the attribute {short}={values}"),
                }
            }
            Constraint::Count { tag, whose, scope, least, most } => {
                let count = self.tags.count(tag, whose, app.id(), *scope, (node.key, node.rack));
                let holds = match (count < *least, least, most) {
                    (true, 1, _) => "holds no container".into(),
                    (true, ..) => format!("holds fewer than {least} containers"),
                    (false, _, 0) => "already holds a container".into(),
                    (false, ..) => {
                        format!("already holds more than {}", text::count(*most, "container"))
                    }
                };
                let whose = match whose {
                    Namespace::Own => String::new(),
                    Namespace::Others => " by another application".into(),
                    Namespace::All => " by any application".into(),
                    Namespace::App(other) => format!(" by {other}"),
                    Namespace::AppsTagged(kind) => format!(" by an application tagged {kind}"),
                };
                let rack = if *scope == Scope::Rack { "is in a rack that " } else { "" };
                format!("{rack}{holds} tagged {tag}{whose}")
            }
        })
    }
}
