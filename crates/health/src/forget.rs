//! Letting go of hosts and users, so that their keys can stand for others.

use fixedbitset::FixedBitSet;
use raddle_types::{HostKey, UserKey};

use super::{Health, Host, Scope};

impl Health {
    /// Whether an admin has overridden it, or it is worse than healthy for anyone.
    pub fn has_opinion_of(&self, host: HostKey) -> bool {
        self.troubled.contains(host.index())
            || self.hosts.get(host.index()).is_some_and(|state| state.overridden.is_some())
    }

    /// For hosts that are out of service, and of which it has no opinion.
    pub fn forget_hosts(&mut self, gone: &FixedBitSet) {
        for host in gone.ones().map(HostKey::from) {
            let Some(state) = self.hosts.get_mut(host.index()) else { break };
            state.evidence.dismiss(host, &Scope::Everyone, &mut self.records);
            if let Some(due) = state.review_at {
                self.reviews.remove(&(due, host));
            }
            *state = Host::default();
            self.probes.forget(host);
            self.doubted.remove(host.index());
        }
        let stays = |host: HostKey| !gone.contains(host.index());
        self.records.retain_hosts(stays);
        self.outages.retain_hosts(stays);
        self.changed_hosts.retain(|&host| stays(host));
        self.changes.retain(|change| stays(change.host));
        self.trials.retain(|&host, _| stays(host));
        self.resting.retain(|&host, _| stays(host));
        self.implicated.retain(|&host, _| stays(host));
        self.openings.hosts.retain(|&host| stays(host));
    }

    /// The users that some record refers to. A user may come up more than once.
    pub fn users_in_evidence(&self) -> impl Iterator<Item = UserKey> {
        let own =
            self.hosts.iter().flat_map(|state| &state.own).filter_map(|(scope, _)| scope.user());
        let announced = self.changes.iter().filter_map(|change| change.scope.user());
        self.records.owners().chain(own).chain(announced)
    }

    pub fn exits_of(&self, user: UserKey) -> f32 {
        self.records.habits(user).0
    }

    pub fn forget_user(&mut self, user: UserKey) {
        self.records.forget_user(user);
        self.changed_users.remove(&user);
    }
}
