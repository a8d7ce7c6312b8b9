//! From an AM's scheduling requests to asks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AppId, AttemptId, Resource, Time};

use super::{Constraint, Handler, Placement, Tags};
use crate::Core;
use crate::app::App;
use crate::handlers::master::Demand;
use crate::refusal::{Refusal, RefusalKind};
use crate::schedule::asks::{ANYWHERE, AskKey, AskRow};

/// Hadoop's `SchedulingRequest`.
#[derive(Clone, Debug)]
pub struct ConstrainedAsk {
    pub key: AskKey,
    pub size: Resource,
    pub count: u32,
    /// In order, and without repeats.
    pub tags: Tags,
    pub constraint: Option<Constraint>,
}

/// For each key that a call changes, its placement, or `None` to make it an ordinary ask again.
pub(crate) type Placements = BTreeMap<AskKey, Option<Arc<Placement>>>;

fn invalid(AskKey { priority, request_id }: AskKey, fault: &str) -> Refusal {
    RefusalKind::BadSize.because(format!(
        "Invalid scheduling request (priority {priority}, allocation request id {request_id}): {fault}"
    ))
}

const SHARED_KEY: &str = "another request with that priority and id is still waiting, and only \
                          its count may change; cancel it, or use another id";

impl Core {
    /// Constraints that hold for each later request that has all of their tags.
    pub fn on_standing_constraints(&mut self, id: AttemptId, constraints: Vec<(Tags, Constraint)>) {
        if let Some(app) = self.apps.get_mut(&id.app) {
            app.work.session.constraints = constraints;
        }
    }

    /// Adds a `*` row to the demand for each of its constrained asks. Changes nothing else.
    pub(crate) fn check_constrained(
        &self,
        id: AppId,
        demand: &mut Demand,
        now: Time,
    ) -> Result<Placements, Refusal> {
        let mut placements = Placements::new();
        let app = self.app(id)?;
        if self.settings.constraints == Handler::Disabled {
            return Ok(placements);
        }
        for row in &demand.rows {
            match app.work.asks.get(&row.key).filter(|ask| ask.placement.is_some()) {
                Some(ask) if ask.wanted() > 0 => return Err(invalid(row.key, SHARED_KEY)),
                Some(_) => drop(placements.insert(row.key, None)),
                None => {}
            }
        }
        if demand.constrained.is_empty() {
            return Ok(placements);
        }
        // Grants that the AM has not seen are still part of what it asked for.
        let mut counts = BTreeMap::<AskKey, u32>::new();
        for container in app.work.undelivered.iter().filter_map(|id| self.containers.get(id)) {
            *counts.entry(container.shape.ask).or_default() += 1;
        }
        let ordinary: BTreeSet<_> = demand.rows.iter().map(|row| row.key).collect();
        let mut rows = BTreeMap::<AskKey, AskRow>::new();
        for request in std::mem::take(&mut demand.constrained) {
            let (key, ask) = (request.key, app.work.asks.get(&request.key));
            let before = rows.get(&key).map_or_else(
                || {
                    ask.map_or(0, |ask| ask.wanted())
                        .saturating_add(*counts.get(&key).unwrap_or(&0))
                },
                |row| row.count,
            );
            let (mut placement, mut row) = self.placement_for(app, request, now)?;
            let current = placements
                .get(&key)
                .map_or(ask.and_then(|ask| ask.placement.as_ref()), Option::as_ref);
            match current
                .filter(|current| current.tags == placement.tags && current.rule == placement.rule)
            {
                _ if ordinary.contains(&key) => return Err(invalid(key, SHARED_KEY)),
                _ if before == 0 => {}
                // Its delays count from when it began to wait.
                Some(current) => placement = current.clone(),
                None if row.count > 0 => return Err(invalid(key, SHARED_KEY)),
                None => {}
            }
            if self.settings.constraints == Handler::Processor && row.count > 0 {
                row.count = row.count.saturating_add(before);
            }
            placements.insert(key, Some(placement));
            rows.insert(key, row);
        }
        demand.rows.extend(rows.into_values());
        Ok(placements)
    }

    fn placement_for(
        &self,
        app: &App,
        request: ConstrainedAsk,
        now: Time,
    ) -> Result<(Arc<Placement>, AskRow), Refusal> {
        let ConstrainedAsk { key, size, count, tags, constraint } = request;
        let standing = app.work.session.constraints.iter();
        let standing = standing.filter(|(source, _)| source.iter().all(|tag| tags.contains(tag)));
        let mut rules: Vec<_> =
            constraint.into_iter().chain(standing.map(|(_, rule)| rule.clone())).collect();
        let rule = if rules.len() == 1 { rules.remove(0) } else { Constraint::All(rules.into()) };

        let row = |label: Option<&str>| AskRow {
            key,
            place: ANYWHERE.into(),
            size,
            count,
            relax: true,
            label: label.map(Into::into),
        };
        let partition = |label| {
            self.check_row(&mut row(label), app.queue, app.submission.label.as_deref(), now)
        };
        let labels = rule.partitions();
        let first = row(*labels.first().ok_or_else(|| {
            invalid(key, "it needs two partitions at once, and a node is in one")
        })?);
        let partitions = labels.into_iter().map(partition).collect::<Result<_, _>>()?;
        let nodes = self.cluster.serving.try_into().unwrap_or(u32::MAX);
        let mut stages = Vec::new();
        rule.walk(nodes, Duration::ZERO, &mut |_, opens| stages.push(opens));
        stages.sort_unstable();
        stages.dedup();
        let (own_partition, partitions) =
            (self.home_partition(app), super::without_repeats(partitions));
        Ok((
            Arc::new(Placement {
                tags,
                rule,
                own_partition,
                partitions,
                since: now,
                nodes,
                stages,
            }),
            first,
        ))
    }

    /// Call once the rows are set. Returns the keys whose undelivered grants no longer hold.
    pub(crate) fn set_placements(&mut self, id: AppId, placements: Placements) -> BTreeSet<AskKey> {
        let mut replaced = BTreeSet::new();
        for (key, placement) in placements {
            let Some(ask) = self.apps.get_mut(&id).and_then(|app| app.work.asks.get_mut(&key))
            else {
                continue;
            };
            if ask.placement.as_ref().map(Arc::as_ptr) != placement.as_ref().map(Arc::as_ptr) {
                ask.placement = placement;
                replaced.insert(key);
            }
        }
        replaced
    }
}
