//! The Capacity Scheduler's arithmetic within one partition: which queue is next, and how much
//! each queue and user may hold.

use std::cmp::Reverse;

use raddle_types::{Ordering, PartitionKey, QueueKey, QueueSettings, Resource, Sizes, UserKey};

use super::{Queues, Usage};
use crate::model::cluster::{Cluster, Partition};

/// Among siblings, the least rank is served first.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    has_no_guarantee: bool,
    /// This and the next count only under a parent that orders by priority.
    is_over_guarantee: bool,
    priority: Reverse<i32>,
    /// What it holds, as a fraction of its guarantee.
    used_capacity: f64,
    guarantee: Reverse<f64>,
    key: QueueKey,
}

pub struct Limits<'a> {
    queues: &'a Queues,
    key: PartitionKey,
    partition: &'a Partition,
    sizes: &'a Sizes,
}

impl<'a> Limits<'a> {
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

    /// Whether one leaf would be served before another. That is decided where their paths part.
    pub fn is_ahead(&self, one: QueueKey, other: QueueKey) -> bool {
        let (ours, theirs) = (&self.queues[one].lineage, &self.queues[other].lineage);
        let Some(fork) = ours.iter().zip(theirs).position(|(a, b)| a != b) else { return false };
        self.rank(ours[fork - 1], ours[fork]) < self.rank(ours[fork - 1], theirs[fork])
    }

    /// Which of some children of `parent` is served first.
    pub fn first_among(&self, parent: QueueKey, children: &[QueueKey]) -> QueueKey {
        if let &[only] = children {
            return only;
        }
        let ranks = children.iter().map(|&child| self.rank(parent, child));
        let first = ranks.reduce(|best, next| if next < best { next } else { best });
        first.expect("there is a child to choose").key
    }

    fn rank(&self, parent: QueueKey, key: QueueKey) -> Rank {
        let by_priority = self.queues[parent].settings.ordering == Ordering::Priority;
        let (settings, usage) = self.queue(key);
        let (used, guarantee) = (self.fraction(usage.used), self.fraction(usage.guaranteed));
        let used_capacity = if guarantee > 0.0 { used / guarantee } else { used };
        Rank {
            has_no_guarantee: guarantee == 0.0,
            is_over_guarantee: by_priority && used_capacity >= 1.0,
            priority: Reverse(if by_priority { settings.priority } else { 0 }),
            used_capacity,
            guarantee: Reverse(guarantee),
            key,
        }
    }

    /// From a leaf upwards, each queue whose maximum is less than the partition, with the room
    /// that is left under that maximum.
    fn capped_queues(&self, leaf: QueueKey) -> impl Iterator<Item = (QueueKey, Resource)> {
        let capacity = self.partition.capacity;
        self.queues[leaf].lineage.iter().rev().filter_map(move |&key| {
            let usage = self.queues[key].usage(self.key);
            if self.sizes.fits(capacity, usage.maximum) {
                return None;
            }
            let cap =
                capacity.zip(usage.maximum, |all, most| if most < all { most } else { u64::MAX });
            Some((key, cap - usage.used))
        })
    }

    /// The lowest queue whose maximum capacity would be passed if the leaf took `size` more.
    pub fn maximum_in_the_way(&self, leaf: QueueKey, size: Resource) -> Option<QueueKey> {
        self.capped_queues(leaf).find(|&(_, room)| !self.sizes.fits(size, room)).map(|(key, _)| key)
    }

    /// What a leaf could take now.
    fn queue_room(&self, leaf: QueueKey) -> Resource {
        self.capped_queues(leaf).fold(self.partition.free, |least, (_, room)| least.min_each(room))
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
            let held: Resource = usage.active_users().map(|user| user.used).sum();
            let users = usage.active_users().count().max(1);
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
            Some(_) => settings.user_share.max(1.0 / usage.active_users().count().max(1) as f64),
            None => 1.0,
        };
        self.sizes.round_up(self.most_for_one_user(leaf).scaled(part * self.am_share(leaf)))
    }
}
