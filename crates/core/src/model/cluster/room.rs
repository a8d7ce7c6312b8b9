//! Finds nodes with room for a size without looking at the others.

use fixedbitset::{Block, FixedBitSet};
use raddle_types::{NodeKey, Resource, Sizes};

/// Past this, rungs get coarser and the caller's exact check does the rest.
const MAX_RUNGS: u64 = 128;

/// Rung `i` holds the nodes with at least `i * step` free. A grant flips a bit per step it takes.
struct Ladder {
    step: u64,
    rungs: Vec<FixedBitSet>,
}

impl Ladder {
    fn new(minimum: u64, maximum: u64) -> Self {
        let step = minimum.max(maximum.div_ceil(MAX_RUNGS));
        Self { step, rungs: vec![FixedBitSet::new(); (maximum / step) as usize + 1] }
    }

    fn rung(&self, amount: u64) -> usize {
        (amount / self.step).min(self.rungs.len() as u64 - 1) as usize
    }

    /// `None` is off the ladder.
    fn update(&mut self, node: NodeKey, from: Option<u64>, to: Option<u64>) {
        let [from, to] = [from, to].map(|free| free.map_or(0, |free| self.rung(free) + 1));
        for rung in &mut self.rungs[from.min(to)..from.max(to)] {
            rung.grow(node.index() + 1);
            rung.set(node.index(), to > from);
        }
    }
}

pub struct RoomIndex {
    memory: Ladder,
    /// Absent when vcores limit nothing.
    vcores: Option<Ladder>,
}

impl RoomIndex {
    pub fn new(Sizes { minimum, maximum, count_vcores, .. }: Sizes) -> Self {
        Self {
            memory: Ladder::new(minimum.memory_mb, maximum.memory_mb),
            vcores: count_vcores.then(|| Ladder::new(minimum.vcores.into(), maximum.vcores.into())),
        }
    }

    /// Records a change in what a node has free; `None` means that it takes no containers.
    pub fn update(&mut self, node: NodeKey, from: Option<Resource>, to: Option<Resource>) {
        self.memory.update(node, from.map(|free| free.memory_mb), to.map(|free| free.memory_mb));
        if let Some(ladder) = &mut self.vcores {
            let [from, to] = [from, to].map(|free| free.map(|free| free.vcores.into()));
            ladder.update(node, from, to);
        }
    }

    /// The nodes that take containers and have about this much memory free, or more.
    #[inline]
    pub fn with_memory(&self, size: Resource) -> &FixedBitSet {
        &self.memory.rungs[self.memory.rung(size.memory_mb)]
    }

    /// Every node of `among` and not of `except` where `size` fits, and perhaps a few where it nearly does, going
    /// round from `start`.
    #[inline]
    pub fn candidates<'a>(
        &'a self,
        size: Resource,
        among: &'a FixedBitSet,
        except: &'a FixedBitSet,
        start: NodeKey,
    ) -> impl Iterator<Item = NodeKey> + 'a {
        const BITS: usize = Block::BITS as usize;
        let memory = self.with_memory(size).as_slice();
        let vcores = (self.vcores.as_ref())
            .map_or(memory, |ladder| ladder.rungs[ladder.rung(size.vcores.into())].as_slice());
        let (among, except) = (among.as_slice(), except.as_slice());
        let words = memory.len().min(vcores.len()).min(among.len());
        let start = if start.index() / BITS < words { start.index() } else { 0 };
        let (first, from_start) = (start / BITS, Block::MAX << (start % BITS));

        // The first word is read twice: its nodes from `start` on, and at the end those before it.
        let (mut steps, mut at, mut word) = (0..words + usize::from(words > 0), 0, 0);
        std::iter::from_fn(move || {
            while word == 0 {
                let step = steps.next()?;
                at = if first + step < words { first + step } else { first + step - words };
                word = memory[at] & among[at];
                if word != 0 {
                    word &= vcores[at] & !except.get(at).unwrap_or(&0);
                    if at == first {
                        word &= if step == 0 { from_start } else { !from_start };
                    }
                }
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(NodeKey::from(at * BITS + bit))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::collections::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn it_finds_each_node_that_a_full_scan_finds_once(
            changes in prop::collection::vec(
                (0..200_usize, prop::option::weighted(0.9, (0..9000_u64, 0..9_u32))), 0..400),
            size in (1..8192_u64, 1..8_u32),
            minimum_mb in prop::sample::select(vec![1, 512, 1000]),
            start in 0..300_usize,
        ) {
            let (minimum, maximum) = (Resource::new(minimum_mb, 1), Resource::new(8192, 8));
            let mut index = RoomIndex::new(Sizes { minimum, maximum, increment: None, count_vcores: true });
            let mut free = [None; 200];
            for (node, to) in changes {
                let to = to.map(|(memory, vcores)| Resource::new(memory, vcores));
                index.update(node.into(), std::mem::replace(&mut free[node], to), to);
            }
            let size = Resource::new(size.0, size.1);
            let fits = |node: &usize| free[*node].is_some_and(|free| size.fits_in(free));
            let among: FixedBitSet = (0..200).filter(|node| node % 3 != 0).collect();
            let except: FixedBitSet = (0..100).step_by(7).collect();

            let found = index.candidates(size, &among, &except, start.into());
            let mut found: Vec<_> = found.map(NodeKey::index).filter(fits).collect();
            found.sort_unstable();
            prop_assert_eq!(found, among.difference(&except).filter(fits).collect::<Vec<_>>());
        }
    }
}
