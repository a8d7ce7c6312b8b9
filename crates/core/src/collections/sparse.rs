//! Sets of ids that tend to be near one another. Every application can touch every node, and a
//! tree with an entry for each such pair would outweigh the rest of the core.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use raddle_types::{AppId, ContainerId, NodeKey};

/// An id that ends in a counter.
pub trait Numbered: Copy + Ord {
    /// The last six bits of the counter.
    fn bit(self) -> u8;
    fn with_bit(self, bit: u8) -> Self;
}

impl Numbered for NodeKey {
    fn bit(self) -> u8 {
        self.0 as u8 & 63
    }

    fn with_bit(self, bit: u8) -> Self {
        Self(self.0 & !63 | u32::from(bit))
    }
}

impl Numbered for AppId {
    fn bit(self) -> u8 {
        self.number as u8 & 63
    }

    fn with_bit(self, bit: u8) -> Self {
        Self { number: self.number & !63 | i32::from(bit), ..self }
    }
}

impl Numbered for ContainerId {
    fn bit(self) -> u8 {
        self.number as u8 & 63
    }

    fn with_bit(self, bit: u8) -> Self {
        Self { number: self.number & !63 | i64::from(bit), ..self }
    }
}

/// An ordered set with one word for each run of 64 ids that has any.
#[derive(Clone, Debug)]
pub struct SparseSet<T> {
    words: BTreeMap<T, u64>,
    len: usize,
}

impl<T> Default for SparseSet<T> {
    fn default() -> Self {
        Self { words: BTreeMap::new(), len: 0 }
    }
}

impl<T: Numbered> SparseSet<T> {
    /// Returns whether it is new.
    pub fn insert(&mut self, id: T) -> bool {
        let word = self.words.entry(id.with_bit(0)).or_default();
        let is_new = *word & 1 << id.bit() == 0;
        *word |= 1 << id.bit();
        self.len += usize::from(is_new);
        is_new
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, id: T) -> bool {
        let Entry::Occupied(mut word) = self.words.entry(id.with_bit(0)) else { return false };
        let was_there = word.get() & 1 << id.bit() != 0;
        *word.get_mut() &= !(1 << id.bit());
        if *word.get() == 0 {
            word.remove();
        }
        self.len -= usize::from(was_there);
        was_there
    }

    /// Returns those that were there.
    pub fn remove_all(&mut self, others: &Self) -> Self {
        let mut removed = Self::default();
        self.words.retain(|base, word| {
            let shared = *word & others.words.get(base).unwrap_or(&0);
            removed.words.extend((shared != 0).then_some((*base, shared)));
            removed.len += shared.count_ones() as usize;
            *word &= !shared;
            *word != 0
        });
        self.len -= removed.len;
        removed
    }

    pub fn contains(&self, id: T) -> bool {
        self.words.get(&id.with_bit(0)).is_some_and(|word| word & 1 << id.bit() != 0)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn iter(&self) -> Iter<'_, T> {
        Iter { words: self.words.iter(), current: None, left: self.len }
    }

    /// The greatest first.
    pub fn descending(&self) -> impl Iterator<Item = T> {
        self.words.iter().rev().flat_map(|(&base, &word)| {
            (0..64).rev().filter(move |bit| word & 1 << bit != 0).map(move |bit| base.with_bit(bit))
        })
    }
}

impl<T: Numbered> FromIterator<T> for SparseSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| _ = set.insert(id));
        set
    }
}

pub struct Iter<'a, T> {
    words: std::collections::btree_map::Iter<'a, T, u64>,
    /// What is left of a word.
    current: Option<(T, u64)>,
    left: usize,
}

impl<T: Numbered> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let (base, word) = (self.current.filter(|&(_, word)| word != 0))
            .or_else(|| self.words.next().map(|(&base, &word)| (base, word)))?;
        (self.current, self.left) = (Some((base, word & (word - 1))), self.left - 1);
        Some(base.with_bit(word.trailing_zeros() as u8))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T: Numbered> ExactSizeIterator for Iter<'_, T> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::collections::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn it_agrees_with_a_tree(changes in prop::collection::vec((any::<bool>(), -130..130), 0..400)) {
            let (mut sparse, mut tree) = (SparseSet::default(), BTreeSet::new());
            for (adds, number) in changes {
                let id = AppId { cluster: 1, number };
                prop_assert_eq!(sparse.contains(id), tree.contains(&id));
                match adds {
                    true => prop_assert_eq!(sparse.insert(id), tree.insert(id)),
                    false => prop_assert_eq!(sparse.remove(id), tree.remove(&id)),
                }
            }
            prop_assert_eq!(sparse.iter().len(), tree.len());
            prop_assert!(sparse.iter().eq(tree.iter().copied()));
            prop_assert!(sparse.descending().eq(tree.into_iter().rev()));
        }
    }
}
