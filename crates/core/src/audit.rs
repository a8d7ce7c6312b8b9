//! Checks that the books balance. Tests run it after every step.

use raddle_types::Resource;

use crate::Core;
use crate::cluster::node::NodeState;
use crate::container::Stage;
use crate::schedule::lines::LineKey;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

impl Core {
    /// Recounts everything from the containers and asks, and names the first total that is off.
    pub fn audit(&self) -> Result<(), String> {
        self.audit_nodes()?;
        self.audit_apps()
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let mut on_nodes = 0;
        for key in self.cluster.keys() {
            let (node, id) = (&self.cluster[key], &self.cluster[key].id);
            let held = || node.containers.iter().filter_map(|id| self.containers.get(id));
            let running = held().filter(|held| matches!(held.stage, Stage::Running(_))).count();
            require!(held().all(|held| held.node == key), "{id} holds another node's container");
            require!(
                held().map(|held| held.size).sum::<Resource>() == node.used,
                "{id}: use is off"
            );
            require!(running == node.running, "{id}: the count of running containers is off");
            require!(self.settings.sizes.fits(node.used, node.capacity), "{id} is over-committed");
            require!(
                node.state.holds_containers() || node.containers.is_empty(),
                "{id} is out, but holds containers"
            );
            require!(node.apps.is_subset(&self.live_apps), "{id} keeps an ended application");
            on_nodes += node.containers.len();
        }
        require!(on_nodes == self.containers.len(), "a container is on no node");
        for (key, partition) in self.cluster.partitions.iter() {
            let members = || {
                self.cluster
                    .nodes()
                    .filter(|node| node.partition == key && node.state == NodeState::Running)
            };
            let totals = (
                members().map(|node| node.capacity).sum(),
                members().map(|node| node.free()).sum(),
            );
            require!(
                totals == (partition.capacity, partition.free),
                "partition {key:?}: totals are off"
            );
            require!(
                members().count() == partition.nodes.count_ones(..),
                "partition {key:?}: members are off"
            );
        }
        Ok(())
    }

    fn audit_apps(&self) -> Result<(), String> {
        let mut in_apps = 0;
        for (id, app) in &self.apps {
            let held = app.containers().filter_map(|id| self.containers.get(&id));
            require!(
                held.map(|held| held.size).sum::<Resource>() == app.held(),
                "{id}: use is off"
            );
            let is_live = app.attempt_state().is_some_and(|state| !state.is_over());
            require!(
                is_live == self.live_apps.contains(id),
                "{id} is live without an attempt, or the reverse"
            );
            require!(
                is_live || app.containers().len() == 0,
                "{id} has ended, but holds containers"
            );
            for (&key, ask) in app.work.asks.iter().filter(|(_, ask)| ask.wanted() > 0) {
                require!(
                    self.lines.holds(LineKey::of(ask), app.ticket(key)),
                    "{id}: {key:?} will never be tried"
                );
            }
            in_apps += app.containers().len();
        }
        require!(in_apps == self.containers.len(), "a container belongs to no application");
        for (line, ticket) in self.lines.waiting() {
            let ask =
                self.apps.get(&ticket.turn.app).and_then(|app| app.work.asks.get(&ticket.ask));
            let belongs = ask.is_some_and(|ask| ask.wanted() > 0 && LineKey::of(ask) == line);
            require!(belongs, "{ticket:?} waits for nothing");
        }
        for share in self.queue.shares.values() {
            let sizes = share.holders.iter().filter_map(|id| Some(self.apps.get(id)?.master?.0));
            require!(sizes.sum::<Resource>() == share.held, "the AM share is off");
            require!(
                share.holders.is_subset(&self.live_apps),
                "an ended application holds AM share"
            );
        }
        Ok(())
    }
}
