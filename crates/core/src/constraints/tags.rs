//! How many containers carry each tag, on each node and in each rack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use raddle_types::{AppId, ContainerId};
use rustc_hash::FxHashMap;

use super::{Namespace, Scope, Tags};
use crate::Core;
use crate::app::App;
use crate::keys::{NodeKey, RackKey};
use crate::schedule::asks::AskKey;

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

/// Which way a count must move before an ask is worth another try.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Move {
    Up,
    Down,
}

/// A tag, whose containers bear it, and which way their count moves.
type Watched = (Arc<str>, Owner, Move);

#[derive(Default)]
pub(crate) struct TagBook {
    /// With the rack that it was counted in, which its node may since have left.
    containers: FxHashMap<ContainerId, (Tags, [Site; 2])>,
    counts: FxHashMap<(Arc<str>, Owner), FxHashMap<Site, u32>>,
    /// An entry may outlive its wait, until the next sweep.
    watchers: FxHashMap<Watched, BTreeSet<(AppId, AskKey)>>,
    due: BTreeSet<(AppId, AskKey)>,
}

impl TagBook {
    pub fn of(&self, id: ContainerId) -> Option<Tags> {
        self.containers.get(&id).map(|(tags, _)| tags.clone())
    }

    pub fn tally(&self, ids: impl Iterator<Item = ContainerId>) -> BTreeMap<Arc<str>, usize> {
        let mut counts = BTreeMap::new();
        if !self.containers.is_empty() {
            let tags = ids.filter_map(|id| self.containers.get(&id)).flat_map(|(tags, _)| &**tags);
            tags.for_each(|tag| *counts.entry(tag.clone()).or_default() += 1);
        }
        counts
    }

    pub(super) fn count(
        &self,
        tag: &Arc<str>,
        whose: &Namespace,
        asker: AppId,
        scope: Scope,
        (node, rack): (NodeKey, RackKey),
    ) -> u32 {
        let site = if scope == Scope::Node { Site::Node(node) } else { Site::Rack(rack) };
        let count = |owner| self.counts.get(&(tag.clone(), owner))?.get(&site).copied();
        let own = if *whose == Namespace::Others { count(Owner::App(asker)) } else { None };
        count(Owner::of(whose, asker)).unwrap_or(0) - own.unwrap_or(0)
    }

    pub(super) fn watch(
        &mut self,
        tag: &Arc<str>,
        whose: &Namespace,
        way: Move,
        ask: (AppId, AskKey),
    ) {
        self.watchers.entry((tag.clone(), Owner::of(whose, ask.0), way)).or_default().insert(ask);
    }

    fn change(&mut self, app: &App, tags: &Tags, sites: [Site; 2], way: Move) {
        for owner in Owner::all_of(app) {
            for tag in tags.iter() {
                self.due.extend(
                    self.watchers.remove(&(tag.clone(), owner.clone(), way)).unwrap_or_default(),
                );
                let key = (tag.clone(), owner.clone());
                let counts = self.counts.entry(key.clone()).or_default();
                for site in sites {
                    let count = counts.entry(site).or_default();
                    *count = if way == Move::Up { *count + 1 } else { *count - 1 };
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
}

impl Core {
    /// Call once the container is on the books.
    pub(crate) fn tag(&mut self, id: ContainerId, tags: Option<Tags>) {
        let Some(tags) = tags.filter(|tags| !tags.is_empty()) else { return };
        let (Some(app), Some(container)) = (self.apps.get(&id.app()), self.containers.get(&id))
        else {
            return;
        };
        let sites = [Site::Node(container.node), Site::Rack(self.cluster[container.node].rack)];
        self.tags.change(app, &tags, sites, Move::Up);
        self.tags.containers.insert(id, (tags, sites));
    }

    pub(crate) fn untag(&mut self, id: ContainerId) {
        if !self.tags.containers.is_empty()
            && let Some((tags, sites)) = self.tags.containers.remove(&id)
            && let Some(app) = self.apps.get(&id.app())
        {
            self.tags.change(app, &tags, sites, Move::Down);
        }
    }

    pub(crate) fn wake_tag_watchers(&mut self) {
        while let Some((app, key)) = self.tags.due.pop_first() {
            self.wake(app, key);
        }
    }

    pub(crate) fn forget_past_tag_watchers(&mut self) {
        let waits = |(app, key): &(AppId, AskKey)| {
            self.apps.get(app).and_then(|app| app.work.asks.get(key)?.spot).is_some()
        };
        self.tags.watchers.retain(|_, asks| {
            asks.retain(waits);
            !asks.is_empty()
        });
    }

    pub(crate) fn audit_tags(&self) -> Result<(), String> {
        let mut recount = TagBook::default();
        for (id, (tags, sites)) in &self.tags.containers {
            let app = self.apps.get(&id.app()).filter(|_| self.containers.contains_key(id));
            recount.change(
                app.ok_or(format!("{id} is gone, but keeps its tags"))?,
                tags,
                *sites,
                Move::Up,
            );
        }
        (recount.counts == self.tags.counts)
            .then_some(())
            .ok_or("the counts of tags are off".into())
    }
}
