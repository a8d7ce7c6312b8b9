//! Says in plain words why an application waits, failed, or ran where it did.

mod census;
mod gist;
mod waits;

use std::fmt::Write;
use std::sync::Arc;

use raddle_types::{AppId, ExitStatus, Time, text};

pub(crate) use self::gist::{abridge, gist};
use crate::Core;
use crate::app::attempt::{Attempt, AttemptState, Cause, Failure, LaunchFault};
use crate::app::{App, AppState, FinalStatus};
use crate::schedule::asks::AskKey;
use crate::schedule::search::{Concern, Pick, Search};

/// The diagnostics tell of this many attempts, the latest.
const ATTEMPTS_TOLD: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// For lists. It does not look at every node.
    Brief,
    Full,
}

#[derive(Debug)]
pub struct AttemptStory {
    pub number: i32,
    pub host: Option<Arc<str>>,
    /// Why that host, if there is more to say than that it had room.
    pub placement: Option<String>,
    /// A phrase such as "exited with status 1".
    pub outcome: String,
    pub exit_status: Option<ExitStatus>,
    /// The node's words, which end with the tail of the AM's stderr. Untrusted text.
    pub detail: String,
}

impl Cause {
    fn phrase(self) -> String {
        match self {
            Self::Exited(ExitStatus::SUCCESS) => {
                "exited with status 0 without unregistering".into()
            }
            Self::Exited(status) => format!("exited with status {status}"),
            Self::NotLaunched(LaunchFault::Refused | LaunchFault::NotTried) => {
                "could not be launched".into()
            }
            Self::NotLaunched(LaunchFault::Unanswered) => {
                "was sent to its node, which did not answer".into()
            }
            Self::NeverRegistered => "timed out without registering".into(),
            Self::WentSilent => "timed out: it stopped calling the ResourceManager".into(),
            Self::FailedByUser => "was failed at a user's request".into(),
        }
    }
}

impl Attempt {
    pub fn story(&self) -> AttemptStory {
        let outcome = match (&self.failure, self.state) {
            (Some(Failure { cause, uses_attempt, after_task_failures, after_signal, .. }), _) => {
                let mut phrase = cause.phrase();
                if *after_signal {
                    phrase += " after a user sent it a signal";
                }
                if *after_task_failures {
                    phrase += " after its containers had failed on other hosts";
                }
                if !uses_attempt {
                    phrase += "; this did not use up an attempt";
                }
                phrase
            }
            (None, AttemptState::Waiting) => "is waiting for a container".into(),
            (None, AttemptState::Launching) => "is being launched".into(),
            (None, AttemptState::Launched) => "has yet to register".into(),
            (None, AttemptState::Running) => "is running".into(),
            (None, AttemptState::Finishing | AttemptState::Finished) => "ran to its end".into(),
            (None, AttemptState::Failed) => "failed".into(),
            (None, AttemptState::Killed) => "was killed".into(),
        };
        AttemptStory {
            number: self.id.number,
            host: self.master.as_ref().map(|master| master.host.clone()),
            placement: self.master.as_ref().and_then(|master| master.reason.clone()),
            outcome,
            exit_status: self.failure.as_ref().and_then(|failure| match failure.cause {
                Cause::Exited(status) => Some(status),
                _ => None,
            }),
            detail: self
                .failure
                .as_ref()
                .map_or_else(String::new, |failure| failure.detail.clone()),
        }
    }

    /// What became of a failed attempt, with the node's words indented below. Else empty.
    pub fn diagnostics(&self) -> String {
        if self.failure.is_none() {
            return String::new();
        }
        let AttemptStory { number, host, outcome, detail, .. } = self.story();
        let place = host.map_or(String::new(), |host| format!(" on {host}"));
        let mut told = format!("Attempt {number}{place}: the AM {outcome}.");
        for line in detail.lines().filter(|line| !line.trim().is_empty()) {
            let _ = write!(told, "\n    {}", text::printable(line));
        }
        told
    }
}

impl App {
    /// Why it ended: the AM's own last words, or ours. Empty while it runs.
    pub fn conclusion(&self) -> &str {
        self.end.as_ref().map_or("", |end| &end.diagnostics)
    }

    /// `parts` says what it waits for.
    pub(crate) fn diagnostics_after(&self, mut parts: Vec<String>) -> String {
        parts.extend(Some(self.conclusion().to_owned()).filter(|text| !text.is_empty()));
        // Once a retry is running or has succeeded, earlier failures are only for `raddle why`.
        let went_wrong = matches!(self.state(), AppState::Accepted | AppState::Failed)
            || self.final_status() == FinalStatus::Failed;
        if went_wrong {
            let latest = &self.attempts[self.attempts.len().saturating_sub(ATTEMPTS_TOLD)..];
            parts.extend(latest.iter().map(Attempt::diagnostics).filter(|text| !text.is_empty()));
            if let (AppState::Finished, Some(last), 2..) =
                (self.state(), latest.last(), latest.len())
                && let Some(master) = &last.master
            {
                let (number, host) = (last.id.number, &master.host);
                parts.push(format!(
                    "Attempt {number} on {host}: the AM reported the failure above."
                ));
            }
        }
        parts.join("\n")
    }
}

impl Core {
    /// The text in an application's report, which `yarn application -status` and spark-submit show.
    pub fn diagnostics(&self, app: &App, detail: Detail, now: Time) -> String {
        app.diagnostics_after(self.waits(app, detail, now))
    }

    pub(crate) fn failure_headline(&self, id: AppId) -> String {
        let Some(app) = self.apps.get(&id) else { return String::new() };
        let headline = match app.attempts.last().map_or(0, |last| last.id.number) {
            _ if app.is_unmanaged() => {
                format!("Application {id} failed; an unmanaged AM is not retried.")
            }
            attempts => format!("Application {id} failed {}.", text::count(attempts, "time")),
        };
        self.fault_note(id).map_or(headline.clone(), |note| format!("{headline} {note}"))
    }

    /// Ask before the application is closed.
    pub(crate) fn fault_note(&self, id: AppId) -> Option<String> {
        let found = self.health.fault_follows_app(id)?;
        let others = match found.working_hosts {
            all if all == found.hosts => "all of them".into(),
            some => format!("{some} of them"),
        };
        Some(format!(
            "The fault follows the application, not the hosts: it failed on {} different hosts, \
             and other applications succeed on {others}.",
            found.hosts
        ))
    }

    /// Call while the AM's ask is still on the books.
    pub(crate) fn placement_reason(
        &self,
        id: AppId,
        pick: Pick,
        waited: bool,
        now: Time,
    ) -> Option<String> {
        let app = self.apps.get(&id)?;
        let search = Search::for_master(self, app, app.work.asks.get(&AskKey::MASTER)?, now);
        let host = self.cluster[pick.node].host;
        let flaw = match search.own_concern(host) {
            Concern::None if search.is_resting(host) => "other AMs had just failed there".into(),
            Concern::Trial | Concern::None => {
                format!("its standing was {}", self.badness(host, app.user).standing)
            }
            Concern::Doubtful | Concern::Avoided => "this application had failed there".into(),
        };
        let failed_on: Vec<_> =
            app.work.troubles.master_hosts().map(|host| &*self.cluster.hosts[host].name).collect();
        Some(match pick.concern {
            Concern::None if failed_on.is_empty() || !app.avoidance.enabled => return None,
            Concern::None => {
                format!("it kept away from {}, where it had failed", failed_on.join(", "))
            }
            Concern::Trial => {
                "the host was on probation, and this AM had an attempt to spare".into()
            }
            Concern::Doubtful => format!("{flaw}, but no better host had room"),
            Concern::Avoided if waited => format!("{flaw}, but no better host freed up in time"),
            Concern::Avoided => format!("{flaw}, but no better host could take it"),
        })
    }
}
