//! The steps of a hand-back. Hadoop's store stays sealed until the last of them.

use std::time::Duration;

use futures_util::future::BoxFuture;
use raddle_config::{Recovery, RmSettings, ZooKeeperSettings};
use raddle_core::StoredState;
use raddle_store::{Candidate, Lock, Store, StoreError, Tenure};
use raddle_types::text;
use raddle_wire::Message;
use raddle_wire::proto::failover::ActiveRmInfo;
use tokio::time::{Instant, timeout_at};

use super::node_stores::{Found, HostAttributes, Labels, NodeFiles, NodeStore};
use super::seal::{Newer, Stamp, last_run};
use super::{Swap, SwapError, load, log_in, peek, set};

/// Takes each line for the operator as soon as it is true.
type Say<'a> = &'a (dyn Fn(String) + Sync);

/// Writes raddle's state into Hadoop's stores. No raddle may be active.
pub fn hand_back<'a>(
    settings: &'a RmSettings,
    say: Say<'a>,
) -> BoxFuture<'a, Result<(), SwapError>> {
    Box::pin(async move {
        let authority = log_in(settings)?;
        let swap = Swap::open(settings, &authority).await?;
        match &settings.recovery {
            Recovery::Folder(folder) if folder.join(Recovery::STORE_FILE).exists() => {
                swap.hand_back(Store::open(folder)?, say).await
            }
            Recovery::Folder(folder) => Err(swap.no_store(&folder.display().to_string()).await),
            Recovery::Off => Err(swap.no_store("this configuration").await),
            Recovery::ZooKeeper(zookeeper) => as_the_elected(swap, zookeeper, say).await,
        }
    })
}

/// Holding the lock keeps every ResourceManager a standby meanwhile.
async fn as_the_elected(
    swap: Swap<'_>,
    zookeeper: &ZooKeeperSettings,
    say: Say<'_>,
) -> Result<(), SwapError> {
    // After a hand-back the Java ResourceManager may hold the lock for good.
    if let Stamp::Open(_) = swap.stamp().await?
        && peek(&swap.settings.recovery).await?.is_stale()
    {
        say(swap.nothing_to_do());
        return Ok(());
    }
    let cluster_id = swap.settings.failover.as_ref().map(|it| it.cluster_id.clone());
    let name = ActiveRmInfo {
        cluster_id: cluster_id.unwrap_or_default(),
        rm_id: "raddle hand-back".into(),
    };
    let candidate = Candidate::connect(zookeeper, name.encode_to_vec()).await?;
    let work = async {
        let tenure = await_lock(&candidate, say).await?;
        let lease = tenure.lease.clone();
        let write = async {
            match candidate.store(&lease).await? {
                Some(store) => swap.hand_back(store, say).await,
                None => Err(swap.no_store("ZooKeeper").await),
            }
        };
        tokio::select! {
            biased;
            why = candidate.keep(tenure) => {
                Err(SwapError::Refused(format!("the hand-back was cut short, because {why}; run it again")))
            }
            outcome = write => outcome,
        }
    };
    let outcome = work.await;
    candidate.leave().await;
    outcome
}

/// A ResourceManager that has crashed holds it until its session has expired.
async fn await_lock(candidate: &Candidate, say: Say<'_>) -> Result<Tenure, SwapError> {
    // ZooKeeper ends sessions only at its ticks, of which a session has at least two.
    let patience = candidate.session_timeout() * 3 / 2 + Duration::from_secs(1);
    let give_up = Instant::now() + patience;
    loop {
        let (holder, changed) = match candidate.look(true).await? {
            Lock::Ours(tenure) => return Ok(tenure),
            Lock::NotOurs { holder, changed } => (holder.unwrap_or_default(), changed),
        };
        let holder = ActiveRmInfo::decode(&holder[..]).map_or("a stranger".into(), |rm| rm.rm_id);
        let holder = text::head(&holder, 200);
        say(format!(
            "Waiting up to {} for {holder} to give up the lock in ZooKeeper.",
            text::span(patience)
        ));
        if timeout_at(give_up, changed).await.is_err() {
            let fix = "stop every ResourceManager, standbys first, and run this again";
            return Err(SwapError::Refused(format!("{holder} is still active; {fix}")));
        }
    }
}

impl Swap<'_> {
    async fn no_store(&self, place: &str) -> SwapError {
        let way_out = match self.stamp().await {
            Ok(Stamp::Sealed(_)) => {
                ". If that store is lost, so are the jobs, and `yarn resourcemanager \
                 -format-state-store` lets the Java ResourceManager start without them"
            }
            _ => "",
        };
        SwapError::Refused(format!(
            "raddle has stored nothing in {place}; use the user, --conf, --state and -D that \
             `raddle serve` had{way_out}"
        ))
    }

    fn nothing_to_do(&self) -> String {
        format!("There is nothing to hand back: {} is up to date already.", self.name())
    }

    async fn hand_back(mut self, mut store: Store, say: Say<'_>) -> Result<(), SwapError> {
        let mut ours = load(&mut store).await?;
        if ours.swap.is_none() && last_run(&ours).is_none() {
            return Err(self.no_store(&store.name()).await);
        }
        // Before the fence, which would depose a Java ResourceManager that is running.
        let (stamp, java) = self.read().await?;
        let doubts = match self.newer(&stamp, &java, &ours) {
            Newer::Raddle { doubts } => doubts,
            Newer::Java { outdated: Some(why) } => return Err(SwapError::Refused(why)),
            Newer::Java { outdated: None } if ours.is_stale() => {
                say(self.nothing_to_do());
                return Ok(());
            }
            Newer::Java { outdated: None } => {
                return Err(SwapError::Refused(format!(
                    "the Java ResourceManager has written to {} since raddle last started, so \
                     raddle's store is out of date and nothing was handed back",
                    self.name()
                )));
            }
        };
        ours.check().map_err(|cause| store.damaged(cause.to_string()))?;
        let mut export = self.export(&mut ours, &java).map_err(|what| store.damaged(what))?;
        export.losses.splice(..0, doubts);
        self.require_no_loss("hand-back", &export.losses)?;
        for line in export.losses.iter().chain(&export.warnings) {
            say(format!("Warning: {line}."));
        }
        if let Some(swap) = &ours.swap {
            self.user = swap.user.clone();
        }

        self.java.fence(self.layout.root()).await?;
        let id = self.ensure_seal(&stamp, &ours, &mut store).await?;
        let (changes, replaced) = export.differences(java);
        if let Some(place) = self.back_up(replaced.into_iter()).await? {
            say(format!("The records that this replaces are backed up in {place}."));
        }
        self.java.commit(&changes).await?;
        if self.settings.core.labels_enabled {
            self.hand_back_files::<Labels>(&ours, say).await?;
        }
        self.hand_back_files::<HostAttributes>(&ours, say).await?;

        self.mark(&mut store, id, true).await?;
        self.unseal(&stamp).await?;
        self.forget_survey().await?;
        let (running, ended) =
            (export.running, ours.apps.values().filter(|app| app.end.is_some()).count());
        say(format!(
            "Handed {} and {} back to {}. The Java ResourceManager can start again.",
            text::count(running, "running application"),
            text::count(ended, "ended one"),
            self.name()
        ));
        Ok(())
    }

    async fn hand_back_files<T: NodeStore>(
        &self,
        ours: &StoredState,
        say: Say<'_>,
    ) -> Result<(), StoreError> {
        let (settings, noun) = (&self.settings.core, T::NOUN);
        let mine = T::of_state(ours, settings).tidy(settings);
        let write = async |files: &NodeFiles| {
            let changes =
                [set(files.mirror.clone(), mine.mirror()), set(files.log.clone(), vec![])];
            files.folder.commit(&changes).await
        };
        let folder = match self.node_folder::<T>() {
            Ok(folder) => folder,
            Err(uri) => {
                let before =
                    self.saved_survey().await?.map(|(it, _)| T::of_survey(&it).tidy(settings));
                if before.as_ref() != Some(&mine) {
                    let folder = std::env::temp_dir().join(format!(
                        "raddle-{}-{:x}",
                        T::STEM,
                        rand::random::<u64>()
                    ));
                    let files = NodeFiles::open::<T>(folder).await?;
                    write(&files).await?;
                    let [mirror, log] = [&files.mirror, &files.log].map(|it| files.folder.name(it));
                    say(format!(
                        "raddle cannot write the {noun} to {uri}. Before you start the Java \
                         ResourceManager, back up what is there, and then run:\n  hdfs dfs -put -f \
                         {mirror} {log} {uri}"
                    ));
                }
                return Ok(());
            }
        };
        let files = NodeFiles::open::<T>(folder.clone()).await?;
        match files.read::<T>(settings).await? {
            Found::Sound(theirs, _) if theirs == mine => return Ok(()),
            Found::Nothing if mine == T::default() => return Ok(()),
            _ => {}
        }
        let mut replaced = Vec::new();
        for name in [&files.mirror, &files.log] {
            replaced.extend(files.folder.read(name).await?.map(|file| (name.clone(), file.value)));
        }
        let backup = self.back_up(replaced.into_iter()).await?;
        write(&files).await?;
        let backup = backup.map(|place| format!(", and the old files are backed up in {place}"));
        let others = self
            .settings
            .failover
            .as_ref()
            .map(|_| " Copy that folder to the other ResourceManagers' hosts.");
        say(format!(
            "The {noun} are now in {}{}.{}",
            folder.display(),
            backup.unwrap_or_default(),
            others.unwrap_or_default()
        ));
        Ok(())
    }
}
