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
    #[inline]
    pub fn has_blacklisted(&self, host: &str, rack: &str) -> bool {
        self.blacklist.contains(host) || self.blacklist.contains(rack)
    }

    pub(super) fn add_setback(&mut self, node: NodeKey) {
        if self.setbacks.len() == SETBACKS_KEPT {
            self.setbacks.pop_front();
        }
        self.setbacks.push_back(node);
    }

    /// Uses up the oldest setback. Others on the same node now point at `granted_on`, so that their
    /// replacements go to different nodes.
    pub fn use_setback(&mut self, granted_on: NodeKey) {
        if let Some(used) = self.setbacks.pop_front() {
            for node in self.setbacks.iter_mut().filter(|node| **node == used) {
                *node = granted_on;
            }
        }
    }
}
