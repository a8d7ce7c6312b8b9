//! Creating files under names that others chose, without ever leaving one folder.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// Localised files are shared between containers, so they are read-only; any may be a program.
pub(crate) const READ_AND_RUN: u32 = 0o500;

/// A folder that nothing else is writing to.
///
/// A link inside it may point anywhere, as those of a packed virtual environment do, but nothing
/// is ever created or read through a link.
pub(crate) struct Confined<'a>(pub(crate) &'a Path);

fn escape(name: &Path, how: &str) -> io::Error {
    io::Error::other(format!("the name {name:?} {how}, so it could leave its folder"))
}

impl Confined<'_> {
    pub(crate) fn folder(&self, name: &Path) -> io::Result<PathBuf> {
        self.walk(name, name)
    }

    pub(crate) fn file(&self, name: &Path, mode: u32) -> io::Result<File> {
        File::options().write(true).create_new(true).mode(mode).open(self.vacate(name)?)
    }

    pub(crate) fn symlink(&self, name: &Path, target: &Path) -> io::Result<()> {
        symlink(target, self.vacate(name)?)
    }

    /// `target` is another name inside the folder.
    pub(crate) fn hard_link(&self, name: &Path, target: &Path) -> io::Result<()> {
        // Given a symbolic link, this makes a second name for the link, not for what it points to.
        fs::hard_link(self.place(target)?, self.vacate(name)?)
    }

    /// A later entry replaces an earlier one of the same name.
    fn vacate(&self, name: &Path) -> io::Result<PathBuf> {
        let path = self.place(name)?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::new(error.kind(), format!("cannot create {name:?}: {error}")))
            }
            _ => Ok(path),
        }
    }

    fn place(&self, name: &Path) -> io::Result<PathBuf> {
        match (name.parent(), name.file_name()) {
            (Some(parent), Some(last)) => Ok(self.walk(parent, name)?.join(last)),
            _ => Err(escape(name, "does not end in a file name")),
        }
    }

    /// Creates each folder on the way.
    fn walk(&self, folders: &Path, name: &Path) -> io::Result<PathBuf> {
        let mut path = self.0.to_owned();
        for component in folders.components() {
            match component {
                Component::Normal(step) => path.push(step),
                Component::CurDir => continue,
                Component::ParentDir => return Err(escape(name, "holds \"..\"")),
                Component::RootDir | Component::Prefix(_) => {
                    return Err(escape(name, "is absolute"));
                }
            }
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(found) if found.is_symlink() => return Err(escape(name, "goes through a link")),
                _ => DirBuilder::new().mode(0o700).create(&path)?,
            }
        }
        Ok(path)
    }
}
