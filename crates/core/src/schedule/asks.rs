//! What an application wants, in the rows that YARN's protocol sends.

use std::collections::BTreeMap;
use std::sync::Arc;

use raddle_types::{Resource, Time};

use super::lines::Spot;
use super::search::Wait;
use crate::cluster::DEFAULT_PARTITION;
use crate::constraints::Placement;
use crate::keys::{NodeKey, PartitionKey};

/// The place of a row that accepts any host.
pub const ANYWHERE: &str = "*";

/// Names an ask within its application. Lower is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskKey {
    pub priority: i32,
    pub request_id: i64,
}

impl AskKey {
    pub(crate) const MASTER: Self = Self { priority: 0, request_id: -1 };
}

/// One row as an AM sends it. It replaces the row with the same key and place.
#[derive(Clone, Debug, PartialEq)]
pub struct AskRow {
    pub key: AskKey,
    /// A host, a rack (which starts with `/`) or [`ANYWHERE`].
    pub place: String,
    pub size: Resource,
    pub count: u32,
    /// On a rack or `*` row, whether a container may be granted at that level.
    pub relax: bool,
    /// `None` takes the application's label.
    pub label: Option<String>,
}

/// How close a container is to where it was wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Host,
    Rack,
    Anywhere,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub count: u32,
    pub relax: bool,
    /// The ask's round when the row was sent.
    round: u32,
}

/// All the rows of one key. The `*` row's count is the number of containers wanted; the others
/// say where. Rows left over after it reaches zero are kept, not deleted: stock clients resend
/// only the rows that they changed.
#[derive(Clone, Debug)]
pub(crate) struct Ask {
    pub size: Resource,
    /// The one that its label names, and the one that it is served in.
    pub named_partition: PartitionKey,
    pub partition: PartitionKey,
    pub placement: Option<Arc<Placement>>,
    pub anywhere: Row,
    /// Zero counts stay, because they mask the rack's host rows.
    pub racks: BTreeMap<Arc<str>, Row>,
    /// How many of those are above zero, so that a search need not walk the others.
    racks_wanted: usize,
    pub hosts: BTreeMap<Arc<str>, Row>,
    /// How often it has been served in full. Rows from earlier rounds are leftovers.
    round: u32,
    /// When it first came to want more since its last grant. Locality waits count from here.
    pub since: Time,
    served_since: bool,
    /// When it first passed over an avoided host that had room.
    pub avoiding_since: Option<Time>,
    /// Since when it has gone without a grant.
    pub blocked_since: Option<Time>,
    pub wait: Option<Wait>,
    /// `None` while it wants nothing.
    pub spot: Option<Spot>,
    pub reserved: Option<NodeKey>,
}

impl Ask {
    pub fn new(size: Resource, now: Time) -> Self {
        Self {
            size,
            named_partition: DEFAULT_PARTITION,
            partition: DEFAULT_PARTITION,
            placement: None,
            anywhere: Row::default(),
            racks: BTreeMap::new(),
            racks_wanted: 0,
            hosts: BTreeMap::new(),
            since: now,
            served_since: false,
            avoiding_since: None,
            round: 0,
            blocked_since: None,
            wait: None,
            spot: None,
            reserved: None,
        }
    }

    pub fn wanted(&self) -> u32 {
        self.anywhere.count
    }

    pub fn is_spent(&self) -> bool {
        self.wanted() == 0 && self.hosts.is_empty() && self.racks_wanted == 0
    }

    /// Whether only the hosts that it names will do.
    pub fn is_strict(&self) -> bool {
        !self.anywhere.relax && self.open_racks().next().is_none()
    }

    /// The racks in which any host will do.
    pub fn open_racks(&self) -> impl Iterator<Item = (&Arc<str>, &Row)> {
        let wanted = self.racks.iter().filter(|(_, row)| row.count > 0).take(self.racks_wanted);
        wanted.filter(|(_, row)| row.relax)
    }

    /// Does nothing, and returns false, if there is no such row.
    fn change_rack(&mut self, rack: &str, change: impl FnOnce(&mut Row)) -> bool {
        let Some(row) = self.racks.get_mut(rack) else { return false };
        self.racks_wanted -= usize::from(row.count > 0);
        change(row);
        self.racks_wanted += usize::from(row.count > 0);
        true
    }

    pub fn count_of_racks_is_right(&self) -> bool {
        self.racks_wanted == self.racks.values().filter(|row| row.count > 0).count()
    }

    /// Whether a row is worth waiting for. A leftover may still attract a grant, but delays none.
    pub fn is_current(&self, row: &Row) -> bool {
        row.round >= self.round
    }

    /// `row` has been checked, and its size rounded.
    pub fn set(&mut self, row: &AskRow, partition: PartitionKey, now: Time) {
        let (place, sent) =
            (row.place.as_str(), Row { count: row.count, relax: row.relax, round: self.round });
        if place == ANYWHERE {
            // One that keeps growing, and gets nothing, must not hold out for ever.
            if sent.count > self.wanted() && (self.wanted() == 0 || self.served_since) {
                (self.since, self.served_since) = (now, false);
            }
            if self.wanted() == 0 {
                (self.avoiding_since, self.blocked_since) = (None, None);
            }
            (self.anywhere, self.size) = (sent, row.size);
            (self.named_partition, self.partition) = (partition, partition);
        } else if place.starts_with('/') {
            if !self.change_rack(place, |row| *row = sent) {
                self.racks.insert(place.into(), sent);
                self.racks_wanted += usize::from(sent.count > 0);
            }
        } else if sent.count == 0 {
            self.hosts.remove(place);
        } else {
            self.hosts.insert(place.into(), sent);
        }
    }

    /// The closest level at which the rows admit a container on this host.
    pub fn level_for(&self, host: &str, rack: &str) -> Option<Level> {
        // An AM that maps racks differently sends no row for ours. Its host row still counts.
        let rack = self.racks.get(rack);
        if self.wanted() == 0 {
            None
        } else if self.hosts.contains_key(host) && rack.is_none_or(|rack| rack.count > 0) {
            Some(Level::Host)
        } else if rack.is_some_and(|rack| rack.relax && rack.count > 0) {
            Some(Level::Rack)
        } else {
            self.anywhere.relax.then_some(Level::Anywhere)
        }
    }

    /// Lowers the rows that a grant uses up, since the AM's own update comes a heartbeat later.
    pub fn charge(&mut self, level: Level, host: &str, rack: &str) {
        self.anywhere.count -= 1;
        self.served_since = true;
        self.round = self.round.saturating_add(u32::from(self.wanted() == 0));
        if level <= Level::Rack {
            self.change_rack(rack, |row| row.count -= 1);
        }
        if level == Level::Host
            && let Some(row) = self.hosts.get_mut(host)
        {
            row.count -= 1;
            if row.count == 0 {
                self.hosts.remove(host);
            }
        }
    }

    /// Undoes [`Self::charge`], for a grant that the AM never saw.
    pub fn refund(&mut self, level: Level, host: &Arc<str>, rack: &str) {
        self.round = self.round.saturating_sub(u32::from(self.wanted() == 0));
        self.anywhere.count = self.anywhere.count.saturating_add(1);
        if level <= Level::Rack {
            self.change_rack(rack, |row| row.count = row.count.saturating_add(1));
        }
        if level == Level::Host {
            let row = self.hosts.entry(host.clone()).or_default();
            (row.count, row.round) = (row.count.saturating_add(1), self.round);
        }
    }
}
