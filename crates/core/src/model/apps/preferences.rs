//! Where an application does not want its next containers.

use std::collections::VecDeque;

use raddle_types::NodeKey;
use rustc_hash::FxHashSet;

const SETBACKS_KEPT: usize = 64;

#[derive(Default)]
pub struct Preferences {
    /// Hosts and racks, by the names that its AM gave.
    pub blacklist: FxHashSet<String>,
    /// The nodes of containers that did not succeed, oldest first. Each sends one later grant to
    /// the next node after it.
    pub setbacks: VecDeque<NodeKey>,
}

impl Preferences {
    pub(super) fn add_setback(&mut self, node: NodeKey) {
        if self.setbacks.len() == SETBACKS_KEPT {
            self.setbacks.pop_front();
        }
        self.setbacks.push_back(node);
    }

    /// Other setbacks on the same node go on from this grant's node, which spreads the replacements.
    pub fn use_setback(&mut self, granted_on: NodeKey) {
        if let Some(used) = self.setbacks.pop_front() {
            for node in self.setbacks.iter_mut().filter(|node| **node == used) {
                *node = granted_on;
            }
        }
    }
}
