//! Nodes that have stopped calling and have yet to expire.
//!
//! Hadoop places work only on a node's heartbeat, so a dead node gets none. raddle places it at
//! once, and so has to notice.

use raddle_types::{Time, text};

use crate::Core;
use crate::cluster::node::{Node, Presence};
use crate::container::{Ending, Stage};
use crate::keys::NodeKey;

impl Core {
    /// Returns whether the node is silent now.
    pub(crate) fn check_silence(&mut self, key: NodeKey, now: Time) -> bool {
        let node = &self.cluster[key];
        let silence = now - node.last_heard;
        if self.is_overdue(node, now) && node.presence == Presence::Here {
            self.warn(format!(
                "node {} has sent no heartbeat for {}, and gets no containers until it does",
                node.id,
                text::span(silence)
            ));
            self.withdraw_room(key, now);
        }
        self.is_silent(&self.cluster[key], now)
    }

    /// That includes a node which has not come back since the ResourceManager restarted.
    pub(crate) fn is_silent(&self, node: &Node, now: Time) -> bool {
        node.presence == Presence::Silent
            || (node.presence != Presence::Here && self.is_overdue(node, now))
    }

    fn is_overdue(&self, node: &Node, now: Time) -> bool {
        node.state.is_active() && now - node.last_heard > self.settings.node_silence
    }

    /// A NodeManager that returns on a new port leaves a dead node behind. If the host really has
    /// several, the others' next heartbeats show it.
    pub(crate) fn doubt_other_nodes_of_host(&mut self, key: NodeKey, now: Time) {
        for other in self.cluster.hosts[self.cluster[key].host].nodes.clone() {
            if other != key && self.cluster[other].presence == Presence::Here {
                self.withdraw_room(other, now);
            }
        }
    }

    /// What the node may be running stays until it expires.
    fn withdraw_room(&mut self, key: NodeKey, now: Time) {
        self.cluster.set_presence(key, Presence::Silent);
        for id in self.cluster[key].containers.clone() {
            if self.containers.get(&id).is_some_and(|held| matches!(held.stage, Stage::Granted(_)))
            {
                self.end_container(id, Ending::NodeLost, now);
            }
        }
        if let Some(ticket) = self.reservations.get(&key).map(|holder| holder.ticket) {
            self.wake(ticket.turn.app, ticket.ask);
        }
    }

    pub(crate) fn hear_from_node(&mut self, key: NodeKey, now: Time) {
        let node = &mut self.cluster[key];
        let silence = now - std::mem::replace(&mut node.last_heard, now);
        if node.presence != Presence::Silent {
            return;
        }
        if silence > self.settings.node_silence {
            let line = format!("node {} is back after {} of silence", node.id, text::span(silence));
            self.info(line);
        }
        let host = self.cluster[key].host;
        self.cluster.hosts[host].misses.clear(now);
        self.cluster.set_presence(key, Presence::Here);
        self.queues.may_admit = true;
        self.offer_room(key);
    }
}
