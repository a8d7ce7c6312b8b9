//! The Capacity Scheduler's arithmetic: which queue is next, and how much each queue and user
//! may hold.

use std::cmp::Reverse;

use raddle_types::Resource;

use super::settings::Ordering;
use crate::Core;
use crate::keys::{PartitionKey, QueueKey, UserKey};

/// Among siblings, the least rank is served first.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    has_no_guarantee: bool,
    /// This and the next count only under a parent that orders by priority.
    is_over_guarantee: bool,
    priority: Reverse<i32>,
    /// What it holds, as a part of its guarantee.
    served: f64,
    guarantee: Reverse<f64>,
    key: QueueKey,
}

impl Core {
    /// How large an amount is in a partition: the largest part of it that any counted resource takes.
    pub(crate) fn part_of(&self, partition: PartitionKey, amount: Resource) -> f64 {
        let whole = &self.cluster.partitions[partition].capacity;
        let part = |(amount, whole): (u64, u64)| {
            if whole > 0 { amount as f64 / whole as f64 } else { 0.0 }
        };
        match self.settings.sizes.count_vcores {
            true => amount.amounts().into_iter().zip(whole.amounts()).map(part).fold(0.0, f64::max),
            false => part((amount.memory_mb, whole.memory_mb)),
        }
    }

    /// Whether one leaf would be served before another: decided where their paths part.
    pub(crate) fn is_ahead(&self, one: QueueKey, other: QueueKey, partition: PartitionKey) -> bool {
        let (ours, theirs) = (&self.queues[one].lineage, &self.queues[other].lineage);
        let Some(fork) = ours.iter().zip(theirs).position(|(a, b)| a != b) else { return false };
        let rank = |key| self.rank(ours[fork - 1], key, partition);
        rank(ours[fork]) < rank(theirs[fork])
    }

    /// Which of some children of `parent` is served first.
    pub(crate) fn first_among(
        &self,
        parent: QueueKey,
        children: &[QueueKey],
        partition: PartitionKey,
    ) -> Option<QueueKey> {
        if let &[only] = children {
            return Some(only);
        }
        let ranks = children.iter().map(|&child| self.rank(parent, child, partition));
        ranks.reduce(|best, next| if next < best { next } else { best }).map(|rank| rank.key)
    }

    fn rank(&self, parent: QueueKey, key: QueueKey, partition: PartitionKey) -> Rank {
        let by_priority = self.queues[parent].settings.ordering == Ordering::Priority;
        let (queue, book) = (&self.queues[key], self.queues[key].book(partition));
        let (used, guarantee) =
            (self.part_of(partition, book.used), self.part_of(partition, book.guaranteed));
        let served = if guarantee > 0.0 { used / guarantee } else { used };
        Rank {
            has_no_guarantee: guarantee == 0.0,
            is_over_guarantee: by_priority && served >= 1.0,
            priority: Reverse(if by_priority { queue.settings.priority } else { 0 }),
            served,
            guarantee: Reverse(guarantee),
            key,
        }
    }

    /// Those of a leaf and the queues above it whose ceiling is lower than the partition's size,
    /// each with the room left under it.
    fn ceilings(
        &self,
        leaf: QueueKey,
        partition: PartitionKey,
    ) -> impl Iterator<Item = (QueueKey, Resource)> {
        let capacity = self.cluster.partitions[partition].capacity;
        self.queues[leaf].lineage.iter().rev().filter_map(move |&key| {
            let book = self.queues[key].book(partition);
            let room = capacity
                .zip(book.ceiling, |all, ceiling| if ceiling < all { ceiling } else { u64::MAX })
                - book.used;
            (!self.settings.sizes.fits(capacity, book.ceiling)).then_some((key, room))
        })
    }

    /// The lowest queue whose ceiling `size` more would pass.
    pub(crate) fn ceiling_in_the_way(
        &self,
        leaf: QueueKey,
        partition: PartitionKey,
        size: Resource,
    ) -> Option<QueueKey> {
        self.ceilings(leaf, partition)
            .find(|&(_, room)| !self.settings.sizes.fits(size, room))
            .map(|(key, _)| key)
    }

    /// What a leaf could take now.
    pub(crate) fn queue_room(&self, leaf: QueueKey, partition: PartitionKey) -> Resource {
        let free = self.cluster.partitions[partition].free;
        self.ceilings(leaf, partition).fold(free, |least, (_, room)| least.min_each(room))
    }

    /// As Hadoop's `UsersManager` has it: an equal part of what the active users hold, but at
    /// least the queue's minimum for a user, and at most its factor times the guarantee.
    pub(crate) fn user_limit(&self, leaf: QueueKey, partition: PartitionKey) -> Resource {
        let (settings, book) = (&self.queues[leaf].settings, self.queues[leaf].book(partition));
        let step = self.settings.sizes.minimum;
        let is_less = |a, b| self.part_of(partition, a) < self.part_of(partition, b);
        let larger = |a, b| if is_less(a, b) { b } else { a };

        let guaranteed = larger(book.guaranteed, step);
        let current = if is_less(book.used, guaranteed) { guaranteed } else { book.used + step };
        let mut limit = current.scaled(settings.user_share);
        if settings.user_share < 1.0 {
            let active = || book.users.values().filter(|user| user.asks > 0);
            let held: Resource = active().map(|user| user.used).sum();
            limit = larger(limit, (held + step).scaled(1.0 / active().count().max(1) as f64));
        }
        let most = self.most_for_one_user(leaf, partition);
        self.settings.sizes.round_up(if is_less(most, limit) { most } else { limit })
    }

    pub(crate) fn most_for_one_user(&self, leaf: QueueKey, partition: PartitionKey) -> Resource {
        let (settings, book) = (&self.queues[leaf].settings, self.queues[leaf].book(partition));
        let factor = settings.user_limit_factor.filter(|_| book.guaranteed != Resource::ZERO);
        factor.map_or(book.ceiling, |factor| {
            book.guaranteed.max_each(self.settings.sizes.minimum).scaled(factor)
        })
    }

    /// As in Hadoop, a user is stopped only once past the limit, so may hold one container more.
    pub(crate) fn is_over_user_limit(
        &self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
    ) -> bool {
        let (settings, book) = (&self.queues[leaf].settings, self.queues[leaf].book(partition));
        let used = book.user(user).used;
        // A user who may have the whole queue is held only by the factor.
        if settings.user_share >= 1.0 && used.fits_in(self.most_for_one_user(leaf, partition)) {
            return false;
        }
        let limit = self.part_of(partition, self.user_limit(leaf, partition));
        // Containers on draining nodes count as use, and those nodes do not count as capacity.
        limit < 1.0 && self.part_of(partition, used) > limit
    }

    /// What a user could take now, in whole containers.
    pub(crate) fn user_room(
        &self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
    ) -> Resource {
        let (room, sizes) = (self.queue_room(leaf, partition), self.settings.sizes);
        let allowed =
            self.user_limit(leaf, partition) - self.queues[leaf].book(partition).user(user).used;
        let memory_mb = room.memory_mb.min(allowed.memory_mb) / sizes.minimum.memory_mb
            * sizes.minimum.memory_mb;
        let vcores = if sizes.count_vcores { room.vcores.min(allowed.vcores) } else { room.vcores };
        Resource { memory_mb, vcores, ..room }
    }

    pub(crate) fn master_share(&self, leaf: QueueKey, partition: PartitionKey) -> f64 {
        let settings = &self.queues[leaf].settings;
        settings
            .share(&self.cluster.partitions[partition].label)
            .master_share
            .unwrap_or(settings.master_share)
    }

    /// The AMs' share of the guarantee, or of all that the queue could have now if that is more.
    pub(crate) fn master_limit(&self, leaf: QueueKey, partition: PartitionKey) -> Resource {
        let book = self.queues[leaf].book(partition);
        let usable = book.guaranteed.max_each(book.used + self.queue_room(leaf, partition));
        self.settings.sizes.round_up(usable.scaled(self.master_share(leaf, partition)))
    }

    pub(crate) fn user_master_limit(&self, leaf: QueueKey, partition: PartitionKey) -> Resource {
        let queue = &self.queues[leaf];
        let active = queue.book(partition).users.values().filter(|user| user.asks > 0).count();
        let part = match queue.settings.user_limit_factor {
            Some(_) => queue.settings.user_share.max(1.0 / active.max(1) as f64),
            None => 1.0,
        };
        let most = self.most_for_one_user(leaf, partition);
        self.settings.sizes.round_up(most.scaled(part * self.master_share(leaf, partition)))
    }
}
