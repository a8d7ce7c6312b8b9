//! Hosts where grants never start.
//!
//! A node that refuses a start tells only the AM. All that the ResourceManager sees is a grant that
//! is given up unstarted. A surplus grant ends the same way, and if its AM happens to want more of
//! the same just then, only repetition tells the two apart.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{AppId, Time};

use super::trouble::TASK_MEMORY;
use crate::keys::HostKey;

/// After this many in a row, with no start there in between, it is no longer chance.
pub(crate) const REFUSES: u32 = 3;

#[derive(Clone, Copy)]
struct Replaced {
    times: u32,
    last: Time,
}

/// A grant whose replacement has been asked for, and has yet to start.
#[derive(Clone, Copy)]
pub(crate) struct Suspicion {
    pub host: HostKey,
    pub delivered: Time,
    replaced: Time,
}

/// One application's view.
#[derive(Default)]
pub(crate) struct Unstarted {
    /// By host and priority, when a grant was delivered, for those given up since the AM's last
    /// call and in that call. An AM may take one more call to ask for the replacement.
    given_up: BTreeMap<(HostKey, i32), Time>,
    given_up_before: BTreeMap<(HostKey, i32), Time>,
    replaced: BTreeMap<HostKey, Replaced>,
    suspicions: Vec<Suspicion>,
}

impl Unstarted {
    /// How often a grant there has had to be replaced lately.
    pub fn on(&self, host: HostKey, now: Time) -> u32 {
        let recent = self.replaced.get(&host).filter(|record| now - record.last <= TASK_MEMORY);
        recent.map_or(0, |record| record.times)
    }

    pub fn give_up(&mut self, host: HostKey, priority: i32, delivered: Time) {
        self.given_up.entry((host, priority)).or_insert(delivered);
    }

    /// Call at the end of each `allocate`, with the priorities at which it asked for more.
    pub fn after_call(&mut self, risen: &BTreeSet<i32>, now: Time) {
        let has_risen = |(_, priority): &(HostKey, i32)| risen.contains(priority);
        let older =
            std::mem::replace(&mut self.given_up_before, std::mem::take(&mut self.given_up));
        let replaced = (self.given_up_before.extract_if(.., |key, _| has_risen(key)))
            .chain(older.into_iter().filter(|(key, _)| has_risen(key)));
        let hosts: BTreeMap<_, _> = replaced.map(|((host, _), at)| (host, at)).collect();
        for (host, delivered) in hosts {
            let times = self.on(host, now).saturating_add(1);
            self.replaced.insert(host, Replaced { times, last: now });
            if self.suspicions.iter().all(|known| known.host != host) {
                self.suspicions.push(Suspicion { host, delivered, replaced: now });
            }
        }
    }

    /// Returns whether this changes the application's opinion of the host.
    pub fn clear(&mut self, host: HostKey) -> bool {
        let was_replaced = self.replaced.contains_key(&host);
        self.retain(|other| other != host);
        was_replaced
    }

    pub fn retain(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.given_up.retain(|&(host, _), _| stays(host));
        self.given_up_before.retain(|&(host, _), _| stays(host));
        self.replaced.retain(|&host, _| stays(host));
        self.suspicions.retain(|suspicion| stays(suspicion.host));
    }

    /// The suspicions that are borne out by the start of a container granted at this time.
    pub fn take_confirmed(&mut self, granted: Time) -> Vec<Suspicion> {
        self.suspicions.extract_if(.., |suspicion| suspicion.replaced <= granted).collect()
    }
}

/// One host's view: the grants that were replaced elsewhere since it was last cleared.
#[derive(Default)]
pub(crate) struct Misses {
    cleared: Time,
    in_a_row: u32,
    /// They count once the host is heard from, since a dead node refuses nothing.
    unheard: Vec<AppId>,
}

impl Misses {
    /// Call when the host starts a container, or its node turns out to have been away.
    pub fn clear(&mut self, now: Time) {
        *self = Self { cleared: now, ..Self::default() };
    }

    pub fn add(&mut self, app: AppId, delivered: Time) {
        if self.cleared < delivered {
            self.unheard.push(app);
        }
    }

    /// Call on a heartbeat. Returns the applications whose grants count against the host.
    pub fn take_telling(&mut self) -> Vec<AppId> {
        let mut apps = std::mem::take(&mut self.unheard);
        apps.retain(|_| {
            self.in_a_row = self.in_a_row.saturating_add(1);
            self.in_a_row >= REFUSES
        });
        apps
    }
}
