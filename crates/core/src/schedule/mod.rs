//! Turns asks into containers, one at a time, since each grant can change whose turn it is. It
//! runs when something changes, not when a node heartbeats.

pub mod asks;
pub mod lines;
mod nearby;
mod precedence;
pub mod reservations;
mod rows;
pub mod search;
mod turns;

use raddle_types::{AppId, Resource, Time};

use self::asks::{Ask, AskKey, AskRow};
use self::lines::{Blocker, LineKey, Spot, Ticket, Turn};
use self::reservations::claim_window;
use self::search::{Concern, Pick, Search, Wait};
use crate::Core;
use crate::app::App;
use crate::cluster::DEFAULT_PARTITION;
use crate::cluster::node::NodeState;
use crate::container::{Container, Shape, Stage};
use crate::keys::{NodeKey, PartitionKey};
use crate::queues::settings::Ordering;

/// Tries per call of [`Core::schedule`], so that a large ask delays no heartbeat for long.
const BUDGET: usize = 1024;
/// A blacklist can make one try look at every node. That many nodes then count as another try.
const NODES_PER_TRY: usize = 64;

impl Core {
    /// Places what can be placed. Returns true if it stopped with work left.
    pub fn schedule(&mut self, now: Time) -> bool {
        self.apply_standing_changes();
        if self.queues.stale {
            self.queues.reckon(&self.cluster);
        }
        if self.hold.is_some() {
            return false;
        }
        if std::mem::take(&mut self.lines.wake_all) {
            self.live_apps.clone().into_iter().for_each(|app| self.wake_app(app));
        }
        let mut spent = 0;
        while spent < BUDGET {
            self.admit(now);
            self.wake_watchers();
            self.wake_tag_watchers();
            let Some(ticket) = self.next_ticket() else { return false };
            self.try_ask(ticket, now);
            spent += self.cost_of_try(ticket);
        }
        true
    }

    fn cost_of_try(&self, ticket: Ticket) -> usize {
        let was_long = self.apps.get(&ticket.turn.app).is_some_and(|app| {
            let work = &app.work;
            let is_parked = |ask: &Ask| ask.spot.is_some_and(|spot| spot.line.is_some());
            !work.blacklist.is_empty()
                && work.asks.get(&ticket.ask).is_some_and(|ask| is_parked(ask))
        });
        1 + if was_long { self.cluster.serving / NODES_PER_TRY } else { 0 }
    }

    fn try_ask(&mut self, ticket: Ticket, now: Time) {
        let Some(app) = self.apps.get(&ticket.turn.app) else { return };
        let Some((ask, spot)) =
            app.work.asks.get(&ticket.ask).and_then(|ask| Some((ask, ask.spot?)))
        else {
            return;
        };
        // While those ahead keep getting good hosts, waiting is working, so the clock restarts.
        let rewarded = self.queues[spot.queue].book(spot.partition).last_rewarded;
        let line_moved = rewarded.filter(|&(ahead, _)| ahead < ticket).map(|(_, at)| at);
        let avoiding_since = ask.avoiding_since.unwrap_or(now).max(line_moved.unwrap_or_default());
        match self.decide(app, ask, spot, avoiding_since + self.settings.avoidance_wait, now) {
            Ok(pick) => {
                if ask.avoiding_since.is_some() && pick.concern < Concern::Avoided {
                    self.queues[spot.queue].book_mut(spot.partition).last_rewarded =
                        Some((ticket, now));
                }
                self.grant(ticket, pick, now);
            }
            Err(wait) => self.park(spot, wait, avoiding_since, now),
        }
    }

    fn decide(
        &self,
        app: &App,
        ask: &Ask,
        spot: Spot,
        patience_ends: Time,
        now: Time,
    ) -> Result<Pick, Wait> {
        if !app.work.admitted {
            return Err(Wait::NotAdmitted);
        } else if app.work.is_outranked(spot) {
            return Err(Wait::Outranked);
        }
        match &ask.placement {
            Some(placement) => {
                self.decide_constrained(app, ask, placement, spot, patience_ends, now)
            }
            None => {
                self.decide_in(app, ask, spot, Search::new(self, app, ask, now), patience_ends, now)
            }
        }
    }

    /// In the spot's partition, or else in one that the ask may borrow from.
    pub(crate) fn decide_in(
        &self,
        app: &App,
        ask: &Ask,
        spot: Spot,
        search: Search<'_>,
        patience_ends: Time,
        now: Time,
    ) -> Result<Pick, Wait> {
        let mut own = match self.limit_in_the_way(app, ask, spot) {
            Some(wait) => wait,
            None => match search.within(spot.partition).decide(patience_ends) {
                Err(wait) if !matches!(wait, Wait::Locality { .. }) => wait,
                settled => return settled,
            },
        };
        // Room that a shared partition's own work has left is anyone's, whatever their limits.
        let shared = self
            .cluster
            .partitions
            .iter()
            .filter(|(_, partition)| partition.shared && app.may_borrow(ask));
        for (partition, _) in shared {
            let wait = match search.within(partition).decide(patience_ends) {
                // Its own partition is the alternative that the search did not see.
                Ok(pick)
                    if pick.concern == Concern::Avoided
                        && own != Wait::NoNode
                        && now < patience_ends =>
                {
                    Wait::Avoiding { until: patience_ends }
                }
                Ok(pick) => return Ok(pick),
                Err(wait) => wait,
            };
            own = if own.until().is_none() && wait.until().is_some() { wait } else { own };
        }
        Err(own)
    }

    pub(crate) fn limit_in_the_way(
        &self,
        app: &App,
        ask: &Ask,
        Spot { partition, queue, ticket, .. }: Spot,
    ) -> Option<Wait> {
        let held = self.lines.held_under_ceiling(partition, queue, ticket);
        (self.ceiling_in_the_way(queue, partition, ask.size + held).map(Wait::Ceiling)).or_else(
            || self.is_over_user_limit(queue, partition, app.user).then_some(Wait::UserLimit),
        )
    }

    fn park(&mut self, spot: Spot, wait: Wait, avoiding_since: Time, now: Time) {
        let Some(app) = self.apps.get(&spot.ticket.turn.app) else { return };
        let Some(ask) = app.work.asks.get(&spot.ticket.ask) else { return };
        let (sizes, blocked_since) = (self.settings.sizes, ask.blocked_since.unwrap_or(now));
        let (in_window, window_changes) = claim_window(blocked_since, now);
        // Nothing is smaller than the minimum, so nothing can slip past an ask of that size.
        let can_starve = !sizes.fits(ask.size, sizes.minimum);
        let line = |blocker| LineKey::new(blocker, ask.size, app.may_borrow(ask));
        let mut node = None;
        let blocker = match wait {
            Wait::NoRoom | Wait::Avoiding { .. } => {
                if can_starve && in_window && self.lines.would_head(spot, line(Blocker::Room)) {
                    node = Search::new(self, app, ask, now).node_to_reserve();
                }
                Blocker::Room
            }
            Wait::Locality { partition, .. } if partition == spot.partition => Blocker::Nearby,
            Wait::Locality { .. } => Blocker::Room,
            Wait::Ceiling(queue) => {
                let masters = self.queues[spot.queue].book(spot.partition).masters_hold;
                let masters = masters - if app.awaits_master() { ask.size } else { Resource::ZERO };
                let could_fit =
                    sizes.fits(ask.size, self.queues[queue].book(spot.partition).ceiling - masters);
                Blocker::Ceiling { holds: can_starve && in_window && could_fit }
            }
            Wait::UserLimit => Blocker::UserLimit(app.user),
            Wait::NoNode | Wait::NotAdmitted | Wait::Outranked => Blocker::Shape,
        };
        let claims = node.is_some() || blocker == Blocker::Ceiling { holds: true };
        let alarm = wait
            .until()
            .into_iter()
            .chain((claims || (can_starve && !in_window)).then_some(window_changes))
            .chain(ask.placement.as_ref().and_then(|placement| placement.alarm(now)))
            .min();
        let parked = Spot { line: Some(line(blocker)), alarm, ..spot };

        if let Some(placement) = ask.placement.clone() {
            self.watch_tags(spot.ticket, &placement);
        }
        if let (Blocker::Nearby, Wait::Locality { level, .. }) = (blocker, wait) {
            self.watch(spot.ticket, level);
        }
        self.reserve(spot, node);
        self.lines.refile(Some(spot), Some(parked));
        let Some(ask) = self.ask_mut(spot.ticket) else { return };
        (ask.spot, ask.wait, ask.blocked_since) = (Some(parked), Some(wait), Some(blocked_since));
        if let Wait::Avoiding { .. } = wait {
            ask.avoiding_since = Some(avoiding_since);
        }
        self.set_holding_out(spot, matches!(wait, Wait::Locality { .. }));
    }

    fn grant(&mut self, ticket: Ticket, pick: Pick, now: Time) {
        let Some(app) = self.apps.get_mut(&ticket.turn.app) else { return };
        let (is_master, attempt) = (app.awaits_master(), app.attempts.last().map(|last| last.id));
        let (Some(attempt), Some(ask)) = (attempt, app.work.asks.get_mut(&ticket.ask)) else {
            return;
        };
        let node = &self.cluster[pick.node];
        ask.charge(pick.level, &node.id.host, &self.cluster.racks[node.rack].name);
        let (size, waited) = (ask.size, ask.avoiding_since.is_some());
        let tags = ask.placement.as_ref().map(|placement| placement.tags.clone());
        ask.blocked_since = None;
        ask.avoiding_since.take_if(|_| pick.concern < Concern::Avoided);

        app.work.use_setback(pick.node);
        app.work.session.last_container += 1;
        let id = attempt.container(app.work.session.last_container).in_epoch(self.epoch);
        app.work.undelivered.extend((!is_master).then_some(id));
        if pick.concern == Concern::Trial {
            self.trials.insert(node.host, Some(id));
        }
        self.next_node = NodeKey(pick.node.0 + 1);
        let stage = if is_master { Stage::Delivered(now) } else { Stage::Granted(pick.level) };
        let shape = app.work.share(Shape { size, ask: ticket.ask });
        let container = Container::new(shape, now, pick.node, is_master, stage);
        self.add_container(id, container, now);
        if !self.settings.sizes.fits(self.settings.sizes.minimum, self.cluster[pick.node].free()) {
            self.lines.withdraw_offer(pick.node);
        }
        self.tag(id, tags);
        self.wake(id.app(), ticket.ask);
        self.on_usage_changed(id.app());
        if is_master {
            self.launch_master(id, pick, waited, now);
            self.consider_rest(self.cluster[pick.node].host, now);
        }
    }

    pub(crate) fn ask_mut(&mut self, ticket: Ticket) -> Option<&mut Ask> {
        self.apps.get_mut(&ticket.turn.app)?.work.asks.get_mut(&ticket.ask).map(Box::as_mut)
    }

    /// Tells waiting asks that a node has more room for them than it had.
    pub(crate) fn offer_room(&mut self, key: NodeKey) {
        self.note_room_for_watchers(key);
        let node = &self.cluster[key];
        match node.state {
            NodeState::Running => self.lines.offer(
                key,
                node.partition,
                self.cluster.partitions[node.partition].shared,
            ),
            // Its queue may still have come under a limit.
            _ => self.lines.stir(node.partition),
        }
    }

    /// Files an ask as ready, or takes it off the files if it wants nothing. Call it after any
    /// change to the ask, or to its application's queue or turn.
    pub(crate) fn wake(&mut self, id: AppId, key: AskKey) {
        let Some(app) = self.apps.get(&id) else { return };
        let Some(ask) = app.work.asks.get(&key) else { return };
        let (user, queue, partition) = (app.user, app.queue, self.partition_for(ask, app.queue));
        let turn = match self.queues[queue].settings.ordering {
            Ordering::Fair => Turn::by_usage(app),
            Ordering::Fifo | Ordering::Priority => Turn::by_age(app),
        };
        let ticket = Ticket { turn, ask: key };
        let (from, to) = (
            ask.spot,
            (ask.wanted() > 0).then_some(Spot {
                partition,
                queue,
                ticket,
                line: None,
                alarm: None,
            }),
        );
        // As after most grants: it is still ready, and in the same place.
        if from == to && to.is_some() && ask.reserved.is_none() && ask.partition == partition {
            return;
        }
        // With one user fewer wanting more, the others' AMs may have more.
        self.queues.may_admit |= to.is_none();
        if let Some(from) = from {
            self.reserve(from, None);
            self.queues[from.queue]
                .book_mut(from.partition)
                .change_user(user, |user| user.asks -= 1);
        }
        if to.is_some() {
            self.queues[queue].book_mut(partition).change_user(user, |user| user.asks += 1);
        }
        self.lines.refile(from, to);
        if let Some(ask) = self.ask_mut(ticket) {
            (ask.spot, ask.partition) = (to, partition);
        }
        if let Some(app) = self.apps.get_mut(&id).filter(|_| to.is_some()) {
            app.work.session.partitions.insert(partition);
        }
        if let Some(from) = from {
            self.set_holding_out(from, false);
        }
    }

    pub(crate) fn wake_app(&mut self, id: AppId) {
        let keys: Vec<_> =
            self.apps.get(&id).into_iter().flat_map(|app| app.work.asks.keys().copied()).collect();
        keys.into_iter().for_each(|key| self.wake(id, key));
    }

    /// In a fair queue, that changes the application's turn.
    pub(crate) fn on_usage_changed(&mut self, id: AppId) {
        if self
            .apps
            .get(&id)
            .is_some_and(|app| self.queues[app.queue].settings.ordering == Ordering::Fair)
        {
            self.wake_app(id);
        }
    }

    pub(crate) fn drop_asks(&mut self, id: AppId) {
        let asks = self.apps.get_mut(&id).into_iter().flat_map(|app| app.work.asks.values_mut());
        asks.for_each(|ask| ask.anywhere.count = 0);
        self.wake_app(id);
        if let Some(app) = self.apps.get_mut(&id) {
            app.work.asks.clear();
        }
    }

    /// Replaces one row, which [`Self::check_row`] has passed. Returns whether more is wanted now.
    pub(crate) fn set_row(
        &mut self,
        id: AppId,
        row: &AskRow,
        partition: PartitionKey,
        now: Time,
    ) -> bool {
        let Some(app) = self.apps.get_mut(&id) else { return false };
        let ask = app.work.asks.entry(row.key).or_insert_with(|| Ask::new(row.size, now).into());
        let before = ask.wanted();
        ask.set(row, partition, now);
        ask.wanted() > before
    }

    pub(crate) fn ask_for_master(&mut self, id: AppId, now: Time) {
        let Some(app) = self.apps.get_mut(&id).filter(|app| app.work.admitted) else { return };
        if let Some(ask) = app.master_ask(now) {
            app.work.asks.insert(AskKey::MASTER, ask.into());
            self.wake(id, AskKey::MASTER);
        }
    }
}

impl App {
    /// As in Hadoop, an AM never borrows.
    pub(crate) fn may_borrow(&self, ask: &Ask) -> bool {
        ask.partition == DEFAULT_PARTITION && !self.awaits_master()
    }
}
