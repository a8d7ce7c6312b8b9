//! Every container that has been granted and has not completed.

mod container;
mod tags;

use std::ops::Index;
use std::time::Duration;

use indexmap::IndexMap;
use raddle_types::{ContainerId, Time};
use rustc_hash::FxBuildHasher;

pub use self::container::{Container, Stage};
pub use self::tags::{Direction, TagCounts, TagMove};
use super::apps::{App, Locality};
use super::cluster::{Cluster, Node};
use crate::api::{Grant, Signal, Tags};

const UNKNOWN: &str = "nothing refers to a container that has completed";

#[derive(Default)]
pub struct Allocations {
    /// Dense, since half of a plain hash table is empty, and it is there twice while it grows.
    containers: IndexMap<ContainerId, Container, FxBuildHasher>,
    tags: TagCounts,
    /// The last two seconds in which containers were allocated, each with how many.
    recent: [(i64, u64); 2],
}

impl Index<ContainerId> for Allocations {
    type Output = Container;

    #[inline]
    fn index(&self, id: ContainerId) -> &Container {
        self.containers.get(&id).expect(UNKNOWN)
    }
}

impl Allocations {
    #[inline]
    pub fn find(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(&id)
    }

    /// In no order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ContainerId, &Container)> {
        self.containers.iter().map(|(&id, container)| (id, container))
    }

    pub fn tags(&self) -> &TagCounts {
        &self.tags
    }

    #[inline]
    pub fn take_tag_move(&mut self) -> Option<TagMove> {
        self.tags.moves.pop()
    }

    pub fn allocated_last_second(&self, now: Time) -> u64 {
        let last = self.recent.iter().find(|&&(second, _)| second == now.0 / 1000 - 1);
        last.map_or(0, |&(_, count)| count)
    }

    pub fn grant(&self, id: ContainerId, cluster: &Cluster, needs_node_token: bool) -> Grant {
        let Container { shape, created, node, .. } = &self[id];
        let node = &cluster[*node];
        Grant {
            id,
            node: node.id.clone(),
            http_port: node.http_port,
            label: cluster[node.partition].label.clone(),
            shape: shape.clone(),
            created: *created,
            tags: self.tags.of(id),
            needs_node_token,
        }
    }

    /// Starts, or starts again, the time within which a container must be started.
    pub fn deliver(&mut self, id: ContainerId, now: Time) {
        let container = self.container_mut(id);
        if !container.is_running() {
            container.stage = Stage::Delivered(now);
        }
    }

    /// Treats a container that has not started as granted and delivered just now.
    pub fn renew(&mut self, id: ContainerId, now: Time) {
        self.container_mut(id).created = now;
        self.deliver(id, now);
    }

    /// Notes that an undelivered grant now answers its request at another locality.
    pub fn set_locality(&mut self, id: ContainerId, locality: Locality) {
        let container = self.container_mut(id);
        assert!(container.is_undelivered(), "{id} has been delivered");
        container.stage = Stage::Granted(locality);
    }

    pub fn note_signal(&mut self, id: ContainerId, signal: Signal) {
        let strongest = &mut self.container_mut(id).signal;
        *strongest = Some(signal).max(*strongest);
    }

    /// Gives each delivered container this much more time to start.
    pub fn excuse(&mut self, span: Duration, now: Time) {
        for container in self.containers.values_mut() {
            if let Stage::Delivered(since) = &mut container.stage {
                *since = now.min(*since + span);
            }
        }
    }

    pub(super) fn insert(&mut self, id: ContainerId, container: Container) {
        let (second, [before, latest]) = (container.created.0 / 1000, &mut self.recent);
        if second > latest.0 {
            *before = std::mem::replace(latest, (second, 0));
        }
        latest.1 += u64::from(second == latest.0);
        assert!(self.containers.insert(id, container).is_none(), "{id} was granted twice");
    }

    pub(super) fn tag(&mut self, id: ContainerId, tags: Tags, app: &App, node: &Node) {
        self.tags.add(id, tags, app, node);
    }

    pub(super) fn remove(&mut self, id: ContainerId, app: &App) -> Container {
        self.tags.remove(id, app);
        self.containers.swap_remove(&id).expect(UNKNOWN)
    }

    pub(super) fn container_mut(&mut self, id: ContainerId) -> &mut Container {
        self.containers.get_mut(&id).expect(UNKNOWN)
    }
}
