//! Room on the store's disk, set aside so that a start can store its epoch after the disk has filled.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;

pub const FILE_NAME: &str = "raddle.reserve";
const SIZE: u64 = 4 << 20;
/// It is freed in small pieces, since whatever filled the disk takes all that we do not use at once.
const PIECE: u64 = 32 << 10;

#[derive(Debug)]
pub struct Reserve {
    path: PathBuf,
    /// Until the first commit. Later writes get none of the reserve, so that it lasts for many starts.
    is_starting: AtomicBool,
}

impl Reserve {
    pub fn in_folder(dir: &Path) -> Reserve {
        Reserve { path: dir.join(FILE_NAME), is_starting: AtomicBool::new(true) }
    }

    /// Runs `write`. During a start, frees room and runs it again for as long as the disk is full.
    pub fn backing(&self, write: impl Fn() -> io::Result<()>) -> io::Result<()> {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        loop {
            let result = write();
            let is_full = matches!(&result, Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded));
            if !(is_full && self.is_starting.load(Relaxed) && self.free_piece().is_ok()) {
                return result;
            }
        }
    }

    fn free_piece(&self) -> io::Result<()> {
        let file = File::options().write(true).open(&self.path)?;
        match file.metadata()?.len() {
            0 => Err(io::ErrorKind::StorageFull.into()),
            len => file.set_len(len.saturating_sub(PIECE)),
        }
    }

    /// Call after each commit.
    pub fn on_stored(&self) {
        if !self.is_starting.swap(false, Relaxed) {
            return;
        }
        self.refill();
        // By its length, since on a file system that compresses it never has its blocks.
        let held = fs::metadata(&self.path).map_or(0, |file| file.len());
        if held < SIZE {
            tracing::warn!(
                "{} holds only {} of the {} KB that are kept for a start on a full disk; make room on its disk",
                self.path.display(),
                held >> 10,
                SIZE >> 10,
            );
        }
    }

    /// Takes what it lacks, as far as there is room.
    pub fn refill(&self) {
        if !self.is_starting.load(Relaxed) && self.held() < SIZE {
            let _ = self.grow();
        }
    }

    /// A copy of the file may have its length and none of its blocks.
    fn held(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len().min(file.blocks() * 512))
    }

    fn grow(&self) -> io::Result<()> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(&self.path)?;
        let (disk, held) = (fstatvfs(&file)?, self.held());
        // It leaves as much as it holds, so that it is never what fills the disk.
        let room = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(held);
        let size = SIZE.min(room / 2);
        if size <= held {
            return Ok(());
        }
        match fallocate(&file, FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => {
                let len = file.metadata()?.len();
                file.write_all_at(&vec![0; size.saturating_sub(len) as usize], len)
            }
            result => Ok(result?),
        }
    }
}
