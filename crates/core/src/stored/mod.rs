//! What outlives the process: which records have changed, and what must wait until they are stored.
//!
//! Containers and asks are not stored, since nodes and AMs report them again. `docs/recovery.md`
//! lists the records. Their field names are the format, so renaming one breaks users' stores.

mod apps;
mod hosts;
pub(crate) mod recover;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use raddle_types::{AppId, Time, text};
use serde::{Deserialize, Serialize};

use crate::app::attempt::AttemptState;
use crate::app::{App, AppState, FinalStatus};
use crate::container::Stage;
use crate::keys::HostKey;
use crate::refusal::{Refusal, RefusalKind};
use crate::{Core, Effect, Launch};

/// How often scores are stored. Nobody has been promised them, so they cost no write each.
const SCORES_EVERY: Duration = Duration::from_secs(2);
/// How often a running application's resource-seconds are.
const USAGE_EVERY: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(1);

/// A key with its new value, or with `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);

/// Numbers the batches of [`Core::take_changes`], from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch(u64);

/// A record to write. A crash may leave any prefix of a batch, so each comes after what it needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Entry {
    Epoch,
    Keys,
    Labels,
    Labelled(Arc<str>),
    /// These two by name, since the key of one that is forgotten may stand for another by then.
    User(Arc<str>),
    Host(Arc<str>),
    Launch(AppId),
    App(AppId),
    DropLaunch(AppId),
}

#[derive(Serialize, Deserialize)]
struct EpochRecord {
    epoch: u32,
    started: Time,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// The largest value that the store takes. `None` without a store.
    max_value: Option<usize>,
    changed: BTreeSet<Entry>,
    /// Those of batch `taken`, until it is stored.
    writing: BTreeSet<Entry>,
    taken: Batch,
    /// An AM starts only once its attempt is stored, or a restart would start a second.
    launches: Vec<(Batch, Launch)>,
    /// Why the last write failed, and when to try again.
    trouble: Option<(String, Time)>,
    next_scores: Time,
    /// The server's signing keys, as it encodes them.
    keys: Option<Vec<u8>>,
}

impl Journal {
    pub fn touch(&mut self, entry: Entry) {
        if self.max_value.is_some() {
            self.changed.insert(entry);
        }
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_ref().map(|(cause, _)| &cause[..])
    }

    fn batch_if(&self, holds: impl Fn(&BTreeSet<Entry>) -> bool) -> Option<Batch> {
        (holds(&self.changed).then_some(Batch(self.taken.0 + 1)))
            .or_else(|| holds(&self.writing).then_some(self.taken))
    }

    pub fn unsaved(&self, app: AppId) -> Option<Batch> {
        self.batch_if(|entries| entries.contains(&Entry::App(app)))
    }
}

/// A record as it is stored: CBOR, with fields by name.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(record, &mut bytes).expect("records are plain data, written to memory");
    bytes
}

fn unstored(cause: &str) -> String {
    format!(
        "The application was not accepted, because the ResourceManager cannot store it: {cause}. \
         Submit it again once that is mended."
    )
}

impl Core {
    /// The batch to wait for before telling anyone of an application's state, or with `None` of
    /// any state.
    pub fn unsaved(&self, app: Option<AppId>) -> Option<Batch> {
        match app {
            Some(app) => self.journal.unsaved(app),
            None => self.journal.batch_if(|entries| !entries.is_empty()),
        }
    }

    /// Why the store takes no writes at the moment.
    pub fn store_trouble(&self) -> Option<&str> {
        self.journal.trouble()
    }

    /// All that has changed, to be written in order. There is no next batch until this one's
    /// result is reported to [`Self::on_stored`] or [`Self::on_store_failed`].
    pub fn take_changes(&mut self, now: Time) -> Option<(Batch, Vec<Change>)> {
        let Journal { writing, trouble, .. } = &self.journal;
        if !writing.is_empty() || trouble.as_ref().is_some_and(|&(_, retry)| now < retry) {
            return None;
        }
        if now >= self.journal.next_scores {
            self.journal.next_scores = now + SCORES_EVERY;
            self.touch_scores();
        }
        if self.journal.changed.is_empty() {
            return None;
        }
        let entries = std::mem::take(&mut self.journal.changed);
        let changes = entries.iter().filter_map(|entry| self.change_for(entry, now)).collect();
        self.journal.writing = entries;
        self.journal.taken.0 += 1;
        Some((self.journal.taken, changes))
    }

    fn change_for(&mut self, entry: &Entry, now: Time) -> Option<Change> {
        let is_live = |id| self.live_apps.contains(id);
        Some(match entry {
            Entry::Epoch => {
                let record = EpochRecord { epoch: self.epoch, started: self.started };
                ("epoch".into(), Some(encode(&record)))
            }
            Entry::Keys => ("keys".into(), self.journal.keys.clone()),
            Entry::Labels => ("labels".into(), Some(encode(&self.labels_record()))),
            Entry::Labelled(host) => {
                (format!("labelled/{host}"), self.labelled_record(host).as_ref().map(encode))
            }
            Entry::User(name) => {
                let record = self.users.find(name).map(|user| self.health.user_record(user));
                (format!("user/{name}"), record.as_ref().map(encode))
            }
            Entry::Host(name) => {
                let record = self.cluster.hosts.find(name).and_then(|host| self.host_record(host));
                (format!("host/{name}"), record.as_ref().map(encode))
            }
            Entry::Launch(id) => {
                let launch = &self.apps.get(id).filter(|_| is_live(id))?.submission.launch;
                (format!("launch/{id}"), Some(launch.to_vec()))
            }
            Entry::App(id) => (format!("app/{id}"), self.encode_app(*id, now)),
            Entry::DropLaunch(id) if is_live(id) => return None,
            Entry::DropLaunch(id) => (format!("launch/{id}"), None),
        })
    }

    pub fn on_stored(&mut self) {
        self.journal.writing.clear();
        if self.journal.trouble.take().is_some() {
            self.info("the store takes writes again".into());
        }
        let stored = self.journal.taken;
        let due = self.journal.launches.extract_if(.., |(batch, _)| *batch <= stored);
        let is_wanted = |launch: &Launch| self.containers.contains_key(&launch.grant.id);
        self.effects.extend(due.map(|(_, launch)| launch).filter(is_wanted).map(Effect::Launch));
    }

    /// An AM that waits for the store to let it start is late for nothing, however long that takes.
    pub(crate) fn excuse_unstored(&mut self, now: Time) {
        let Journal { launches, changed, writing, .. } = &mut self.journal;
        for (_, Launch { grant, .. }) in launches.iter_mut() {
            // Its token expires counting from then.
            grant.created = now;
            if let Some(container) = self.containers.get_mut(&grant.id) {
                container.stage = Stage::Delivered(now);
            }
        }
        let submitted = changed.iter().chain(&*writing).filter_map(|entry| match entry {
            Entry::Launch(id) => Some(*id),
            _ => None,
        });
        for id in launches.iter().map(|(_, launch)| launch.grant.id.app()).chain(submitted) {
            if let Some(app) = self.apps.get_mut(&id) {
                app.work.session.last_heard = now;
            }
        }
    }

    /// Work that is already running goes on, and the batch is tried again. New work is refused.
    /// The batch's own submissions fail, since one of them may be what the store cannot take. The
    /// write may have reached the disk, so their clients must not be told until that is stored.
    pub fn on_store_failed(&mut self, cause: String, now: Time) {
        if self.journal.trouble.is_none() {
            self.warn(format!("{cause}; until that is mended, no new work is accepted"));
        }
        let refusal = unstored(&cause);
        self.journal.trouble = Some((cause, now + RETRY));
        self.journal.changed.append(&mut self.journal.writing);
        let never_stored = self.journal.changed.iter().filter_map(|entry| match entry {
            Entry::Launch(id) if self.live_apps.contains(id) => Some(*id),
            _ => None,
        });
        for id in never_stored.collect::<Vec<_>>() {
            self.conclude(id, AppState::Failed, FinalStatus::Failed, refusal.clone(), now);
            self.close(id, AttemptState::Failed, now);
        }
    }

    /// As they were last given to [`Self::on_keys`], in this run or an earlier one.
    pub fn keys(&self) -> Option<&[u8]> {
        self.journal.keys.as_deref()
    }

    pub fn on_keys(&mut self, keys: Vec<u8>) {
        self.journal.keys = Some(keys);
        self.journal.touch(Entry::Keys);
    }

    /// Puts what is otherwise stored only now and then into the next batch.
    pub fn on_stopping(&mut self) {
        self.touch_scores();
        for &id in &self.live_apps {
            self.journal.touch(Entry::App(id));
        }
    }

    fn touch_scores(&mut self) {
        let (hosts, users) = self.health.take_changed();
        hosts.into_iter().for_each(|host| self.touch_host(host));
        for user in users {
            self.journal.touch(Entry::User(self.users[user].clone()));
        }
    }

    pub(crate) fn touch_host(&mut self, host: HostKey) {
        self.journal.touch(Entry::Host(self.cluster.hosts[host].name.clone()));
    }

    pub(crate) fn touch_usage(&mut self, id: AppId, now: Time) {
        let is_due = |app: &App| app.launched.is_some() && now - app.usage.saved >= USAGE_EVERY;
        if self.apps.get(&id).is_some_and(|app| is_due(app)) {
            self.journal.touch(Entry::App(id));
        }
    }

    pub(crate) fn launch_once_stored(&mut self, launch: Launch) {
        match self.journal.unsaved(launch.grant.id.app()) {
            Some(batch) => self.journal.launches.push((batch, launch)),
            None => self.effects.push_back(Effect::Launch(launch)),
        }
    }

    /// Half of a record is left for the attempts to come.
    pub(crate) fn require_storable(&self, app: &App, now: Time) -> Result<(), Refusal> {
        let Some(limit) = self.journal.max_value else { return Ok(()) };
        let too_large = |part: &str, size: usize, limit: usize, fix: &str| {
            Err(RefusalKind::Other.because(format!(
                "{} was not accepted: {part} {}, and the store takes {limit}; {fix}",
                app.id(),
                text::count(size, "byte"),
            )))
        };
        let (launch, rest) =
            (app.submission.launch.len(), encode(&self.app_record(app, now)).len());
        if let Some(cause) = self.journal.trouble() {
            Err(RefusalKind::Other.because(unstored(cause)))
        } else if launch > limit {
            let fix = "ship large settings as files rather than in its environment, or raise \
                       yarn.resourcemanager.zk-max-znode-size.bytes and ZooKeeper's jute.maxbuffer";
            too_large("its AM's launch context has", launch, limit, fix)
        } else if rest > limit / 2 {
            too_large("its ACLs, properties and AM requests have", rest, limit / 2, "send fewer")
        } else {
            Ok(())
        }
    }
}
