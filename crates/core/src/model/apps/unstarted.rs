//! Hosts where grants never start.
//!
//! A node that refuses a start tells only the AM. All that the ResourceManager sees is a grant that
//! is given up unstarted. A surplus grant ends the same way, and if its AM happens to want more of
//! the same just then, only repetition tells the two apart.

use std::collections::{BTreeMap, BTreeSet};

use raddle_types::{HostKey, Time};
use rustc_hash::FxHashMap;

use super::trouble::TASK_MEMORY;

/// After this many in a row, with no start there in between, it is no longer chance.
pub const REFUSES: u32 = 3;
/// How many hosts one application may doubt. Were it all of them, each of its searches would have
/// to look at every node.
const HOSTS_DOUBTED: usize = 64;

#[derive(Clone, Copy)]
struct Replaced {
    times: u32,
    last: Time,
}

/// A grant whose replacement has been asked for, and has yet to start.
#[derive(Clone, Copy)]
pub struct Suspicion {
    pub host: HostKey,
    pub delivered: Time,
    replaced: Time,
}

/// The grants that one application gave up unstarted.
#[derive(Default)]
pub struct Unstarted {
    /// When each grant was delivered, by host and priority, for those given up since the AM's last
    /// call.
    given_up: BTreeMap<(HostKey, i32), Time>,
    /// The same for the call before, since an AM may take one more call to ask for a replacement.
    given_up_before: BTreeMap<(HostKey, i32), Time>,
    replaced: FxHashMap<HostKey, Replaced>,
    suspicions: Vec<Suspicion>,
    /// How many hosts it has come to doubt since a container of its own last started. At
    /// [`HOSTS_DOUBTED`] the hosts are not the cause, so it doubts none until one starts.
    doubted_in_a_row: usize,
}

impl Unstarted {
    /// How often a grant there has had to be replaced lately.
    pub fn on(&self, host: HostKey, now: Time) -> u32 {
        let recent = self.replaced.get(&host).filter(|record| now - record.last <= TASK_MEMORY);
        recent.map_or(0, |record| record.times)
    }

    pub fn give_up(&mut self, host: HostKey, priority: i32, delivered: Time) {
        if self.has_room_for(host) {
            self.given_up.entry((host, priority)).or_insert(delivered);
        }
    }

    fn has_room_for(&self, host: HostKey) -> bool {
        self.doubted_in_a_row < HOSTS_DOUBTED
            && (self.replaced.len() < HOSTS_DOUBTED || self.replaced.contains_key(&host))
    }

    /// Call at the end of each `allocate`, with the priorities at which it asked for more.
    pub fn after_call(&mut self, wanting_more: &BTreeSet<i32>, now: Time) {
        let wants_more = |(_, priority): &(HostKey, i32)| wanting_more.contains(priority);
        let older =
            std::mem::replace(&mut self.given_up_before, std::mem::take(&mut self.given_up));
        let replaced = (self.given_up_before.extract_if(.., |key, _| wants_more(key)))
            .chain(older.into_iter().filter(|(key, _)| wants_more(key)));
        let hosts: BTreeMap<_, _> = replaced.map(|((host, _), at)| (host, at)).collect();
        if self.replaced.len() == HOSTS_DOUBTED {
            self.replaced.retain(|_, record| now - record.last <= TASK_MEMORY);
        }
        for (host, delivered) in hosts {
            if !self.has_room_for(host) {
                continue;
            }
            let times = self.on(host, now).saturating_add(1);
            self.replaced.insert(host, Replaced { times, last: now });
            self.doubted_in_a_row += usize::from(times == 1);
            if self.suspicions.iter().all(|known| known.host != host) {
                self.suspicions.push(Suspicion { host, delivered, replaced: now });
            }
        }
        if self.doubted_in_a_row == HOSTS_DOUBTED {
            self.retain(|_| false);
        }
    }

    /// A container has started. Returns whether this changes the application's opinion of its host.
    pub fn clear(&mut self, host: HostKey) -> bool {
        self.doubted_in_a_row = 0;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn doubted_after(unstarted: &mut Unstarted, hosts: std::ops::Range<u32>, now: Time) -> usize {
        hosts.for_each(|host| unstarted.give_up(HostKey(host), 1, now));
        unstarted.after_call(&[1].into(), now);
        (0..1000).filter(|&host| unstarted.on(HostKey(host), now) > 0).count()
    }

    #[test]
    fn an_am_that_starts_nothing_anywhere_doubts_no_host() {
        let unstarted = &mut Unstarted::default();
        assert_eq!(doubted_after(unstarted, 0..40, Time(0)), 40);
        assert_eq!(doubted_after(unstarted, 40..80, Time(0)), 0);
        assert_eq!(doubted_after(unstarted, 80..90, Time(0)), 0);
        unstarted.clear(HostKey(999));
        assert_eq!(doubted_after(unstarted, 0..1, Time(0)), 1);
    }

    #[test]
    fn only_so_many_hosts_are_doubted_at_a_time() {
        let unstarted = &mut Unstarted::default();
        assert_eq!(doubted_after(unstarted, 0..40, Time(0)), 40);
        unstarted.clear(HostKey(999));
        assert_eq!(doubted_after(unstarted, 40..500, Time(0)), HOSTS_DOUBTED);
        let later = Time(1) + TASK_MEMORY;
        assert_eq!(doubted_after(unstarted, 0..0, later), 0);
        assert_eq!(doubted_after(unstarted, 900..901, later), 1);
    }
}
