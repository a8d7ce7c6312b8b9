//! The shape of the simulated cluster: its hosts, racks, queues and users.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use raddle_types::Resource;

pub const NODE_SIZE: Resource = Resource::new(128 * 1024, 128);
pub const NODES_PER_RACK: usize = 40;
pub const USERS: usize = 50;
/// There are this many parent queues, and as many leaves under each.
const QUEUE_FAN: usize = 10;
/// Each rack has the next /24 from here.
const FIRST_RACK: u32 = Ipv4Addr::new(127, 1, 0, 0).to_bits();

pub type Settings = Vec<(String, String)>;

pub fn settings<const N: usize>(pairs: [(&str, &str); N]) -> Settings {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}

pub fn rack_of(node: usize) -> usize {
    node / NODES_PER_RACK
}

pub fn rack_name(rack: usize) -> String {
    format!("/rack{rack}")
}

pub fn host(node: usize) -> String {
    let offset = (rack_of(node) << 8) + node % NODES_PER_RACK + 1;
    Ipv4Addr::from_bits(FIRST_RACK + offset as u32).to_string()
}

pub fn node_at(host: &str) -> Option<usize> {
    let offset = host.parse::<Ipv4Addr>().ok()?.to_bits().checked_sub(FIRST_RACK + 1)? as usize;
    let (rack, slot) = (offset >> 8, offset & 0xFF);
    (slot < NODES_PER_RACK).then_some(rack * NODES_PER_RACK + slot)
}

pub fn user(number: usize) -> String {
    format!("user{}", number % USERS)
}

/// Shifts with each round of the queues, so that every queue has several users.
pub fn queue_of(app: usize, queues: usize) -> usize {
    (app + app / queues * 7) % queues
}

/// Writes the rack table into `dir`, and returns what both ResourceManagers are told.
pub fn configure(dir: &Path, nodes: usize) -> std::io::Result<Settings> {
    let table = dir.join("racks");
    let line = |node| format!("{} {}\n", host(node), rack_name(rack_of(node)));
    fs::write(&table, String::from_iter((0..nodes).map(line)))?;
    let groups = String::from_iter((0..USERS).map(|number| format!("{}=users;", user(number))));
    let mut all = settings([
        ("hadoop.user.group.static.mapping.overrides", &groups),
        ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping"),
        ("net.topology.table.file.name", &table.to_string_lossy()),
        ("yarn.scheduler.maximum-allocation-mb", "32768"),
        ("yarn.scheduler.capacity.maximum-applications", "1000000"),
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1.0"),
    ]);
    let mut set = |path: &str, key: &str, value: String| {
        all.push((format!("yarn.scheduler.capacity.{path}.{key}"), value));
    };
    let names = |prefix: &str| Vec::from_iter((0..QUEUE_FAN).map(|n| format!("{prefix}{n}")));
    let share = (100 / QUEUE_FAN).to_string();
    set("root", "queues", names("org").join(","));
    for parent in names("org") {
        let (path, leaves) = (format!("root.{parent}"), names(&format!("{parent}team")));
        set(&path, "capacity", share.clone());
        set(&path, "queues", leaves.join(","));
        for leaf in leaves {
            set(&format!("{path}.{leaf}"), "capacity", share.clone());
            set(&format!("{path}.{leaf}"), "user-limit-factor", "100".into());
        }
    }
    Ok(all)
}

/// Lets this many applications run over all queues, and has the users of a queue share it.
pub fn limits(apps: usize) -> Settings {
    let in_each = (apps / QUEUE_FAN / QUEUE_FAN).max(1).to_string();
    let leaves = (0..QUEUE_FAN * QUEUE_FAN).map(|leaf| {
        let (org, team) = (leaf / QUEUE_FAN, leaf % QUEUE_FAN);
        format!("yarn.scheduler.capacity.root.org{org}.org{org}team{team}")
    });
    let own = [
        ("max-parallel-apps", &in_each[..]),
        ("minimum-user-limit-percent", "25"),
        ("user-limit-factor", "2"),
    ];
    leaves
        .flat_map(|path| own.map(|(key, value)| (format!("{path}.{key}"), value.into())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_leads_back_to_its_node() {
        for node in [0, 39, 40, 19_999] {
            assert_eq!(node_at(&host(node)), Some(node));
        }
        assert_eq!(node_at("127.0.0.1"), None);
    }
}
