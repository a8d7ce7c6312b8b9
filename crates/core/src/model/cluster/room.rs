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
    pub fn new(Sizes { minimum, maximum, count_vcores }: Sizes) -> Self {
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

    /// False only if the node takes no containers, or has too little memory free.
    pub fn may_fit(&self, size: Resource, node: NodeKey) -> bool {
        self.memory.rungs[self.memory.rung(size.memory_mb)].contains(node.index())
    }

    /// Every node of `among` and not of `except` where `size` fits, and perhaps a few where it nearly does, going
    /// round from `start`.
    pub fn candidates<'a>(
        &'a self,
        size: Resource,
        among: &'a FixedBitSet,
        except: &'a FixedBitSet,
        start: NodeKey,
    ) -> impl Iterator<Item = NodeKey> + 'a {
        let memory = self.memory.rungs[self.memory.rung(size.memory_mb)].as_slice();
        let vcores = (self.vcores.as_ref())
            .map_or(memory, |ladder| ladder.rungs[ladder.rung(size.vcores.into())].as_slice());
        let (among, except) = (among.as_slice(), except.as_slice());
        let words = memory.len().min(vcores.len()).min(among.len());

        const BITS: usize = Block::BITS as usize;
        let (first, from_start) = (start.index() / BITS, Block::MAX << (start.index() % BITS));
        let after = (first..words).map(move |at| (at, if at == first { from_start } else { !0 }));
        let before = (0..words.min(first + 1))
            .map(move |at| (at, if at == first { !from_start } else { !0 }));
        after.chain(before).flat_map(move |(at, mask)| {
            let mut word = memory[at] & vcores[at] & among[at] & mask;
            word &= !except.get(at).unwrap_or(&0);
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
                word &= word - 1;
                Some(NodeKey::from(at * BITS + bit))
            })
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
            let mut index = RoomIndex::new(Sizes { minimum, maximum, count_vcores: true });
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
