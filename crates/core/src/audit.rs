//! Checks that the books balance. Tests run it after every step.

use std::collections::BTreeSet;

use raddle_types::Resource;

use crate::Core;
use crate::cluster::node::NodeState;
use crate::container::Stage;
use crate::schedule::search::Wait;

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
        self.audit_apps()?;
        self.audit_tags()?;
        self.audit_queues()
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let mut on_nodes = 0;
        for key in self.cluster.keys() {
            let (node, id) = (&self.cluster[key], &self.cluster[key].id);
            let held = || node.containers.iter().filter_map(|id| self.containers.get(id));
            let running = held().filter(|held| matches!(held.stage, Stage::Running(_))).count();
            require!(held().all(|held| held.node == key), "{id} holds another node's container");
            require!(
                held().map(|held| held.shape.size).sum::<Resource>() == node.used,
                "{id}: use is off"
            );
            require!(running == node.running, "{id}: the count of running containers is off");
            require!(
                self.settings.sizes.fits(node.used, node.capacity)
                    || self.holds_only_inherited(node),
                "{id} is over-committed"
            );
            require!(
                node.state.holds_containers() || node.containers.is_empty(),
                "{id} is out, but holds containers"
            );
            require!(
                node.apps.iter().all(|app| self.live_apps.contains(&app)),
                "{id} keeps an ended application"
            );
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
        let (mut in_apps, mut filed, mut reserved) = (0, 0, 0);
        for (id, app) in &self.apps {
            let held = app.containers().filter_map(|id| self.containers.get(&id));
            require!(
                held.map(|held| held.shape.size).sum::<Resource>() == app.held(),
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
            for (key, ask) in &app.work.asks {
                let is_filed = ask.spot.is_some_and(|spot| self.lines.holds(spot));
                require!(is_filed == (ask.wanted() > 0), "{id}: {key:?} is misfiled");
                require!(ask.count_of_racks_is_right(), "{id}: {key:?} miscounts its racks");
                let holder = ask.reserved.and_then(|node| self.reservations.get(&node));
                let holds = holder.map(|holder| holder.ticket) == ask.spot.map(|spot| spot.ticket);
                require!(ask.reserved.is_none() || holds, "{id}: {key:?} has lost its reservation");
                filed += usize::from(is_filed);
                reserved += usize::from(ask.reserved.is_some());
            }
            let holding_out = app.work.asks.iter().filter_map(|(&key, ask)| {
                let spot = ask.spot.filter(|spot| spot.line.is_some())?;
                matches!(ask.wait, Some(Wait::Locality { .. })).then_some((spot.partition, key))
            });
            require!(
                holding_out.collect::<BTreeSet<_>>() == app.work.holding_out,
                "{id}: the asks that wait for locality are off"
            );
            in_apps += app.containers().len();
        }
        require!(in_apps == self.containers.len(), "a container belongs to no application");
        require!(filed == self.lines.len(), "a ticket stands for no ask");
        require!(reserved == self.reservations.len(), "a node is reserved for no ask");
        Ok(())
    }

    fn audit_queues(&self) -> Result<(), String> {
        for key in self.queues.keys() {
            let (queue, path) = (&self.queues[key], &self.queues[key].settings.path);
            let apps = || self.live_apps().filter(|app| self.is_in(app, key));
            let admitted = || apps().filter(|app| app.work.admitted);
            require!(
                admitted().count() == queue.admitted,
                "{path}: the count of admitted applications is off"
            );
            for (partition, _) in self.cluster.partitions.iter() {
                let held = apps()
                    .flat_map(|app| app.containers())
                    .filter_map(|id| self.containers.get(&id));
                let used = held
                    .filter(|held| self.cluster[held.node].partition == partition)
                    .map(|held| held.shape.size)
                    .sum();
                let book = queue.book(partition);
                require!(book.used == used, "{path}: use is off");
                if queue.is_leaf() {
                    let claims = admitted()
                        .map(|app| app.master_claim())
                        .filter(|claim| claim.1 == partition);
                    let asks =
                        apps().flat_map(|app| app.work.asks.values().filter_map(|ask| ask.spot));
                    let users = || book.users.values();
                    require!(
                        claims.map(|claim| claim.0).sum::<Resource>() == book.masters_hold,
                        "{path}: the AM share is off"
                    );
                    require!(
                        users().map(|user| user.used).sum::<Resource>() == used,
                        "{path}: its users' use is off"
                    );
                    let filed = asks.filter(|spot| spot.partition == partition).count();
                    require!(
                        users().map(|user| user.asks).sum::<usize>() == filed,
                        "{path}: its active users are off"
                    );
                }
            }
        }
        Ok(())
    }
}
