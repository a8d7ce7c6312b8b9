//! What the ports and the submission path take before they refuse.

use raddle_config::RmSettings;
use raddle_wire::{Exception, Guards, RemoteError, connection_room};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A submission takes one place in the backlog, and another for each of these that it fills.
const BYTES_PER_PLACE: usize = 64 << 10;
/// With no list of hosts to go by, less room than this is worth a warning.
const USUAL_CONNECTIONS: usize = 3000;

/// For the ports of clients, AMs and admins.
pub fn guards(settings: &RmSettings) -> Guards {
    Guards {
        max_frame: settings.limits.frame_bytes,
        max_connections: settings.limits.connections,
        may_fill_the_room: false,
        owner: settings.owner,
        has_standbys: settings.failover.is_some(),
        on_answer: crate::system::latency::record_rpc,
    }
}

/// Nodes come first when open files run short.
pub fn node_guards(settings: &RmSettings) -> Guards {
    Guards { may_fill_the_room: true, ..guards(settings) }
}

pub fn warn_of_few_files(settings: &RmSettings) {
    let (hosts, room) = (settings.host_rules.include.len(), connection_room());
    // A node and, on average, an AM and its client on each host.
    let needed = if hosts > 0 { 3 * hosts } else { USUAL_CONNECTIONS };
    if room < needed && settings.owner.is_none() {
        tracing::warn!(
            "the open-file limit leaves room for {room} connections, but every node, AM and \
             client holds one and this cluster may need {needed}; raise the hard limit \
             (ulimit -Hn, LimitNOFILE)"
        );
    }
}

/// Submissions that have been received and not yet answered.
pub struct Backlog {
    free: Semaphore,
    places: usize,
}

impl Backlog {
    pub fn new(settings: &RmSettings) -> Self {
        let places = settings.limits.submission_backlog;
        Self { free: Semaphore::new(places), places }
    }

    /// Hold the result until the submission is answered. An empty backlog takes one of any size.
    pub fn enter(&self, bytes: usize) -> Result<SemaphorePermit<'_>, RemoteError> {
        let places = (1 + bytes / BYTES_PER_PLACE).min(self.places);
        self.free.try_acquire_many(places as u32).map_err(|_| {
            Exception::Retriable.with(format!(
                "too many submissions are waiting (raddle.limits.submission-backlog is {}); \
                 submit again shortly",
                self.places
            ))
        })
    }
}
