//! Who is tried next. Each leaf queue has a desk in each partition. An ask is either ready to be
//! tried, or waits in the line for whatever blocked it and costs nothing until that changes.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use raddle_types::{AppId, MAX_EXTRA_RESOURCES, Resource, Time};

use super::asks::AskKey;
use crate::Core;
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
    /// Only a change of nodes, labels, standings or queues can help.
    Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey {
    blocker: Blocker,
    amounts: [u64; 2 + MAX_EXTRA_RESOURCES],
    may_borrow: bool,
}

impl LineKey {
    pub fn new(blocker: Blocker, size: Resource, may_borrow: bool) -> Self {
        Self { blocker, amounts: size.amounts(), may_borrow }
    }

    fn size(&self) -> Resource {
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
struct Line {
    waiting: BTreeSet<Ticket>,
    /// The last one tried, and in which round of offers.
    tried: Option<(u64, Ticket)>,
}

#[derive(Default)]
struct Desk {
    ready: BTreeSet<Ticket>,
    lines: BTreeMap<LineKey, Line>,
}

#[derive(Default)]
pub(crate) struct Lines {
    desks: BTreeMap<(PartitionKey, QueueKey), Desk>,
    /// Partitions where something may have become possible.
    stirred: BTreeSet<PartitionKey>,
    /// Nodes that have gained room. Each new one starts a round, in which every waiting ask that
    /// might fit is tried once.
    offered: BTreeSet<NodeKey>,
    round: u64,
    alarms: BTreeSet<(Time, AppId, AskKey)>,
    pub wake_all: bool,
}

impl Lines {
    pub fn stir(&mut self, partition: PartitionKey) {
        self.stirred.insert(partition);
    }

    pub fn offer(&mut self, node: NodeKey, partition: PartitionKey, is_shared: bool) {
        self.offered.insert(node);
        self.round += 1;
        self.stir(partition);
        self.stirred.extend(is_shared.then_some(DEFAULT_PARTITION));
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
            self.stir(partition);
            let desk = self.desks.entry((partition, queue)).or_default();
            line.map_or(&mut desk.ready, |line| &mut desk.lines.entry(line).or_default().waiting)
                .insert(ticket);
        }
        let Some(Spot { partition, queue, ticket, line, .. }) = from else { return };
        self.stir(partition);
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

    fn line_mut(&mut self, spot: Spot, key: LineKey) -> Option<&mut Line> {
        self.desks.get_mut(&(spot.partition, spot.queue))?.lines.get_mut(&key)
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

/// What the offered nodes have free.
#[derive(Default)]
struct Offers {
    /// The most on any unreserved node: in the partition at hand, and in shared ones.
    open: Resource,
    borrowed: Resource,
    /// Each reserved node of the partition, with the queue that holds it.
    reserved: Vec<(Resource, QueueKey)>,
}

impl Core {
    /// The ask to try next. Labelled partitions go first, so that their own work comes before
    /// any that would borrow.
    pub(crate) fn next_ticket(&mut self) -> Option<Ticket> {
        let (cluster, sizes) = (&self.cluster, self.settings.sizes);
        self.lines.offered.retain(|&node| sizes.fits(sizes.minimum, cluster[node].free()));
        while let Some(&partition) = self.lines.stirred.last() {
            if let Some((queue, ticket, line)) = self.first_in(partition) {
                let round = self.lines.round;
                if let Some(line) = line.and_then(|key| {
                    self.lines.line_mut(Spot { partition, queue, ticket, line, alarm: None }, key)
                }) {
                    line.tried = Some((round, ticket));
                }
                return Some(ticket);
            }
            self.lines.stirred.pop_last();
        }
        self.lines.offered.clear();
        None
    }

    fn first_in(&self, partition: PartitionKey) -> Option<(QueueKey, Ticket, Option<LineKey>)> {
        let offers = LazyCell::new(|| self.offers(partition));
        let mut first: Option<(QueueKey, Ticket, Option<LineKey>)> = None;
        for (&(_, queue), desk) in
            self.lines.desks.range((partition, QueueKey(0))..=(partition, QueueKey(u32::MAX)))
        {
            if first.is_some_and(|(best, ..)| !self.is_ahead(queue, best, partition)) {
                continue;
            }
            let room = LazyCell::new(|| {
                let usable = offers
                    .reserved
                    .iter()
                    .filter(|&&(_, holder)| !self.is_ahead(holder, queue, partition));
                usable.fold(offers.open, |most, &(free, _)| most.max_each(free))
            });
            let waiting = desk.lines.iter().filter_map(|(&key, line)| {
                Some((self.next_in_line(partition, queue, key, line, &offers, *room)?, Some(key)))
            });
            if let Some((ticket, line)) =
                desk.ready.first().map(|&ticket| (ticket, None)).into_iter().chain(waiting).min()
            {
                first = Some((queue, ticket, line));
            }
        }
        first
    }

    fn offers(&self, partition: PartitionKey) -> Offers {
        let mut offers = Offers::default();
        for &key in &self.lines.offered {
            let node = &self.cluster[key];
            match (node.partition == partition, self.reservations.get(&key)) {
                (true, None) => offers.open = offers.open.max_each(node.free()),
                (true, Some(holder)) => offers.reserved.push((node.free(), holder.queue)),
                (false, None) if self.cluster.partitions[node.partition].shared => {
                    offers.borrowed = offers.borrowed.max_each(node.free());
                }
                (false, _) => {}
            }
        }
        offers
    }

    fn next_in_line(
        &self,
        partition: PartitionKey,
        queue: QueueKey,
        key: LineKey,
        line: &Line,
        offers: &Offers,
        room: Resource,
    ) -> Option<Ticket> {
        let (head, size, sizes) = (*line.waiting.first()?, key.size(), self.settings.sizes);
        let tried =
            line.tried.filter(|&(round, _)| round == self.lines.round).map(|(_, ticket)| ticket);
        let is_unblocked = match key.blocker {
            Blocker::Ceiling { .. } => {
                let held = self.lines.held_under_ceiling(partition, queue, head);
                self.ceiling_in_the_way(queue, partition, size + held).is_none()
            }
            Blocker::UserLimit(user) => !self.is_over_user_limit(queue, partition, user),
            // Too little room to use may still be worth reserving.
            Blocker::Room => {
                tried.is_none()
                    && offers.open != Resource::ZERO
                    && self.reserved_mb(head) < offers.open.memory_mb
            }
            Blocker::Shape => false,
        };
        let might_fit = (key.blocker == Blocker::Room && sizes.fits(size, room))
            || (key.may_borrow && sizes.fits(size, offers.borrowed));
        let untried = (tried.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        is_unblocked
            .then_some(head)
            .or_else(|| line.waiting.range(untried).next().copied().filter(|_| might_fit))
    }
}
