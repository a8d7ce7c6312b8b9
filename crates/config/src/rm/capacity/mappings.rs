//! The Capacity Scheduler's placement rules, and their older format.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::QueueSettings;
use raddle_types::placement::{
    APPLICATION, Action, Fallback, Placement, PlacementRule, Step, USER, VARIABLES, Who,
};

use super::{json_rules, key};
use crate::Reader;

const BY_NAME: &str = "yarn.scheduler.queue-placement-rules.app-name";

pub(super) fn read(reader: &mut Reader<'_>, queues: &[QueueSettings]) -> Placement {
    let (format, by_user) = (key("", "mapping-rule-format"), key("", "queue-mappings"));
    let is_json = reader.parsed(&format, "legacy or json", |format| match format {
        "legacy" => Some(false),
        "json" => Some(true),
        _ => None,
    });
    let targets = Targets::new(queues);
    let (rules, unused) = if is_json == Some(true) {
        (json_rules::read(reader, &targets), [&*by_user, BY_NAME])
    } else {
        let rules = [&*by_user, BY_NAME].map(|key| legacy(reader, key, &targets)).concat();
        (rules, json_rules::KEYS)
    };
    let unused = Vec::from_iter(unused.into_iter().filter(|key| reader.string(key).is_some()));
    let message = format!(
        "has no effect, in Hadoop either, since {format} chooses the other format; change that, or remove this"
    );
    reader.warn_of_all(&unused, message);
    Placement { rules, overrides: reader.bool(&key("", "queue-mappings-override.enable"), false) }
}

fn legacy(reader: &mut Reader<'_>, key: &str, targets: &Targets<'_>) -> Vec<PlacementRule> {
    let mut rules = Vec::new();
    for rule in reader.list(key).unwrap_or_default() {
        let parts = Vec::from_iter(rule.split(':').map(str::trim));
        let (who, queue) = match (key == BY_NAME, &parts[..]) {
            (false, &["u", USER, queue]) | (true, &[APPLICATION, queue]) => (Who::Anyone, queue),
            (false, &["u", user, queue]) => (Who::User(user.into()), queue),
            (false, &["g", group, queue]) => (Who::Group(group.into()), queue),
            (true, &[name, queue]) => (Who::Application(name.into()), queue),
            (is_by_name, _) => {
                let form = if is_by_name { "name:queue" } else { "u:user:queue or g:group:queue" };
                reader.error(key, format!("{rule:?} is not a mapping; write {form}"));
                continue;
            }
        };
        match targets.steps(queue, true) {
            Ok(steps) => rules.push(PlacementRule {
                who,
                action: Action::Place { steps, otherwise: Fallback::DefaultQueue },
                origin: format!("{rule} in {key}"),
            }),
            Err(fault) => reader.error(key, format!("{rule:?} {fault}")),
        }
    }
    rules
}

/// The queues that each name could mean. A queue goes by its path and by every ending of it.
pub(super) struct Targets<'a> {
    by_name: BTreeMap<&'a str, Vec<&'a QueueSettings>>,
    parents: BTreeSet<&'a str>,
}

impl<'a> Targets<'a> {
    fn new(queues: &'a [QueueSettings]) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for queue in queues {
            let path = &*queue.path;
            for name in path.match_indices('.').map(|(dot, _)| &path[dot + 1..]).chain([path]) {
                by_name.entry(name).or_default().push(queue);
            }
        }
        Self { by_name, parents: queues.iter().filter_map(QueueSettings::parent_path).collect() }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'a QueueSettings> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// An error is "cause; fix". A declared leaf gets its full path, since a queue that is
    /// created later may have the same name.
    pub(super) fn steps(&self, target: &str, may_create: bool) -> Result<Vec<Step>, String> {
        let fixed = VARIABLES.iter().fold(target.to_owned(), |rest, name| rest.replace(name, ""));
        if fixed.contains('%') {
            return Err(format!("has an unknown variable; use one of {}", VARIABLES.join(", ")));
        }
        let is_leaf =
            |it: &&QueueSettings| it.creation.is_none() && !self.parents.contains(&*it.path);
        let mut above = target.match_indices('.').flat_map(|(dot, _)| self.named(&target[..dot]));
        match Vec::from_iter(self.named(target).filter(is_leaf))[..] {
            [leaf] => Ok(Step::along(&leaf.path, may_create)),
            [_, _, ..] => Err("could mean several queues; give the full path".into()),
            [] if fixed != target || above.any(|queue| queue.creation.is_some()) => {
                Ok(Step::along(target, may_create))
            }
            [] => Err("names no leaf queue; correct it, or add the queue".into()),
        }
    }
}
