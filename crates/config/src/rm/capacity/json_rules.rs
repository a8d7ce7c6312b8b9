//! Placement rules in JSON.

use std::collections::BTreeMap;
use std::path::Path;

use raddle_types::placement::{
    APPLICATION, Action, DEFAULT, Fallback, PRIMARY_GROUP, PlacementRule, SECONDARY_GROUP,
    SPECIFIED, Step, USER, Who,
};
use raddle_types::text::some_of;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::mappings::Targets;
use crate::file::read_text;
use crate::{Origin, Problem, Reader};

/// For the rules themselves, and for a file of them. The first counts.
pub(super) const KEYS: [&str; 2] =
    ["yarn.scheduler.capacity.mapping-rule-json", "yarn.scheduler.capacity.mapping-rule-json-file"];

#[derive(Deserialize)]
struct Rules {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    r#type: Type,
    matches: String,
    policy: Policy,
    parent_queue: Option<String>,
    create: Option<bool>,
    fallback_result: Option<FallbackResult>,
    value: Option<String>,
    custom_placement: Option<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Type {
    User,
    Group,
    Application,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Policy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum FallbackResult {
    Skip,
    PlaceDefault,
    Reject,
}

pub(super) fn read(reader: &mut Reader<'_>, targets: &Targets<'_>) -> Vec<PlacementRule> {
    let (key, rules) = match KEYS.map(|key| reader.string(key)) {
        [Some(text), file] => {
            if file.is_some() {
                reader.warn(
                    KEYS[1],
                    format!("has no effect beside {}, in Hadoop either; remove one", KEYS[0]),
                );
            }
            (KEYS[0], parse(&text).map_err(|(_, fault)| reader.error(KEYS[0], fault)))
        }
        [None, Some(path)] => {
            (KEYS[1], from_file(Path::new(&path)).map_err(|fault| reader.report(fault)))
        }
        [None, None] => return Vec::new(),
    };
    let mut compiled = Vec::new();
    for (rule, number) in rules.unwrap_or_default().into_iter().zip(1..) {
        if !rule.unknown.is_empty() {
            let fields = some_of(rule.unknown.keys(), 5);
            reader.warn(
                key,
                format!("rule {number} has {fields}, which no rule takes; correct the spelling"),
            );
        }
        if matches!(rule.r#type, Type::Application) && rule.matches == "*" {
            let message = format!(
                "rule {number} matches only an application named *, in Hadoop too; to match all, use the type user"
            );
            reader.warn(key, message);
        }
        match rule.who().and_then(|who| Ok((who, rule.action(targets)?))) {
            Ok((who, action)) => {
                compiled.push(PlacementRule {
                    who,
                    action,
                    origin: format!("rule {number} of {key}"),
                });
            }
            Err(fault) => reader.error(key, format!("rule {number} {fault}")),
        }
    }
    compiled
}

fn from_file(path: &Path) -> Result<Vec<Rule>, Problem> {
    parse(&read_text(path)?)
        .map_err(|(line, fault)| Problem::error(Origin::file(path, Some(line)), "", fault))
}

fn parse(text: &str) -> Result<Vec<Rule>, (u32, String)> {
    serde_json::from_str(text).map(|Rules { rules }| rules).map_err(|error| {
        let fault = raddle_types::text::head(&error.to_string(), 400).to_string();
        (
            error.line() as u32,
            format!("is not a list of mapping rules: {fault}; correct the JSON there"),
        )
    })
}

impl Rule {
    fn who(&self) -> Result<Who, String> {
        match (self.r#type, &*self.matches) {
            (_, "") => Err("matches nothing; give `matches` a name".into()),
            (Type::User, "*") => Ok(Who::Anyone),
            (Type::Group, "*") => Err("cannot match every group; use the type user".into()),
            (Type::User, name) => Ok(Who::User(name.into())),
            (Type::Group, name) => Ok(Who::Group(name.into())),
            (Type::Application, name) => Ok(Who::Application(name.into())),
        }
    }

    fn action(&self, targets: &Targets<'_>) -> Result<Action, String> {
        let needed = |value: &Option<String>, field: &str| {
            value.clone().ok_or(format!("has no `{field}`, which its policy needs; add it"))
        };
        let below = |names: &[&str]| {
            Vec::from_iter(self.parent_queue.as_deref().into_iter().chain(names.iter().copied()))
                .join(".")
        };
        let target = match self.policy {
            Policy::Reject => return Ok(Action::Reject),
            Policy::SetDefaultQueue => {
                return Ok(Action::SetDefault(Step::along(&needed(&self.value, "value")?, false)));
            }
            Policy::Specified => SPECIFIED.into(),
            Policy::DefaultQueue => DEFAULT.into(),
            Policy::Custom => needed(&self.custom_placement, "customPlacement")?,
            Policy::User => below(&[USER]),
            Policy::PrimaryGroup => below(&[PRIMARY_GROUP]),
            Policy::SecondaryGroup => below(&[SECONDARY_GROUP]),
            Policy::PrimaryGroupUser => below(&[PRIMARY_GROUP, USER]),
            Policy::SecondaryGroupUser => below(&[SECONDARY_GROUP, USER]),
            Policy::ApplicationName => below(&[APPLICATION]),
        };
        let may_create =
            self.create.unwrap_or(true) && !matches!(self.policy, Policy::DefaultQueue);
        let otherwise = match self.fallback_result {
            None | Some(FallbackResult::Skip) => Fallback::NextRule,
            Some(FallbackResult::PlaceDefault) => Fallback::DefaultQueue,
            Some(FallbackResult::Reject) => Fallback::Reject,
        };
        Ok(Action::Place { steps: targets.steps(&target, may_create)?, otherwise })
    }
}
