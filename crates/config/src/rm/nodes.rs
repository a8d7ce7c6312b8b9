//! Which nodes may join, and which rack each is in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use raddle_core::HostRules;

use super::key;
use crate::{HostList, Reader, TopologyTable};

/// What `rmadmin -refreshNodes` reads again.
pub struct HostFiles {
    pub rules: HostRules,
    /// In seconds; negative is no limit.
    pub drain_timeout: i32,
}

impl HostFiles {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let mut list = |name: &str| {
            let key = key(&format!("nodes.{name}-path"));
            let path = reader.string(&key)?;
            HostList::read(Path::new(&path))
                .map_err(|problem| reader.error(&key, problem.to_string()))
                .ok()
        };
        let [include, exclude] =
            ["include", "exclude"].map(|name| list(name).unwrap_or_default().hosts);
        Self {
            rules: HostRules { include: include.into_keys().collect(), exclude },
            drain_timeout: reader
                .int_in(&key("nodemanager-graceful-decommission-timeout-secs"), -1..=i32::MAX)
                .unwrap_or(3600),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// Every node is in the default rack.
    Flat,
    Table(BTreeMap<String, String>),
    Script {
        path: PathBuf,
        timeout: Duration,
    },
}

impl Topology {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        const MAPPING: &str = "net.topology.node.switch.mapping.impl";
        const TABLE: &str = "net.topology.table.file.name";
        let timeout = reader.duration("raddle.topology.script-timeout", Duration::from_secs(1));
        match reader.string(MAPPING).as_deref() {
            None | Some("org.apache.hadoop.net.ScriptBasedMapping") => {
                let timeout = timeout.unwrap_or(Duration::from_secs(10));
                let path = reader.string("net.topology.script.file.name");
                path.map_or(Self::Flat, |path| Self::Script { path: path.into(), timeout })
            }
            Some("org.apache.hadoop.net.TableMapping") => {
                let Some(path) = reader.string(TABLE) else {
                    reader.warn(
                        TABLE,
                        "is not set, so every node is in /default-rack; name the table",
                    );
                    return Self::Flat;
                };
                let table = TopologyTable::read(Path::new(&path));
                let table = table
                    .map_err(|problem| reader.error(TABLE, problem.to_string()))
                    .unwrap_or_default();
                table.warnings.into_iter().for_each(|warning| reader.report(warning));
                Self::Table(table.racks)
            }
            Some(class) => {
                let message = format!(
                    "raddle cannot load the Java class {class}, so every node is in /default-rack; \
                     use a topology script or TableMapping"
                );
                reader.warn(MAPPING, message);
                Self::Flat
            }
        }
    }
}
