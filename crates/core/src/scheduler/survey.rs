//! What a leaf's requests need, and which of them is the first that is worth a try.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use raddle_types::{NodeKey, PartitionKey, QueueKey, Resource, UserKey};

use super::index::{Blocker, Group, Keeper, Leaf, LeafKey, Lines, RequestIndex, RequestOrder};
use super::reservations::Reservations;
use super::tree::{Need, Needs};
use crate::model::Model;

/// After this many nodes that seem to have room and do not, there is taken to be room. A request that
/// then finds none waits for new room, which is slower but misses nothing.
const LOOKED_AT: usize = 256;
const USERS_LOOKED_AT: usize = 64;

/// In each group, the last request to have turned down the nodes that are on offer.
pub type Tried = BTreeMap<(LeafKey, Group), RequestOrder>;

/// The parts of the scheduler and the model that a survey reads.
#[derive(Clone, Copy)]
pub struct Books<'a> {
    pub model: &'a Model,
    pub index: &'a RequestIndex,
    pub reservations: &'a Reservations,
}

impl Books<'_> {
    /// Whether a node that is not reserved has room. If it must be `good`, not one that all avoid.
    pub fn has_room(self, partition: PartitionKey, size: Resource, good: bool) -> bool {
        let (Model { cluster, health, settings, .. }, reserved) =
            (self.model, self.reservations.nodes());
        let mut nodes =
            cluster.room().candidates(size, &cluster[partition].nodes, reserved, NodeKey(0));
        let will_do = |key: NodeKey| {
            let node = &cluster[key];
            settings.sizes.fits(size, node.free()) && !(good && health.is_avoided_by_all(node.host))
        };
        nodes.by_ref().take(LOOKED_AT).any(will_do) || nodes.next().is_some()
    }

    /// Whether a user could be granted more than all that is reserved for that user.
    pub fn user_has_room(self, leaf @ (partition, queue): LeafKey, user: UserKey) -> bool {
        let limits = self.model.limits(partition);
        let used = self.model.queues[queue].usage(partition).user(user).used;
        let claimed = used + self.reservations.of_user(leaf, user);
        limits.fraction(claimed) <= limits.fraction(limits.limit_of(queue, user))
    }

    /// The first request of a group whose user may reserve one more node.
    fn next_to_reserve(self, leaf: LeafKey, group: Group, lines: &Lines) -> Option<RequestOrder> {
        let is_first = self.reservations.poorest(leaf, group.size).is_none();
        let mut heads = lines.heads().take(USERS_LOOKED_AT);
        heads.find(|&(_, user)| is_first || self.user_has_room(leaf, user)).map(|(order, _)| order)
    }

    pub fn needs(self, key @ (partition, queue): LeafKey) -> Needs {
        let mut needs = Needs::default();
        let Some(leaf) = self.index.leaf(key) else { return needs };
        if leaf.ready.first().is_some() {
            return Needs::READY;
        }
        let allowed = self.model.limits(partition).room_under_own_maximum(queue);
        self.each_need(key, leaf, allowed, |need, size, _| needs.add(need, size));
        needs
    }

    /// `allowed` is the room under the maximum capacities.
    fn each_need<'a>(
        self,
        key: LeafKey,
        leaf: &'a Leaf,
        allowed: Resource,
        mut take: impl FnMut(Need, Resource, Needy<'a>),
    ) {
        let sizes = &self.model.settings.sizes;
        let keeper = leaf.keeper();
        let is_short = OnceCell::new();
        for (&group, lines) in &leaf.groups {
            let (size, needy) = (group.size.into(), Needy { group, lines, keeper, holder: None });
            if group.may_borrow {
                take(Need::RoomToBorrow, size, needy);
            }
            let is_within_limits = lines
                .first()
                .is_some_and(|first| sizes.fits(size + keeper.keeps_from(first), allowed));
            match group.blocker {
                Blocker::Room if is_within_limits => take(Need::Room, size, needy),
                Blocker::GoodRoom if is_within_limits => take(Need::GoodRoom, size, needy),
                Blocker::NewRoom => take(Need::NewRoom, size, needy),
                _ => continue,
            }
            if !is_within_limits || sizes.fits(size, sizes.minimum) {
                continue;
            }
            let poorest = self.reservations.poorest(key, group.size);
            let is_short = || *is_short.get_or_init(|| self.model.limits(key.0).is_short(key.1));
            if group.reserves && (poorest.is_none() || is_short()) {
                take(Need::RoomToReserve, sizes.minimum, needy);
            } else if let Some((_, held)) = poorest
                && let Some(holder) = self.index.position(held.app, held.key)
                && holder.group == Some(group)
            {
                // A reservation moves to a node that is closer to having room.
                let more =
                    Resource { memory_mb: held.free_mb + sizes.minimum.memory_mb, ..sizes.minimum };
                take(Need::RoomToReserve, more, Needy { holder: Some(holder.order), ..needy });
            }
        }
    }
}

/// The requests that have some need.
#[derive(Clone, Copy)]
struct Needy<'a> {
    group: Group,
    lines: &'a Lines,
    keeper: Keeper,
    /// If only the holder of a reservation has the need, that request.
    holder: Option<RequestOrder>,
}

/// The most that any one offered node has free.
#[derive(Default)]
struct Offered {
    any: Resource,
    /// On a host that not everyone avoids.
    good: Resource,
    /// In another partition that lends its room.
    lent: Resource,
}

/// The room that a survey looks for takers of.
pub enum Subject<'a> {
    /// All that is not reserved, of which these nodes have just gained some.
    Open(&'a [NodeKey]),
    /// What one reserved node has free.
    Reserved(Resource),
    /// The part of that which its holder does not need.
    Spare(Resource),
}

pub struct Survey<'a> {
    books: Books<'a>,
    partition: PartitionKey,
    subject: Subject<'a>,
    tried: &'a Tried,
    offered: OnceCell<Offered>,
    known: RefCell<Vec<(Need, Resource, bool)>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        books: Books<'a>,
        partition: PartitionKey,
        subject: Subject<'a>,
        tried: &'a Tried,
    ) -> Self {
        Self {
            books,
            partition,
            subject,
            tried,
            offered: OnceCell::new(),
            known: RefCell::default(),
        }
    }

    pub fn there_is(&self, need: Need, size: Resource) -> bool {
        let fits = |room| self.books.model.settings.sizes.fits(size, room);
        let offered = |nodes| self.offered.get_or_init(|| self.offered(nodes));
        match (&self.subject, need) {
            (_, Need::Nothing) => true,
            (Subject::Reserved(free), _) => need != Need::RoomToBorrow && fits(*free),
            (Subject::Spare(_), Need::RoomToBorrow | Need::RoomToReserve) => false,
            (Subject::Spare(spare), _) => fits(*spare),
            (Subject::Open(_), Need::Room | Need::GoodRoom) => self.has_room(need, size),
            (Subject::Open(nodes), Need::RoomToReserve) => fits(offered(nodes).good),
            (Subject::Open(nodes), Need::NewRoom) => fits(offered(nodes).any),
            (Subject::Open(nodes), Need::RoomToBorrow) => fits(offered(nodes).lent),
        }
    }

    fn has_room(&self, need: Need, size: Resource) -> bool {
        let mut known = self.known.borrow_mut();
        // Room for a larger container is room for this one, and the reverse holds for a lack of it.
        let answers = |&&(asked, other, has): &&(Need, Resource, bool)| {
            asked == need && if has { size.fits_in(other) } else { other.fits_in(size) }
        };
        if let Some(&(.., has)) = known.iter().find(answers) {
            return has;
        }
        let has = self.books.has_room(self.partition, size, need == Need::GoodRoom);
        known.push((need, size, has));
        has
    }

    fn offered(&self, nodes: &[NodeKey]) -> Offered {
        let (Model { cluster, health, .. }, mut most) = (self.books.model, Offered::default());
        for node in nodes.iter().map(|&key| &cluster[key]) {
            if node.partition == self.partition {
                most.any = most.any.max_each(node.free());
                if !health.is_avoided_by_all(node.host) {
                    most.good = most.good.max_each(node.free());
                }
            } else if cluster[node.partition].shared {
                most.lent = most.lent.max_each(node.free());
            }
        }
        most
    }

    pub fn first_in(
        &self,
        queue: QueueKey,
        allowed: Resource,
    ) -> Option<(QueueKey, RequestOrder, Option<Group>)> {
        let key = (self.partition, queue);
        let leaf = self.books.index.leaf(key)?;
        let mut first = leaf.ready.first().map(|order| (queue, order, None));
        self.books.each_need(key, leaf, allowed, |need, size, needy| {
            let Needy { group, lines, keeper, holder } = needy;
            let tried = self.tried.get(&(key, group)).copied();
            let next = match (need, &self.subject) {
                // A try always takes such a request out of its group.
                (Need::Room | Need::GoodRoom, Subject::Open(_)) => lines.first(),
                (Need::RoomToReserve, _) if tried.is_some() || !self.there_is(need, size) => None,
                (Need::RoomToReserve, _) => {
                    holder.or_else(|| self.books.next_to_reserve(key, group, lines))
                }
                (Need::RoomToBorrow, _) if !self.there_is(need, size) => None,
                (Need::RoomToBorrow, _) => lines.first_of_anyone_after(tried),
                _ => lines.first_after(tried),
            };
            let sizes = &self.books.model.settings.sizes;
            let is_kept_back =
                |order| !sizes.fits(keeper.keeps_from(order) + group.size.into(), allowed);
            if let Some(order) = next
                && first.is_none_or(|(_, best, _)| order < best)
                && (matches!(need, Need::NewRoom | Need::RoomToBorrow) || !is_kept_back(order))
                && self.there_is(need, size)
            {
                first = Some((queue, order, Some(group)));
            }
        });
        first
    }
}
