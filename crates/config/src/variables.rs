//! `${name}` expansion, quirks included.

use std::env;
use std::ops::Range;

use nix::unistd::{Uid, User};

pub(crate) const MAX_EXPANSIONS: usize = 20;

/// The value still held a variable after [`MAX_EXPANSIONS`] replacements.
pub(crate) struct TooDeep;

/// Replaces variables from the left, and stops at the first one that has no value.
pub(crate) fn expand(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<String, TooDeep> {
    let mut expanded = text.to_owned();
    for _ in 0..MAX_EXPANSIONS {
        let Some(reference) = first_reference(&expanded) else { return Ok(expanded) };
        let name = &expanded[reference.start + 2..reference.end - 1];
        let value = match name.strip_prefix("env.") {
            Some(variable) => environment(variable),
            None => system_property(name),
        };
        let Some(value) = value.or_else(|| lookup(name)) else {
            return Ok(expanded);
        };
        if value.contains(&expanded[reference.clone()]) {
            return Ok(text.to_owned());
        }
        expanded.replace_range(reference, &value);
    }
    Err(TooDeep)
}

/// The first `${name}` whose name holds no space or dollar sign, so the innermost of nested ones.
pub(crate) fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find(['}', ' ', '$'])?;
        (length > 0 && rest[length..].starts_with('}')).then(|| start..start + length + 3)
    })
}

/// `NAME`, `NAME-default` (when unset) or `NAME:-default` (when unset or empty).
fn environment(variable: &str) -> Option<String> {
    let Some((name, default)) = variable.split_once('-') else { return env::var(variable).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    value.or_else(|| Some(default.into()))
}

/// Stand-ins for the JVM's system properties, which Hadoop consults before the files.
fn system_property(name: &str) -> Option<String> {
    match name {
        "user.name" => Some(login_name()),
        "user.home" => Some(account()?.dir.to_str()?.into()),
        "user.dir" => Some(env::current_dir().ok()?.to_str()?.into()),
        "java.io.tmpdir" => Some("/tmp".into()),
        "file.separator" => Some("/".into()),
        "path.separator" => Some(":".into()),
        _ => None,
    }
}

/// The system properties that Hadoop's start scripts pass to the JVM.
pub(crate) fn script_property(name: &str) -> Option<String> {
    match name {
        "hadoop.home.dir" => env::var("HADOOP_HOME").ok(),
        "yarn.home.dir" => env::var("HADOOP_YARN_HOME").or_else(|_| env::var("HADOOP_HOME")).ok(),
        "hadoop.log.dir" | "yarn.log.dir" => env::var("HADOOP_LOG_DIR").ok(),
        _ => None,
    }
}

fn account() -> Option<User> {
    User::from_uid(Uid::current()).ok().flatten()
}

/// The name of the user who runs this process, or the numeric id of one who has no name.
pub fn login_name() -> String {
    account().map_or_else(|| Uid::current().to_string(), |user| user.name)
}
