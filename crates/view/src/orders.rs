//! What admins have ordered for a host, and the words for it.

use std::sync::Arc;

use raddle_health::Override;
use raddle_types::{Time, text};

/// Who gave an order, why, and for how long it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub by: Arc<str>,
    /// Untrusted text, which may be empty.
    pub reason: Arc<str>,
    pub since: Time,
    pub expires: Option<Time>,
}

/// The host gets no new containers, and its NodeManager stays registered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostDrain {
    pub order: Order,
    /// When the containers that are left are ended.
    pub deadline: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    pub overridden: Option<(Override, Order)>,
    pub drain: Option<HostDrain>,
}

/// What a drain still waits for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Remaining {
    pub containers: usize,
    /// The live applications that ran there, and so may keep shuffle data there.
    pub apps: usize,
    /// Since the ResourceManager restarted, a node has yet to say what it holds.
    pub is_unknown: bool,
}

impl Order {
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires.is_some_and(|at| at <= now)
    }

    fn describe(&self, verb: &str, now: Time) -> String {
        let mut words = format!("{} {verb} it {} ago", self.by, text::span(now - self.since));
        if !self.reason.is_empty() {
            words += &format!(", saying \"{}\"", self.reason);
        }
        if let Some(at) = self.expires {
            words += &format!("; that expires in {}", text::span(at - now));
        }
        words + "."
    }
}

impl HostDrain {
    pub fn is_overdue(&self, now: Time) -> bool {
        self.deadline.is_some_and(|at| at <= now)
    }

    /// Whether the host can be stopped at no cost to any job, or else the deadline has passed.
    pub fn is_done(&self, left: Remaining, now: Time) -> bool {
        !left.is_unknown && left.containers == 0 && (left.apps == 0 || self.is_overdue(now))
    }

    pub fn describe(&self, left: Remaining, now: Time) -> String {
        let deadline = match self.deadline {
            Some(at) if at > now => format!(" The deadline is in {}.", text::span(at - now)),
            _ => String::new(),
        };
        let progress = match left {
            Remaining { is_unknown: true, .. } => format!(
                "Since the ResourceManager restarted, it has yet to say what runs there.{deadline}"
            ),
            _ if self.is_done(left, now) => "Nothing runs there any more.".into(),
            Remaining { containers: 0, apps, .. } => format!(
                "No container is left, but {} that ran there may still need its data.{deadline}",
                text::count(apps, "application")
            ),
            Remaining { containers, .. } => {
                format!("It still has {}.{deadline}", text::count(containers, "container"))
            }
        };
        format!("{} {progress}", self.order.describe("drained", now))
    }
}

impl Orders {
    pub fn is_empty(&self) -> bool {
        self.overridden.is_none() && self.drain.is_none()
    }

    pub fn describe_override(&self, now: Time) -> Option<String> {
        self.overridden.as_ref().map(|(kind, order)| match kind {
            Override::Trust => order.describe("trusted", now),
            Override::Quarantine => order.describe("quarantined", now),
        })
    }
}
