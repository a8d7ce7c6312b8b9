//! Placement constraints: rules that narrow which nodes a request accepts. Queues, limits and
//! standings apply to such a request as they do to any other.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use raddle_view::waits::{Namespace, Scope};

/// A container's allocation tags, which constraints count.
pub type Tags = Arc<[Arc<str>]>;

/// Hadoop's `PlacementConstraint`.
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
    /// Each alternative alone is accepted for its delay, and then the next is accepted too.
    Delayed(Arc<[(Constraint, Delay)]>),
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
    pub(crate) fn parts(&self, nodes: u32) -> impl Iterator<Item = (&Self, Duration)> {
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

    /// Calls `visit` on itself and on all below it, each with the age of the request at which it opens.
    pub(crate) fn walk<'a>(
        &'a self,
        nodes: u32,
        opens: Duration,
        visit: &mut impl FnMut(&'a Self, Duration),
    ) {
        visit(self, opens);
        for (part, later) in self.parts(nodes) {
            part.walk(nodes, opens.saturating_add(later), visit);
        }
    }

    /// The partitions in which it can be met, the first choice first. `None` is the request's own.
    pub(crate) fn partitions(&self) -> IndexSet<Option<&str>> {
        let each = self.parts(1).map(|(part, _)| part.partitions());
        match self {
            Self::Count { .. } | Self::Attribute { .. } => [None].into(),
            Self::Partition(label) => [Some(&label[..])].into(),
            Self::Any(_) | Self::Delayed(_) => each.flatten().collect(),
            Self::All(_) => each.fold([None].into(), |so_far, next| {
                let pairs = so_far.iter().flat_map(|&a| next.iter().map(move |&b| (a, b)));
                let agreeing = pairs.filter(|(a, b)| a.is_none() || b.is_none() || a == b);
                agreeing.map(|(a, b)| a.or(b)).collect()
            }),
        }
    }
}
