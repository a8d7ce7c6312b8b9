//! What one queue is due, holds and wants in one partition.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, MAX_EXTRA_RESOURCES, PartitionKey, Resource, UserKey};
use raddle_view::{Capacities, UserUsage};

use crate::model::apps::PendingRequest;

/// A parent's totals include those of the queues below it.
pub struct Usage {
    /// Under the Fair Scheduler, the fair share.
    pub guaranteed: Resource,
    /// The fair share that it would have if every queue had applications.
    pub steady: Resource,
    pub maximum: Resource,
    /// The guarantee and the maximum as fractions of the partition. For percentages they hold with no nodes too.
    pub absolute: Capacities,
    pub used: Resource,
    pub containers: usize,
    pub pending: Total,
    pub reserved: Total,
    /// The rest is for leaves only. An application counts its AM's size from its activation to its
    /// end, so that a retry keeps its place.
    pub ams: BTreeSet<AppId>,
    pub am_used: Resource,
    pub users: BTreeMap<UserKey, UserUsage>,
    /// How many users have a pending request, and what they hold.
    pub active_users: usize,
    pub used_by_active: Resource,
}

impl Usage {
    pub(super) const NONE: Self = Self {
        guaranteed: Resource::ZERO,
        steady: Resource::ZERO,
        maximum: Resource::ZERO,
        absolute: Capacities { guaranteed: 0.0, maximum: 0.0 },
        used: Resource::ZERO,
        containers: 0,
        pending: Total::ZERO,
        reserved: Total::ZERO,
        ams: BTreeSet::new(),
        am_used: Resource::ZERO,
        users: BTreeMap::new(),
        active_users: 0,
        used_by_active: Resource::ZERO,
    };

    #[inline]
    pub fn user(&self, user: UserKey) -> UserUsage {
        self.users.get(&user).copied().unwrap_or_default()
    }

    #[inline]
    pub(super) fn change_user(&mut self, user: UserKey, change: impl FnOnce(&mut UserUsage)) {
        let usage = self.users.entry(user).or_default();
        if usage.requests > 0 {
            (self.active_users, self.used_by_active) =
                (self.active_users - 1, self.used_by_active - usage.used);
        }
        change(usage);
        if usage.requests > 0 {
            (self.active_users, self.used_by_active) =
                (self.active_users + 1, self.used_by_active + usage.used);
        }
        if *usage == UserUsage::default() {
            self.users.remove(&user);
        }
    }
}

/// A sum of containers. A [`Resource`] saturates, so it could not be subtracted from again once an
/// AM had asked for an absurd amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Total {
    amounts: [u128; 2 + MAX_EXTRA_RESOURCES],
    pub containers: u64,
}

impl Total {
    pub const ZERO: Self = Self { amounts: [0; 2 + MAX_EXTRA_RESOURCES], containers: 0 };

    pub fn resource(&self) -> Resource {
        Resource::from_amounts(self.amounts.map(|amount| amount.try_into().unwrap_or(u64::MAX)))
    }

    #[inline]
    pub fn add(&mut self, size: Resource, count: u32) {
        for (total, amount) in self.amounts.iter_mut().zip(size.amounts()) {
            *total += u128::from(amount) * u128::from(count);
        }
        self.containers += u64::from(count);
    }

    #[inline]
    pub(super) fn remove(&mut self, size: Resource, count: u32) {
        for (total, amount) in self.amounts.iter_mut().zip(size.amounts()) {
            *total -= u128::from(amount) * u128::from(count);
        }
        self.containers -= u64::from(count);
    }
}

/// What one request adds to the pending totals.
#[derive(Clone, Copy)]
pub struct PendingContainers {
    pub(super) partition: PartitionKey,
    pub(super) size: Resource,
    pub(super) count: u32,
}

impl PendingContainers {
    pub const NONE: Self =
        Self { partition: PartitionKey::DEFAULT, size: Resource::ZERO, count: 0 };

    #[inline]
    pub fn of(request: &PendingRequest) -> Self {
        Self { partition: request.partition, size: request.size, count: request.wanted() }
    }
}
