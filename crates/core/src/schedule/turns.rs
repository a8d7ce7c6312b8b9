//! Whose turn it is: down the queue tree to the neediest leaf that has an ask worth trying.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Bound;

use raddle_types::Resource;

use super::lines::{Blocker, Desk, Line, LineKey, Ticket};
use crate::Core;
use crate::keys::{PartitionKey, QueueKey};
use crate::queues::ROOT;

/// The part of the queue tree that leads to desks which may have an ask worth trying. A desk that
/// turns out to have none leaves it, and is not looked at again until it is stirred.
#[derive(Default)]
pub(super) struct Agenda(BTreeMap<(PartitionKey, QueueKey), Vec<QueueKey>>);

impl Agenda {
    fn add(&mut self, partition: PartitionKey, lineage: &[QueueKey]) {
        for pair in lineage.windows(2).rev() {
            let children = self.0.entry((partition, pair[0])).or_default();
            if children.contains(&pair[1]) {
                return;
            }
            children.push(pair[1]);
        }
    }

    fn remove(&mut self, partition: PartitionKey, lineage: &[QueueKey]) {
        for pair in lineage.windows(2).rev() {
            let Some(children) = self.0.get_mut(&(partition, pair[0])) else { return };
            children.retain(|&child| child != pair[1]);
            if !children.is_empty() {
                return;
            }
            self.0.remove(&(partition, pair[0]));
        }
    }

    fn last_partition(&self) -> Option<PartitionKey> {
        self.0.last_key_value().map(|(&(partition, _), _)| partition)
    }
}

/// What the offered nodes have free.
#[derive(Default)]
struct Offers {
    /// The most on any unreserved node: in the partition at hand, and in shared ones.
    open: Resource,
    borrowed: Resource,
    /// The most on the nodes of the partition that each queue has reserved.
    reserved: BTreeMap<QueueKey, Resource>,
}

type LazyOffers<F> = LazyCell<Offers, F>;

impl Core {
    /// The ask to try next. Labelled partitions go first, so that their own work comes before
    /// any that would borrow.
    pub(super) fn next_ticket(&mut self) -> Option<Ticket> {
        let mut agenda = std::mem::take(&mut self.lines.agenda);
        let next = self.next_on(&mut agenda);
        self.lines.agenda = agenda;
        match next {
            Some((partition, queue, ticket, Some(line))) => {
                self.lines.mark_tried(partition, queue, line, ticket);
            }
            Some(_) => {}
            None => self.lines.offered.clear(),
        }
        next.map(|(_, _, ticket, _)| ticket)
    }

    fn next_on(
        &mut self,
        agenda: &mut Agenda,
    ) -> Option<(PartitionKey, QueueKey, Ticket, Option<LineKey>)> {
        while let Some((partition, queue)) = self.lines.changed_desks.pop() {
            agenda.add(partition, &self.queues[queue].lineage);
        }
        while let Some(partition) = self.lines.stirred.pop() {
            let offers = LazyCell::new(|| self.offers(partition));
            for (queue, desk) in self.lines.desks_in(partition) {
                if self.first_at(partition, queue, desk, &offers).is_some() {
                    agenda.add(partition, &self.queues[queue].lineage);
                }
            }
        }
        while let Some(partition) = agenda.last_partition() {
            let offers = LazyCell::new(|| self.offers(partition));
            while let Some(queue) = self.neediest_leaf(agenda, partition) {
                let desk = self.lines.desk(partition, queue);
                match desk.and_then(|desk| self.first_at(partition, queue, desk, &offers)) {
                    Some((ticket, line)) => return Some((partition, queue, ticket, line)),
                    None => agenda.remove(partition, &self.queues[queue].lineage),
                }
            }
        }
        None
    }

    fn neediest_leaf(&self, agenda: &Agenda, partition: PartitionKey) -> Option<QueueKey> {
        let mut queue = ROOT;
        while let Some(children) = agenda.0.get(&(partition, queue)) {
            queue = self.first_among(queue, children, partition)?;
        }
        (queue != ROOT).then_some(queue)
    }

    fn first_at(
        &self,
        partition: PartitionKey,
        queue: QueueKey,
        desk: &Desk,
        offers: &LazyOffers<impl FnOnce() -> Offers>,
    ) -> Option<(Ticket, Option<LineKey>)> {
        let mut first = desk.ready.first().map(|&ticket| (ticket, None));
        for (&key, line) in &desk.lines {
            let comes_first = |ticket: &Ticket| first.is_none_or(|(best, _)| *ticket < best);
            if line.waiting.first().is_some_and(comes_first)
                && let Some(ticket) =
                    self.next_in_line(partition, queue, key, line, offers).filter(comes_first)
            {
                first = Some((ticket, Some(key)));
            }
        }
        first
    }

    fn offers(&self, partition: PartitionKey) -> Offers {
        let (mut offers, sizes) = (Offers::default(), self.settings.sizes);
        for &key in &self.lines.offered {
            let node = &self.cluster[key];
            if !sizes.fits(sizes.minimum, node.free()) {
                continue;
            }
            let most = match (node.partition == partition, self.reservations.get(&key)) {
                (true, None) => &mut offers.open,
                (true, Some(holder)) => offers.reserved.entry(holder.queue).or_default(),
                (false, None) if self.cluster.partitions[node.partition].shared => {
                    &mut offers.borrowed
                }
                (false, _) => continue,
            };
            *most = most.max_each(node.free());
        }
        offers
    }

    fn next_in_line(
        &self,
        partition: PartitionKey,
        queue: QueueKey,
        key: LineKey,
        line: &Line,
        offers: &LazyOffers<impl FnOnce() -> Offers>,
    ) -> Option<Ticket> {
        let (head, size, sizes) = (*line.waiting.first()?, key.size(), self.settings.sizes);
        let tried = self.lines.last_tried(line);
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
            Blocker::Nearby | Blocker::Shape => false,
        };
        if is_unblocked {
            return Some(head);
        }
        let fits_reserved = |(&holder, &free): (&QueueKey, &Resource)| {
            sizes.fits(size, free) && !self.is_ahead(holder, queue, partition)
        };
        let might_fit = (key.blocker == Blocker::Room
            && (sizes.fits(size, offers.open) || offers.reserved.iter().any(fits_reserved)))
            || (key.may_borrow && self.has_shared_partition() && sizes.fits(size, offers.borrowed));
        let untried = (tried.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        might_fit.then(|| line.waiting.range(untried).next().copied())?
    }

    fn has_shared_partition(&self) -> bool {
        self.cluster.partitions.iter().any(|(_, partition)| partition.shared)
    }
}
