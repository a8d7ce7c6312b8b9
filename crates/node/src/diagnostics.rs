//! What an ended container's status says, shaped as Hadoop's NodeManager shapes it.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use raddle_types::{ContainerId, ExitStatus, text};

pub(crate) const PRELAUNCH_ERR: &str = "prelaunch.err";
/// The cause of a failed start can quote names of any length.
const MAX_CAUSE_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) status: ExitStatus,
    pub(crate) diagnostics: String,
}

impl Outcome {
    pub(crate) fn new(status: ExitStatus, diagnostics: &str) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }

    pub(crate) fn never_started(cause: &str) -> Self {
        Self::new(ExitStatus::INVALID, &text::printable(text::head(cause, MAX_CAUSE_BYTES)))
    }

    /// This request to stop, carried out on a running container.
    pub(crate) fn killed_with(mut self, code: i32) -> Self {
        self.diagnostics = format!(
            "{}\nContainer killed on request. Exit code is {code}\n",
            self.diagnostics.trim_end()
        );
        self
    }

    /// The main process ended by itself. Reads the end of its error logs.
    pub(crate) fn exited(id: ContainerId, code: i32, log_dir: &Path, tail_bytes: u64) -> Self {
        let mut diagnostics = match code {
            0 => return Self::new(ExitStatus::SUCCESS, ""),
            137 | 143 => format!(
                "Container killed on request. Exit code is {code}\nKilled by external signal\n"
            ),
            _ => format!(
                "Exception from container-launch.\nContainer id: {id}\nExit code: {code}\n\n"
            ),
        };
        let _ = writeln!(
            diagnostics,
            "Container exited with a non-zero exit code {code}. Error file: {PRELAUNCH_ERR}."
        );
        for name in [PRELAUNCH_ERR.into()].into_iter().chain(newest_stderr(log_dir)) {
            if let Ok(tail) = tail(&log_dir.join(&name), tail_bytes) {
                let _ = write!(diagnostics, "Last {tail_bytes} bytes of {name} :\n{tail}");
            }
        }
        Self { status: ExitStatus(code), diagnostics }
    }
}

/// The cause comes first, since summaries keep only the start.
pub(crate) fn unusable_folder(path: &Path, error: &io::Error) -> String {
    format!("the node cannot write files: {error}; repair {}", path.display())
}

fn newest_stderr(log_dir: &Path) -> Option<String> {
    let stderr = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let modified = entry.metadata().ok().filter(|m| m.is_file())?.modified().ok()?;
        (name.contains("stderr") || name.contains("STDERR")).then_some((modified, name))
    };
    log_dir.read_dir().ok()?.flatten().filter_map(stderr).max().map(|(_, name)| name)
}

/// Ends in a line break unless it is empty.
fn tail(path: &Path, bytes: u64) -> io::Result<String> {
    // The container could have left a pipe here, and opening one would block.
    let metadata = path.symlink_metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(bytes)))?;
    let mut tail = Vec::new();
    file.take(bytes).read_to_end(&mut tail)?;
    if tail.last().is_some_and(|&last| last != b'\n') {
        tail.push(b'\n');
    }
    Ok(String::from_utf8_lossy(&tail).into())
}
