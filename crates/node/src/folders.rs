//! Where a node keeps its files.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use raddle_types::{AppId, ContainerId};
use tempfile::TempDir;

use crate::StartError;

const PRIVATE: u32 = 0o700;

pub(crate) struct Folders {
    /// Absolute, and safe to write unquoted in a shell command.
    root: PathBuf,
    lock: File,
    /// Holds the link that `root` goes through when the folder's own path is not safe.
    alias: Option<TempDir>,
}

impl Folders {
    /// Claims `dir`, and clears what an earlier node left in its local folder.
    pub(crate) fn open(dir: &Path) -> Result<Self, StartError> {
        let unusable = |error| StartError::Folder(dir.into(), error);
        create_private(dir).map_err(unusable)?;
        let lock = File::create(dir.join("node.lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StartError::FolderInUse(dir.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let (root, alias) = dir.canonicalize().and_then(shell_safe).map_err(unusable)?;
        let folders = Self { root, lock, alias };
        for name in ["local", "logs"] {
            let path = folders.root.join(name);
            create_private(&path)
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(PRIVATE)))
                .map_err(|error| StartError::Folder(dir.join(name), error))?;
        }
        folders.clear_local();
        Ok(folders)
    }

    pub(crate) fn close(&self, clear_local: bool) {
        if clear_local {
            self.clear_local();
        }
        if let Some(alias) = &self.alias {
            remove(alias.path());
        }
        let _ = self.lock.unlock();
    }

    fn clear_local(&self) {
        remove(&self.cache());
        remove(&self.apps());
    }

    pub(crate) fn local(&self) -> PathBuf {
        self.root.join("local")
    }

    pub(crate) fn cache(&self) -> PathBuf {
        self.local().join("filecache")
    }

    fn apps(&self) -> PathBuf {
        self.local().join("appcache")
    }

    pub(crate) fn app(&self, app: AppId) -> PathBuf {
        self.apps().join(app.to_string())
    }

    pub(crate) fn work(&self, container: ContainerId) -> PathBuf {
        self.app(container.app()).join(container.to_string())
    }

    pub(crate) fn all_logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub(crate) fn app_logs(&self, app: AppId) -> PathBuf {
        self.all_logs().join(app.to_string())
    }

    pub(crate) fn logs(&self, container: ContainerId) -> PathBuf {
        self.app_logs(container.app()).join(container.to_string())
    }

    /// The applications that have logs here, each with the time since it last started a container.
    pub(crate) fn logged_apps(&self) -> Vec<(AppId, Duration)> {
        let entries = self.all_logs().read_dir().into_iter().flatten().flatten();
        let with_age = |entry: fs::DirEntry| {
            let age = entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            Some((entry.file_name().to_str()?.parse().ok()?, age))
        };
        entries.filter_map(with_age).collect()
    }
}

/// Frameworks paste these paths unquoted into commands, class paths and comma-separated lists.
fn shell_safe(path: PathBuf) -> io::Result<(PathBuf, Option<TempDir>)> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
    if path.as_os_str().as_bytes().iter().all(is_plain) {
        return Ok((path, None));
    }
    let alias = tempfile::Builder::new()
        .prefix("raddle-node-")
        .permissions(Permissions::from_mode(PRIVATE))
        .tempdir_in("/tmp")?;
    let link = alias.path().join("dir");
    symlink(path, &link)?;
    Ok((link, Some(alias)))
}

pub(crate) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(path)
}

/// Deletes a tree, even one that a container made read-only. Never follows a link.
pub(crate) fn remove(path: &Path) {
    let result = fs::remove_dir_all(path).or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            make_writable(path);
            fs::remove_dir_all(path)
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(()),
        _ => Err(error),
    });
    if let Err(error) = result {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}

fn make_writable(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(PRIVATE));
            pending.extend(path.read_dir().into_iter().flatten().flatten().map(|e| e.path()));
        }
    }
}
