//! From Hadoop's scheduling requests to the core's constraints. An error says what is wrong.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use raddle_config::RmSettings;
use raddle_core::{Constraint, Delay, SchedulingRequest, Tags};
use raddle_types::{RequestKey, SET_BY_ADMINS, text};
use raddle_view::waits::{Namespace, Scope};
use raddle_wire::proto::{
    self, CompositePlacementConstraint, CompositeType, DelayUnit, NodeAttributeOpCode,
    PlacementConstraint, PlacementConstraintMapEntry, PlacementConstraintTarget,
    SimplePlacementConstraint, TargetType,
};

/// Each node that a request considers is tested against all of these.
const MAX_TERMS: usize = 1000;
const MAX_ALTERNATIVES: usize = 16;
const MAX_TAGS: usize = 32;
const MAX_WORD: usize = 512;
/// PlacementConstraints.NODE_PARTITION.
const PARTITION: &str = "yarn_node_partition/";

fn word(text: &str) -> Result<&str, String> {
    match text.len() <= MAX_WORD && !text.chars().any(char::is_control) {
        true => Ok(text),
        false => Err(format!(
            "{:?} has control characters, or is over {MAX_WORD} bytes",
            text::head(text, 100)
        )),
    }
}

pub fn tags(tags: &[String]) -> Result<Tags, String> {
    let tags: BTreeSet<_> = tags.iter().map(|tag| word(tag)).collect::<Result<_, _>>()?;
    match tags.len() {
        0..=MAX_TAGS => Ok(tags.into_iter().map(Arc::from).collect()),
        count => Err(format!("it has {count} allocation tags; use at most {MAX_TAGS}")),
    }
}

pub fn scheduling_request(
    request: &proto::SchedulingRequest,
    settings: &RmSettings,
) -> Result<SchedulingRequest, String> {
    let sizing = request.resource_sizing.clone().unwrap_or_default();
    let count = sizing.num_allocations().try_into().map_err(|_| "its count is negative")?;
    let size =
        super::size(sizing.resources, request.execution_type, &settings.core.extra_resources)?;
    Ok(SchedulingRequest {
        key: RequestKey {
            priority: request.priority.unwrap_or_default().priority(),
            request_id: request.allocation_request_id(),
        },
        size,
        count,
        tags: tags(&request.allocation_tags)?,
        constraint: (request.placement_constraint.as_ref())
            .map(|constraint| Reader::new(settings).read(constraint))
            .transpose()?,
    })
}

pub fn written(tags: &Option<Tags>) -> Vec<String> {
    tags.iter().flat_map(|tags| tags.iter()).map(|tag| tag.to_string()).collect()
}

/// Those given at registration.
pub fn standing(
    entries: &[PlacementConstraintMapEntry],
    settings: &RmSettings,
) -> Result<Vec<(Tags, Constraint)>, String> {
    // One request may come under them all, so they share one constraint's limits.
    let mut reader = Reader::new(settings);
    let read = |entry: &PlacementConstraintMapEntry| match &entry.placement_constraint {
        Some(constraint) if !entry.allocation_tags.is_empty() => {
            Ok((tags(&entry.allocation_tags)?, reader.read(constraint)?))
        }
        _ => Err("each needs both a source tag and a constraint".to_owned()),
    };
    entries.iter().map(read).collect()
}

/// Reads one constraint, within its limits.
struct Reader {
    heartbeat: Duration,
    terms: usize,
    alternatives: usize,
}

impl Reader {
    fn new(settings: &RmSettings) -> Self {
        Self { heartbeat: settings.heartbeat_interval, terms: 0, alternatives: 0 }
    }

    fn spend(&mut self, terms: usize, alternatives: usize) -> Result<(), String> {
        (self.terms, self.alternatives) = (self.terms + terms, self.alternatives + alternatives);
        match self.terms <= MAX_TERMS && self.alternatives <= MAX_ALTERNATIVES {
            true => Ok(()),
            false => Err(format!(
                "a constraint may have {MAX_TERMS} terms and {MAX_ALTERNATIVES} timed alternatives"
            )),
        }
    }

    fn read(&mut self, constraint: &PlacementConstraint) -> Result<Constraint, String> {
        self.spend(1, 0)?;
        match (&constraint.simple_constraint, &constraint.composite_constraint) {
            (Some(simple), None) => self.simple(simple),
            (None, Some(composite)) => self.composite(composite),
            _ => Err("a constraint must be either simple or composite".into()),
        }
    }

    fn composite(
        &mut self,
        composite: &CompositePlacementConstraint,
    ) -> Result<Constraint, String> {
        let (plain, timed) = (&composite.child_constraints, &composite.timed_child_constraints);
        self.spend(0, timed.len())?;
        let plain: Vec<_> = plain.iter().map(|child| self.read(child)).collect::<Result<_, _>>()?;
        let mut alternatives = Vec::new();
        for child in timed {
            let amount =
                u64::try_from(child.scheduling_delay).map_err(|_| "a delay is negative")?;
            let delay = match child.delay_unit() {
                DelayUnit::Milliseconds => Delay::Time(Duration::from_millis(amount)),
                DelayUnit::Opportunities => Delay::Heartbeats(
                    self.heartbeat.saturating_mul(amount.try_into().unwrap_or(u32::MAX)),
                ),
            };
            alternatives.push((self.read(&child.placement_constraint)?, delay));
        }
        match (composite.composite_type.try_into(), plain.len(), alternatives.len()) {
            (Ok(CompositeType::And), 1.., 0) => Ok(Constraint::All(plain.into())),
            (Ok(CompositeType::Or), 1.., 0) => Ok(Constraint::Any(plain.into())),
            (Ok(CompositeType::DelayedOr), 0, 1..) => Ok(Constraint::Delayed(alternatives.into())),
            _ => Err(
                "AND and OR need at least one plain part, and DELAYED_OR at least one timed part"
                    .into(),
            ),
        }
    }

    fn simple(&mut self, simple: &SimplePlacementConstraint) -> Result<Constraint, String> {
        let scope = match &*simple.scope.to_lowercase() {
            "node" => Scope::Node,
            "rack" => Scope::Rack,
            other => return Err(format!("there is no scope {:?}; use node or rack", word(other)?)),
        };
        let mut terms = Vec::new();
        for target in &simple.target_expressions {
            self.spend(target.target_values.len().max(1), 0)?;
            target.target_values.iter().try_for_each(|value| word(value).map(drop))?;
            match target.target_type.try_into() {
                Ok(TargetType::AllocationTag) => terms.extend(counts(simple, target, scope)?),
                Ok(TargetType::NodeAttribute) => terms.push(attribute(simple, target)?),
                _ => return Err("raddle does not support the target SELF; name the tags".into()),
            }
        }
        match terms.len() {
            0 => Err("a constraint has no target".into()),
            1 => Ok(terms.remove(0)),
            _ => Ok(Constraint::All(terms.into())),
        }
    }
}

/// The bounds hold for each tag by itself.
fn counts(
    simple: &SimplePlacementConstraint,
    target: &PlacementConstraintTarget,
    scope: Scope,
) -> Result<Vec<Constraint>, String> {
    let (least, most) = (simple.min_cardinality().max(0), simple.max_cardinality());
    if most < least {
        return Err(format!("no count of tags is at least {least} and at most {most}"));
    } else if target.target_values.is_empty() {
        return Err("a constraint on allocation tags names none".into());
    }
    let (least, most) =
        (least.unsigned_abs(), if most == i32::MAX { u32::MAX } else { most.unsigned_abs() });
    let whose = namespace(word(target.target_key())?)?;
    let count = |tag: &String| Constraint::Count {
        tag: tag[..].into(),
        whose: whose.clone(),
        scope,
        least,
        most,
    };
    Ok(target.target_values.iter().map(count).collect())
}

fn namespace(key: &str) -> Result<Namespace, String> {
    match key.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
        [] | ["self"] => Ok(Namespace::Own),
        ["not-self"] => Ok(Namespace::Others),
        ["all"] => Ok(Namespace::All),
        ["app-id", id] => id.parse().map(Namespace::App).map_err(|error| error.to_string()),
        ["app-tag", tag] => Ok(Namespace::AppsTagged(tag.to_lowercase().into())),
        _ => Err(format!(
            "there is no namespace {key:?}; use self, not-self, all, app-id/ID or app-tag/TAG"
        )),
    }
}

fn attribute(
    simple: &SimplePlacementConstraint,
    target: &PlacementConstraintTarget,
) -> Result<Constraint, String> {
    let (name, values, operator) =
        (word(target.target_key())?, &target.target_values, simple.attribute_op_code());
    // As in Hadoop, a partition beside tags in targetNotIn is still one to be in.
    match (name, &values[..]) {
        (PARTITION, _) if operator == NodeAttributeOpCode::Ne => {
            Err("a partition cannot be ruled out; name the one to use".into())
        }
        (PARTITION, []) => Ok(Constraint::Partition(String::new())),
        (PARTITION, [label]) => Ok(Constraint::Partition(label.trim().into())),
        (PARTITION, _) => Err("one target names several partitions; join them with OR".into()),
        ("", _) | (_, []) => Err("a constraint on an attribute needs its name and a value".into()),
        _ => Ok(Constraint::Attribute {
            name: if name.contains('/') {
                name.into()
            } else {
                format!("{SET_BY_ADMINS}/{name}").into()
            },
            equal: match operator {
                NodeAttributeOpCode::NoOp => simple.max_cardinality() != 0,
                operator => operator == NodeAttributeOpCode::Eq,
            },
            values: values[..].into(),
        }),
    }
}
