//! The files that list hosts: include and exclude lists, and the topology table.

use std::collections::BTreeMap;
use std::path::Path;

use roxmltree::Node;

use crate::file::{XmlFile, read_text, text_of, trim};
use crate::reader::split_list;
use crate::{Origin, Problem};

/// An include or exclude file, as Hadoop's HostsFileReader reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostList {
    /// Names or IPs, each with its own decommissioning timeout in seconds if it has one.
    /// A negative timeout means no limit.
    pub hosts: BTreeMap<String, Option<i32>>,
}

impl HostList {
    /// Reads XML if the name ends in `.xml`, else names between white space, with `#` comments.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml")) {
            return Self::read_xml(path);
        }
        let mut hosts = BTreeMap::new();
        for (line, number) in read_text(path)?.lines().zip(1..) {
            for word in line.split_whitespace().take_while(|word| !word.starts_with('#')) {
                let host = check_host(word).map_err(|m| Problem::in_file(path, Some(number), m))?;
                hosts.insert(host, None);
            }
        }
        Ok(Self { hosts })
    }

    fn read_xml(path: &Path) -> Result<Self, Problem> {
        let file = XmlFile::read(path)?;
        let document = file.parse()?;
        let mut hosts = BTreeMap::new();
        for host in named(document.root_element(), "host") {
            let name = named(host, "name").next();
            let name = name.ok_or_else(|| file.problem(host, "a <host> has no <name>; add one"))?;
            let timeout = named(host, "timeout").next().map(|timeout| {
                let text = text_of(timeout);
                trim(&text).parse().map_err(|_| {
                    let fix = "use a whole number of seconds, or -1 for no limit";
                    file.problem(timeout, format!("the timeout {text:?} is not valid; {fix}"))
                })
            });
            let timeout = timeout.transpose()?;
            for word in split_list(&text_of(name)) {
                hosts.insert(check_host(&word).map_err(|m| file.problem(name, m))?, timeout);
            }
        }
        Ok(Self { hosts })
    }
}

fn named<'a, 'i>(parent: Node<'a, 'i>, tag: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    parent.descendants().skip(1).filter(move |node| node.tag_name().name() == tag)
}

/// Hadoop takes any word, and one like `a,b` then quietly matches no node.
fn check_host(word: &str) -> Result<String, String> {
    match word.chars().find(|&c| !c.is_alphanumeric() && !"-._:[]%".contains(c)) {
        Some(c) => Err(format!("{word:?} holds {c:?}, so no host can match it; list one a line")),
        None => Ok(word.into()),
    }
}

/// The file behind Hadoop's TableMapping: a host and its rack on each line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopologyTable {
    pub racks: BTreeMap<String, String>,
    /// One for each line that was skipped, as Hadoop skips it, or that can match no host.
    pub warnings: Vec<Problem>,
}

impl TopologyTable {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let mut table = Self::default();
        for (line, number) in read_text(path)?.lines().zip(1..) {
            // AMs read this file too, and racks must agree, so columns split exactly as in Java.
            let row = match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                [] => continue,
                [first, ..] if first.starts_with('#') => continue,
                [host, rack] => check_host(host).map(|host| (host, rack)),
                _ => Err("this line is skipped, as it does not have two columns; \
                          write a host, a space and a rack"
                    .into()),
            };
            match row {
                Ok((host, rack)) => drop(table.racks.insert(host, rack.into())),
                Err(message) => {
                    let origin = Origin::file(path, Some(number));
                    table.warnings.push(Problem::warning(origin, "", message));
                }
            }
        }
        Ok(table)
    }
}
