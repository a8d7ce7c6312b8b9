//! How much one application may have the scheduler remember.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::app::Work;
use crate::handlers::master::Demand;
use crate::refusal::{Refusal, RefusalKind};
use crate::schedule::asks::{ANYWHERE, AskRow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AskLimits {
    /// One for each ask, and one for each host and rack that it names. The number of containers
    /// that a row wants costs nothing.
    pub rows: usize,
    pub blacklist: usize,
}

impl Default for AskLimits {
    fn default() -> Self {
        Self { rows: 1_000_000, blacklist: 100_000 }
    }
}

impl AskLimits {
    /// A call that adds nothing always passes, so an AM at a limit can still cancel and release.
    pub(super) fn check(self, work: &mut Work, demand: &Demand) -> Result<(), Refusal> {
        self.check_blacklist(work, demand)?;
        self.check_rows(work, &demand.rows)
    }

    fn check_blacklist(self, work: &Work, demand: &Demand) -> Result<(), Refusal> {
        let listed = &work.blacklist;
        if listed.len() + demand.blacklist.len() <= self.blacklist {
            return Ok(());
        }
        let added: FxHashSet<_> =
            demand.blacklist.iter().filter(|place| !listed.contains(*place)).collect();
        let is_there = |place: &&String| listed.contains(*place) || added.contains(place);
        let removed: FxHashSet<_> = demand.unblacklist.iter().filter(is_there).collect();
        let total = listed.len() + added.len() - removed.len();
        if total <= self.blacklist {
            return Ok(());
        }
        Err(RefusalKind::BadBlacklist.because(format!(
            "the blacklist would have {total} entries, but raddle.limits.blacklist allows {}; \
             remove some, or name racks instead of hosts",
            self.blacklist
        )))
    }

    fn check_rows(self, work: &mut Work, rows: &[AskRow]) -> Result<(), Refusal> {
        // Counting takes a pass over every ask, so it waits until the limit could be in reach.
        // A row for a host may bring a new ask with it.
        work.rows_at_most = work.rows_at_most.saturating_add(2 * rows.len());
        if work.rows_at_most <= self.rows {
            return Ok(());
        }
        let added = rows_added(work, rows);
        if added == 0 {
            return Ok(());
        }
        let held: usize = work.asks.values().map(|ask| 1 + ask.hosts.len() + ask.racks.len()).sum();
        if held + added <= self.rows {
            work.rows_at_most = held + added;
            return Ok(());
        }
        Err(RefusalKind::BadSize.because(format!(
            "Invalid resource request: the application would have {} pending rows, but \
             raddle.limits.ask-rows allows {}; cancel some, or ask for equal containers in one row",
            held + added,
            self.rows
        )))
    }
}

fn rows_added(work: &Work, rows: &[AskRow]) -> usize {
    let mut added = BTreeSet::new();
    for AskRow { key, place, count, .. } in rows {
        let ask = work.asks.get(key);
        let is_new = match &place[..] {
            ANYWHERE => *count > 0 && ask.is_none(),
            // A rack's zero stays, for as long as its ask does.
            rack if rack.starts_with('/') => {
                ask.map_or(*count > 0, |ask| !ask.racks.contains_key(rack))
            }
            host => *count > 0 && ask.is_none_or(|ask| !ask.hosts.contains_key(host)),
        };
        if is_new {
            added.insert((key, &place[..]));
            added.extend(ask.is_none().then_some((key, ANYWHERE)));
        }
    }
    added.len()
}
