//! Hosts where one application's grants never start.
//!
//! A node that refuses a start tells only the AM. All that the ResourceManager sees is a grant that
//! is given up unstarted. A surplus grant ends the same way, but its AM asks for no replacement.

use std::collections::BTreeMap;

use raddle_types::Time;

use super::trouble::TASK_MEMORY;
use crate::keys::HostKey;

/// In this many calls, with no start there in between, it is no longer chance.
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

#[derive(Default)]
pub(crate) struct Unstarted {
    /// When a grant was delivered, for those given up since the AM's last call and in that call.
    /// An AM may take one more call to ask for the replacement.
    given_up: BTreeMap<HostKey, Time>,
    given_up_before: BTreeMap<HostKey, Time>,
    replaced: BTreeMap<HostKey, Replaced>,
    suspicions: Vec<Suspicion>,
}

impl Unstarted {
    /// How often a grant there has had to be replaced lately.
    pub fn on(&self, host: HostKey, now: Time) -> u32 {
        let recent = self.replaced.get(&host).filter(|record| now - record.last <= TASK_MEMORY);
        recent.map_or(0, |record| record.times)
    }

    pub fn give_up(&mut self, host: HostKey, delivered: Time) {
        self.given_up.entry(host).or_insert(delivered);
    }

    /// Call at the end of each `allocate`.
    pub fn after_call(&mut self, asks_for_more: bool, now: Time) {
        let mut latest = std::mem::take(&mut self.given_up);
        if !asks_for_more {
            self.given_up_before = latest;
            return;
        }
        latest.append(&mut self.given_up_before);
        for (host, delivered) in latest {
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
        self.given_up.retain(|&host, _| stays(host));
        self.given_up_before.retain(|&host, _| stays(host));
        self.replaced.retain(|&host, _| stays(host));
        self.suspicions.retain(|suspicion| stays(suspicion.host));
    }

    /// The suspicions that are borne out by the start of a container granted at this time.
    pub fn take_confirmed(&mut self, granted: Time) -> Vec<Suspicion> {
        self.suspicions.extract_if(.., |suspicion| suspicion.replaced <= granted).collect()
    }
}
