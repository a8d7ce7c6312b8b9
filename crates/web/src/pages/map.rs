//! Hosts by partition and rack. The more there are, the less is drawn of each, but one that needs
//! attention always keeps its shape and its link.

use std::collections::BTreeMap;
use std::fmt::Write;

use raddle_view::NodeRow;

use super::hosts::{HostLine, partition_name};
use super::marks::Condition;
use super::words;

/// Up to this many hosts, each is a card with its name.
const MOST_CARDS: usize = 48;
/// Up to this many, each is a large square with a link.
const MOST_LINKED: usize = 1000;
/// With more in a partition, racks are not told apart.
const MOST_RACKS: usize = 600;
/// In pixels.
const WIDEST_RACK: usize = 1100;
const SHADES: usize = 4;

pub struct Map {
    pub has_cards: bool,
    /// From one square to the next, in pixels.
    pub pitch: usize,
    pub side: usize,
    /// How far a shape reaches beyond its square, so that it shows among small ones.
    pub overhang: i64,
    pub partitions: Vec<Partition>,
}

pub struct Partition {
    pub name: String,
    pub summary: String,
    pub racks: Vec<Rack>,
}

#[derive(Default)]
pub struct Rack {
    /// Empty for all of a partition's racks together.
    pub name: String,
    pub summary: String,
    pub cards: Vec<HostLine>,
    pub width: usize,
    pub height: usize,
    /// Path data for the healthy hosts' squares, from idle to full.
    pub shades: [String; SHADES],
    pub cells: Vec<Cell>,
}

/// A host with a link.
pub struct Cell {
    pub x: i64,
    pub y: i64,
    pub host: HostLine,
    pub is_healthy: bool,
    pub needs_attention: bool,
}

impl Map {
    pub fn shape_side(&self) -> i64 {
        self.side as i64 + 2 * self.overhang
    }

    pub fn of(rows: &[&NodeRow]) -> Self {
        let mut grouped = BTreeMap::<&str, BTreeMap<_, Vec<&NodeRow>>>::new();
        for &row in rows {
            // By length first, so that rack 9 comes before rack 10.
            let rack = (row.report.rack.len(), &*row.report.rack);
            grouped.entry(&row.report.label).or_default().entry(rack).or_default().push(row);
        }
        let links_all = rows.len() <= MOST_LINKED;
        let (has_cards, pitch) = (rows.len() <= MOST_CARDS, if links_all { 21 } else { 9 });
        let rack = |name: &str, rows: &[&NodeRow]| {
            let summary = words::count(rows.len(), "host");
            let drawn = match has_cards {
                true => Rack {
                    cards: rows.iter().map(|row| HostLine::new(row)).collect(),
                    ..Rack::default()
                },
                false => Rack::of_squares(rows, pitch, links_all),
            };
            Rack { name: name.into(), summary, ..drawn }
        };
        let partitions = grouped.into_iter().map(|(label, racks)| {
            let all = Vec::from_iter(racks.values().flatten().copied());
            let live = || all.iter().map(|row| &row.report).filter(|node| node.state.is_active());
            let (used, capacity) = (
                live().map(|node| node.used.memory_mb).sum(),
                live().map(|node| node.capacity.memory_mb).sum(),
            );
            Partition {
                name: partition_name(label).into(),
                summary: format!(
                    "{} in {}, {} of {} in use",
                    words::count(all.len(), "host"),
                    words::count(racks.len(), "rack"),
                    words::memory(used),
                    words::memory(capacity),
                ),
                racks: match racks.len() {
                    ..=MOST_RACKS => {
                        racks.iter().map(|((_, name), rows)| rack(name, rows)).collect()
                    }
                    _ => vec![rack("", &all)],
                },
            }
        });
        Self {
            has_cards,
            pitch,
            side: side(pitch),
            overhang: if links_all { 0 } else { 2 },
            partitions: partitions.collect(),
        }
    }
}

fn side(pitch: usize) -> usize {
    pitch * 5 / 6
}

impl Rack {
    fn of_squares(rows: &[&NodeRow], pitch: usize, links_all: bool) -> Self {
        let columns = ((rows.len() * 5 / 2).isqrt().next_multiple_of(10))
            .clamp(10, WIDEST_RACK / pitch / 10 * 10);
        let (width, height) = (columns * pitch, rows.len().div_ceil(columns) * pitch);
        let (mut rack, side) = (Self { width, height, ..Self::default() }, side(pitch));
        for (index, row) in rows.iter().enumerate() {
            let (x, y) = (index % columns * pitch, index / columns * pitch);
            let is_healthy = Condition::of(row) == Condition::Healthy;
            if is_healthy {
                let (used, capacity) = (row.report.used.memory_mb, row.report.capacity.memory_mb);
                let shade = (used * (SHADES as u64 - 1)).div_ceil(capacity.max(1)) as usize;
                let _ =
                    write!(rack.shades[shade.min(SHADES - 1)], "M{x} {y}h{side}v{side}h-{side}z");
            }
            if links_all || !is_healthy {
                let needs_attention = Condition::of(row).needs_attention();
                let (x, y) = (x as i64, y as i64);
                rack.cells.push(Cell {
                    x,
                    y,
                    host: HostLine::new(row),
                    is_healthy,
                    needs_attention,
                });
            }
        }
        rack
    }
}

#[cfg(test)]
mod tests {
    use raddle_health::Standing;
    use raddle_types::{NodeId, NodeState, Resource};
    use raddle_view::NodeReport;

    use super::*;

    /// The first is quarantined.
    fn map(hosts: usize, per_rack: usize) -> Map {
        let row = |number: usize| NodeRow {
            silent_for: None,
            report: NodeReport {
                attributes: Default::default(),
                id: NodeId::new(&format!("n{number}")[..], 1),
                http_port: 0,
                rack: format!("/{}", number / per_rack).into(),
                label: "".into(),
                state: NodeState::Running,
                drain_timeout: None,
                health: Default::default(),
                capacity: Resource::new(8, 1),
                used: Resource::new(number as u64 % 10, 1),
                containers: 0,
            },
            standing: if number == 0 { Standing::Quarantined } else { Standing::Healthy },
            is_enforced: true,
            orders: None,
            is_drained: false,
            remaining: Default::default(),
            departure: None,
            score: 0.0,
            tags: Default::default(),
            avoided_by: Vec::new(),
            avoided_by_types: Vec::new(),
            faults: Vec::new(),
            version: "".into(),
            machine: None,
        };
        let rows = Vec::from_iter((0..hosts).map(row));
        Map::of(&Vec::from_iter(&rows))
    }

    #[test]
    fn every_host_is_drawn_at_any_size_and_a_troubled_one_keeps_its_link() {
        for (hosts, per_rack, racks, links) in [
            (3, 2, 2, 3),
            (500, 40, 13, 500),
            (10_000, 40, 250, 1),
            (10_000, 10_000, 1, 1),
            (10_000, 1, 1, 1),
        ] {
            let drawn = map(hosts, per_rack).partitions.remove(0).racks;
            let sum = |count: fn(&Rack) -> usize| drawn.iter().map(count).sum::<usize>();
            assert_eq!((drawn.len(), sum(|r| r.cards.len() + r.cells.len())), (racks, links));
            let squares = sum(|rack| rack.shades.concat().matches('z').count());
            let marked = sum(|rack| rack.cells.iter().filter(|cell| cell.needs_attention).count());
            assert_eq!(squares + marked + sum(|rack| rack.cards.len()), hosts);
            assert!(drawn.iter().all(|rack| rack.width <= WIDEST_RACK && rack.height < 800));
        }
    }
}
