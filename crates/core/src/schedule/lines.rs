//! Where asks wait. Each leaf queue has a desk in each partition. An ask is either ready to be
//! tried, or waits in the line for whatever blocked it and costs nothing until that changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, MAX_EXTRA_RESOURCES, Resource, Time};

use super::asks::AskKey;
use super::nearby::Watchers;
use super::turns::Agenda;
use crate::app::App;
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{NodeKey, PartitionKey, QueueKey, UserKey};

/// An application's place in its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    priority: Reverse<i32>,
    held_mb: u64,
    pub app: AppId,
}

impl Turn {
    /// Higher priority first, then first come, first served.
    pub fn by_age(app: &App) -> Self {
        Self { priority: Reverse(app.priority), held_mb: 0, app: app.id() }
    }

    pub fn by_usage(app: &App) -> Self {
        Self { priority: Reverse(0), held_mb: app.held().memory_mb, app: app.id() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub turn: Turn,
    pub ask: AskKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blocker {
    /// Tried again when a node gains room.
    Room,
    /// Tried again once it would fit. If it `holds`, later asks must leave room for it.
    Ceiling {
        holds: bool,
    },
    UserLimit(UserKey),
    /// Tried again when one of its own hosts or racks gains room.
    Nearby,
    /// No room can help: only a change of nodes, labels, standings, queues or its own application.
    Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey {
    pub blocker: Blocker,
    amounts: [u64; 2 + MAX_EXTRA_RESOURCES],
    pub may_borrow: bool,
}

impl LineKey {
    pub fn new(blocker: Blocker, size: Resource, may_borrow: bool) -> Self {
        Self { blocker, amounts: size.amounts(), may_borrow }
    }

    pub fn size(&self) -> Resource {
        Resource::from_amounts(self.amounts)
    }
}

/// Where a pending ask is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spot {
    pub partition: PartitionKey,
    pub queue: QueueKey,
    pub ticket: Ticket,
    /// `None` when it is ready.
    pub line: Option<LineKey>,
    /// When it becomes ready even if nothing changes.
    pub alarm: Option<Time>,
}

#[derive(Default)]
pub(super) struct Line {
    pub waiting: BTreeSet<Ticket>,
    /// The last one tried, and in which round of offers.
    tried: Option<(u64, Ticket)>,
}

#[derive(Default)]
pub(super) struct Desk {
    pub ready: BTreeSet<Ticket>,
    pub lines: BTreeMap<LineKey, Line>,
}

#[derive(Default)]
pub(crate) struct Lines {
    desks: BTreeMap<(PartitionKey, QueueKey), Desk>,
    /// Where something may have become possible: at any desk of a partition, or at one desk.
    pub(super) stirred: Vec<PartitionKey>,
    pub(super) changed_desks: Vec<(PartitionKey, QueueKey)>,
    pub(super) agenda: Agenda,
    pub(super) watchers: Watchers,
    /// Nodes that have gained room. Each new one starts a round, in which every waiting ask that
    /// might fit is tried once.
    pub(super) offered: BTreeSet<NodeKey>,
    round: u64,
    alarms: BTreeSet<(Time, AppId, AskKey)>,
    pub wake_all: bool,
}

impl Lines {
    pub fn stir(&mut self, partition: PartitionKey) {
        if !self.stirred.contains(&partition) {
            self.stirred.push(partition);
        }
    }

    pub fn offer(&mut self, node: NodeKey, partition: PartitionKey, is_shared: bool) {
        self.offered.insert(node);
        self.round += 1;
        self.stir(partition);
        if is_shared {
            self.stir(DEFAULT_PARTITION);
        }
    }

    pub fn withdraw_offer(&mut self, node: NodeKey) {
        self.offered.remove(&node);
    }

    /// Moves an ask between spots, either of which may be none.
    pub fn refile(&mut self, from: Option<Spot>, to: Option<Spot>) {
        let alarm = |spot: Spot| Some((spot.alarm?, spot.ticket.turn.app, spot.ticket.ask));
        from.and_then(alarm).map(|old| self.alarms.remove(&old));
        self.alarms.extend(to.and_then(alarm));
        let [from, to] = [from, to].map(|spot| spot.map(|spot| Spot { alarm: None, ..spot }));
        if from == to {
            return;
        }
        if let Some(Spot { partition, queue, ticket, line, .. }) = to {
            self.changed_desks.push((partition, queue));
            let desk = self.desks.entry((partition, queue)).or_default();
            line.map_or(&mut desk.ready, |line| &mut desk.lines.entry(line).or_default().waiting)
                .insert(ticket);
        }
        let Some(Spot { partition, queue, ticket, line, .. }) = from else { return };
        self.changed_desks.push((partition, queue));
        let Some(desk) = self.desks.get_mut(&(partition, queue)) else { return };
        match line {
            None => drop(desk.ready.remove(&ticket)),
            Some(key) => {
                if desk
                    .lines
                    .get_mut(&key)
                    .is_some_and(|line| line.waiting.remove(&ticket) && line.waiting.is_empty())
                {
                    desk.lines.remove(&key);
                }
            }
        }
        if desk.ready.is_empty() && desk.lines.is_empty() {
            self.desks.remove(&(partition, queue));
        }
    }

    fn line(&self, spot: Spot, key: LineKey) -> Option<&Line> {
        self.desks.get(&(spot.partition, spot.queue))?.lines.get(&key)
    }

    pub(super) fn desk(&self, partition: PartitionKey, queue: QueueKey) -> Option<&Desk> {
        self.desks.get(&(partition, queue))
    }

    pub(super) fn desks_in(
        &self,
        partition: PartitionKey,
    ) -> impl Iterator<Item = (QueueKey, &Desk)> {
        let desks = self.desks.range((partition, QueueKey(0))..=(partition, QueueKey(u32::MAX)));
        desks.map(|(&(_, queue), desk)| (queue, desk))
    }

    pub(super) fn mark_tried(
        &mut self,
        partition: PartitionKey,
        queue: QueueKey,
        key: LineKey,
        ticket: Ticket,
    ) {
        let desk = self.desks.get_mut(&(partition, queue));
        if let Some(line) = desk.and_then(|desk| desk.lines.get_mut(&key)) {
            line.tried = Some((self.round, ticket));
        }
    }

    /// In this round of offers.
    pub(super) fn last_tried(&self, line: &Line) -> Option<Ticket> {
        line.tried.filter(|&(round, _)| round == self.round).map(|(_, ticket)| ticket)
    }

    /// Whether nobody in a line is ahead of the ask.
    pub fn would_head(&self, spot: Spot, key: LineKey) -> bool {
        self.line(spot, key)
            .and_then(|line| line.waiting.first())
            .is_none_or(|&head| spot.ticket <= head)
    }

    /// The size of the first ask at the desk that the ceiling blocks, if it is ahead of `ticket`.
    pub fn held_under_ceiling(
        &self,
        partition: PartitionKey,
        queue: QueueKey,
        ticket: Ticket,
    ) -> Resource {
        let lines = self.desks.get(&(partition, queue)).into_iter().flat_map(|desk| &desk.lines);
        let holding = lines.filter(|(key, _)| key.blocker == Blocker::Ceiling { holds: true });
        let first = holding.filter_map(|(key, line)| Some((line.waiting.first()?, key))).min();
        first.filter(|&(&head, _)| head < ticket).map_or(Resource::ZERO, |(_, key)| key.size())
    }

    pub fn next_alarm(&self) -> Option<(Time, AppId, AskKey)> {
        self.alarms.first().copied()
    }

    pub fn holds(&self, spot: Spot) -> bool {
        match spot.line {
            Some(key) => {
                self.line(spot, key).is_some_and(|line| line.waiting.contains(&spot.ticket))
            }
            None => self
                .desks
                .get(&(spot.partition, spot.queue))
                .is_some_and(|desk| desk.ready.contains(&spot.ticket)),
        }
    }

    pub fn len(&self) -> usize {
        let in_lines =
            |desk: &Desk| desk.lines.values().map(|line| line.waiting.len()).sum::<usize>();
        self.desks.values().map(|desk| desk.ready.len() + in_lines(desk)).sum()
    }
}
