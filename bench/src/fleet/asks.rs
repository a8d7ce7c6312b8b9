//! An AM's open asks, and which of them a container answers.

use std::collections::VecDeque;

use raddle_types::Resource;
use raddle_wire::proto::{
    PlacementConstraint, PlacementConstraintTarget, ResourceRequest, ResourceSizing,
    SchedulingRequest, SimplePlacementConstraint, TargetType,
};
use tokio::time::Instant;

use crate::layout::{self, rack_of};

pub const PRIORITY: i32 = 1;

/// How close a container came to the host that was asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Locality {
    Host,
    Rack,
    Elsewhere,
    NotAsked,
}

/// All under one key and oldest first, as Spark keeps them.
#[derive(Default)]
pub struct Asks {
    anywhere: VecDeque<Instant>,
    near: Vec<(usize, Instant)>,
    /// The nodes whose rows the ResourceManager has yet to hear of, and whether the total changed.
    stale_nodes: Vec<usize>,
    stale_total: bool,
}

impl Asks {
    pub fn len(&self) -> usize {
        self.anywhere.len() + self.near.len()
    }

    pub fn add(&mut self, near: Option<usize>, at: Instant) {
        match near {
            Some(node) => self.near.push((node, at)),
            None => self.anywhere.push_back(at),
        }
        self.stale_nodes.extend(near);
        self.stale_total = true;
    }

    pub fn cancel(&mut self) {
        self.stale_total |= self.len() > 0;
        self.anywhere.clear();
        self.stale_nodes.extend(self.near.drain(..).map(|(node, _)| node));
    }

    /// Matches one reply's containers, given by their nodes: all by host, then by rack, then to
    /// any ask. Each gets the time of its ask, or `None` if it is surplus.
    pub fn answer(&mut self, nodes: &[usize]) -> Vec<Option<(Locality, Instant)>> {
        self.stale_total |= !nodes.is_empty();
        let mut answers = vec![None; nodes.len()];
        for locality in [Locality::Host, Locality::Rack, Locality::NotAsked, Locality::Elsewhere] {
            for (answer, &node) in answers.iter_mut().zip(nodes).filter(|(a, _)| a.is_none()) {
                let asked = match locality {
                    Locality::Host => self.take_near(|near| near == node),
                    Locality::Rack => self.take_near(|near| rack_of(near) == rack_of(node)),
                    Locality::NotAsked => self.anywhere.pop_front(),
                    Locality::Elsewhere => self.take_near(|_| true),
                };
                *answer = asked.map(|at| (locality, at));
            }
        }
        answers
    }

    fn take_near(&mut self, matches: impl Fn(usize) -> bool) -> Option<Instant> {
        let (node, at) = self.near.remove(self.near.iter().position(|&(node, _)| matches(node))?);
        self.stale_nodes.push(node);
        Some(at)
    }

    /// The rows that have changed, with absolute counts.
    pub fn changed_rows(&mut self, size: Resource) -> Vec<ResourceRequest> {
        let mut nodes = std::mem::take(&mut self.stale_nodes);
        nodes.sort_unstable();
        nodes.dedup();
        let mut racks = Vec::from_iter(nodes.iter().map(|&node| rack_of(node)));
        racks.dedup();
        let mut wanted = Vec::from_iter(self.near.iter().map(|&(node, _)| node));
        wanted.sort_unstable();
        let count = |place: usize, of: fn(usize) -> usize| {
            wanted.partition_point(|&node| of(node) <= place)
                - wanted.partition_point(|&node| of(node) < place)
        };
        let hosts = nodes.into_iter().map(|node| (layout::host(node), count(node, |node| node)));
        let racks = racks.into_iter().map(|rack| (layout::rack_name(rack), count(rack, rack_of)));
        let total = std::mem::take(&mut self.stale_total).then(|| ("*".into(), self.len()));
        hosts.chain(racks).chain(total).map(|(place, count)| row(place, size, count, 0)).collect()
    }

    /// For a ResourceManager that has restarted.
    pub fn restate(&mut self) {
        self.stale_nodes.extend(self.near.iter().map(|&(node, _)| node));
        self.stale_total = true;
    }
}

pub fn row(place: String, size: Resource, count: usize, request_id: i64) -> ResourceRequest {
    ResourceRequest {
        priority: Some(PRIORITY.into()),
        resource_name: Some(place),
        capability: Some(size.into()),
        num_containers: Some(count as i32),
        allocation_request_id: Some(request_id),
        ..ResourceRequest::default()
    }
}

/// A `*` row's containers, each on a node that has no other of them.
pub fn apart(row: ResourceRequest) -> SchedulingRequest {
    let tags = vec!["task".to_owned()];
    let target = PlacementConstraintTarget {
        target_type: TargetType::AllocationTag.into(),
        target_key: None,
        target_values: tags.clone(),
    };
    let none_there = SimplePlacementConstraint {
        scope: "node".into(),
        target_expressions: vec![target],
        ..Default::default()
    };
    SchedulingRequest {
        allocation_request_id: row.allocation_request_id,
        priority: row.priority,
        execution_type: None,
        allocation_tags: tags,
        resource_sizing: Some(ResourceSizing {
            num_allocations: row.num_containers,
            resources: row.capability,
        }),
        placement_constraint: Some(PlacementConstraint {
            simple_constraint: Some(none_there),
            composite_constraint: None,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closer_matches_go_first_and_their_rows_are_restated() {
        let (mut asks, now) = (Asks::default(), Instant::now());
        [Some(1), Some(2), Some(45), None].into_iter().for_each(|near| asks.add(near, now));
        asks.changed_rows(Resource::ZERO);

        let answers = asks.answer(&[7, 1, 8]).into_iter().map(|answer| answer.unwrap().0);
        assert_eq!(Vec::from_iter(answers), [Locality::Rack, Locality::Host, Locality::NotAsked]);
        let rows = asks.changed_rows(Resource::ZERO);
        let rows =
            Vec::from_iter(rows.iter().map(|row| (row.resource_name(), row.num_containers())));
        assert_eq!(rows, [("127.1.0.2", 0), ("127.1.0.3", 0), ("/rack0", 0), ("*", 1)]);
        assert_eq!(asks.answer(&[0, 0]), [Some((Locality::Elsewhere, now)), None]);
    }
}
