//! Words for the reason that the scheduler parked an ask under.

use raddle_types::{Resource, Time, text};

use super::Detail;
use crate::Core;
use crate::app::App;
use crate::app::attempt::AttemptState;
use crate::cluster::DEFAULT_PARTITION;
use crate::keys::{PartitionKey, QueueKey};
use crate::queues::admission::Gate;
use crate::schedule::asks::Ask;
use crate::schedule::search::{Search, Wait};

/// How many asks, hosts or applications one explanation names.
pub(super) const NAMED: usize = 3;

impl Core {
    /// A paragraph for each thing that the application is waiting for.
    pub fn waits(&self, app: &App, detail: Detail, now: Time) -> Vec<String> {
        if app.end.is_some() {
            return Vec::new();
        }
        let wants_more = !app.work.admitted || app.work.asks.values().any(|ask| ask.wanted() > 0);
        if let Some(wait) = self.recovery_wait(now).filter(|_| wants_more) {
            return vec![wait];
        }
        if !app.work.admitted {
            return vec![self.admission_wait(app, detail, now)];
        }
        if let Some(attempt) = app.attempts.last()
            && let Some(master) = &attempt.master
            && matches!(attempt.state, AttemptState::Launching | AttemptState::Launched)
        {
            let host = &master.host;
            let is_unstored =
                attempt.state == AttemptState::Launching && self.unsaved(Some(app.id())).is_some();
            return vec![match (is_unstored, self.store_trouble()) {
                (true, Some(cause)) => {
                    format!("The AM starts on {host} once that can be stored: {cause}.")
                }
                (true, None) => format!("The AM starts on {host} once that is stored."),
                (false, _) => format!("The AM is starting on {host} and has yet to register."),
            }];
        }
        let waiting: Vec<_> = app.work.asks.values().filter(|ask| ask.wanted() > 0).collect();
        let named = waiting.iter().take(NAMED).filter_map(|ask| {
            // A limit reached since it was parked is now the first thing in its way.
            let limit = self
                .limit_in_the_way(app, ask, ask.spot?)
                .filter(|_| ask.wait != Some(Wait::NoNode));
            Some(self.ask_wait(app, ask, limit.or(ask.wait)?, detail, now))
        });
        let more = (waiting.len() > NAMED)
            .then(|| format!("{} behind these.", text::count(waiting.len() - NAMED, "more ask")));
        let rejection = app.work.session.rejection.as_ref();
        let rejection = rejection.map(|why| format!("A scheduling request was rejected: {why}."));
        named.chain(more).chain(rejection).collect()
    }

    /// Names only what the scheduler counts.
    fn amount(&self, size: Resource) -> String {
        let mut parts = vec![text::memory(size.memory_mb)];
        parts.extend(self.settings.sizes.count_vcores.then(|| text::count(size.vcores, "vcore")));
        let extras =
            self.settings.extra_resources.iter().zip(size.extra).filter(|&(_, amount)| amount > 0);
        parts
            .extend(extras.map(|(extra, amount)| format!("{amount}{} {}", extra.unit, extra.name)));
        text::in_words(parts)
    }

    pub(super) fn partition_name(&self, partition: PartitionKey) -> String {
        match partition {
            DEFAULT_PARTITION if self.labels().next().is_none() => "the cluster".into(),
            DEFAULT_PARTITION => "the default partition".into(),
            _ => format!("partition {}", self.cluster.partitions[partition].label),
        }
    }

    fn queue_key(&self, queue: QueueKey, name: &str) -> String {
        format!("yarn.scheduler.capacity.{}.{name}", self.queues[queue].settings.path)
    }

    fn admission_wait(&self, app: &App, detail: Detail, now: Time) -> String {
        let (size, partition) = app.master_claim();
        // With no nodes the share is nothing, and raising it would not help.
        if let Some(ask) =
            app.master_ask(now).filter(|_| self.cluster.partitions[partition].nodes.is_clear())
        {
            return self.ask_wait(app, &ask, Wait::NoNode, detail, now);
        }
        let (queue, user) = (&self.queues[app.queue], &app.submission.owner.user);
        let (path, book) = (&queue.settings.path, queue.book(partition));
        let reason = match self.gate(app) {
            Some(Gate::ParallelApps(full)) => format!(
                "Queue {} already runs {}, the most that {} allows.",
                self.queues[full].settings.path,
                text::count(self.queues[full].admitted, "application"),
                self.queue_key(full, "max-parallel-apps"),
            ),
            Some(Gate::UserParallelApps) => format!(
                "User {user} already runs {}, the most that \
                 yarn.scheduler.capacity.user.{user}.max-parallel-apps allows.",
                text::count(self.user_parallel_apps(app), "application"),
            ),
            Some(Gate::UserMasterShare) => format!(
                "Its AM needs {}. One user's AMs may hold {} of queue {path}, and {user}'s hold {}. \
                 To let more run at once, raise {} or the queue's maximum-am-resource-percent.",
                self.amount(size),
                self.amount(self.user_master_limit(app.queue, partition)),
                self.amount(book.user(app.user).masters_hold),
                self.queue_key(app.queue, "user-limit-factor"),
            ),
            Some(Gate::MasterShare) => format!(
                "Its AM needs {}. The AMs of queue {path} may hold {} of {}, and {} is held by {}. \
                 To let more run at once, raise yarn.scheduler.capacity.maximum-am-resource-percent \
                 (or the queue's own) from {}.",
                self.amount(size),
                self.amount(self.master_limit(app.queue, partition)),
                self.partition_name(partition),
                self.amount(book.masters_hold),
                text::some_of(book.masters.iter(), NAMED),
                self.master_share(app.queue, partition),
            ),
            None => format!(
                "An earlier application in queue {path} is waiting for AM share, and goes first."
            ),
        };
        format!("Waiting to start. {reason}")
    }

    fn ask_wait(&self, app: &App, ask: &Ask, wait: Wait, detail: Detail, now: Time) -> String {
        let size = self.amount(ask.size);
        let mut told = vec![match app.awaits_master() {
            true => format!("Waiting for {size} for its AM."),
            false => format!("Waiting for {} of {size}.", text::count(ask.wanted(), "container")),
        }];
        told.extend(self.constraint_wait(app, ask, detail, now));
        if matches!(wait, Wait::NoNode | Wait::NoRoom | Wait::Avoiding { .. })
            && detail == Detail::Full
        {
            told.push(self.census(&Search::new(self, app, ask, now), ask, now));
            told.extend(
                self.strict_host_conflicts(ask, ask.partition, app.may_borrow(ask))
                    .into_iter()
                    .take(NAMED),
            );
        }
        told.extend(ask.reserved.map(|node| {
            format!(
                "It has reserved {}, and gets it once enough frees up.",
                self.cluster[node].id.host
            )
        }));
        told.extend(match wait {
            Wait::NoNode if detail == Detail::Brief => {
                Some("No running node could take it.".into())
            }
            Wait::NoRoom if detail == Detail::Brief => Some("No node has room for it.".into()),
            Wait::NotAdmitted | Wait::NoNode | Wait::NoRoom => None,
            Wait::Ceiling(queue) => Some(self.ceiling_wait(ask, queue)),
            Wait::UserLimit => Some(self.user_limit_wait(app, ask.partition)),
            Wait::Locality { until, .. } => Some(format!(
                "The hosts it prefers are full; it looks further afield in {}.",
                text::span(until - now)
            )),
            Wait::Outranked => Some(
                "A request of higher priority goes first, and is waiting for the hosts it prefers."
                    .into(),
            ),
            Wait::Avoiding { until } => Some(format!(
                "Only avoided hosts have room; it takes the least bad in {} if no other frees up \
                 (raddle.avoidance.max-wait).",
                text::span(until - now)
            )),
        });
        told.join(" ")
    }

    fn ceiling_wait(&self, ask: &Ask, queue: QueueKey) -> String {
        let (book, label) =
            (self.queues[queue].book(ask.partition), &self.cluster.partitions[ask.partition].label);
        let key = match &**label {
            "" => self.queue_key(queue, "maximum-capacity"),
            label => {
                self.queue_key(queue, &format!("accessible-node-labels.{label}.maximum-capacity"))
            }
        };
        let fits = |room| self.settings.sizes.fits(ask.size, room);
        let outlook = match (fits(book.ceiling), fits(book.ceiling - book.used)) {
            (false, _) => "so this can never fit. Ask for less, or raise",
            (true, false) => {
                "so it waits for that queue's containers to end. To give it more, raise"
            }
            (true, true) => {
                "and the rest is kept for a larger container that is ahead in line. To give it more, raise"
            }
        };
        format!(
            "Queue {} may hold {} of {} and holds {}, {outlook} {key}.",
            self.queues[queue].settings.path,
            self.amount(book.ceiling),
            self.partition_name(ask.partition),
            self.amount(book.used),
        )
    }

    fn user_limit_wait(&self, app: &App, partition: PartitionKey) -> String {
        let (queue, limit) = (&self.queues[app.queue], self.user_limit(app.queue, partition));
        let book = queue.book(partition);
        let is_the_most = self.part_of(partition, limit)
            >= self.part_of(partition, self.most_for_one_user(app.queue, partition));
        let (when, key) = match is_the_most {
            true => (String::new(), "user-limit-factor"),
            false => {
                let active = book.users.values().filter(|user| user.asks > 0).count();
                (
                    format!(" while {} there want more", text::count(active, "user")),
                    "minimum-user-limit-percent",
                )
            }
        };
        format!(
            "User {} holds {} in queue {}, where one user's limit is {}{when}. To allow more, raise {}.",
            app.submission.owner.user,
            self.amount(book.user(app.user).used),
            queue.settings.path,
            self.amount(limit),
            self.queue_key(app.queue, key),
        )
    }
}
