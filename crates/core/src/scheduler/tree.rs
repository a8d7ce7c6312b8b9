//! The queues that have a request waiting, each under its parent in the order of its rank, and filed
//! by the least room that would be of use to it. The neediest leaf that can use some room is thus
//! found without looking at the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use raddle_types::{PartitionKey, QueueKey, Resource};
use rustc_hash::FxHashMap;

use super::index::{LeafKey, Size};
use crate::model::Model;
use crate::model::queues::{Limits, Rank};

/// The kinds of room that make a request worth a try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It is ready.
    Nothing,
    Room,
    GoodRoom,
    /// A node that has just gained room, and could be reserved.
    RoomToReserve,
    NewRoom,
    /// A node that has just gained room, in a partition that lends it.
    RoomToBorrow,
}

impl Need {
    const ALL: [Self; 6] = [
        Self::Nothing,
        Self::Room,
        Self::GoodRoom,
        Self::RoomToReserve,
        Self::NewRoom,
        Self::RoomToBorrow,
    ];

    fn heeds_limits(self) -> bool {
        matches!(self, Self::Room | Self::GoodRoom | Self::RoomToReserve)
    }
}

/// For each [`Need`], the least of each resource that any request of a queue needs.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Needs([Option<Resource>; Need::ALL.len()]);

impl Needs {
    pub const READY: Self = Self([Some(Resource::ZERO), None, None, None, None, None]);

    pub fn add(&mut self, need: Need, size: Resource) {
        let least = &mut self.0[need as usize];
        *least = Some(least.map_or(size, |least| least.min_each(size)));
    }

    fn iter(&self) -> impl Iterator<Item = (Need, Size)> {
        Need::ALL.into_iter().zip(&self.0).filter_map(|(need, size)| Some((need, (*size)?.into())))
    }
}

#[derive(Default)]
struct Branch {
    /// How it is filed under its parent.
    filed: Option<(Rank, Needs)>,
    children: BTreeMap<(Need, Size), BTreeSet<Rank>>,
}

impl Branch {
    fn needs(&self, limits: &Limits<'_>, queue: QueueKey) -> Needs {
        let (mut needs, room) = (Needs::default(), limits.room_under_own_maximum(queue));
        for &(need, size) in self.children.keys() {
            if need == Need::Nothing {
                return Needs::READY;
            } else if !need.heeds_limits() || limits.fits(size.into(), room) {
                needs.add(need, size.into());
            }
        }
        needs
    }
}

#[derive(Default)]
pub struct Tree(BTreeMap<PartitionKey, FxHashMap<QueueKey, Branch>>);

impl Tree {
    /// Call when a leaf's requests or its usage have changed.
    pub fn refile(&mut self, model: &Model, (partition, leaf): LeafKey, mut needs: Needs) {
        // A refresh may have removed it, or given it children. The tree is then built anew anyway.
        if !model.queues[leaf].exists || !model.queues[leaf].is_leaf() {
            return;
        }
        let (branches, limits) = (self.0.entry(partition).or_default(), model.limits(partition));
        for pair in model.queues[leaf].lineage.windows(2).rev() {
            let (parent, child) = (pair[0], pair[1]);
            let to = (needs != Needs::default()).then(|| (limits.rank(parent, child), needs));
            let from = std::mem::replace(&mut branches.entry(child).or_default().filed, to);
            let branch = branches.entry(parent).or_default();
            if from != to {
                let keeps = |rank, key| {
                    to.is_some_and(|(new, needs)| new == rank && needs.iter().any(|it| it == key))
                };
                // In this order, a set that the child stays in is not freed and made again.
                if let Some((rank, needs)) = &to {
                    needs
                        .iter()
                        .for_each(|key| _ = branch.children.entry(key).or_default().insert(*rank));
                }
                if let Some((rank, needs)) = &from {
                    for key in needs.iter().filter(|&key| !keeps(*rank, key)) {
                        let ranks = branch.children.get_mut(&key).expect("the child was filed");
                        ranks.remove(rank);
                        if ranks.is_empty() {
                            branch.children.remove(&key);
                        }
                    }
                }
            }
            if parent != QueueKey::ROOT {
                needs = branch.needs(&limits, parent);
            }
        }
    }

    /// Labelled partitions go first, so that their own work comes before any that would borrow.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionKey> {
        self.0.keys().rev().copied()
    }

    /// Asks the leaves that could use the room there is, the neediest first, until one answers.
    /// Each is also told how much room is left under the maximum capacities above it.
    pub fn find<T>(
        &self,
        model: &Model,
        partition: PartitionKey,
        there_is: impl Fn(Need, Resource) -> bool,
        ask: impl Fn(QueueKey, Resource) -> Option<T>,
    ) -> Option<T> {
        let descent = Descent {
            branches: self.0.get(&partition)?,
            limits: model.limits(partition),
            there_is,
            ask,
        };
        descent.from(QueueKey::ROOT, Limits::NO_MAXIMUM)
    }
}

struct Descent<'a, R, A> {
    branches: &'a FxHashMap<QueueKey, Branch>,
    limits: Limits<'a>,
    there_is: R,
    ask: A,
}

impl<T, R: Fn(Need, Resource) -> bool, A: Fn(QueueKey, Resource) -> Option<T>> Descent<'_, R, A> {
    fn from(&self, queue: QueueKey, allowed: Resource) -> Option<T> {
        let allowed = allowed.min_each(self.limits.room_under_own_maximum(queue));
        let children = &self.branches.get(&queue)?.children;
        if children.is_empty() {
            return (queue != QueueKey::ROOT).then(|| (self.ask)(queue, allowed))?;
        }
        let mut after = Unbounded;
        loop {
            let mut next: Option<Rank> = None;
            for (&(need, size), ranks) in children {
                if let Some(&first) = ranks.range((after, Unbounded)).next()
                    && next.is_none_or(|next| first < next)
                    && (!need.heeds_limits() || self.limits.fits(size.into(), allowed))
                    && (self.there_is)(need, size.into())
                {
                    next = Some(first);
                }
            }
            if let Some(found) = self.from(next?.key, allowed) {
                return Some(found);
            }
            after = Excluded(next?);
        }
    }
}
