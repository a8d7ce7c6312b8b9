//! Which request is tried next, given the nodes that have gained room.
//!
//! Room that is not reserved comes first. Then each reserved node that has gained room is offered to
//! the requests that are ahead of its holder, and to the holder. What that does not need goes to anyone.

use std::collections::BTreeSet;

use raddle_types::{NodeKey, PartitionKey, RequestKey};

use super::index::{Position, RequestOrder};
use super::survey::{Books, Subject, Survey, Tried};
use super::tree::Tree;

/// This many nodes are on offer at a time.
const AT_ONCE: usize = 32;
/// Offers that so many requests have turned down are withdrawn, so that they hold up no others.
const REFUSALS: usize = 256;
const REFUSALS_OF_RESERVED: usize = 8;

#[derive(Default)]
pub struct Offers {
    /// The last few are on offer.
    open: Vec<NodeKey>,
    is_open: BTreeSet<NodeKey>,
    tried: Tried,
    refusals: usize,
    /// Whether some requests never got to see an offer, and are due a try.
    pub were_cut_short: bool,
    /// Whether a request may be worth a try for room that is not reserved.
    is_stirred: bool,
    reserved: BTreeSet<NodeKey>,
    turn: Option<Turn>,
    /// Whether the latest try was for the `turn`.
    is_on_reserved: bool,
}

pub enum Step {
    Try(Position),
    /// This step found nothing, but the next may.
    Again,
    Done,
}

/// The reserved node that is on offer.
struct Turn {
    node: NodeKey,
    tried: Tried,
    refusals: usize,
    holder_has_tried: bool,
}

impl Offers {
    #[inline]
    pub fn stir(&mut self) {
        self.is_stirred = true;
    }

    pub fn offer(&mut self, node: NodeKey, is_reserved: bool) {
        if is_reserved {
            self.reserved.insert(node);
            return;
        }
        if self.is_open.insert(node) {
            self.open.push(node);
        }
        self.tried.clear();
        self.stir();
    }

    /// For a node that is full, reserved or gone.
    #[inline]
    pub fn withdraw(&mut self, node: NodeKey) {
        if self.is_open.remove(&node) {
            let at = self.open.iter().rposition(|&open| open == node).expect("it is listed");
            self.open.swap_remove(at);
            if self.open.len() >= AT_ONCE {
                self.tried.clear();
            }
        }
    }

    #[inline]
    pub fn reserved_on_offer(&self) -> Option<NodeKey> {
        self.turn.as_ref().map(|turn| turn.node)
    }

    /// A try has changed nothing. If `for_whole_app`, the application's other requests of the group
    /// would fare no better.
    pub fn note_refusal(&mut self, position: Position, for_whole_app: bool) {
        let Position { partition, queue, mut order, group: Some(group) } = position else { return };
        if for_whole_app {
            order.key = RequestKey::GREATEST;
        }
        let (tried, refusals) = match &mut self.turn {
            Some(turn) if self.is_on_reserved => (&mut turn.tried, &mut turn.refusals),
            _ => (&mut self.tried, &mut self.refusals),
        };
        let last = tried.entry(((partition, queue), group)).or_insert(order);
        *last = order.max(*last);
        *refusals += 1;
    }

    /// Does one step of the search.
    pub fn next(&mut self, books: Books<'_>, tree: &Tree) -> Step {
        self.is_on_reserved = !self.is_stirred;
        if self.is_stirred {
            return self.next_for_open_room(books, tree).map_or(Step::Again, Step::Try);
        }
        if self.turn.is_none() {
            let Some(node) = self.reserved.pop_first() else { return Step::Done };
            self.turn =
                Some(Turn { node, tried: Tried::new(), refusals: 0, holder_has_tried: false });
        }
        let next = self.turn.as_mut().and_then(|turn| turn.next(books, tree));
        self.turn.take_if(|_| next.is_none());
        next.map_or(Step::Again, Step::Try)
    }

    fn next_for_open_room(&mut self, books: Books<'_>, tree: &Tree) -> Option<Position> {
        let from = self.open.len().saturating_sub(AT_ONCE);
        if self.refusals < REFUSALS {
            let first_in = |partition| {
                first(books, tree, partition, Subject::Open(&self.open[from..]), &self.tried)
            };
            if let Some(position) = tree.partitions().find_map(first_in) {
                return Some(position);
            }
            self.is_stirred = from > 0;
        } else {
            self.were_cut_short = true;
        }
        self.open.drain(from..).for_each(|node| _ = self.is_open.remove(&node));
        self.tried.clear();
        self.refusals = 0;
        None
    }

    /// Its key is about to stand for another node.
    pub fn forget(&mut self, node: NodeKey) {
        self.withdraw(node);
        self.reserved.remove(&node);
        self.turn.take_if(|turn| turn.node == node);
    }
}

impl Turn {
    fn next(&mut self, books: Books<'_>, tree: &Tree) -> Option<Position> {
        let Books { model, index, reservations } = books;
        let (node, held) = (&model.cluster[self.node], reservations.holder(self.node)?);
        let holder = index.position(held.app, held.key).expect("a holder is filed");
        let is_ahead = |other: &Position| {
            other.order != holder.order && !reservations.binds(model, index, node, *other)
        };
        if self.refusals < REFUSALS_OF_RESERVED {
            let subject = Subject::Reserved(node.free());
            if let Some(ahead) =
                first(books, tree, node.partition, subject, &self.tried).filter(is_ahead)
            {
                return Some(ahead);
            }
        }
        let has_room = model.settings.sizes.fits(held.size.into(), node.free());
        if has_room && !std::mem::replace(&mut self.holder_has_tried, true) {
            return Some(holder);
        }
        let (sizes, spare) = (&model.settings.sizes, reservations.spare(node));
        (self.refusals < REFUSALS_OF_RESERVED && sizes.fits(sizes.minimum, spare))
            .then(|| first(books, tree, node.partition, Subject::Spare(spare), &self.tried))?
    }
}

fn first(
    books: Books<'_>,
    tree: &Tree,
    partition: PartitionKey,
    subject: Subject<'_>,
    tried: &Tried,
) -> Option<Position> {
    let survey = Survey::new(books, partition, subject, tried);
    let there_is = |need, size| survey.there_is(need, size);
    let (queue, order, group): (_, RequestOrder, _) =
        tree.find(books.model, partition, there_is, |queue, allowed| {
            survey.first_in(queue, allowed)
        })?;
    Some(Position { partition, queue, order, group })
}
