//! Queues that are made when an application is placed in them.

use std::collections::BTreeMap;

use crate::QueueSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreationKind {
    /// `auto-create-child-queue`. Only a placement rule makes such a leaf, and it has its guarantee
    /// only while it has applications and its parent has that much left.
    Legacy,
    /// `auto-queue-creation-v2`, and the Fair Scheduler's undeclared queues.
    Flexible,
}

/// How a parent makes children.
#[derive(Clone, Debug, PartialEq)]
pub struct Creation {
    pub kind: CreationKind,
    /// It makes none once it has this many.
    pub most_children: usize,
    pub for_any: Template,
    /// For the children that have keys of their own, by name.
    pub for_named: BTreeMap<String, Template>,
}

impl Creation {
    pub fn template(&self, name: &str) -> &Template {
        self.for_named.get(name).unwrap_or(&self.for_any)
    }
}

/// A child's settings, but for its path.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub leaf: QueueSettings,
    /// `None` if the child must be a leaf.
    pub parent: Option<QueueSettings>,
}
