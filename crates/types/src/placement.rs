//! The rules that choose an application's queue. Both schedulers' files compile to these.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The first that decides counts.
    pub rules: Vec<PlacementRule>,
    /// Whether the rules also apply to a submission that names a queue.
    pub overrides: bool,
}

impl Placement {
    pub fn depends_on_groups(&self) -> bool {
        self.rules.iter().any(|rule| {
            let steps = match &rule.action {
                Action::Place { steps, .. } | Action::SetDefault(steps) => &steps[..],
                Action::Reject => &[],
            };
            let names_group =
                |text: &str| text.contains(PRIMARY_GROUP) || text.contains(SECONDARY_GROUP);
            steps.iter().any(|step| names_group(&step.name))
                || match &rule.who {
                    Who::Anyone => false,
                    Who::Group(_) => true,
                    Who::User(name) | Who::Application(name) => names_group(name),
                }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacementRule {
    pub who: Who,
    pub action: Action,
    /// Where the operator finds it, such as "rule 2 of yarn.scheduler.capacity.mapping-rule-json".
    pub origin: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Anyone,
    User(String),
    Group(String),
    /// By its name.
    Application(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// `otherwise` applies if the steps lead to no leaf.
    Place {
        steps: Vec<Step>,
        otherwise: Fallback,
    },
    /// Changes what [`DEFAULT`] stands for in the later rules.
    SetDefault(Vec<Step>),
    Reject,
}

/// A part of a queue's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// A name, or one of the [`VARIABLES`].
    pub name: String,
    /// Whether the queue may be one that no file declares.
    pub may_create: bool,
}

impl Step {
    /// One for each name in a path.
    pub fn along(path: &str, may_create: bool) -> Vec<Self> {
        path.split('.').map(|name| Self { name: name.into(), may_create }).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    NextRule,
    DefaultQueue,
    Reject,
}

pub const USER: &str = "%user";
pub const PRIMARY_GROUP: &str = "%primary_group";
/// The first of the user's other groups that has a queue.
pub const SECONDARY_GROUP: &str = "%secondary_group";
pub const APPLICATION: &str = "%application";
/// The queue that the submission names.
pub const SPECIFIED: &str = "%specified";
pub const DEFAULT: &str = "%default";
pub const VARIABLES: [&str; 6] =
    [USER, PRIMARY_GROUP, SECONDARY_GROUP, APPLICATION, SPECIFIED, DEFAULT];
