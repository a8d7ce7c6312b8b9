//! Turns asks into containers. It runs when something changes, not when a node heartbeats.

pub mod asks;
pub mod lines;
pub mod queue;
pub mod search;

use raddle_types::{AppId, Resource, Time, text};

use self::asks::{ANYWHERE, Ask, AskKey, AskRow};
use self::lines::{LineKey, Ticket};
use self::search::{Concern, Pick, Search, Wait};
use crate::Core;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::NodeState;
use crate::container::{Container, Stage};
use crate::keys::{NodeKey, PartitionKey};
use crate::refusal::{Refusal, RefusalKind};

/// Searches per call of [`Core::schedule`], so that a large ask delays no heartbeat for long.
const BUDGET: usize = 1024;

impl Core {
    /// Places what can be placed. Returns true if it stopped with work left.
    pub fn schedule(&mut self, now: Time) -> bool {
        self.admit_masters(now);
        let mut budget = BUDGET;
        while budget > 0 {
            self.apply_standing_changes();
            let Some((ticket, offer)) = self.lines.next() else { return false };
            self.serve(ticket, &mut budget, now);
            if let Some(line) = offer {
                let (cluster, sizes) = (&self.cluster, self.settings.sizes);
                self.lines
                    .pass_on(line, ticket, |node, size| sizes.fits(size, cluster[node].free()));
            }
        }
        true
    }

    /// Grants containers to one ask until it is satisfied or must wait.
    fn serve(&mut self, ticket: Ticket, budget: &mut usize, now: Time) {
        while let Some(app) =
            self.apps.get(&ticket.turn.app).filter(|app| app.turn() == ticket.turn)
            && let Some(ask) = app.work.asks.get(&ticket.ask).filter(|ask| ask.wanted() > 0)
        {
            if *budget == 0 {
                return self.lines.wake(ticket);
            }
            *budget -= 1;
            let (line, was_avoiding) = (LineKey::of(ask), ask.avoiding_since.is_some());
            // While those ahead keep getting good hosts, waiting is working, so the clock restarts.
            let avoiding_since = (ask.avoiding_since.unwrap_or(now))
                .max(self.lines.last_moved(line, ticket).unwrap_or_default());
            let decision = Search::new(self, app, ask, now)
                .decide(avoiding_since + self.settings.avoidance_wait);
            match decision {
                Ok(pick) => {
                    if was_avoiding && pick.concern < Concern::Avoided {
                        self.lines.note_reward(line, ticket, now);
                    }
                    self.grant(ticket, pick, now);
                }
                Err(wait) => return self.park(ticket, wait, avoiding_since),
            }
        }
    }

    fn park(&mut self, ticket: Ticket, wait: Wait, avoiding_since: Time) {
        let app = self.apps.get_mut(&ticket.turn.app);
        let Some(ask) = app.and_then(|app| app.work.asks.get_mut(&ticket.ask)) else { return };
        if let Wait::Avoiding { .. } = wait {
            ask.avoiding_since = Some(avoiding_since);
        }
        ask.wait = Some(wait);
        self.lines.join(LineKey::of(ask), ticket, wait.until());
    }

    fn grant(&mut self, ticket: Ticket, pick: Pick, now: Time) {
        let Some(app) = self.apps.get_mut(&ticket.turn.app) else { return };
        let (is_master, attempt) = (app.awaits_master(), app.attempts.last().map(|last| last.id));
        let (Some(attempt), Some(ask)) = (attempt, app.work.asks.get_mut(&ticket.ask)) else {
            return;
        };
        let node = &self.cluster[pick.node];
        ask.charge(pick.level, &node.id.host, &self.cluster.racks[node.rack].name);
        let was_avoiding = ask.avoiding_since.is_some();
        if pick.concern < Concern::Avoided {
            ask.avoiding_since = None;
        }
        if ask.wanted() == 0 {
            ask.wait = None;
            self.lines.leave(LineKey::of(ask), ticket);
        }

        let size = ask.size;
        app.work.session.last_container += 1;
        let id = attempt.container(app.work.session.last_container);
        app.work.containers.insert(id);
        app.usage.hold(app.usage.held + size, now);
        if pick.concern == Concern::Trial {
            self.trials.insert(node.host, Some(id));
        }
        self.cluster.occupy(pick.node, id, size);
        self.next_node = NodeKey(pick.node.0 + 1);
        let stage = if is_master { Stage::Delivered(now) } else { Stage::Granted(pick.level) };
        let container =
            Container { size, ask: ticket.ask, created: now, node: pick.node, is_master, stage };
        self.containers.insert(id, container);
        if is_master {
            self.launch_master(id, pick, was_avoiding, now);
        } else {
            app.work.undelivered.push(id);
        }
    }

    /// Tells waiting asks that a node has more room than it had.
    pub(crate) fn offer_room(&mut self, key: NodeKey) {
        let (node, sizes) = (&self.cluster[key], self.settings.sizes);
        if node.state == NodeState::Running {
            self.lines.offer(key, node.partition, |size| sizes.fits(size, node.free()));
        }
    }

    /// Has all of an application's asks tried again.
    pub(crate) fn wake_app(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        for (&key, _) in app.work.asks.iter().filter(|(_, ask)| ask.wanted() > 0) {
            self.lines.wake(app.ticket(key));
        }
    }

    pub(crate) fn leave_lines(&mut self, id: AppId) {
        let Some(app) = self.apps.get(&id) else { return };
        for (&key, ask) in &app.work.asks {
            self.lines.leave(LineKey::of(ask), app.ticket(key));
        }
    }

    /// Replaces one row, which [`Self::check_row`] has passed.
    pub(crate) fn set_row(&mut self, id: AppId, row: &AskRow, partition: PartitionKey, now: Time) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        let ticket = app.ticket(row.key);
        let ask = app.work.asks.entry(row.key).or_insert_with(|| Ask::new(row.size, now));
        self.lines.leave(LineKey::of(ask), ticket);
        ask.set(row, partition, now);
        ask.wait = None;
        self.lines.wake(ticket);
    }

    /// Rounds a row's size and finds its partition, or refuses it as Hadoop does.
    pub(crate) fn check_row(
        &self,
        row: &mut AskRow,
        app_label: Option<&str>,
        now: Time,
    ) -> Result<PartitionKey, Refusal> {
        let maximum = self.max_container(now);
        if !row.size.fits_in(maximum) {
            return Err(self.oversize(row.size, maximum));
        }
        row.size = self.settings.sizes.round_up(row.size).min_each(maximum);

        let own = row.label.as_deref();
        let label = if row.place == ANYWHERE { own.or(app_label) } else { own };
        let refuse = |fault: String| {
            Err(RefusalKind::BadLabel.because(format!("Invalid resource request: {fault}")))
        };
        match label.map_or("", str::trim) {
            "" => Ok(DEFAULT_PARTITION),
            label if !self.settings.labels_enabled => refuse(format!(
                "it names the label {label:?}, but node labels are off; drop the label, or set \
                 yarn.node-labels.enabled"
            )),
            label if row.place != ANYWHERE => refuse(format!(
                "the label {label:?} is on the row for {}; a label goes on the * row only",
                row.place
            )),
            label if label.contains("&&") => {
                refuse(format!("{label:?} names several labels; a node has at most one"))
            }
            label => self.cluster.partition_named(label).ok_or(()).or_else(|()| {
                refuse(format!(
                    "the cluster has no label {label:?}; `yarn cluster --list-node-labels` shows \
                     those it has"
                ))
            }),
        }
    }

    fn oversize(&self, asked: Resource, maximum: Resource) -> Refusal {
        let configured = self.settings.sizes.maximum;
        let (asked, most, is_configured, unit) = if asked.memory_mb > maximum.memory_mb {
            let mb = |size: Resource| format!("{} MB", size.memory_mb);
            (mb(asked), mb(maximum), maximum.memory_mb == configured.memory_mb, "mb")
        } else {
            let vcores = |size: Resource| text::count(size.vcores, "vcore");
            (vcores(asked), vcores(maximum), maximum.vcores == configured.vcores, "vcores")
        };
        let limit = match is_configured {
            true => format!("yarn.scheduler.maximum-allocation-{unit} allows {most}"),
            false => format!("the largest running node has {most}"),
        };
        RefusalKind::BadSize.because(format!(
            "Invalid resource request: it asks for {asked} in one container, but {limit}"
        ))
    }

    pub(crate) fn ask_for_master(&mut self, id: AppId, now: Time) {
        let Some(app) = self.apps.get_mut(&id) else { return };
        if let Some(ask) = app.master_ask(now) {
            app.work.asks.insert(AskKey::MASTER, ask);
            self.lines.wake(app.ticket(AskKey::MASTER));
        }
    }
}
