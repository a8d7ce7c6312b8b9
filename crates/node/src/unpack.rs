//! Copying or unpacking one resource into a folder, by the rules of Hadoop's FSDownload.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::bufread::MultiGzDecoder;
use raddle_types::{Time, text};
use raddle_wire::proto::{LocalResource, LocalResourceType};
use regex_lite::Regex;
use tar::EntryType;
use tokio_util::sync::CancellationToken;

use crate::USE_STOCK;
use crate::confine::{Confined, READ_AND_RUN};

/// Stops the copy of a folder that holds itself.
const MAX_FOLDER_DEPTH: usize = 64;
/// A copy notices after this many bytes that the node is stopping.
const CHUNK: u64 = 8 << 20;
/// What a file costs on disk at the least.
const BLOCK: u64 = 4096;

/// One version of a file, and the form in which it is wanted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    modified: Time,
    form: Form,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Form {
    Copy,
    Zip,
    /// The entries that match, and the jar itself.
    JarPattern(String),
    Tar,
    TarGz,
}

impl Source {
    pub(crate) fn new(resource: &LocalResource) -> Result<Self, String> {
        let url = resource.resource.as_ref().ok_or("it has no URL")?;
        if !matches!(url.scheme(), "file" | "") {
            let (scheme, file) = (text::head(url.scheme(), 20), text::head(url.file(), 500));
            return Err(format!(
                "{file} is on {scheme}:, and raddle's built-in node reads only file: resources; \
                 {USE_STOCK}"
            ));
        }
        let path = PathBuf::from(url.file());
        if !path.is_absolute() || path.file_name().is_none() {
            return Err(format!("{:?} is not the absolute path of a file", url.file()));
        }
        let name = url.file().to_ascii_lowercase();
        let form = match resource.r#type() {
            LocalResourceType::File => Form::Copy,
            LocalResourceType::Pattern if name.ends_with(".jar") => {
                Form::JarPattern(resource.pattern.clone().unwrap_or_else(|| ".*".into()))
            }
            _ if name.ends_with(".jar") || name.ends_with(".zip") => Form::Zip,
            _ if name.ends_with(".tar.gz") || name.ends_with(".tgz") => Form::TarGz,
            _ if name.ends_with(".tar") => Form::Tar,
            _ => Form::Copy,
        };
        Ok(Self { path, modified: Time(resource.timestamp()), form })
    }

    /// The name of the file or folder that [`Source::unpack`] makes.
    pub(crate) fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// Returns the bytes that the result takes on disk.
    pub(crate) fn unpack(&self, folder: &Path, cancel: &CancellationToken) -> io::Result<u64> {
        let metadata = fs::metadata(&self.path)?;
        let modified = Time::from(metadata.modified()?);
        if modified != self.modified {
            return Err(io::Error::other(format!(
                "it changed on src filesystem (modified at {} ms, expected {} ms); \
                 submit again, and leave it unchanged while the application runs",
                modified.0, self.modified.0
            )));
        }
        let mut out = Writer { into: Confined(folder), cancel, bytes: 0 };
        if !metadata.is_file() || self.form == Form::Copy {
            out.copy(&self.path, self.name())?;
            return Ok(out.bytes);
        }
        let root = out.into.folder(self.name())?;
        out.into = Confined(&root);
        let packed = BufReader::with_capacity(1 << 16, File::open(&self.path)?);
        match &self.form {
            Form::Tar => out.untar(packed)?,
            Form::TarGz => out.untar(MultiGzDecoder::new(packed))?,
            Form::JarPattern(pattern) => {
                let whole = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
                    io::Error::other(format!("cannot use the pattern {pattern:?}; {USE_STOCK}"))
                })?;
                out.unzip(packed, |name| whole.is_match(name))?;
                out.copy(&self.path, self.name())?;
            }
            Form::Zip | Form::Copy => out.unzip(packed, |_| true)?,
        }
        Ok(out.bytes)
    }
}

struct Writer<'a> {
    into: Confined<'a>,
    cancel: &'a CancellationToken,
    bytes: u64,
}

impl Writer<'_> {
    fn write(&mut self, name: &Path, mut content: impl Read) -> io::Result<File> {
        let mut file = self.into.file(name, READ_AND_RUN)?;
        self.bytes += BLOCK;
        while !self.cancel.is_cancelled() {
            let copied = io::copy(&mut content.by_ref().take(CHUNK), &mut file)?;
            self.bytes += copied;
            if copied < CHUNK {
                return Ok(file);
            }
        }
        Err(io::Error::other("the node is stopping"))
    }

    fn copy(&mut self, source: &Path, name: &Path) -> io::Result<()> {
        let metadata = fs::metadata(source)?;
        if metadata.is_file() {
            return self.write(name, File::open(source)?).map(drop);
        }
        if !metadata.is_dir() {
            return Err(io::Error::other(format!("{source:?} is neither a file nor a folder")));
        }
        if name.components().count() > MAX_FOLDER_DEPTH {
            return Err(io::Error::other(format!("folders nest over {MAX_FOLDER_DEPTH} deep")));
        }
        self.into.folder(name)?;
        for entry in source.read_dir()? {
            let entry = entry?;
            self.copy(&entry.path(), &name.join(entry.file_name()))?;
        }
        Ok(())
    }

    fn unzip(&mut self, packed: BufReader<File>, wanted: impl Fn(&str) -> bool) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(packed)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if !wanted(&name) {
                continue;
            }
            if entry.is_dir() {
                self.into.folder(Path::new(&name))?;
            } else {
                self.write(Path::new(&name), entry)?;
            }
        }
        Ok(())
    }

    fn untar(&mut self, packed: impl Read) -> io::Result<()> {
        let mut archive = tar::Archive::new(packed);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            match entry.header().entry_type() {
                EntryType::Directory => drop(self.into.folder(&name)?),
                EntryType::Symlink => self.into.symlink(&name, &target)?,
                EntryType::Link => self.into.hard_link(&name, &target)?,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let file = self.write(&name, &mut entry)?;
                    // Python uses a packed .pyc only if its source keeps the time it had.
                    let seconds = Duration::from_secs(entry.header().mtime().unwrap_or(0));
                    file.set_modified(UNIX_EPOCH.checked_add(seconds).unwrap_or(UNIX_EPOCH))?;
                }
                EntryType::XGlobalHeader => {}
                _ => return Err(io::Error::other(format!("{name:?} is a device or a pipe"))),
            }
        }
        // Gzip's checksum comes after the archive's end marker.
        io::copy(&mut archive.into_inner().take(CHUNK), &mut io::sink()).map(drop)
    }
}
