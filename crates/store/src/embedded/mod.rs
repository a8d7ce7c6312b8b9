//! The store for one machine: a redb database in a locked file.

mod file;
mod reserve;

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};
use tokio::sync::oneshot;

use crate::{Change, StoreError, read_format_line};
use file::Pages;
use reserve::Reserve;

/// Above the largest RPC message, and far below redb's own limit.
pub const MAX_VALUE: usize = 256 << 20;

const FILE_NAME: &str = raddle_config::Recovery::STORE_FILE;
const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
/// Records are read once, at the start. Later only the tree's branches are worth keeping.
const CACHE_BYTES: usize = 1 << 20;
const REFILL_EVERY: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

pub struct Embedded {
    store: Arc<Mutex<StoreFile>>,
    name: String,
    reserve: Arc<Reserve>,
    /// To a thread of its own, since look-ups that hang can fill Tokio's pool for blocking work.
    jobs: mpsc::Sender<Job>,
}

struct StoreFile {
    /// `None` after a failure: redb refuses all work from then on, until it is opened again.
    open: Option<(Database, Pages)>,
    /// Carries the lock, which so outlasts each reopening.
    file: Arc<File>,
    reserve: Arc<Reserve>,
    path: PathBuf,
}

impl Embedded {
    pub fn open(dir: &Path) -> Result<Embedded, StoreError> {
        let path = dir.join(FILE_NAME);
        let store = path.display().to_string();
        let failed = |cause: io::Error| describe(&path, cause.into());
        let reserve = Arc::new(Reserve::in_folder(dir));
        if !path.try_exists().map_err(failed)? {
            create(dir, &path, reserve.clone()).map_err(|cause| describe(&path, cause))?;
        }
        let file = File::options().read(true).write(true).open(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::Locked { store }),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        read_format_line(&file::read_header(&file).map_err(failed)?, &store)?;
        let mut opened = StoreFile {
            open: None,
            file: Arc::new(file),
            reserve: reserve.clone(),
            path: path.clone(),
        };
        opened.with_database(|_, _| Ok(()))?;
        make_private(dir, &opened.file).map_err(failed)?;
        let jobs = start_thread(reserve.clone()).map_err(failed)?;
        Ok(Embedded { store: Arc::new(Mutex::new(opened)), name: store, reserve, jobs })
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub async fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        self.off_thread(|database, _| {
            let table = database.begin_read()?.open_table(RECORDS)?;
            let records = table.iter()?.map(|record| {
                let (key, value) = record?;
                Ok((key.value().to_owned(), value.value().to_vec()))
            });
            records.collect()
        })
        .await
    }

    pub async fn commit(&self, changes: &[Change]) -> Result<(), StoreError> {
        let (changes, reserve) = (changes.to_vec(), self.reserve.clone());
        self.off_thread(move |database, pages| {
            pages.release()?;
            write(database, &changes)?;
            reserve.on_stored();
            Ok(())
        })
        .await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database, &Pages) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (store, (reply, answer)) = (self.store.clone(), oneshot::channel());
        let _ = self.jobs.send(Box::new(move || {
            let result = store.lock().unwrap_or_else(PoisonError::into_inner).with_database(work);
            // First, so that a caller who then drops the store has freed the file's lock.
            drop(store);
            let _ = reply.send(result);
        }));
        answer.await.unwrap_or_else(|_| Err(StoreError::Fenced("its thread has crashed".into())))
    }
}

/// The thread runs the jobs and keeps the reserve filled, until the sender is dropped.
fn start_thread(reserve: Arc<Reserve>) -> io::Result<mpsc::Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let mut refilled = Instant::now();
    thread::Builder::new().name("store".into()).spawn(move || {
        loop {
            match jobs.recv_timeout(REFILL_EVERY) {
                Ok(job) => job(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if refilled.elapsed() >= REFILL_EVERY {
                reserve.refill();
                refilled = Instant::now();
            }
        }
    })?;
    Ok(sender)
}

impl StoreFile {
    fn with_database<T>(
        &mut self,
        work: impl FnOnce(&Database, &Pages) -> Result<T, redb::Error>,
    ) -> Result<T, StoreError> {
        let attempt = AssertUnwindSafe(|| {
            let (database, pages) = match self.open.take() {
                Some(open) => open,
                None => verify(Pages::holding(self.file.clone(), self.reserve.clone()))?,
            };
            let result = work(&database, &pages)?;
            self.open = Some((database, pages));
            Ok(result)
        });
        // redb trusts pages that it has verified once, and may panic on one that went bad since.
        let unreadable = |_| Err(redb::Error::Corrupted("a page makes no sense".to_owned()));
        catch_unwind(attempt)
            .unwrap_or_else(unreadable)
            .map_err(|cause| describe(&self.path, cause))
    }
}

fn verify(pages: Pages) -> Result<(Database, Pages), redb::Error> {
    if pages.len()? == 0 {
        // redb would take this for a new database.
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    let database = Database::builder()
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(true)
        .create_with_backend(pages.clone())?;
    database.begin_read()?.open_table(RECORDS)?;
    Ok((database, pages))
}

fn write(database: &Database, changes: &[Change]) -> Result<(), redb::Error> {
    let mut transaction = database.begin_write()?;
    // With one phase, damage to the last commit looks like a crash within it, and redb quietly drops that commit.
    transaction.set_two_phase_commit(true);
    let mut table = transaction.open_table(RECORDS)?;
    for Change { key, value } in changes {
        match value {
            Some(value) => table.insert(key.as_str(), value.as_slice())?,
            None => table.remove(key.as_str())?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

/// The file gets its name only once it is whole, so one that is empty or short is always a damaged one.
fn create(dir: &Path, path: &Path, reserve: Arc<Reserve>) -> Result<(), redb::Error> {
    if let Some(parent) = dir.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let draft = tempfile::Builder::new().prefix(FILE_NAME).tempfile_in(dir)?;
    file::write_header(draft.as_file())?;
    let pages = Pages::holding(Arc::new(draft.as_file().try_clone()?), reserve);
    write(&Database::builder().create_with_backend(pages.clone())?, &[])?;
    pages.write_out()?;
    match draft.persist_noclobber(path) {
        // Another process was quicker. The lock decides between the two.
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => {}
        named => drop(named.map_err(io::Error::from)?),
    }
    Ok(File::open(dir)?.sync_all()?)
}

/// A folder that also holds other things, such as `/tmp`, keeps its mode: the file's is enough.
fn make_private(dir: &Path, file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o600))?;
    let is_ours = |entry: fs::DirEntry| {
        [FILE_NAME, reserve::FILE_NAME].iter().any(|name| entry.file_name() == *name)
    };
    if fs::read_dir(dir)?.all(|entry| entry.is_ok_and(is_ours)) {
        // A mounted volume may belong to someone else.
        let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
    }
    Ok(())
}

fn describe(path: &Path, error: redb::Error) -> StoreError {
    let store = path.display().to_string();
    let cause = match error {
        redb::Error::Io(cause) => match cause.kind() {
            io::ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
            io::ErrorKind::InvalidData => cause.to_string(),
            _ => return StoreError::Io { store, cause },
        },
        redb::Error::Corrupted(cause) => cause,
        other => other.to_string(),
    };
    StoreError::Damaged { store, cause }
}
