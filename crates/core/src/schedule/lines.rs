//! Who is tried next. An ask that cannot be placed waits in the line for its size, and costs
//! nothing until a node gains room for that size, its alarm rings, or the cluster changes shape.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use raddle_types::{AppId, Resource, Time};

use super::asks::{Ask, AskKey};
use crate::keys::{NodeKey, PartitionKey};

/// Higher priority first, then first come, first served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub priority: Reverse<i32>,
    pub app: AppId,
}

/// One ask's place in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub turn: Turn,
    pub ask: AskKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey {
    partition: PartitionKey,
    memory_mb: u64,
    vcores: u32,
}

impl LineKey {
    pub fn of(ask: &Ask) -> Self {
        Self { partition: ask.partition, memory_mb: ask.size.memory_mb, vcores: ask.size.vcores }
    }

    fn size(self) -> Resource {
        Resource::new(self.memory_mb, self.vcores)
    }
}

#[derive(Default)]
struct Line {
    waiting: BTreeSet<Ticket>,
    /// Nodes whose new room is being offered down the line, one ask at a time.
    offered: BTreeSet<NodeKey>,
    /// The last ask that held out against avoided hosts and got a good one.
    last_rewarded: Option<(Ticket, Time)>,
}

#[derive(Default)]
pub(crate) struct Lines {
    /// To be tried, each with the line whose offer it must pass on.
    ready: BTreeMap<Ticket, Option<LineKey>>,
    lines: BTreeMap<LineKey, Line>,
    alarms: BTreeSet<(Time, Ticket)>,
    everyone_is_ready: bool,
}

impl Lines {
    pub fn wake(&mut self, ticket: Ticket) {
        self.ready.entry(ticket).or_default();
    }

    /// For changes that may help anyone: nodes, labels and standings.
    pub fn wake_all(&mut self) {
        self.everyone_is_ready = true;
    }

    pub fn offer(
        &mut self,
        node: NodeKey,
        partition: PartitionKey,
        fits: impl Fn(Resource) -> bool,
    ) {
        let first = LineKey { partition, memory_mb: 0, vcores: 0 };
        let lines = self.lines.range_mut(first..).take_while(|(key, _)| key.partition == partition);
        for (&key, line) in lines.filter(|(key, _)| fits(key.size())) {
            if let Some(&head) = line.waiting.first() {
                line.offered.insert(node);
                self.ready.insert(head, Some(key));
            }
        }
    }

    /// Call [`Self::pass_on`] after trying the ask.
    pub fn next(&mut self) -> Option<(Ticket, Option<LineKey>)> {
        if std::mem::take(&mut self.everyone_is_ready) {
            for &ticket in self.lines.values().flat_map(|line| &line.waiting) {
                self.ready.entry(ticket).or_default();
            }
        }
        self.ready.pop_first()
    }

    /// Offers what is left of the new room to the next in line.
    pub fn pass_on(
        &mut self,
        key: LineKey,
        from: Ticket,
        fits: impl Fn(NodeKey, Resource) -> bool,
    ) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        while line.offered.first().is_some_and(|&node| !fits(node, key.size())) {
            line.offered.pop_first();
        }
        match line.waiting.range((Bound::Excluded(from), Bound::Unbounded)).next() {
            Some(&next) if !line.offered.is_empty() => drop(self.ready.insert(next, Some(key))),
            _ => line.offered.clear(),
        }
    }

    pub fn join(&mut self, key: LineKey, ticket: Ticket, alarm: Option<Time>) {
        self.lines.entry(key).or_default().waiting.insert(ticket);
        self.alarms.extend(alarm.map(|at| (at, ticket)));
    }

    pub fn leave(&mut self, key: LineKey, ticket: Ticket) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        line.waiting.remove(&ticket);
        if line.waiting.is_empty() {
            self.lines.remove(&key);
        }
    }

    pub fn note_reward(&mut self, key: LineKey, ticket: Ticket, now: Time) {
        if let Some(line) = self.lines.get_mut(&key) {
            line.last_rewarded = Some((ticket, now));
        }
    }

    /// When waiting for a good host last paid off for someone ahead of `ticket`.
    pub fn last_moved(&self, key: LineKey, ticket: Ticket) -> Option<Time> {
        let (rewarded, at) = self.lines.get(&key)?.last_rewarded?;
        (rewarded < ticket).then_some(at)
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub fn ring_alarms(&mut self, now: Time) {
        while let Some(&(at, ticket)) = self.alarms.first()
            && at <= now
        {
            self.alarms.pop_first();
            self.wake(ticket);
        }
    }

    pub fn holds(&self, key: LineKey, ticket: Ticket) -> bool {
        self.ready.contains_key(&ticket)
            || self.lines.get(&key).is_some_and(|line| line.waiting.contains(&ticket))
    }

    pub fn waiting(&self) -> impl Iterator<Item = (LineKey, Ticket)> {
        self.lines.iter().flat_map(|(&key, line)| line.waiting.iter().map(move |&t| (key, t)))
    }
}
