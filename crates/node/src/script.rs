//! A container's environment and launch script, as Hadoop's ContainerLaunch makes them.
//!
//! The application's values and command go between double quotes unescaped, and the command then
//! passes through a second shell. Frameworks escape their arguments for exactly that.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsString;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use raddle_config::NodeSettings;
use raddle_wire::proto::ContainerLaunchContext;

const ADD_OPENS: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED \
    --add-exports=java.base/sun.net.dns=ALL-UNNAMED \
    --add-exports=java.base/sun.net.util=ALL-UNNAMED";

pub(crate) type Environment = Vec<(String, OsString)>;

/// What a container inherits from the node's own environment. The application may override it.
pub(crate) fn inherited(settings: &NodeSettings) -> Environment {
    let value = |name: &str| match name {
        "JAVA_HOME" => java_home().map(OsString::from),
        _ => env::var_os(name),
    };
    settings.inherited_env.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect()
}

/// Frameworks start `$JAVA_HOME/bin/java`, and many machines have only `java` on the PATH.
fn java_home() -> Option<PathBuf> {
    let home_of = |folder: PathBuf| {
        let java = folder.join("java").canonicalize().ok()?;
        java.ancestors().nth(2).filter(|_| java.ends_with("bin/java")).map(PathBuf::from)
    };
    match env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
        Some(home) => Some(home.into()),
        None => env::split_paths(&env::var_os("PATH")?).find_map(home_of),
    }
}

/// `fixed` are the variables that the node sets itself, which the application cannot override.
pub(crate) fn launch_script(
    context: &ContainerLaunchContext,
    admin_env: &[(String, String)],
    fixed: &Environment,
    log_dir: &Path,
) -> String {
    let mut variables: BTreeMap<&str, String> =
        context.environment.iter().map(|pair| (pair.key(), pair.value().into())).collect();
    for (name, value) in admin_env {
        add_admin_variable(&mut variables, name, value);
    }
    variables.retain(|name, _| *name != "JVM_PID" && fixed.iter().all(|(own, _)| own != name));
    variables.values_mut().for_each(|value| *value = expand_markers(value, log_dir));

    let mut script = String::from("#!/bin/bash\nset -o pipefail -e\nexport JVM_PID=\"$$\"\n");
    for name in export_order(&variables) {
        let _ = writeln!(script, "export {name}=\"{}\"", variables[name]);
    }
    let command = expand_markers(&context.command.join(" "), log_dir);
    script + "exec /bin/bash -c \"" + &command + "\"\n"
}

/// `$NAME` is the application's value or else the node's. The result is appended to the
/// application's own value of the variable, unless it already used that.
fn add_admin_variable<'a>(variables: &mut BTreeMap<&'a str, String>, name: &'a str, value: &str) {
    let mut resolved = value.to_owned();
    let mut uses_itself = false;
    for span in references(value).into_iter().rev().filter(|s| value[..s.start].ends_with('$')) {
        let other = &value[span.clone()];
        uses_itself |= other == name;
        let found = variables.get(other).cloned().or_else(|| env::var(other).ok());
        resolved.replace_range(span.start - 1..span.end, &found.unwrap_or_default());
    }
    if let Some(own) = variables.get(name).filter(|_| !uses_itself) {
        resolved = format!("{own}:{resolved}");
    }
    if !resolved.is_empty() {
        variables.insert(name, resolved);
    }
}

fn expand_markers(text: &str, log_dir: &Path) -> String {
    let mut text = text.replace("<LOG_DIR>", &log_dir.to_string_lossy()).replace("<CPS>", ":");
    if text.contains("<ADD_OPENS>") {
        text = text.replace("<ADD_OPENS>", if java_is_8() { "" } else { ADD_OPENS });
    }
    text.replace("{{", "$").replace("}}", "")
}

/// Java 8 refuses the module options that later versions need.
fn java_is_8() -> bool {
    let release = java_home().map(|home| home.join("release"));
    let release = release.and_then(|path| std::fs::read_to_string(path).ok());
    release.is_some_and(|text| text.contains("JAVA_VERSION=\"1."))
}

/// Where the names in `$NAME` and `${NAME...}` are.
fn references(value: &str) -> Vec<Range<usize>> {
    let name_after = |(dollar, _): (usize, &str)| {
        let rest = &value[dollar + 1..];
        let rest = rest.strip_prefix("{#").or(rest.strip_prefix('{')).unwrap_or(rest);
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let span = value.len() - rest.len()..value.len() - after.len();
        (!span.is_empty() && !value[..dollar].ends_with('\\')).then_some(span)
    };
    value.match_indices('$').filter_map(name_after).collect()
}

/// Each variable after those it refers to. A cycle is cut where it is met.
fn export_order<'a>(variables: &BTreeMap<&'a str, String>) -> Vec<&'a str> {
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    let mut stack: Vec<_> = variables.keys().rev().map(|&name| (name, false)).collect();
    while let Some((name, ready)) = stack.pop() {
        if ready {
            order.push(name);
        } else if seen.insert(name) {
            stack.push((name, true));
            let value = &variables[name];
            let needed = references(value).into_iter().map(|span| &value[span]);
            stack.extend(needed.filter_map(|n| Some((*variables.get_key_value(n)?.0, false))));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use raddle_wire::proto::StringStringMap;

    use super::*;

    fn exports(app: &[(&str, &str)], admin: &[(&str, &str)]) -> Vec<String> {
        let environment = app.iter().map(|(k, v)| StringStringMap::new(*k, *v)).collect();
        let context = ContainerLaunchContext { environment, ..Default::default() };
        let admin: Vec<_> = admin.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let fixed = vec![("USER".into(), "u".into())];
        let script = launch_script(&context, &admin, &fixed, Path::new("/logs"));
        script.lines().skip(3).filter_map(|l| Some(l.strip_prefix("export ")?.into())).collect()
    }

    #[test]
    fn variables_follow_those_they_use() {
        let app = [("A", "{{B}}<CPS>${C:-x}"), ("B", "$C"), ("C", "<LOG_DIR>"), ("USER", "root")];
        assert_eq!(exports(&app, &[]), [r#"C="/logs""#, r#"B="$C""#, r#"A="$B:${C:-x}""#]);
        assert_eq!(exports(&[("A", "$B$A"), ("B", "$A")], &[]), [r#"B="$A""#, r#"A="$B$A""#]);
    }

    #[test]
    fn admin_variables_extend_the_applications() {
        let app = [("A", "app"), ("B", "app")];
        let admin = [("A", "admin"), ("B", "x:$B"), ("C", "$CARGO_PKG_NAME"), ("D", "$UNSET_D")];
        assert_eq!(
            exports(&app, &admin),
            [r#"A="app:admin""#, r#"B="x:app""#, r#"C="raddle-node""#]
        );
    }
}
