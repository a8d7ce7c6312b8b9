//! How many containers carry each tag, on each node and in each rack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use raddle_types::{AppId, ContainerId, NodeKey, RackKey};
use raddle_view::waits::{Namespace, Scope};
use rustc_hash::FxHashMap;

use crate::api::Tags;
use crate::model::apps::App;
use crate::model::cluster::Node;

/// Whose containers one count covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Owner {
    Anyone,
    App(AppId),
    AppsTagged(Arc<str>),
}

impl Owner {
    fn of(whose: &Namespace, asker: AppId) -> Self {
        match whose {
            Namespace::Own => Self::App(asker),
            Namespace::App(app) => Self::App(*app),
            Namespace::All | Namespace::Others => Self::Anyone,
            Namespace::AppsTagged(tag) => Self::AppsTagged(tag.clone()),
        }
    }

    fn all_of(app: &App) -> Vec<Self> {
        let tags: BTreeSet<_> = app.submission.tags.iter().map(|tag| tag.to_lowercase()).collect();
        let tagged = tags.into_iter().map(|tag| Self::AppsTagged(tag.into()));
        [Self::Anyone, Self::App(app.id())].into_iter().chain(tagged).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Site {
    Node(NodeKey),
    Rack(RackKey),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Up,
    Down,
}

/// A rise or fall in the number of someone's containers that carry a tag.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TagMove {
    tag: Arc<str>,
    owner: Owner,
    direction: Direction,
}

impl TagMove {
    /// The move in the count that a constraint of the application `asker` looks at.
    pub fn new(tag: &Arc<str>, whose: &Namespace, asker: AppId, direction: Direction) -> Self {
        Self { tag: tag.clone(), owner: Owner::of(whose, asker), direction }
    }
}

#[derive(Default)]
pub struct TagCounts {
    /// With the rack that each was counted in, which its node may since have left.
    containers: FxHashMap<ContainerId, (Tags, [Site; 2])>,
    counts: FxHashMap<(Arc<str>, Owner), FxHashMap<Site, u32>>,
    /// The moves that the scheduler has yet to take.
    pub(super) moves: Vec<TagMove>,
}

impl TagCounts {
    pub fn of(&self, id: ContainerId) -> Option<Tags> {
        self.containers.get(&id).map(|(tags, _)| tags.clone())
    }

    /// How many of these containers carry each tag.
    pub fn tally(&self, ids: impl Iterator<Item = ContainerId>) -> BTreeMap<Arc<str>, usize> {
        let mut counts = BTreeMap::new();
        if !self.containers.is_empty() {
            let tags = ids.filter_map(|id| self.containers.get(&id)).flat_map(|(tags, _)| &**tags);
            tags.for_each(|tag| *counts.entry(tag.clone()).or_default() += 1);
        }
        counts
    }

    /// The containers with a tag on a node or in its rack, as the application `asker` counts them.
    pub fn count(
        &self,
        tag: &Arc<str>,
        whose: &Namespace,
        asker: AppId,
        scope: Scope,
        node: &Node,
    ) -> u32 {
        let site = if scope == Scope::Node { Site::Node(node.key) } else { Site::Rack(node.rack) };
        let count = |owner| self.counts.get(&(tag.clone(), owner))?.get(&site).copied();
        let own = if *whose == Namespace::Others { count(Owner::App(asker)) } else { None };
        count(Owner::of(whose, asker)).unwrap_or(0) - own.unwrap_or(0)
    }

    pub(super) fn add(&mut self, id: ContainerId, tags: Tags, app: &App, node: &Node) {
        let sites = [Site::Node(node.key), Site::Rack(node.rack)];
        self.change(app, &tags, sites, Direction::Up);
        self.containers.insert(id, (tags, sites));
    }

    pub(super) fn remove(&mut self, id: ContainerId, app: &App) {
        if !self.containers.is_empty()
            && let Some((tags, sites)) = self.containers.remove(&id)
        {
            self.change(app, &tags, sites, Direction::Down);
        }
    }

    fn change(&mut self, app: &App, tags: &Tags, sites: [Site; 2], direction: Direction) {
        for owner in Owner::all_of(app) {
            for tag in tags.iter() {
                self.moves.push(TagMove { tag: tag.clone(), owner: owner.clone(), direction });
                let key = (tag.clone(), owner.clone());
                let counts = self.counts.entry(key.clone()).or_default();
                for site in sites {
                    let count = counts.entry(site).or_default();
                    *count = if direction == Direction::Up { *count + 1 } else { *count - 1 };
                    if *count == 0 {
                        counts.remove(&site);
                    }
                }
                if counts.is_empty() {
                    self.counts.remove(&key);
                }
            }
        }
    }

    /// Whether a recount agrees. `owner` is `None` for a container that is gone.
    pub fn adds_up<'a>(&self, owner: impl Fn(ContainerId) -> Option<&'a App>) -> bool {
        let mut recount = Self::default();
        for (&id, (tags, sites)) in &self.containers {
            let Some(app) = owner(id) else { return false };
            recount.change(app, tags, *sites, Direction::Up);
        }
        recount.counts == self.counts
    }
}
