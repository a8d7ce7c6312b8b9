//! The store in ZooKeeper: `ROOT/BUCKET/KEY`, one znode for each key.
//!
//! Every transaction also sets the root, on condition of the version that this writer last saw. That is the fence: a new
//! writer raises the version first. It also tells whether a transaction whose answer was lost took place.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use zookeeper_client::{CreateMode, Error, MultiReadResult, MultiWriter};

use super::{Session, insist, is_passing};
use crate::{Change, Lease, StoreError, format_line, read_format_line};

/// Keeps each list of children within what ZooKeeper's own tools can read.
const BUCKETS: u32 = 32;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
/// Of a request's limit, this much is left for a key, an ACL and the fence.
const OVERHEAD: usize = 4096;
const TRANSACTION_BYTES: usize = 256 << 10;
const READS_PER_BATCH: usize = 64;
const BATCHES_IN_FLIGHT: usize = 8;
/// A server's only answer to a request above its limit is to hang up.
const MAX_HANGUPS: usize = 3;

pub struct Records {
    session: Session,
    lease: Lease,
    root: String,
    version: i32,
    max_value: usize,
    /// ZooKeeper has no call that both creates and replaces. `None` until loaded.
    existing: Option<HashSet<String>>,
}

impl Records {
    pub(super) async fn claim(
        session: Session,
        root: String,
        max_znode: usize,
        lease: Lease,
    ) -> Result<Self, StoreError> {
        let max_value = max_znode.saturating_sub(OVERHEAD + 2 * root.len());
        let mut records = Self { session, lease, root, version: 0, max_value, existing: None };
        let first_line = insist(|| records.read_root()).await;
        let first_line = first_line.map_err(|cause| records.failure("open", cause))?;
        read_format_line(&first_line, &records.name())?;
        let mark = records.mark("claimed");
        let claimed = insist(|| records.session.client.set_data(&records.root, &mark, None)).await;
        records.version = claimed.map_err(|cause| records.failure("write to", cause))?.version;
        Ok(records)
    }

    /// Makes an empty store if there is none.
    async fn read_root(&self) -> Result<Vec<u8>, Error> {
        let client = &self.session.client;
        match client.get_data(&self.root).await {
            Err(Error::NoNode) => {}
            found => return Ok(found?.0),
        }
        self.session
            .make_path(self.root.rsplit_once('/').map_or("/", |(parent, _)| parent))
            .await?;
        let (lasting, mark) = (self.session.creating(CreateMode::Persistent), self.mark("made"));
        let mut transaction = client.new_multi_writer();
        transaction.add_create(&self.root, &mark, &lasting)?;
        for bucket in 0..BUCKETS {
            transaction.add_create(&self.bucket(bucket), &[], &lasting)?;
        }
        transaction.commit().await?;
        Ok(mark)
    }

    pub fn max_value(&self) -> usize {
        self.max_value
    }

    pub async fn load(&mut self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let client = &self.session.client;
        let unreadable = |path: &str, cause| match cause {
            Error::NoNode => self.damaged(format!("{path} is missing")),
            cause => self.failure("read", cause),
        };
        let list = |bucket: String| async move {
            match insist(|| client.list_children(&bucket)).await {
                Ok(names) => {
                    Ok(Vec::from_iter(names.iter().map(|name| format!("{bucket}/{name}"))))
                }
                Err(cause) => Err(unreadable(&bucket, cause)),
            }
        };
        let paths =
            try_join_all((0..BUCKETS).map(|bucket| list(self.bucket(bucket)))).await?.concat();
        let this = &*self;
        let decode = |path: &str, data| {
            let changed = || this.damaged(format!("{path:?} is not as raddle wrote it"));
            this.decode(path, data).ok_or_else(changed)
        };
        let read_each = async |paths: &[String]| {
            let read = async |path: &String| {
                let found = insist(|| client.get_data(path)).await;
                decode(path, found.map_err(|cause| unreadable(path, cause))?.0)
            };
            try_join_all(paths.iter().map(read)).await
        };
        // Servers before 3.6 hang up on a batch.
        let has_batches = self.read_batch(std::slice::from_ref(&self.root)).await.is_some();
        let read = async |paths: &[String]| {
            let found = if has_batches { this.read_batch(paths).await } else { None };
            match found {
                Some(found) => {
                    paths.iter().zip(found).map(|(path, data)| decode(path, data)).collect()
                }
                None => read_each(paths).await,
            }
        };
        let reads = Vec::from_iter(paths.chunks(READS_PER_BATCH).map(read));
        let mut records: Vec<_> =
            stream::iter(reads).buffer_unordered(BATCHES_IN_FLIGHT).try_concat().await?;
        records.sort_unstable();
        self.existing = Some(records.iter().map(|(key, _)| key.clone()).collect());
        Ok(records)
    }

    /// `None` if anything went wrong. Reading them one by one then gets over it, or says what it was.
    async fn read_batch(&self, paths: &[String]) -> Option<Vec<Vec<u8>>> {
        let mut batch = self.session.client.new_multi_reader();
        paths.iter().try_for_each(|path| batch.add_get_data(path)).ok()?;
        let data = |result| match result {
            MultiReadResult::Data { data, .. } => Some(data),
            _ => None,
        };
        let results = batch.commit().await.ok().filter(|results| results.len() == paths.len())?;
        results.into_iter().map(data).collect()
    }

    pub async fn commit(&mut self, mut changes: &[Change]) -> Result<(), StoreError> {
        let size = |change: &Change| change.value.as_ref().map_or(0, Vec::len);
        if let Some(large) = changes.iter().find(|change| size(change) > self.max_value) {
            return Err(self.too_large(size(large)));
        }
        if self.existing.is_none() {
            self.load().await?;
        }
        let acl = self.session.acl.iter().map(|entry| entry.id().len() + 32).sum::<usize>();
        while !changes.is_empty() {
            let mut bytes = 0;
            let fitting = changes.iter().take_while(|change| {
                bytes += size(change) + self.root.len() + 3 * change.key.len() + acl + 64;
                bytes <= TRANSACTION_BYTES.min(self.max_value)
            });
            let (now, later) = changes.split_at(fitting.count().max(1));
            match self.write(now).await {
                Ok(true) => changes = later,
                Ok(false) => return Err(self.too_large(now.iter().map(size).sum())),
                Err(cause @ Error::QuotaExceeded) => return Err(self.failure("write to", cause)),
                Err(cause) => {
                    self.lease.give_up();
                    return Err(StoreError::Fenced(match cause {
                        Error::BadVersion => format!("another one has taken over {}", self.name()),
                        cause => format!("writing to {} failed: {cause}", self.name()),
                    }));
                }
            }
        }
        Ok(())
    }

    /// One transaction. `false` if the server hung up on it each time, and it certainly did not take place.
    async fn write(&mut self, changes: &[Change]) -> Result<bool, Error> {
        for _ in 0..MAX_HANGUPS {
            if !self.lease.holds() {
                return Err(Error::SessionExpired);
            }
            let took_place = match self.transaction(changes)?.commit().await.map_err(Error::from) {
                Ok(_) => true,
                Err(error) if is_passing(&error) => insist(|| self.settle()).await?,
                Err(error) => return Err(error),
            };
            self.version = self.version.wrapping_add(1);
            if took_place {
                let existing = self.existing.get_or_insert_default();
                for Change { key, value } in changes {
                    match value {
                        Some(_) => existing.insert(key.clone()),
                        None => existing.remove(key),
                    };
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn transaction(&self, changes: &[Change]) -> Result<MultiWriter<'_>, Error> {
        let lasting = self.session.creating(CreateMode::Persistent);
        let mut transaction = self.session.client.new_multi_writer();
        transaction.add_set_data(&self.root, &self.mark("written"), Some(self.version))?;
        for Change { key, value } in changes {
            let (path, data) = (self.path(key), value.as_deref().map(with_checksum));
            match (data, self.existing.as_ref().is_some_and(|existing| existing.contains(key))) {
                (Some(data), true) => transaction.add_set_data(&path, &data, None)?,
                (Some(data), false) => transaction.add_create(&path, &data, &lasting)?,
                (None, true) => transaction.add_delete(&path, None)?,
                (None, false) => {}
            }
        }
        Ok(transaction)
    }

    /// Whether the transaction whose answer was lost took place. Either way the root is one version on afterwards, so
    /// it cannot take place later.
    async fn settle(&self) -> Result<bool, Error> {
        let (client, settled) = (&self.session.client, self.mark("settled"));
        match client.set_data(&self.root, &settled, Some(self.version)).await {
            Err(Error::BadVersion) => {}
            outcome => return outcome.map(|_| false),
        }
        let (mark, stat) = client.get_data(&self.root).await?;
        let took_place = mark == self.mark("written");
        let is_ours =
            stat.version == self.version.wrapping_add(1) && (took_place || mark == settled);
        if is_ours { Ok(took_place) } else { Err(Error::BadVersion) }
    }

    /// What the root holds.
    fn mark(&self, deed: &str) -> Vec<u8> {
        let session = self.session.client.session_id();
        format!("{}{deed} by session {session}\n", format_line()).into_bytes()
    }

    fn bucket(&self, number: u32) -> String {
        format!("{}/{number:02}", self.root)
    }

    fn path(&self, key: &str) -> String {
        let bucket = self.bucket(crc32fast::hash(key.as_bytes()) % BUCKETS);
        format!("{bucket}/{}", utf8_percent_encode(key, ESCAPED))
    }

    fn decode(&self, path: &str, mut data: Vec<u8>) -> Option<(String, Vec<u8>)> {
        let key = percent_decode_str(path.rsplit('/').next()?).decode_utf8().ok()?;
        let checksum = data.split_off(data.len().checked_sub(4)?);
        let is_sound = self.path(&key) == path && checksum == crc32fast::hash(&data).to_be_bytes();
        is_sound.then(|| (key.into_owned(), data))
    }

    pub fn name(&self) -> String {
        format!("{} in ZooKeeper", self.root)
    }

    fn damaged(&self, cause: String) -> StoreError {
        StoreError::Damaged { store: self.name(), cause }
    }

    fn failure(&self, verb: &str, cause: Error) -> StoreError {
        self.session.failure(&format!("{verb} {}", self.root), cause)
    }

    fn too_large(&self, bytes: usize) -> StoreError {
        StoreError::Refused {
            address: self.session.address.clone(),
            what: format!("write {bytes} bytes"),
            cause: "it does not take so large a request".into(),
            fix: "Keep yarn.resourcemanager.zk-max-znode-size.bytes within its jute.maxbuffer",
        }
    }
}

fn with_checksum(value: &[u8]) -> Vec<u8> {
    [value, &crc32fast::hash(value).to_be_bytes()].concat()
}
