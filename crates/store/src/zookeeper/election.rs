//! Whoever holds one ephemeral znode is active. It is the znode of Hadoop's ActiveStandbyElector, so that a Java
//! ResourceManager takes part in the same election.

use std::time::Duration;

use raddle_config::ZooKeeperSettings;
use tokio::time::{MissedTickBehavior, interval, timeout};
use zookeeper_client::{CreateMode, Error, EventType, OneshotWatcher, SessionState};

use super::{Records, Session, insist};
use crate::lease::Uptime;
use crate::{Backend, Lease, Store, StoreError};

const LOCK: &str = "ActiveStandbyElectorLock";
/// Names the last holder of the lock. Scripts read it to find the active ResourceManager.
const BREADCRUMB: &str = "ActiveBreadCrumb";
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// One ZooKeeper session's part in the election.
pub struct Candidate {
    session: Session,
    settings: ZooKeeperSettings,
    lock: String,
    name: Vec<u8>,
}

pub enum Lock {
    Ours(Tenure),
    /// With the holder's name, or `None` if there is no holder. `changed` returns when that may no longer be so.
    NotOurs {
        holder: Option<Vec<u8>>,
        changed: std::pin::Pin<Box<dyn Future<Output = ()> + Send>>,
    },
}

/// Holding the lock. It lasts only while [`Candidate::keep`] runs.
pub struct Tenure {
    pub lease: Lease,
    watcher: OneshotWatcher,
}

impl Candidate {
    /// `name` is what the others will find in the lock.
    pub async fn connect(settings: &ZooKeeperSettings, name: Vec<u8>) -> Result<Self, StoreError> {
        let session = Session::open(settings).await?;
        let parent = &settings.election;
        insist(|| session.make_path(parent))
            .await
            .map_err(|cause| session.failure(&format!("make {parent}"), cause))?;
        Ok(Self { session, settings: settings.clone(), lock: format!("{parent}/{LOCK}"), name })
    }

    /// As the servers granted it.
    pub fn session_timeout(&self) -> Duration {
        self.session.client.session_timeout()
    }

    /// Finds who holds the lock, after trying to take it if `contend`.
    pub async fn look(&self, contend: bool) -> Result<Lock, StoreError> {
        insist(|| self.try_look(contend))
            .await
            .map_err(|cause| self.session.failure(&format!("take {}", self.lock), cause))
    }

    async fn try_look(&self, contend: bool) -> Result<Lock, Error> {
        let client = &self.session.client;
        let not_ours = |holder, watcher: OneshotWatcher| Lock::NotOurs {
            holder,
            changed: Box::pin(async { drop(watcher.changed().await) }),
        };
        loop {
            let asked = Uptime::now();
            if contend {
                let ephemeral = self.session.creating(CreateMode::Ephemeral);
                match client.create(&self.lock, &self.name, &ephemeral).await {
                    // It may be ours from a try whose answer was lost.
                    Ok(_) | Err(Error::NodeExists) => {}
                    Err(Error::NoNode) => self.session.make_path(&self.settings.election).await?,
                    Err(error) => return Err(error),
                }
            }
            match client.get_and_watch_data(&self.lock).await {
                Ok((_, stat, watcher)) if stat.ephemeral_owner == client.session_id().0 => {
                    self.leave_breadcrumb().await?;
                    return Ok(Lock::Ours(Tenure {
                        lease: Lease::until(self.end(asked)),
                        watcher,
                    }));
                }
                Ok((holder, _, watcher)) => return Ok(not_ours(Some(holder), watcher)),
                Err(Error::NoNode) if contend => {}
                Err(Error::NoNode) => {
                    if let (None, watcher) = client.check_and_watch_stat(&self.lock).await? {
                        return Ok(not_ours(None, watcher));
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn leave_breadcrumb(&self) -> Result<(), Error> {
        let (client, path) =
            (&self.session.client, format!("{}/{BREADCRUMB}", self.settings.election));
        let lasting = self.session.creating(CreateMode::Persistent);
        match client.set_data(&path, &self.name, None).await {
            Err(Error::NoNode) => client.create(&path, &self.name, &lasting).await.map(drop),
            outcome => outcome.map(drop),
        }
    }

    /// The end of the lease, given that the ensemble's leader answered a request sent at `asked`. It keeps a session for a
    /// whole timeout after hearing of it. The last fifth allows for clocks that drift, and for a follower that dies
    /// before it reports the latest request.
    fn end(&self, asked: Uptime) -> Uptime {
        asked.plus(self.session_timeout() * 4 / 5)
    }

    /// Extends the lease for as long as that works, then ends it and says why.
    pub async fn keep(&self, Tenure { lease, watcher }: Tenure) -> String {
        let renew = async {
            // A late answer extends the lease only from when it was asked for, so the next request follows it at once.
            let mut turns = interval(self.session_timeout() / 10);
            turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                turns.tick().await;
                match insist(|| self.confirm()).await {
                    Ok(asked) => lease.extend(self.end(asked)),
                    Err(error) => return error,
                }
            }
        };
        let why = tokio::select! {
            biased;
            () = lease.ran_out() => {
                "its lease ran out: ZooKeeper did not answer in time, or this process was frozen".into()
            }
            event = watcher.changed() => match event.event_type {
                EventType::Session => "its ZooKeeper session ended".into(),
                _ => format!("{} was deleted or changed", self.lock),
            },
            error = renew => format!("ZooKeeper does not confirm {}: {error}", self.lock),
        };
        lease.give_up();
        why
    }

    /// A transaction, because a server that is cut off from the others still answers reads and pings.
    async fn confirm(&self) -> Result<Uptime, Error> {
        let asked = Uptime::now();
        let mut transaction = self.session.client.new_multi_writer();
        transaction.add_check_version(&self.lock, 0)?;
        transaction.commit().await?;
        Ok(asked)
    }

    /// Takes the store over, so that no earlier holder can write to it. `None` if recovery is off.
    pub async fn store(&self, lease: &Lease) -> Result<Option<Store>, StoreError> {
        let Some(root) = self.settings.store.clone() else { return Ok(None) };
        let records =
            Records::claim(self.session.clone(), root, self.settings.max_znode, lease.clone());
        Ok(Some(Store(Backend::ZooKeeper(Box::new(records.await?)))))
    }

    /// Ends the session, which frees the lock at once. The store must have been dropped, or be about to.
    pub async fn leave(self) {
        let mut state = self.session.client.state_watcher();
        drop(self);
        let closed = async {
            // While it is disconnected no one hears us, and the lock goes when the session expires.
            while state.state() == SessionState::SyncConnected {
                state.changed().await;
            }
        };
        let _ = timeout(LEAVE_TIMEOUT, closed).await;
    }
}
