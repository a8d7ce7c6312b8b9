//! Placement constraints: rules on an ask that narrow which nodes it admits. All else about it,
//! from queues to standings, is as for any ask.

pub mod attributes;
mod explain;
mod place;
mod request;
pub mod tags;

use std::sync::Arc;
use std::time::Duration;

use raddle_types::AppId;

pub(crate) use self::place::{Outlook, Placement};
pub use self::request::ConstrainedAsk;
pub(crate) use self::request::Placements;

/// What a container is labelled with, for constraints to count.
pub type Tags = Arc<[Arc<str>]>;

/// Hadoop's `placement-constraints.handler`. Its two handlers differ only in what AMs expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    Disabled,
    /// A request's count replaces the last one for its key.
    Scheduler,
    /// A request's count adds to it.
    Processor,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    /// The number of containers with a tag that are there already is within these bounds.
    Count {
        tag: Arc<str>,
        whose: Namespace,
        scope: Scope,
        least: u32,
        most: u32,
    },
    /// The attribute has one of these values. Without `equal`, it has none of them, or is absent.
    Attribute {
        name: Arc<str>,
        equal: bool,
        values: Arc<[String]>,
    },
    Partition(String),
    All(Arc<[Constraint]>),
    Any(Arc<[Constraint]>),
    /// Each is held out for so long, and then the next will do too.
    Delayed(Arc<[(Constraint, Delay)]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Node,
    Rack,
}

/// Whose containers count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespace {
    Own,
    Others,
    All,
    App(AppId),
    /// The applications that have this application tag, in lower case.
    AppsTagged(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    Time(Duration),
    /// Hadoop counts a scheduling opportunity at each heartbeat of any node. This is how long so
    /// many would take in a cluster of one.
    Heartbeats(Duration),
}

impl Delay {
    fn among(self, nodes: u32) -> Duration {
        match self {
            Self::Time(span) => span,
            Self::Heartbeats(span) => span / nodes.max(1),
        }
    }
}

impl Constraint {
    /// Its direct parts, each with how long after this one it opens.
    fn parts(&self, nodes: u32) -> impl Iterator<Item = (&Self, Duration)> {
        let (plain, timed) = match self {
            Self::All(parts) | Self::Any(parts) => (&parts[..], &[][..]),
            Self::Delayed(parts) => (&[][..], &parts[..]),
            _ => Default::default(),
        };
        let timed = timed.iter().scan(Duration::ZERO, move |next, (part, delay)| {
            Some((part, std::mem::replace(next, next.saturating_add(delay.among(nodes)))))
        });
        plain.iter().map(|part| (part, Duration::ZERO)).chain(timed)
    }

    /// Calls `visit` on itself and on all below it, each with the age of the ask at which it opens.
    fn walk<'a>(&'a self, nodes: u32, opens: Duration, visit: &mut impl FnMut(&'a Self, Duration)) {
        visit(self, opens);
        for (part, later) in self.parts(nodes) {
            part.walk(nodes, opens.saturating_add(later), visit);
        }
    }

    /// The partitions in which it can be met, the first choice first. `None` is the ask's own.
    fn partitions(&self) -> Vec<Option<&str>> {
        let each = self.parts(1).map(|(part, _)| part.partitions());
        without_repeats(match self {
            Self::Count { .. } | Self::Attribute { .. } => vec![None],
            Self::Partition(label) => vec![Some(&label[..])],
            Self::Any(_) | Self::Delayed(_) => each.flatten().collect(),
            Self::All(_) => each.fold(vec![None], |so_far, next| {
                let pairs = so_far.iter().flat_map(|&a| next.iter().map(move |&b| (a, b)));
                let agreeing = pairs.filter(|(a, b)| a.is_none() || b.is_none() || a == b);
                without_repeats(agreeing.map(|(a, b)| a.or(b)).collect())
            }),
        })
    }
}

fn without_repeats<T: Copy + Ord>(mut list: Vec<T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    list.retain(|&item| seen.insert(item));
    list
}
