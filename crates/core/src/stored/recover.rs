//! From the stored records to a core that waits for its nodes and AMs to report back.

use std::collections::BTreeMap;
use std::fmt;

use raddle_types::{AppId, MAX_EPOCH, Time, text};
use serde::de::DeserializeOwned;

use super::apps::AppRecord;
use super::hosts::{HostRecord, LabelledRecord};
use super::{Entry, EpochRecord};
use crate::app::attempt::AttemptState;
use crate::app::{App, AppState, FinalStatus};
use crate::cluster::host_rules::HostRules;
use crate::container::{Container, Ending, Shape, Stage};
use crate::health::UserRecord;
use crate::queues::ROOT;
use crate::schedule::asks::AskKey;
use crate::settings::{Label, Settings};
use crate::{Core, Effect};

/// A record that cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub struct Damaged {
    key: String,
    fault: &'static str,
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the record {:?} {}", text::head(&self.key, 300), self.fault)
    }
}

impl std::error::Error for Damaged {}

#[derive(Default)]
struct Records<'a> {
    epoch: Option<EpochRecord>,
    keys: Option<&'a [u8]>,
    labels: Vec<Label>,
    labelled: Vec<(&'a str, LabelledRecord)>,
    users: Vec<(&'a str, UserRecord)>,
    hosts: BTreeMap<&'a str, HostRecord>,
    launches: BTreeMap<AppId, &'a [u8]>,
    /// Decoded one at a time, which keeps the peak of memory low.
    apps: BTreeMap<AppId, (&'a str, &'a [u8])>,
}

/// The decoder's own words are left out, since they may quote the record.
fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, Damaged> {
    ciborium::from_reader(value).map_err(|_| Damaged { key: key.into(), fault: "does not decode" })
}

impl<'a> Records<'a> {
    fn sort(stored: &'a [(String, Vec<u8>)]) -> Result<Self, Damaged> {
        let mut all = Self::default();
        for (key, value) in stored {
            let unknown = || Damaged { key: key.clone(), fault: "is of no known kind" };
            let app = |name: &str| name.parse::<AppId>().map_err(|_| unknown());
            match key.split_once('/').unwrap_or((key, "")) {
                ("epoch", "") => all.epoch = Some(decode(key, value)?),
                ("keys", "") => all.keys = Some(value),
                ("labels", "") => all.labels = decode(key, value)?,
                ("labelled", host) => all.labelled.push((host, decode(key, value)?)),
                ("user", name) => all.users.push((name, decode(key, value)?)),
                ("host", name) => drop(all.hosts.insert(name, decode(key, value)?)),
                ("launch", id) => drop(all.launches.insert(app(id)?, value)),
                ("app", id) => drop(all.apps.insert(app(id)?, (key, value))),
                _ => return Err(unknown()),
            }
        }
        match all.epoch {
            None if !stored.is_empty() => Err(Damaged { key: "epoch".into(), fault: "is missing" }),
            _ => Ok(all),
        }
    }
}

impl Core {
    /// A core that keeps its state in a store, whose records these are and which takes values of
    /// up to `max_value` bytes. Store the first batch of changes before letting anyone in.
    pub fn recover(
        settings: Settings,
        host_rules: HostRules,
        stored: &[(String, Vec<u8>)],
        max_value: usize,
        now: Time,
    ) -> Result<Self, Damaged> {
        let mut records = Records::sort(stored)?;
        let mut core = Self::new(settings, host_rules, now);
        if let Some(last) = records.epoch {
            core.epoch = last.epoch % MAX_EPOCH + 1;
            // Application ids must not repeat, even if the clock was set back.
            core.started = now.max(Time(last.started.0.saturating_add(1)));
        }
        core.journal.keys = records.keys.map(Vec::from);
        core.restore_labels(records.labels, records.labelled);
        for (name, record) in records.users {
            core.health.restore_user(core.users.find_or_add(name, |name| name), record);
        }
        // The caps depend on how many hosts there are, so all nodes come before any score.
        for (name, host) in &mut records.hosts {
            let key = core.cluster.host_key(name);
            core.cluster.hosts[key].attributes = host.attributes.clone();
            host.nodes.drain(..).for_each(|node| core.expect_node(name, node, now));
        }
        let scores = records.hosts.into_iter().filter_map(|(name, host)| Some((name, host.score?)));
        let is_live = |id| records.launches.contains_key(&id);
        core.health.restore_scores(scores, &mut core.cluster, &mut core.users, is_live, now);
        let on_trial = core.cluster.hosts.iter().map(|(host, _)| host);
        let on_trial = on_trial.filter(|&host| core.health.is_on_probation_for_anyone(host));
        core.trials = on_trial.map(|host| (host, None)).collect();

        let mut live = Vec::new();
        for (id, (key, value)) in records.apps {
            let mut app = core.app_from(id, decode::<AppRecord>(key, value)?, [].into());
            if app.attempt_state().is_some_and(|state| !state.is_over()) {
                let missing = Damaged { key: format!("launch/{id}"), fault: "is missing" };
                app.submission.launch = records.launches.remove(&id).ok_or(missing)?.into();
                live.push(app);
            } else {
                core.ended_apps.push_back(id);
                core.apps.insert(id, app.into());
            }
        }
        core.ended_apps.make_contiguous().sort_by_key(|id| core.apps[id].finished());

        core.journal.max_value = Some(max_value);
        core.journal.touch(Entry::Epoch);
        for &id in records.launches.keys() {
            core.health.forget_app(id);
            core.journal.touch(Entry::DropLaunch(id));
        }
        core.prune();
        core.queues.reckon(&core.cluster);
        live.into_iter().for_each(|app| core.resume(app, now));
        core.await_nodes(now);
        Ok(core)
    }

    fn resume(&mut self, mut app: App, now: Time) {
        let (id, queue) = (app.id(), app.queue);
        let Some(attempt) = app.attempts.last() else { return };
        let master = attempt.master.as_ref().map(|master| (master.container, master.node));
        let (size, created) = (app.master_claim().0, attempt.started);
        self.effects.push_back(Effect::AttemptStarted(attempt.id));
        app.work.admitted = app.attempts.iter().any(|attempt| attempt.master.is_some());
        app.work.seen_change = self.cluster.latest_change();
        app.work.session.last_heard = now;
        // Tools take an attempt's container number 1 for its AM's.
        app.work.session.last_container = master.map_or(0, |_| 1);
        let path = app.submission.queue.clone();
        self.apps.insert(id, app.into());
        self.live_apps.insert(id);
        self.queues[queue].tally.submitted += 1;
        self.enter_queue(id);

        if queue == ROOT {
            let why = format!(
                "Killed at a restart of the ResourceManager, whose configuration no longer has the \
                 leaf queue {path}. Submit it to another queue."
            );
            self.warn(format!("{id}: {why}"));
            self.conclude(id, AppState::Killed, FinalStatus::Killed, why, now);
            self.close(id, AttemptState::Killed, now);
        } else if let Some((container, node)) = master {
            let shape = Shape { size, ask: AskKey::MASTER }.into();
            let held = Container::new(shape, created, node, true, Stage::Delivered(now));
            self.adopt(container, held, now);
            if !self.cluster[node].state.holds_containers() {
                self.end_container(container, Ending::NodeLost, now);
            }
        } else {
            self.ask_for_master(id, now);
        }
    }
}
