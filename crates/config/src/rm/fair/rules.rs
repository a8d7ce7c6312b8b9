//! `queuePlacementPolicy`, and the rules that apply without one.

use raddle_types::placement::{
    Action, Fallback, PRIMARY_GROUP, Placement, PlacementRule, SECONDARY_GROUP, SPECIFIED, Step,
    USER, Who,
};
use raddle_types::text::head;

use super::element::{Element, Section};
use super::{key, values};
use crate::Reader;

const NAMES: &str = "specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, default or reject";

pub(super) fn read(reader: &mut Reader<'_>, policy: Option<&Element>) -> Placement {
    let implied = implied(reader);
    let may_be_unreached = reader.bool(&key("no-terminal-rule.check"), false);
    let mut section = Section::new("queuePlacementPolicy", policy.as_slice());
    let elements = section.all(&["rule"]);
    section.report_unknown(reader);
    let Some((policy, last)) = policy.zip(elements.last()) else {
        return Placement { rules: implied, overrides: true };
    };

    let (mut rules, mut decider) = (Vec::new(), None::<&Element>);
    for element in &elements {
        if let Some(decider) = decider.take() {
            let message = format!(
                "is never reached, since the rule at {} places every application; remove one, or \
                 give that one create=\"false\"",
                decider.place()
            );
            let report = if may_be_unreached { Section::warn } else { Section::error };
            report(&section, reader, element, message);
        }
        match compile(element, false) {
            Ok((action, decides)) => {
                let name = element.attribute("name").unwrap_or_default();
                rules.push(rule(action, format!("the rule {name} ({})", element.place())));
                decider = decides.then_some(element);
            }
            Err((element, fault)) => section.error(reader, element, fault),
        }
    }
    if decider.is_none() && rules.len() == elements.len() {
        let message = "may leave an application with no queue; end with the rule default or reject";
        section.error(reader, last, message);
    }
    rules.push(rule(
        Action::Reject,
        format!("queuePlacementPolicy ({}), where no rule applies", policy.place()),
    ));
    Placement { rules, overrides: true }
}

fn implied(reader: &mut Reader<'_>) -> Vec<PlacementRule> {
    let [undeclared, by_user] = ["allow-undeclared-pools", "user-as-default-queue"].map(key);
    let may_create = reader.bool(&undeclared, true);
    let mut rules =
        vec![rule(place(Step::along(SPECIFIED, may_create)), "its choice of queue".into())];
    if reader.bool(&by_user, true) {
        rules.push(rule(place(Step::along(&format!("root.{USER}"), may_create)), by_user));
    }
    rules.push(rule(place(Step::along("root.default", true)), "default".into()));
    rules
}

fn rule(action: Action, origin: String) -> PlacementRule {
    PlacementRule { who: Who::Anyone, action, origin }
}

fn place(steps: Vec<Step>) -> Action {
    Action::Place { steps, otherwise: Fallback::Reject }
}

/// What a rule does, and whether it decides for every application.
fn compile(element: &Element, is_inner: bool) -> Result<(Action, bool), (&Element, String)> {
    let fault = |message: &str| Err((element, message.to_owned()));
    let Ok(may_create) =
        element.attribute("create").filter(|it| !it.is_empty()).map_or(Ok(true), values::switch)
    else {
        return fault("has a `create` that is not valid; use true or false");
    };
    let name = element.attribute("name").unwrap_or_default();
    let takes_parent = !is_inner && !["specified", "default", "reject"].contains(&name);
    let (parent, parent_decides) = match &element.children[..] {
        [] if name == "nestedUserQueue" => {
            return fault("needs a rule inside it, which names the parent; add one");
        }
        [] => (Step::along("root", true), true),
        [inner]
            if takes_parent && inner.name == "rule" && inner.attribute("name") != Some(name) =>
        {
            match compile(inner, true)? {
                (Action::Place { steps, .. }, decides) => (steps, decides),
                _ => {
                    return Err((
                        inner,
                        "names no queue, so it cannot be inside another rule; move it out".into(),
                    ));
                }
            }
        }
        _ => {
            return fault(
                "cannot hold what is inside it; only a rule by user or group holds one other rule, \
                 which names the parent",
            );
        }
    };
    let below = |name: &str, may_create| [parent.clone(), Step::along(name, may_create)].concat();
    let (steps, decides) = match name {
        "reject" => return Ok((Action::Reject, true)),
        "specified" => (Step::along(SPECIFIED, may_create), false),
        "user" | "nestedUserQueue" => (below(USER, may_create), may_create),
        "primaryGroup" => (below(PRIMARY_GROUP, may_create), may_create),
        "secondaryGroupExistingQueue" => (below(SECONDARY_GROUP, false), false),
        "default" => {
            let queue = element.attribute("queue").filter(|it| !it.is_empty()).unwrap_or("default");
            let is_root = queue == "root";
            let steps = if is_root {
                parent
            } else {
                below(queue.strip_prefix("root.").unwrap_or(queue), true)
            };
            (steps, may_create)
        }
        _ => return fault(&format!("{:?} is not a rule's name; use {NAMES}", head(name, 100))),
    };
    Ok((place(steps), decides && parent_decides))
}
