//! The Capacity Scheduler's arithmetic within one partition: which queue is next, and how much
//! each queue and user may hold.

use std::cmp::Reverse;

use raddle_types::{Ordering, PartitionKey, QueueKey, QueueSettings, Resource, Sizes, UserKey};

use super::{Queues, Usage};
use crate::model::cluster::{Cluster, Partition};

/// Among siblings, the least rank is served first. Its fractions are kept as bits, which sort alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    has_no_guarantee: bool,
    /// This and the next count only under a parent that orders by priority.
    is_over_guarantee: bool,
    priority: Reverse<i32>,
    /// What it holds, as a fraction of its guarantee.
    used_capacity: u64,
    guarantee: Reverse<u64>,
    pub key: QueueKey,
}

pub struct Limits<'a> {
    queues: &'a Queues,
    key: PartitionKey,
    partition: &'a Partition,
    sizes: &'a Sizes,
}

impl<'a> Limits<'a> {
    pub const NO_MAXIMUM: Resource =
        Resource { memory_mb: u64::MAX, vcores: u32::MAX, extra: [u64::MAX; _] };

    #[inline]
    pub(in crate::model) fn new(
        queues: &'a Queues,
        cluster: &'a Cluster,
        key: PartitionKey,
        sizes: &'a Sizes,
    ) -> Self {
        Self { queues, key, partition: &cluster[key], sizes }
    }

    #[inline]
    fn queue(&self, key: QueueKey) -> (&'a QueueSettings, &'a Usage) {
        (&self.queues[key].settings, self.queues[key].usage(self.key))
    }

    /// The largest fraction of the partition that any counted resource of `amount` takes.
    pub fn fraction(&self, amount: Resource) -> f64 {
        let whole = &self.partition.capacity;
        let fraction = |(amount, whole): (u64, u64)| {
            if whole > 0 { amount as f64 / whole as f64 } else { 0.0 }
        };
        if self.sizes.count_vcores {
            amount.amounts().into_iter().zip(whole.amounts()).map(fraction).fold(0.0, f64::max)
        } else {
            fraction((amount.memory_mb, whole.memory_mb))
        }
    }

    /// Whether one leaf is needier than another, by what they hold. That is decided where their
    /// paths part.
    pub fn is_ahead(&self, one: QueueKey, other: QueueKey) -> bool {
        let (ours, theirs) = (&self.queues[one].lineage, &self.queues[other].lineage);
        let Some(fork) = ours.iter().zip(theirs).position(|(a, b)| a != b) else { return false };
        let rank = |key| self.rank_holding(ours[fork - 1], key, self.queue(key).1.used);
        rank(ours[fork]) < rank(theirs[fork])
    }

    /// What a queue has reserved counts as held. Otherwise its small requests would use up the share
    /// that its large one waits for, and another queue would take the reserved room.
    pub fn rank(&self, parent: QueueKey, key: QueueKey) -> Rank {
        let (_, usage) = self.queue(key);
        self.rank_holding(parent, key, usage.used + usage.reserved.resource())
    }

    fn rank_holding(&self, parent: QueueKey, key: QueueKey, held: Resource) -> Rank {
        let by_priority = self.queues[parent].settings.ordering == Ordering::Priority;
        let (settings, usage) = self.queue(key);
        let (used, guarantee) = (self.fraction(held), self.fraction(usage.guaranteed));
        let used_capacity = if guarantee > 0.0 { used / guarantee } else { used };
        Rank {
            has_no_guarantee: guarantee == 0.0,
            is_over_guarantee: by_priority && used_capacity >= 1.0,
            priority: Reverse(if by_priority { settings.priority } else { 0 }),
            used_capacity: used_capacity.to_bits(),
            guarantee: Reverse(guarantee.to_bits()),
            key,
        }
    }

    #[inline]
    pub fn fits(&self, size: Resource, room: Resource) -> bool {
        self.sizes.fits(size, room)
    }

    /// A maximum that is the whole partition limits nothing.
    #[inline]
    pub fn room_under_own_maximum(&self, queue: QueueKey) -> Resource {
        let (capacity, usage) = (self.partition.capacity, self.queues[queue].usage(self.key));
        if self.fits(capacity, usage.maximum) {
            return Self::NO_MAXIMUM;
        }
        capacity.zip(usage.maximum, |all, most| if most < all { most } else { u64::MAX })
            - usage.used
    }

    /// The same for a leaf and all the queues above it.
    #[inline]
    pub fn room_under_maximum(&self, leaf: QueueKey) -> Resource {
        let rooms = self.queues[leaf].lineage.iter().map(|&key| self.room_under_own_maximum(key));
        rooms.fold(Self::NO_MAXIMUM, Resource::min_each)
    }

    /// The lowest queue whose maximum capacity would be passed if the leaf took `size` more.
    pub fn maximum_in_the_way(&self, leaf: QueueKey, size: Resource) -> Option<QueueKey> {
        let mut upwards = self.queues[leaf].lineage.iter().rev().copied();
        upwards.find(|&key| !self.fits(size, self.room_under_own_maximum(key)))
    }

    /// What a leaf could take now.
    fn queue_room(&self, leaf: QueueKey) -> Resource {
        self.room_under_maximum(leaf).min_each(self.partition.free)
    }

    /// Whether a leaf would hold less than its guarantee even with all that it has reserved. Only the
    /// part of the partition that is in use counts. Otherwise the room that reservations keep idle
    /// would leave every queue short, and have them all reserve more.
    pub fn is_short(&self, leaf: QueueKey) -> bool {
        let (_, usage) = self.queue(leaf);
        let in_use = self.fraction(self.queue(QueueKey::ROOT).1.used).min(1.0);
        self.fraction(usage.used + usage.reserved.resource())
            < self.fraction(usage.guaranteed) * in_use
    }

    /// Whether a leaf would reach its whole guarantee with one reservation of this size less.
    pub fn has_reserved_too_much(&self, leaf: QueueKey, size: Resource) -> bool {
        let (_, usage) = self.queue(leaf);
        self.fraction(usage.used + usage.reserved.resource() - size)
            >= self.fraction(usage.guaranteed)
    }

    /// As Hadoop's `UsersManager` has it: an equal part of what the active users hold, but at
    /// least the queue's minimum for a user, and at most its factor times the guarantee.
    pub fn user_limit(&self, leaf: QueueKey) -> Resource {
        let ((settings, usage), step) = (self.queue(leaf), self.sizes.minimum);
        let is_less = |a, b| self.fraction(a) < self.fraction(b);
        let larger = |a, b| if is_less(a, b) { b } else { a };

        let guaranteed = larger(usage.guaranteed, step);
        let current = if is_less(usage.used, guaranteed) { guaranteed } else { usage.used + step };
        let mut limit = current.scaled(settings.user_share);
        if settings.user_share < 1.0 {
            let (held, users) = (usage.used_by_active, usage.active_users.max(1));
            limit = larger(limit, (held + step).scaled(1.0 / users as f64));
        }
        let most = self.most_for_one_user(leaf);
        self.sizes.round_up(if is_less(most, limit) { most } else { limit })
    }

    /// What `user-limit-factor` allows, however few users there are.
    pub fn most_for_one_user(&self, leaf: QueueKey) -> Resource {
        let (settings, usage) = self.queue(leaf);
        match settings.user_limit_factor {
            Some(factor) if usage.guaranteed != Resource::ZERO => {
                usage.guaranteed.max_each(self.sizes.minimum).scaled(factor)
            }
            _ => usage.maximum,
        }
    }

    /// As in Hadoop, a user is stopped only once past the limit, so may hold one container more.
    pub fn is_over_user_limit(&self, leaf: QueueKey, user: UserKey) -> bool {
        let (settings, usage) = self.queue(leaf);
        let used = usage.user(user).used;
        // A user who may have the whole queue is held only by the factor.
        if settings.user_share >= 1.0 && used.fits_in(self.most_for_one_user(leaf)) {
            return false;
        }
        let limit = self.fraction(self.user_limit(leaf));
        // Containers on draining nodes count as use, and those nodes do not count as capacity.
        limit < 1.0 && self.fraction(used) > limit
    }

    /// What a user could take now, in whole containers.
    pub fn user_room(&self, leaf: QueueKey, user: UserKey) -> Resource {
        let (room, step) = (self.queue_room(leaf), self.sizes.minimum.memory_mb);
        let allowed = self.user_limit(leaf) - self.queue(leaf).1.user(user).used;
        let memory_mb = room.memory_mb.min(allowed.memory_mb) / step * step;
        let vcores =
            if self.sizes.count_vcores { room.vcores.min(allowed.vcores) } else { room.vcores };
        Resource { memory_mb, vcores, ..room }
    }

    /// The queue's `maximum-am-resource-percent` in this partition.
    pub fn am_share(&self, leaf: QueueKey) -> f64 {
        let settings = &self.queues[leaf].settings;
        settings.share(&self.partition.label).am_share.unwrap_or(settings.am_share)
    }

    /// The AMs' share of the guarantee, or of all that the queue could have now if that is more.
    pub fn am_limit(&self, leaf: QueueKey) -> Resource {
        let (_, usage) = self.queue(leaf);
        let usable = usage.guaranteed.max_each(usage.used + self.queue_room(leaf));
        self.sizes.round_up(usable.scaled(self.am_share(leaf)))
    }

    pub fn user_am_limit(&self, leaf: QueueKey) -> Resource {
        let (settings, usage) = self.queue(leaf);
        let part = match settings.user_limit_factor {
            Some(_) => settings.user_share.max(1.0 / usage.active_users.max(1) as f64),
            None => 1.0,
        };
        self.sizes.round_up(self.most_for_one_user(leaf).scaled(part * self.am_share(leaf)))
    }
}
