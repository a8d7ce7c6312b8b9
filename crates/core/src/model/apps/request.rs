//! What an application still wants under one priority and allocation request id.

use std::sync::Arc;

use indexmap::IndexMap;
use raddle_types::{HostKey, PartitionKey, PlaceKey, QueueKey, RackKey, Resource, Time};
use rustc_hash::FxBuildHasher;

use super::placement::Placement;
use crate::api::ResourceRequest;

/// How close a container is to where it was wanted: Hadoop's node-local, rack-local or off-switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Locality {
    Host,
    Rack,
    Anywhere,
}

/// The keys of the place and the label that a `ResourceRequest` names.
#[derive(Clone, Copy)]
pub struct Target {
    pub place: PlaceKey,
    pub partition: PartitionKey,
}

/// What is left of the `ResourceRequest` for one host, one rack or `*`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub count: u32,
    pub relax: bool,
    /// The request's `round` when the AM sent this.
    round: u32,
    /// Whether the scheduler has noted that the request would like this host.
    is_watched: bool,
}

/// All the `ResourceRequest`s of one key. The count for `*` is the number of containers wanted, and
/// the others say where. Hosts and racks that are left over after it reaches zero are kept, because
/// stock clients resend only what they changed.
#[derive(Clone, Debug)]
pub struct PendingRequest {
    pub size: Resource,
    /// The partition that its label names.
    pub named_partition: PartitionKey,
    /// The partition that it is served in. It differs only for a request that follows its hosts.
    pub partition: PartitionKey,
    pub placement: Option<Arc<Placement>>,
    pub anywhere: Wanted,
    /// A rack's zero stays, because it masks the hosts of that rack.
    pub racks: IndexMap<RackKey, Wanted, FxBuildHasher>,
    /// How many racks are above zero, so that a search need not walk the others.
    racks_wanted: usize,
    pub hosts: IndexMap<HostKey, Wanted, FxBuildHasher>,
    /// How often it has been served in full. Hosts and racks from earlier rounds are leftovers.
    round: u32,
    /// When it first came to want more since its last grant. Locality waits count from here.
    pub since: Time,
    served_since: bool,
    pub wait: WaitState,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WaitState {
    /// Why the last try failed.
    pub reason: Option<Blocked>,
    /// Since when it has gone without a grant.
    pub blocked_since: Option<Time>,
    /// When it first passed over an avoided host that had room.
    pub avoiding_since: Option<Time>,
}

/// Why a request cannot have a container now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    NotActivated,
    /// This queue, its own or one above, would pass its maximum capacity.
    MaxCapacity(QueueKey),
    UserLimit,
    /// No node that it accepts would fit it even when empty.
    NoNode,
    NoRoom,
    /// There is room, but further away than it would like: at this locality in this partition.
    Locality {
        until: Time,
        locality: Locality,
        partition: PartitionKey,
    },
    /// A higher priority of the same application waits for locality.
    Outranked,
    /// There is room only on avoided hosts, and a better host could free up.
    Avoiding {
        until: Time,
    },
}

impl Blocked {
    /// When the request is tried again even if nothing has changed.
    pub fn until(self) -> Option<Time> {
        match self {
            Self::Locality { until, .. } | Self::Avoiding { until } => Some(until),
            Self::NotActivated
            | Self::MaxCapacity(_)
            | Self::UserLimit
            | Self::NoNode
            | Self::NoRoom
            | Self::Outranked => None,
        }
    }
}

impl PendingRequest {
    pub fn new(size: Resource, now: Time) -> Self {
        Self {
            size,
            named_partition: PartitionKey::DEFAULT,
            partition: PartitionKey::DEFAULT,
            placement: None,
            anywhere: Wanted::default(),
            racks: IndexMap::default(),
            racks_wanted: 0,
            hosts: IndexMap::default(),
            round: 0,
            since: now,
            served_since: false,
            wait: WaitState::default(),
        }
    }

    #[inline]
    pub fn wanted(&self) -> u32 {
        self.anywhere.count
    }

    /// How many racks have a count above zero.
    #[inline]
    pub fn racks_wanted(&self) -> usize {
        self.racks_wanted
    }

    pub fn is_spent(&self) -> bool {
        self.wanted() == 0 && self.hosts.is_empty() && self.racks_wanted == 0
    }

    /// Whether only the hosts that it names will do.
    pub fn is_strict(&self) -> bool {
        !self.anywhere.relax && self.open_racks().next().is_none()
    }

    /// The racks in which any host will do.
    pub fn open_racks(&self) -> impl Iterator<Item = (&RackKey, &Wanted)> {
        let racks = self.racks.iter().filter(|(_, rack)| rack.count > 0).take(self.racks_wanted);
        racks.filter(|(_, rack)| rack.relax)
    }

    /// Does nothing if the rack is not named.
    fn change_rack(&mut self, rack: RackKey, change: impl FnOnce(&mut Wanted)) {
        let Some(wanted) = self.racks.get_mut(&rack) else { return };
        self.racks_wanted -= usize::from(wanted.count > 0);
        change(wanted);
        self.racks_wanted += usize::from(wanted.count > 0);
    }

    pub fn count_of_racks_is_right(&self) -> bool {
        self.racks_wanted == self.racks.values().filter(|wanted| wanted.count > 0).count()
    }

    /// Whether a host or rack is worth waiting for. A leftover may still attract a grant, but delays none.
    pub fn is_current(&self, wanted: &Wanted) -> bool {
        wanted.round >= self.round
    }

    /// Takes in what the AM sent, which has been checked and had its size rounded.
    pub fn set(&mut self, request: &ResourceRequest, target: Target, now: Time) {
        let sent = Wanted {
            count: request.count,
            relax: request.relax,
            round: self.round,
            is_watched: false,
        };
        match target.place {
            PlaceKey::Host(host) if sent.count == 0 => _ = self.hosts.swap_remove(&host),
            PlaceKey::Host(host) => _ = self.hosts.insert(host, sent),
            PlaceKey::Rack(rack) => {
                let before = self.racks.insert(rack, sent).unwrap_or_default();
                self.racks_wanted -= usize::from(before.count > 0);
                self.racks_wanted += usize::from(sent.count > 0);
            }
            PlaceKey::Anywhere => {
                // A request that keeps growing, and gets nothing, must not wait for locality for ever.
                if sent.count > self.wanted() && (self.wanted() == 0 || self.served_since) {
                    (self.since, self.served_since) = (now, false);
                }
                if self.wanted() == 0 {
                    (self.wait.avoiding_since, self.wait.blocked_since) = (None, None);
                }
                if (self.size, self.anywhere.relax) != (request.size, sent.relax) {
                    self.hosts.values_mut().for_each(|wanted| wanted.is_watched = false);
                }
                (self.anywhere, self.size) = (sent, request.size);
                (self.named_partition, self.partition) = (target.partition, target.partition);
            }
        }
    }

    /// The hosts that no earlier call has returned.
    pub(super) fn take_unwatched_hosts(&mut self) -> impl Iterator<Item = HostKey> {
        let hosts = self.hosts.iter_mut();
        hosts.filter_map(|(&host, wanted)| {
            (!std::mem::replace(&mut wanted.is_watched, true)).then_some(host)
        })
    }

    /// The closest locality at which the request accepts a container on this host.
    pub fn locality_for(&self, host: HostKey, rack: RackKey) -> Option<Locality> {
        self.locality_in(rack, self.hosts.contains_key(&host))
    }

    /// The same for a caller that already knows whether the request names the host.
    pub fn locality_in(&self, rack: RackKey, names_host: bool) -> Option<Locality> {
        // An AM that maps racks differently does not name our rack. The host that it names still counts.
        let rack = self.racks.get(&rack);
        if self.wanted() == 0 {
            None
        } else if names_host && rack.is_none_or(|rack| rack.count > 0) {
            Some(Locality::Host)
        } else if rack.is_some_and(|rack| rack.relax && rack.count > 0) {
            Some(Locality::Rack)
        } else {
            self.anywhere.relax.then_some(Locality::Anywhere)
        }
    }

    /// Lowers the counts that a grant uses up, since the AM's own update comes a heartbeat later.
    pub fn charge(&mut self, locality: Locality, host: HostKey, rack: RackKey) {
        self.anywhere.count -= 1;
        self.served_since = true;
        self.round = self.round.saturating_add(u32::from(self.wanted() == 0));
        if locality <= Locality::Rack {
            self.change_rack(rack, |wanted| wanted.count -= 1);
        }
        if locality == Locality::Host
            && let Some(wanted) = self.hosts.get_mut(&host)
        {
            wanted.count -= 1;
            if wanted.count == 0 {
                self.hosts.swap_remove(&host);
            }
        }
    }

    /// Undoes [`Self::charge`], for a grant that the AM never saw.
    pub fn refund(&mut self, locality: Locality, host: HostKey, rack: RackKey) {
        self.round = self.round.saturating_sub(u32::from(self.wanted() == 0));
        self.anywhere.count = self.anywhere.count.saturating_add(1);
        if locality <= Locality::Rack {
            self.change_rack(rack, |wanted| wanted.count = wanted.count.saturating_add(1));
        }
        if locality == Locality::Host {
            let wanted = self.hosts.entry(host).or_default();
            (wanted.count, wanted.round) = (wanted.count.saturating_add(1), self.round);
        }
    }
}
