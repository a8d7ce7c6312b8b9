//! Where a job's tasks may run, and the resource requests that say so.

use raddle_types::Resource;
use raddle_wire::proto::*;

/// Carried by the tasks of a job that is spread.
const TAG: &str = "task";

#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// A node in any of these hosts or racks will do. With neither, any node will.
    pub hosts: Vec<String>,
    pub racks: Vec<String>,
    pub attributes: Vec<AttributeTest>,
    /// At most one task at a time on each node.
    pub spread: bool,
}

#[derive(Clone, Debug)]
pub struct AttributeTest {
    /// With its prefix.
    pub name: String,
    pub equal: bool,
    pub value: String,
}

/// What the ResourceManager has been told. A restarted one knows nothing.
#[derive(Default)]
pub struct Asked {
    /// The count that it holds, if we are sure of it.
    count: Option<u32>,
    /// Scheduling requests that it has yet to serve, and the id of the last.
    constrained: (u32, i64),
}

impl Asked {
    pub fn on_grant(&mut self) {
        (self.count, self.constrained.0) = (None, self.constrained.0.saturating_sub(1));
    }
}

fn simple(
    kind: TargetType,
    key: &str,
    values: &[String],
    operator: NodeAttributeOpCode,
) -> PlacementConstraint {
    let target = PlacementConstraintTarget {
        target_type: kind.into(),
        target_key: Some(key.into()),
        target_values: values.into(),
    };
    let simple = SimplePlacementConstraint {
        scope: "node".into(),
        target_expressions: vec![target],
        min_cardinality: Some(0),
        max_cardinality: Some(0),
        attribute_op_code: Some(operator.into()),
    };
    PlacementConstraint { simple_constraint: Some(simple), composite_constraint: None }
}

fn joined(
    by: CompositeType,
    child_constraints: Vec<PlacementConstraint>,
) -> Option<PlacementConstraint> {
    (!child_constraints.is_empty()).then(|| PlacementConstraint {
        simple_constraint: None,
        composite_constraint: Some(CompositePlacementConstraint {
            composite_type: by.into(),
            child_constraints,
            timed_child_constraints: Vec::new(),
        }),
    })
}

impl Wishes {
    /// Hosts and racks alone go as ordinary resource requests, which need no setting in the cluster.
    pub fn ask(
        &self,
        asked: &mut Asked,
        waiting: u32,
        size: Resource,
        request: &mut AllocateRequest,
    ) {
        if self.attributes.is_empty() && !self.spread {
            if asked.count.replace(waiting) != Some(waiting) {
                request.ask = self.rows(waiting, size);
            }
        } else if let Some(more @ 1..) = waiting.checked_sub(asked.constrained.0) {
            // A new id each time, since one handler adds a repeated request and the other replaces it.
            asked.constrained = (waiting, asked.constrained.1 + 1);
            request.scheduling_requests.push(SchedulingRequest {
                allocation_request_id: Some(asked.constrained.1),
                priority: Some(1.into()),
                execution_type: Some(ExecutionTypeRequest::default()),
                allocation_tags: vec![TAG.into()],
                resource_sizing: Some(ResourceSizing {
                    num_allocations: more.try_into().ok(),
                    resources: Some(size.into()),
                }),
                placement_constraint: self.constraint(),
            });
        }
    }

    fn rows(&self, count: u32, size: Resource) -> Vec<ResourceRequest> {
        let row = |place: &str, relax| ResourceRequest {
            priority: Some(1.into()),
            resource_name: Some(place.into()),
            capability: Some(size.into()),
            num_containers: count.try_into().ok(),
            relax_locality: Some(relax),
            ..ResourceRequest::default()
        };
        let mut rows: Vec<_> =
            self.hosts.iter().chain(&self.racks).map(|place| row(place, true)).collect();
        rows.push(row("*", rows.is_empty()));
        rows
    }

    fn constraint(&self) -> Option<PlacementConstraint> {
        use NodeAttributeOpCode::{Eq, Ne, NoOp};
        let attribute =
            |name, values, operator| simple(TargetType::NodeAttribute, name, values, operator);
        let places = [("raddle/host", &self.hosts), ("raddle/rack", &self.racks)].into_iter();
        let places = places
            .filter(|(_, names)| !names.is_empty())
            .map(|(key, names)| attribute(key, names, Eq));
        let tests = self.attributes.iter().map(|test| {
            attribute(
                &test.name,
                std::slice::from_ref(&test.value),
                if test.equal { Eq } else { Ne },
            )
        });
        let apart =
            self.spread.then(|| simple(TargetType::AllocationTag, "self", &[TAG.into()], NoOp));
        joined(
            CompositeType::And,
            tests.chain(joined(CompositeType::Or, places.collect())).chain(apart).collect(),
        )
    }

    /// Whether a task could ever run there.
    pub fn admit(&self, node: &NodeReport) -> bool {
        let host = node.node_id.as_ref().map_or("", |id| id.host());
        let is_named = self.hosts.iter().any(|name| name == host)
            || self.racks.iter().any(|name| name == node.rack_name());
        let passes = |test: &AttributeTest| {
            node.node_attributes.contains(&NodeAttribute::new(&test.name, &test.value))
                == test.equal
        };
        (is_named || self.hosts.len() + self.racks.len() == 0) && self.attributes.iter().all(passes)
    }
}
