//! Forgets departed nodes, and the hosts, racks and users that nothing refers to any more.
//!
//! A departed node first leaves the lists. Its key is freed later, in one pass that finds what is
//! still referred to. Whatever keeps one of these keys must be kept or purged by that pass.

use std::time::Duration;

use fixedbitset::FixedBitSet;
use raddle_types::Time;

use crate::Core;
use crate::attributes::SET_BY_NODES;
use crate::cluster::host_rules::Verdict;
use crate::cluster::node::{Node, Presence};
use crate::keys::{HostKey, RackKey, UserKey};
use crate::sparse::SparseSet;
use crate::stored::Entry;

/// The pass is made this often, and whenever this many names have been added since the last.
const PASS_EVERY: Duration = Duration::from_secs(600);
const NAMES_PER_PASS: usize = 1000;
/// Users with no application in memory whose failure rate is kept: those with the most exits.
pub(crate) const IDLE_USERS_KEPT: usize = 5000;

/// When the last pass was made, and how many names it left.
#[derive(Default)]
pub(crate) struct LastPass {
    at: Time,
    names: usize,
}

impl Core {
    pub(crate) fn forget_departed(&mut self, now: Time) {
        self.unlist_departed(now);
        let LastPass { at, names } = self.last_pass;
        if now - at >= PASS_EVERY || self.names() >= names + NAMES_PER_PASS {
            self.forget_nodes();
            self.forget_hosts();
            self.forget_racks();
            self.forget_users();
            self.last_pass = LastPass { at: now, names: self.names() };
        }
    }

    pub(crate) fn names(&self) -> usize {
        self.cluster.len() + self.cluster.hosts.len() + self.cluster.racks.len() + self.users.len()
    }

    fn unlist_departed(&mut self, now: Time) {
        let mut departed = Vec::new();
        for key in self.cluster.keys() {
            let node = &self.cluster[key];
            if node.state.is_active() || !node.is_listed() {
                continue;
            }
            let since = self.is_untracked(node).then(|| node.untracked_since.unwrap_or(now));
            self.cluster[key].untracked_since = since;
            if since.is_some_and(|since| now - since > self.settings.node_removal.timeout) {
                self.cluster.set_presence(key, Presence::Remembered);
            } else {
                departed.push((self.cluster[key].change, key));
            }
        }
        let excess = departed.len().saturating_sub(self.settings.node_removal.max_departed);
        if excess > 0 {
            departed.sort_unstable();
            for &(_, key) in &departed[..excess] {
                self.cluster.set_presence(key, Presence::Remembered);
            }
        }
    }

    /// As Hadoop's `NodesListManager` has it: the lists of hosts are in use, and neither names it.
    fn is_untracked(&self, node: &Node) -> bool {
        let (rules, removal) = (&self.host_rules, &self.settings.node_removal);
        let is_unlisted = || match rules.verdict(&node.id.host, node.address.as_deref()) {
            Verdict::NotIncluded => true,
            Verdict::Admitted => rules.include.is_empty(),
            Verdict::Excluded { .. } | Verdict::NeedsAddress => false,
        };
        (!rules.include.is_empty() || removal.without_include_file)
            && removal.states.contains(&node.state)
            && is_unlisted()
    }

    /// A node stays for as long as an application in memory lists a container that ran on it.
    fn forget_nodes(&mut self) {
        let mut gone = SparseSet::default();
        for node in self.cluster.nodes().filter(|node| !node.is_listed()) {
            gone.insert(node.key);
        }
        if gone.is_empty() {
            return;
        }
        for app in self.apps.values() {
            let masters = app.attempts.iter().filter_map(|attempt| attempt.master.as_ref());
            let told = app.work.unacknowledged.on_nodes().map(|(node, _)| node);
            let untold = app.work.completions.iter().filter_map(|&(node, _)| node);
            for node in masters.map(|am| am.node).chain(app.past.nodes()).chain(told).chain(untold)
            {
                gone.remove(node);
            }
        }
        for &node in self.reservations.keys() {
            gone.remove(node);
        }
        // A host that is back on another port still serves the logs.
        let mut unreachable = SparseSet::default();
        for key in
            gone.iter().filter(|&key| self.cluster.hosts[self.cluster[key].host].nodes.is_empty())
        {
            unreachable.insert(key);
        }
        for app in self.apps.values_mut() {
            app.work.session.node_tokens.remove_all(&gone);
            app.logs.forget(&unreachable);
        }
        for app in self.apps.values() {
            app.logs.remove_own_from(&mut gone);
        }
        for key in gone.iter() {
            self.lines.withdraw_offer(key);
            self.cluster.forget(key);
        }
    }

    /// An admin's attributes or override keep a host, and so does a standing until it fades.
    fn forget_hosts(&mut self) {
        let mut gone = FixedBitSet::new();
        for (key, host) in self.cluster.hosts.iter() {
            let is_described = host.attributes.keys().any(|name| !name.starts_with(SET_BY_NODES));
            if !is_described && !self.health.has_opinion_of(key) {
                gone.grow_and_insert(key.index());
            }
        }
        self.cluster.nodes().for_each(|node| unmark(&mut gone, node.host));
        if self.settings.nodes_report_labels {
            self.cluster.forget_labels_of_unknown_nodes();
        }
        if gone.is_clear() {
            return;
        }
        let stays = |host: HostKey| !gone.contains(host.index());
        for app in self.apps.values_mut() {
            app.work.troubles.retain(stays);
            app.work.unstarted.retain(stays);
        }
        self.trials.retain(|&host, _| stays(host));
        self.resting.retain(|&host, _| stays(host));
        self.health.forget_hosts(&gone);
        for host in gone.ones().map(HostKey::from) {
            self.touch_host(host);
            self.cluster.hosts.remove(host);
        }
    }

    fn forget_racks(&mut self) {
        let mut gone: FixedBitSet = self.cluster.racks.iter().map(|(key, _)| key.index()).collect();
        self.cluster.nodes().for_each(|node| unmark(&mut gone, node.rack));
        gone.ones().for_each(|rack| self.cluster.racks.remove(RackKey::from(rack)));
    }

    fn forget_users(&mut self) {
        if self.users.len() <= IDLE_USERS_KEPT {
            return;
        }
        let mut idle: FixedBitSet = self.users.iter().map(|(key, _)| key.index()).collect();
        let owners = self.apps.values().map(|app| app.user);
        owners.chain(self.health.users_in_evidence()).for_each(|user| unmark(&mut idle, user));
        let mut idle: Vec<_> = idle.ones().map(UserKey::from).collect();
        idle.sort_by(|&a, &b| self.health.exits_of(b).total_cmp(&self.health.exits_of(a)));
        for user in idle.into_iter().skip(IDLE_USERS_KEPT) {
            self.journal.touch(Entry::User(self.users[user].clone()));
            self.health.forget_user(user);
            self.queues.admitted.remove(&user);
            self.users.remove(user);
        }
    }
}

fn unmark(set: &mut FixedBitSet, key: impl Into<usize>) {
    let index = key.into();
    if index < set.len() {
        set.remove(index);
    }
}
