//! Scores as they are stored: by name, each host with all that its witnesses need.

use std::collections::BTreeSet;
use std::sync::Arc;

use raddle_types::{AppId, Time};
use serde::{Deserialize, Serialize};

use super::evidence::{Failures, Witness};
use super::records::Tally;
use super::verdict::Verdict;
use super::{Health, Override, Reason};
use crate::cluster::Cluster;
use crate::keys::{HostKey, Table, UserKey};

type Users = Table<UserKey, Arc<str>>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UserRecord {
    exits: f32,
    failures: f32,
}

#[derive(Serialize, Deserialize)]
struct WitnessRecord {
    app: AppId,
    user: Arc<str>,
    everywhere: Tally,
    failed_on: Vec<Arc<str>>,
    here: Tally,
    last_failure: Time,
    cause: Box<str>,
    in_a_row: u32,
    lone_returns: usize,
    shared: Failures,
    own: Failures,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ScoreRecord {
    overridden: Option<Override>,
    shared: Verdict,
    own: Vec<(Arc<str>, Verdict)>,
    witnesses: Vec<WitnessRecord>,
    last_success: Option<Time>,
    failures_in_a_row: u32,
    aged_at: Time,
}

impl ScoreRecord {
    /// Whether it is worth keeping for a host that has no node.
    pub fn matters(&self) -> bool {
        self.overridden.is_some() || !self.witnesses.is_empty()
    }
}

impl Health {
    /// The hosts and users whose records have changed since the last call.
    pub(crate) fn take_changed(&mut self) -> (BTreeSet<HostKey>, BTreeSet<UserKey>) {
        (std::mem::take(&mut self.changed_hosts), std::mem::take(&mut self.changed_users))
    }

    pub(crate) fn user_record(&self, user: UserKey) -> UserRecord {
        let (exits, failures) = self.records.habits(user);
        UserRecord { exits, failures }
    }

    pub(crate) fn restore_user(&mut self, user: UserKey, record: UserRecord) {
        self.records.restore_habits(user, (record.exits, record.failures));
    }

    pub(crate) fn score_record(
        &self,
        host: HostKey,
        cluster: &Cluster,
        users: &Users,
    ) -> Option<ScoreRecord> {
        let state = self.hosts.get(host.index())?;
        let witness = |witness: &Witness| {
            let app = &self.records[witness.app];
            WitnessRecord {
                app: app.id,
                user: users[witness.user].clone(),
                everywhere: app.tally,
                failed_on: app
                    .failed_on
                    .iter()
                    .map(|&host| cluster.hosts[host].name.clone())
                    .collect(),
                here: witness.here,
                last_failure: witness.last_failure,
                cause: witness.cause.clone(),
                in_a_row: witness.in_a_row,
                lone_returns: witness.lone_returns,
                shared: witness.shared,
                own: witness.own,
            }
        };
        let record = ScoreRecord {
            overridden: state.overridden,
            shared: state.shared.clone(),
            own: state.own.iter().map(|(user, own)| (users[*user].clone(), own.clone())).collect(),
            witnesses: state.evidence.witnesses.iter().map(witness).collect(),
            last_success: state.evidence.last_success,
            failures_in_a_row: state.evidence.failures_in_a_row,
            aged_at: state.evidence.aged_at,
        };
        (record.matters() || record.last_success.is_some()).then_some(record)
    }

    /// Call once every host is in service. The time since the records were made counts as passed.
    pub(crate) fn restore_scores<'a>(
        &mut self,
        scores: impl Iterator<Item = (&'a str, ScoreRecord)>,
        cluster: &mut Cluster,
        users: &mut Users,
        is_live: impl Fn(AppId) -> bool,
        now: Time,
    ) {
        self.now = now;
        let (mut apps, mut to_judge) = (BTreeSet::new(), Vec::new());
        for (name, record) in scores {
            let host = cluster.host_key(name);
            self.set_override(host, record.overridden);
            to_judge.extend(record.matters().then_some(host));
            apps.extend(record.witnesses.iter().map(|witness| witness.app));
            let witnesses = (record.witnesses.into_iter())
                .map(|witness| self.witness_from(witness, host, cluster, users))
                .collect();
            let state = &mut self.hosts[host.index()];
            state.shared = record.shared;
            state.own = (record.own.into_iter())
                .map(|(user, verdict)| (users.find_or_add(&user, |name| name), verdict))
                .collect();
            let evidence = &mut state.evidence;
            (evidence.witnesses, evidence.aged_at) = (witnesses, record.aged_at.min(now));
            evidence.last_success = record.last_success;
            evidence.failures_in_a_row = record.failures_in_a_row;
        }
        apps.into_iter().filter(|&app| !is_live(app)).for_each(|app| self.forget_app(app));
        // What the overrides brought about is no news.
        self.changes.clear();
        to_judge.into_iter().for_each(|host| self.judge(host, Reason::Faded));
    }

    fn witness_from(
        &mut self,
        record: WitnessRecord,
        host: HostKey,
        cluster: &mut Cluster,
        users: &mut Users,
    ) -> Witness {
        let user = users.find_or_add(&record.user, |name| name);
        let app = self.records.key(record.app, user);
        let failed_on = Vec::from_iter(record.failed_on.iter().map(|name| cluster.host_key(name)));
        // They may have no record of their own.
        failed_on.iter().for_each(|&other| self.know(other));
        self.records.restore_app(app, record.everywhere, failed_on);
        self.records.testify(app, host);
        Witness {
            app,
            user,
            here: record.here,
            last_failure: record.last_failure,
            cause: record.cause,
            in_a_row: record.in_a_row,
            lone_returns: record.lone_returns.min(Witness::MOST_LONE_RETURNS),
            shared: record.shared,
            own: record.own,
        }
    }
}
