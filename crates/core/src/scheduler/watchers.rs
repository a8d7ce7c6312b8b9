//! Blocked requests that wait for something particular: room on their own hosts or racks, or a
//! change in the count of a tag. They are woken by that, and not tried at every offer.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use indexmap::IndexMap;
use raddle_types::{AppId, NodeKey, PlaceKey, RequestKey};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::index::{Blocker, Position, RequestOrder};
use super::survey::Books;
use crate::api::Constraint;
use crate::model::allocations::{Direction, TagMove};
use crate::model::cluster::Node;

/// This many of a place's watchers are woken at a time, for as long as it has room.
const AT_ONCE: usize = 2;
/// A sweep looks at this many entries, and at two more for each that was added since the last.
const SWEPT: usize = 1024;

type Requests = BTreeSet<(AppId, RequestKey)>;
/// With its memory, since of an application's requests of one size only the first need be looked at.
pub type Watcher = (AppId, u64, RequestKey);

/// The watchers of one host or rack.
#[derive(Default)]
struct Watching {
    /// Those that have been tried since it last gained room.
    tried: Vec<Watcher>,
    untried: BTreeSet<Watcher>,
}

/// An entry may outlive its wait. It is dropped when it is next met.
#[derive(Default)]
pub struct Watchers {
    by_place: IndexMap<PlaceKey, Watching, FxBuildHasher>,
    /// The nodes whose first watchers are due a try, each with whether its room is new.
    with_new_room: Vec<(NodeKey, bool)>,
    /// Those whose first few watchers have been woken.
    with_more_watchers: BTreeSet<NodeKey>,
    next_to_sweep: usize,
    added: usize,
    by_tag: FxHashMap<TagMove, Requests>,
}

fn places_of(node: &Node) -> [PlaceKey; 2] {
    [PlaceKey::Host(node.host), PlaceKey::Rack(node.rack)]
}

impl Watchers {
    pub fn watch_places(&mut self, watcher: Watcher, places: impl Iterator<Item = PlaceKey>) {
        for place in places {
            self.by_place.entry(place).or_default().tried.push(watcher);
            self.added += 1;
        }
    }

    #[inline]
    pub fn note_room(&mut self, node: &Node) {
        let mut is_watched = false;
        for place in places_of(node) {
            if let Some(Watching { tried, untried }) = self.by_place.get_mut(&place) {
                untried.extend(tried.drain(..));
                is_watched = true;
            }
        }
        self.with_new_room.extend(is_watched.then_some((node.key, true)));
    }

    /// The watchers behind the one that was served may still be ahead of all who take any node.
    #[inline]
    pub fn note_local_grant(&mut self, node: NodeKey) {
        if self.with_more_watchers.remove(&node) {
            self.with_new_room.push((node, false));
        }
    }

    /// All who watch a node's host or rack.
    pub fn watching(&self, node: &Node) -> [Requests; 2] {
        places_of(node).map(|place| {
            let watching = self.by_place.get(&place).into_iter();
            let all = watching.flat_map(|it| it.tried.iter().chain(&it.untried));
            all.map(|&(id, _, key)| (id, key)).collect()
        })
    }

    /// The first few watchers of a node that has just gained room. Some may only be able to reserve it.
    #[inline]
    pub fn next_for_new_room(&mut self, books: Books<'_>) -> Option<Vec<Position>> {
        let (node, is_new) = self.with_new_room.pop()?;
        Some(self.draw(books, node, is_new))
    }

    /// The next few watchers of a node whose room the first have left.
    pub fn next_for_room_left(&mut self, books: Books<'_>) -> Option<Vec<Position>> {
        let node = self.with_more_watchers.pop_first()?;
        let is_open = books.reservations.holder(node).is_none();
        Some(if is_open { self.draw(books, node, false) } else { Vec::new() })
    }

    fn draw(&mut self, books: Books<'_>, key: NodeKey, to_reserve: bool) -> Vec<Position> {
        let (model, node) = (books.model, &books.model.cluster[key]);
        let (sizes, mut heads) = (&model.settings.sizes, Vec::new());
        let places = places_of(node).into_iter();
        for place in places.filter(|_| sizes.fits(sizes.minimum, node.free())) {
            let Some(Watching { untried, .. }) = self.by_place.get_mut(&place) else { continue };
            let mut from = Unbounded;
            while let Some(&watcher @ (id, memory_mb, key)) =
                untried.range((from, Unbounded)).next()
            {
                let position = match state_of(books, place, watcher) {
                    State::Waiting(position) => position,
                    State::Resting => {
                        from = Excluded(watcher);
                        continue;
                    }
                    State::Gone => {
                        untried.remove(&watcher);
                        continue;
                    }
                };
                let group = position.group.expect("a watcher is blocked");
                let is_of_use =
                    sizes.fits(group.size.into(), node.free()) || (to_reserve && group.reserves);
                heads.extend(is_of_use.then_some((position, place, watcher)));
                let is_last_of_size = is_of_use || memory_mb > node.free().memory_mb;
                from = Excluded((
                    id,
                    memory_mb,
                    if is_last_of_size { RequestKey::GREATEST } else { key },
                ));
            }
        }
        if !heads.is_empty() {
            self.with_more_watchers.insert(key);
        }
        let limits = model.limits(node.partition);
        let is_ahead = |one: Position, other: Position| match one.queue == other.queue {
            true => one.order < other.order,
            false => limits.is_ahead(one.queue, other.queue),
        };
        let take_first = || {
            let sooner = |best: usize, at: usize| {
                if is_ahead(heads[at].0, heads[best].0) { at } else { best }
            };
            let (position, place, watcher) = heads.swap_remove((0..heads.len()).reduce(sooner)?);
            let watching = self.by_place.get_mut(&place)?;
            watching.untried.remove(&watcher);
            watching.tried.push(watcher);
            Some(position)
        };
        std::iter::from_fn(take_first).take(AT_ONCE).collect()
    }

    /// Its key is about to stand for another node.
    pub fn forget(&mut self, node: NodeKey) {
        self.with_new_room.retain(|&(other, _)| other != node);
        self.with_more_watchers.remove(&node);
    }

    /// Has a request tried again when a count that its constraint depends on moves its way.
    pub fn watch_tags(&mut self, order: RequestOrder, rule: &Constraint) {
        rule.walk(1, Duration::ZERO, &mut |rule, _| {
            let Constraint::Count { tag, whose, least, most, .. } = rule else { return };
            for (helps, direction) in
                [(*least > 0, Direction::Up), (*most < u32::MAX, Direction::Down)]
            {
                if helps {
                    let moved = TagMove::new(tag, whose, order.app(), direction);
                    self.by_tag.entry(moved).or_default().insert((order.app(), order.key));
                }
            }
        });
    }

    pub fn take_watching(&mut self, moved: &TagMove) -> Requests {
        self.by_tag.remove(moved).unwrap_or_default()
    }

    pub fn drop_stale(&mut self, books: Books<'_>) {
        let mut left = SWEPT + 2 * std::mem::take(&mut self.added);
        while left > 0
            && let Some((&place, Watching { tried, untried })) =
                self.by_place.get_index_mut(self.next_to_sweep)
        {
            left = left.saturating_sub(1 + tried.len() + untried.len());
            let stays =
                |watcher: &Watcher| !matches!(state_of(books, place, *watcher), State::Gone);
            tried.sort_unstable();
            tried.dedup();
            tried.retain(stays);
            untried.retain(stays);
            if tried.is_empty() && untried.is_empty() {
                self.by_place.swap_remove_index(self.next_to_sweep);
            } else {
                self.next_to_sweep += 1;
            }
        }
        if self.next_to_sweep >= self.by_place.len() {
            self.next_to_sweep = 0;
        }
        self.by_tag.retain(|_, requests| {
            requests.retain(|&(id, key)| books.index.slot(id, key).is_some());
            !requests.is_empty()
        });
    }
}

enum State {
    Waiting(Position),
    /// It prefers the host, and will soon wait for it again. Listing it anew under all its hosts each
    /// time would cost more than to pass over it.
    Resting,
    Gone,
}

fn state_of(books: Books<'_>, place: PlaceKey, (id, memory_mb, key): Watcher) -> State {
    let request = books.model.apps.find_request(id, key);
    let Some(request) = request.filter(|it| it.size.memory_mb == memory_mb) else {
        return State::Gone;
    };
    let is_host = matches!(place, PlaceKey::Host(_));
    if matches!(place, PlaceKey::Host(host) if !request.hosts.contains_key(&host)) {
        return State::Gone;
    }
    let follows_hosts = books.model.settings.strict_requests_follow_hosts && request.is_strict();
    let waits = |position: &Position| {
        position.group.is_some_and(|it| it.blocker == Blocker::Nearby || follows_hosts)
    };
    match books.index.position(id, key).filter(waits) {
        Some(position) => State::Waiting(position),
        None if is_host && request.anywhere.relax => State::Resting,
        None => State::Gone,
    }
}
