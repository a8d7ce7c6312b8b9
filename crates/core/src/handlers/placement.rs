//! Which queue an application goes to.

use raddle_types::placement::{
    APPLICATION, Action, DEFAULT, Fallback, PRIMARY_GROUP, SECONDARY_GROUP, SPECIFIED, Step, USER,
    Who,
};
use raddle_types::{CreationKind, QueueKey, text};

use crate::api::Submission;
use crate::model::Model;
use crate::model::queues::{DeadEnd, Destination, LONGEST_NAME, Queues};

const DEFAULT_QUEUE: &str = "default";
const QUEUES_NAMED: usize = 10;

/// Why an application has no queue. Each text completes "Application ... submitted by user ...".
pub enum Unplaced {
    /// As in Hadoop, the call that submits it fails.
    Refused(String),
    /// The call succeeds, and the application fails at once.
    Failed(String),
}

pub fn place(model: &Model, submission: &Submission) -> Result<Destination, Unplaced> {
    let (queues, tree) = (&model.queues, &model.settings.queues);
    let asked = if submission.queue.is_empty() { DEFAULT_QUEUE } else { &submission.queue };
    let default =
        if queues.find("root.default").is_some() { "root.default" } else { DEFAULT_QUEUE };
    let is_fair = tree.fair.is_some();
    let mut placer = Placer { queues, submission, asked, default: default.into(), is_fair };
    let rejected = if is_fair { Unplaced::Failed } else { Unplaced::Refused };

    let applies = asked == DEFAULT_QUEUE || tree.placement.overrides;
    for rule in tree.placement.rules.iter().filter(|_| applies) {
        if !placer.matches(&rule.who) {
            continue;
        }
        let (steps, otherwise) = match &rule.action {
            Action::Place { steps, otherwise } => (steps, otherwise),
            Action::Reject => return Err(rejected(format!("was rejected by {}.", rule.origin))),
            Action::SetDefault(steps) => {
                placer.default = placer.path(steps).unwrap_or_default();
                continue;
            }
        };
        if is_fair
            && submission.owner.groups.is_empty()
            && steps.iter().any(|it| it.name == PRIMARY_GROUP)
        {
            let why = format!("was rejected by {}, since that user has no group.", rule.origin);
            return Err(Unplaced::Refused(why));
        }
        let Some(path) = placer.path(steps) else { continue };
        let may_create = steps.iter().all(|step| step.may_create) || is_fair;
        let (path, end) = match (destination(queues, &path, may_create), otherwise) {
            (Ok(found), _) => return Ok(found),
            (Err(_), Fallback::NextRule) => continue,
            (Err(end), Fallback::Reject) => (&path, end),
            (Err(_), Fallback::DefaultQueue) => match destination(queues, &placer.default, false) {
                Ok(found) => return Ok(found),
                Err(end) => (&placer.default, end),
            },
        };
        let fault = describe(queues, path, end);
        return Err(rejected(format!("was sent by {} to {fault}", rule.origin)));
    }

    // A created queue may be called `default` too.
    let asked = if asked == DEFAULT_QUEUE { default } else { asked };
    let found = match queues.destination(asked, true) {
        Ok(Destination::Leaf(_)) if queues.find(asked).is_none() => Err(DeadEnd::Unknown),
        Ok(Destination::New { queues, .. }) if queues[0].created == Some(CreationKind::Legacy) => {
            Err(DeadEnd::Unknown)
        }
        found => found,
    };
    found.map_err(|end| Unplaced::Failed(format!("to {}", describe(queues, asked, end))))
}

fn destination(queues: &Queues, path: &str, may_create: bool) -> Result<Destination, DeadEnd> {
    match queues.destination(path, true)? {
        Destination::New { .. } if !may_create => Err(DeadEnd::Unknown),
        found => Ok(found),
    }
}

/// A leaf that exists. An error completes "submitted to ...".
pub fn leaf_named(queues: &Queues, name: &str) -> Result<QueueKey, String> {
    let end = match queues.find(name) {
        Some(key) if queues[key].is_leaf() => return Ok(key),
        Some(key) => DeadEnd::Parent(key),
        None if queues.named(name).len() > 1 => DeadEnd::Ambiguous,
        None => DeadEnd::Unknown,
    };
    Err(describe(queues, name, end))
}

fn describe(queues: &Queues, name: &str, end: DeadEnd) -> String {
    let path = |key: QueueKey| &queues[key].settings.path;
    let paths = |keys: Vec<QueueKey>| text::some_of(keys.into_iter().map(path), QUEUES_NAMED);
    let leaves_under =
        |top| Vec::from_iter(queues.subtree(top).filter(|&key| queues[key].is_leaf()));
    let name = text::head(name, 2 * LONGEST_NAME);
    match end {
        DeadEnd::Parent(key) => match leaves_under(key) {
            none if none.is_empty() => format!("non-leaf queue: {name}. Name a queue below it."),
            leaves => format!("non-leaf queue: {name}. Name one of {}.", paths(leaves)),
        },
        DeadEnd::Ambiguous => {
            let namesakes = queues.named(name.split('.').next().unwrap_or(name));
            format!(
                "ambiguous queue: {name}. Name one of {}.",
                paths(namesakes.iter().copied().collect())
            )
        }
        DeadEnd::Unknown => match leaves_under(QueueKey::ROOT) {
            none if none.is_empty() => format!("unknown queue: {name}."),
            leaves => format!("unknown queue: {name}. The queues are {}.", paths(leaves)),
        },
        DeadEnd::BadName => format!(
            "a queue that cannot be created: {name:?}. Each name in its path must have 1 to \
             {LONGEST_NAME} bytes, with no control character and no space at either end."
        ),
        DeadEnd::TooDeep(key) => format!(
            "a queue that cannot be created: {name}. Queues are not created that far below {}.",
            path(key)
        ),
        DeadEnd::Full(key) => format!(
            "a queue that cannot be created: {name}. {} already has {}, the most that {} allows.",
            path(key),
            text::count(queues[key].children.len(), "queue"),
            queues[key].settings.name_of("auto-queue-creation-v2.max-queues"),
        ),
    }
}

struct Placer<'a> {
    queues: &'a Queues,
    submission: &'a Submission,
    asked: &'a str,
    default: String,
    is_fair: bool,
}

impl Placer<'_> {
    fn matches(&self, who: &Who) -> bool {
        let Submission { owner, name, .. } = self.submission;
        let value = |wanted: &str| self.variable(wanted, "").unwrap_or_else(|| wanted.into());
        match who {
            Who::Anyone => true,
            Who::User(user) => user == USER || value(user) == *owner.user,
            Who::Group(group) => owner.groups.contains(&value(group)),
            Who::Application(wanted) => value(wanted) == **name,
        }
    }

    /// `None` if the rule is passed over. The Fair Scheduler does that at any step which has no value,
    /// or leads to a queue that is not declared and must be, or leads through a leaf.
    fn path(&self, steps: &[Step]) -> Option<String> {
        let mut path = String::new();
        for (at, step) in steps.iter().enumerate() {
            let name = self.variable(&step.name, &path).unwrap_or_else(|| {
                let within = |name: String, variable| match name.contains(variable) {
                    true => {
                        name.replace(variable, &self.variable(variable, &path).unwrap_or_default())
                    }
                    false => name,
                };
                [SECONDARY_GROUP, PRIMARY_GROUP, USER].into_iter().fold(step.name.clone(), within)
            });
            path = if at == 0 { name.clone() } else { format!("{path}.{name}") };
            if self.is_fair {
                let is_leaf = self.queues.find(&path).is_some_and(|key| self.queues[key].is_leaf());
                let is_missing = name.is_empty() || !(step.may_create || self.is_declared(&path));
                if is_missing || (is_leaf && at + 1 < steps.len()) {
                    return None;
                }
            }
        }
        Some(path)
    }

    fn is_declared(&self, path: &str) -> bool {
        self.queues.find(path).is_some_and(|key| self.queues[key].settings.created.is_none())
    }

    /// Its value below `parent`, which is empty if it has none. `None` if it is not a variable.
    fn variable(&self, name: &str, parent: &str) -> Option<String> {
        let Submission { owner, name: application, .. } = self.submission;
        // A dot would read as a step down the tree.
        let plain = |name: &str| name.replace('.', "_dot_");
        let mut groups = owner.groups.iter().map(|group| plain(group));
        let below = |group: &str| {
            if parent.is_empty() { group.into() } else { format!("{parent}.{group}") }
        };
        Some(match name {
            USER => plain(&owner.user),
            PRIMARY_GROUP => groups.next().unwrap_or_default(),
            // Hadoop's Fair Scheduler tries the primary group too.
            SECONDARY_GROUP if self.is_fair => {
                groups.find(|group| self.is_declared(&below(group))).unwrap_or_default()
            }
            SECONDARY_GROUP => {
                let exists = |group: &String| {
                    let found = self.queues.destination(&below(group), false);
                    matches!(found, Ok(Destination::Leaf(_)) | Err(DeadEnd::Parent(_)))
                };
                groups.skip(1).find(exists).unwrap_or_default()
            }
            APPLICATION => application.to_string(),
            SPECIFIED if self.asked == DEFAULT_QUEUE => String::new(),
            SPECIFIED => self.asked.into(),
            DEFAULT => self.default.clone(),
            _ => return None,
        })
    }
}
