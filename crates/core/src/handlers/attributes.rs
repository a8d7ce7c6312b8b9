//! What hosts are described with, by admins or by their own nodes.

use std::collections::BTreeMap;

use raddle_types::{Attributes, text};

use crate::api::{AttributeEdit, Refusal, refuse};
use crate::model::cluster::Cluster;

const MAX_PER_HOST: usize = 200;
const MAX_LENGTH: usize = 255;

fn is_under(name: &str, prefix: &str) -> bool {
    name.split_once('/').is_some_and(|(own, _)| own == prefix)
}

/// Refuses what Hadoop refuses.
fn check(name: &str, value: &str, prefix: &str) -> Result<(), Refusal> {
    let is_plain = |word: &str, marks: &str| {
        word.len() <= MAX_LENGTH
            && word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let (shown, rule) = (text::head(name, 300), "letters and digits, starting with one, and");
    match name.split_once('/') {
        Some((own, name)) if own == prefix && !is_plain(name, "-_") => refuse(format!(
            "{shown:?} is not an attribute's name; use up to {MAX_LENGTH} {rule} - or _"
        )),
        Some((own, _)) if own == prefix && !value.is_empty() && !is_plain(value, "-_.") => {
            refuse(format!(
                "{:?} is not a value for {shown}; use up to {MAX_LENGTH} {rule} - _ or .",
                text::head(value, 300)
            ))
        }
        Some((own, _)) if own == prefix => Ok(()),
        _ => refuse(format!("the attribute {shown:?} must have the prefix {prefix}")),
    }
}

/// Applies all or nothing. `prefix` says who is asking: an admin, or the host's own node.
pub fn edit(
    cluster: &mut Cluster,
    prefix: &str,
    edit: AttributeEdit,
    hosts: &[(String, Attributes)],
    known_only: bool,
) -> Result<(), Refusal> {
    let mut results = BTreeMap::new();
    for (host, given) in hosts {
        let key = cluster.find_host(host);
        if host.is_empty() || host.len() > MAX_LENGTH || host.chars().any(char::is_control) {
            return refuse(format!("{:?} is not a host's name", text::head(host, 300)));
        } else if known_only && key.is_none() {
            return refuse(format!("no node of the host {host} has registered"));
        }
        let current = || key.map(|key| (*cluster[key].attributes).clone()).unwrap_or_default();
        let result: &mut Attributes = results.entry(host).or_insert_with(current);
        if edit == AttributeEdit::Replace {
            result.retain(|name, _| !is_under(name, prefix));
        }
        for (name, value) in given {
            check(name, value, prefix)?;
            if edit != AttributeEdit::Remove {
                result.insert(name.clone(), value.clone());
            } else if result.remove(name).is_none() {
                return refuse(format!("{host} has no attribute {name}"));
            }
        }
        if result.len() > MAX_PER_HOST {
            return refuse(format!("{host} would have more than {MAX_PER_HOST} attributes"));
        }
    }
    for (host, attributes) in results {
        cluster.set_attributes(host, attributes.into());
    }
    Ok(())
}
