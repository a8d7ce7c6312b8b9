//! Reading the log folder for others. Containers write there, so nothing in it is trusted: no link
//! is followed, and only plain files are opened.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use raddle_types::logs::is_private;
use raddle_types::{AppId, ContainerId};
use rustix::fs::{CWD, Dir, Mode, OFlags, openat};
use serde::{Deserialize, Serialize};

use crate::folders::Folders;

/// In an application's log folder, so that it lasts as long as the logs, across restarts too.
const AUDIENCE: &str = "audience.json";
const MAX_AUDIENCE_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 100_000;

/// Whose an application's logs are. As in Hadoop, its first container on the node decides.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Audience {
    pub(crate) owner: String,
    /// The view ACL.
    pub(crate) viewers: String,
}

impl Audience {
    pub(crate) fn record(&self, folders: &Folders, app: AppId) -> io::Result<()> {
        let folder = folders.app_logs(app);
        if folder.join(AUDIENCE).exists() {
            return Ok(());
        }
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        Ok(draft.persist(folder.join(AUDIENCE)).map(drop)?)
    }
}

pub(crate) struct LogFile {
    pub(crate) name: String,
    pub(crate) length: u64,
    pub(crate) modified: SystemTime,
}

/// An application's or a container's log folder, held open.
pub(crate) struct LogFolder(OwnedFd);

impl LogFolder {
    pub(crate) fn of(folders: &Folders, app: AppId) -> io::Result<Self> {
        // The operator may have linked the root to another disk.
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        Self(openat(CWD, folders.all_logs(), flags, Mode::empty())?).enter(&app.to_string())
    }

    pub(crate) fn container(&self, id: ContainerId) -> io::Result<Self> {
        self.enter(&id.to_string())
    }

    fn enter(&self, name: &str) -> io::Result<Self> {
        self.open_entry(name, OFlags::DIRECTORY).map(Self)
    }

    fn open_entry(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        if name.contains('/') || name == ".." {
            return Err(io::ErrorKind::NotFound.into());
        }
        // Without NONBLOCK, opening a named pipe would wait for a writer.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(openat(self.0.as_fd(), name, flags, Mode::empty())?)
    }

    fn names(&self) -> Vec<String> {
        let entries = Dir::read_from(&self.0).into_iter().flatten().map_while(Result::ok);
        let name = |entry: rustix::fs::DirEntry| Some(entry.file_name().to_str().ok()?.to_owned());
        let mut names: Vec<_> = entries.take(MAX_ENTRIES).filter_map(name).collect();
        names.sort_unstable();
        names
    }

    /// Nobody's, if the record is missing or damaged. That leaves the admins.
    pub(crate) fn audience(&self) -> Audience {
        let read = |(_, file): (_, File)| {
            serde_json::from_reader(io::BufReader::new(file.take(MAX_AUDIENCE_BYTES))).ok()
        };
        self.open(AUDIENCE).ok().and_then(read).unwrap_or_default()
    }

    pub(crate) fn containers(&self) -> Vec<ContainerId> {
        self.names().iter().filter_map(|name| name.parse().ok()).collect()
    }

    pub(crate) fn files(&self) -> Vec<LogFile> {
        self.names().iter().filter_map(|name| Some(self.open(name).ok()?.0)).collect()
    }

    pub(crate) fn open(&self, name: &str) -> io::Result<(LogFile, File)> {
        let file = File::from(self.open_entry(name, OFlags::RDONLY)?);
        let facts = file.metadata()?;
        // A file with a second name may be any file on the disk.
        if is_private(name) || !facts.is_file() || facts.nlink() != 1 {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok((LogFile { name: name.into(), length: facts.len(), modified: facts.modified()? }, file))
    }
}
