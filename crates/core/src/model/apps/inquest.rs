//! Which host made an attempt fail, when no exit status says so.
//!
//! An executor outlives the tasks that fail inside it, and exits cleanly. It is the AM that gives
//! up, most often on another host. So the hosts of a failed attempt become suspects, the retry keeps
//! away from them, and they are blamed only if the retry then succeeds without them.

use std::collections::BTreeSet;
use std::time::Duration;

use raddle_health::{Outcome, Run};
use raddle_types::{HostKey, Time};

/// An attempt with containers on more hosts than this tells next to nothing of each.
const MOST_SUSPECTS: usize = 16;
const ATTEMPTS_KEPT: usize = 4;

#[derive(Default)]
pub struct Inquest {
    /// Where the current attempt's tasks have started, up to one more than [`MOST_SUSPECTS`].
    task_hosts: BTreeSet<HostKey>,
    /// The attempts that failed after starting containers, and have not been explained.
    pub failed: Vec<FailedAttempt>,
    /// The clean exits that count only if the current attempt does not fail, oldest first.
    pub held: Vec<HeldExit>,
    /// In the current attempt, whether held or not.
    pub clean_exits: u32,
    /// A container of the current attempt was killed for its memory or its logs, which explains enough.
    pub has_passed_limit: bool,
}

pub struct FailedAttempt {
    pub am_host: Option<HostKey>,
    /// Empty if they were too many.
    pub task_hosts: BTreeSet<HostKey>,
    /// The hosts of its containers that the AM's last words blame.
    pub named: BTreeSet<HostKey>,
    pub cause: String,
    pub started: Time,
    pub ran_for: Duration,
}

pub struct HeldExit {
    pub host: HostKey,
    pub outcome: Outcome,
    pub run: Option<Run>,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspected {
    No,
    /// A failed attempt had a container there.
    WasUsed,
    WasNamed,
}

impl Inquest {
    #[inline]
    pub fn note_task(&mut self, host: HostKey) {
        if self.task_hosts.len() <= MOST_SUSPECTS {
            self.task_hosts.insert(host);
        }
    }

    pub fn has_tasks(&self) -> bool {
        !self.task_hosts.is_empty()
    }

    /// `None` if they are too many to tell anything.
    pub fn task_hosts(&self) -> Option<&BTreeSet<HostKey>> {
        Some(&self.task_hosts).filter(|hosts| hosts.len() <= MOST_SUSPECTS)
    }

    pub fn add_failed(&mut self, attempt: FailedAttempt) {
        if self.failed.len() == ATTEMPTS_KEPT {
            self.failed.remove(0);
        }
        self.failed.push(attempt);
    }

    pub fn end_attempt(&mut self) {
        self.task_hosts.clear();
        (self.clean_exits, self.has_passed_limit) = (0, false);
    }

    #[inline]
    pub fn suspects(&self, host: HostKey) -> Suspected {
        let of = |attempt: &FailedAttempt| {
            if attempt.named.contains(&host) {
                Suspected::WasNamed
            } else if attempt.named.is_empty() && attempt.task_hosts.contains(&host) {
                Suspected::WasUsed
            } else {
                Suspected::No
            }
        };
        self.failed.iter().map(of).max().unwrap_or(Suspected::No)
    }

    pub fn retain(&mut self, stays: impl Fn(HostKey) -> bool) {
        self.task_hosts.retain(|&host| stays(host));
        self.held.retain(|exit| stays(exit.host));
        for attempt in &mut self.failed {
            attempt.am_host = attempt.am_host.filter(|&host| stays(host));
            attempt.task_hosts.retain(|&host| stays(host));
            attempt.named.retain(|&host| stays(host));
        }
    }
}
