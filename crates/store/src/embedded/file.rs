//! The store's file: one page that names the format, and then a redb database.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use redb::{BackendError, StorageBackend};

use super::reserve::Reserve;

const HEADER_LEN: u64 = 4096;

pub fn write_header(file: &File) -> io::Result<()> {
    file.write_all_at(crate::format_line().as_bytes(), 0)
}

pub fn read_header(file: &File) -> io::Result<[u8; 32]> {
    let mut start = [0; 32];
    file.read_at(&mut start, 0).map(|_| start)
}

#[derive(Debug)]
enum Step {
    Write { offset: u64, data: Vec<u8> },
    SetLen(u64),
    Sync,
}

/// The database's part of the file. redb writes while it opens a file, even one that it goes on to refuse, so its
/// writes are held in memory until [`release`](Self::release).
#[derive(Clone, Debug)]
pub struct Pages {
    file: Arc<File>,
    reserve: Arc<Reserve>,
    held: Arc<Mutex<Option<Vec<Step>>>>,
}

impl Pages {
    pub fn holding(file: Arc<File>, reserve: Arc<Reserve>) -> Pages {
        Pages { file, reserve, held: Arc::new(Mutex::new(Some(Vec::new()))) }
    }

    /// Carries out what was held, in redb's order, so a failure midway leaves what a crash would. Later writes pass.
    pub fn release(&self) -> io::Result<()> {
        let mut held = self.held();
        held.iter().flatten().try_for_each(|step| self.apply(step))?;
        *held = None;
        Ok(())
    }

    /// Writes out what was held with one sync, which will do for a file that has no name yet.
    pub fn write_out(&self) -> io::Result<()> {
        let held = self.held();
        let mut writes = held.iter().flatten().filter(|step| !matches!(step, Step::Sync));
        writes.try_for_each(|step| self.apply(step))?;
        self.file.sync_all()
    }

    fn held(&self) -> MutexGuard<'_, Option<Vec<Step>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn apply(&self, step: &Step) -> io::Result<()> {
        match step {
            Step::Write { offset, data } => {
                self.reserve.backing(|| self.file.write_all_at(data, HEADER_LEN + offset))
            }
            Step::SetLen(len) => self.reserve.backing(|| self.file.set_len(HEADER_LEN + len)),
            // Never repeated: a second sync may succeed although the first one lost the data.
            Step::Sync => self.file.sync_data(),
        }
    }

    fn hold_or_apply(&self, step: Step) -> Result<(), BackendError> {
        match &mut *self.held() {
            Some(steps) => steps.push(step),
            None => self.apply(&step)?,
        }
        Ok(())
    }

    fn len_on_disk(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().saturating_sub(HEADER_LEN))
    }

    fn len_after(&self, steps: &[Step]) -> io::Result<u64> {
        Ok(steps.iter().fold(self.len_on_disk()?, |len, step| match step {
            Step::Write { offset, data } => len.max(offset + data.len() as u64),
            Step::SetLen(len) => *len,
            Step::Sync => len,
        }))
    }
}

impl StorageBackend for Pages {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.len_after(self.held().as_deref().unwrap_or_default())?)
    }

    fn read(&self, start: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let held = self.held();
        let Some(steps) = &*held else {
            return Ok(self.file.read_exact_at(out, HEADER_LEN + start)?);
        };
        let end = start.saturating_add(out.len() as u64);
        if end > self.len_after(steps)? {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let within = |position: u64| (position.clamp(start, end) - start) as usize;
        let (on_disk, beyond) = out.split_at_mut(within(self.len_on_disk()?));
        self.file.read_exact_at(on_disk, HEADER_LEN + start)?;
        beyond.fill(0);
        for step in steps {
            match step {
                Step::Write { offset, data } => {
                    let overlap = &mut out[within(*offset)..within(offset + data.len() as u64)];
                    if !overlap.is_empty() {
                        let skipped = start.saturating_sub(*offset) as usize;
                        overlap.copy_from_slice(&data[skipped..][..overlap.len()]);
                    }
                }
                Step::SetLen(len) => out[within(*len)..].fill(0),
                Step::Sync => {}
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.hold_or_apply(Step::SetLen(len))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.hold_or_apply(Step::Sync)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.hold_or_apply(Step::Write { offset, data: data.to_vec() })
    }
}
