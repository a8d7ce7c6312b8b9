//! Where log lines go. Each log has a bounded queue and a thread of its own, so one that is blocked
//! holds up neither those who write to it nor another log.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use raddle_types::text;

/// How many bytes of lines may wait for one log.
const QUEUE_BYTES: usize = 4 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const BLOCKED: &str = "it is blocked, or too slow";

/// Standard error.
pub static DAEMON: Sink = Sink::new("daemon");
pub(crate) static AUDIT: Sink = Sink::new("audit");
pub(crate) static SUMMARY: Sink = Sink::new("summary");
pub static ALL: [&Sink; 3] = [&DAEMON, &AUDIT, &SUMMARY];

pub struct Sink {
    pub name: &'static str,
    queue: Mutex<Queue>,
    filled: Condvar,
    emptied: Condvar,
}

struct Queue {
    lines: VecDeque<Line>,
    /// The size of `lines`.
    bytes: usize,
    writing: Option<Arc<Line>>,
    has_thread: bool,
    dropped: u64,
    /// Dropped since the loss was last reported.
    unreported: u64,
}

struct Line {
    /// `None` for standard error.
    file: Option<PathBuf>,
    /// The time and the level. The daemon's log adds its own to a line that it takes for a file.
    prefix: String,
    text: String,
}

impl Line {
    fn size(&self) -> usize {
        let file = self.file.as_ref().map_or(0, |file| file.as_os_str().len());
        size_of::<Line>() + file + self.prefix.len() + self.text.len()
    }

    /// A file is opened for each line, so it can be rotated with no signal.
    fn write(&self) -> io::Result<()> {
        let line = format!("{}{}\n", self.prefix, self.text);
        match &self.file {
            Some(file) => {
                let file = OpenOptions::new().append(true).create(true).mode(0o640).open(file);
                file?.write_all(line.as_bytes())
            }
            None => io::stderr().write_all(line.as_bytes()),
        }
    }
}

impl Queue {
    fn waiting(&self) -> usize {
        self.lines.len() + usize::from(self.writing.is_some())
    }
}

impl Sink {
    const fn new(name: &'static str) -> Self {
        let queue = Queue {
            lines: VecDeque::new(),
            bytes: 0,
            writing: None,
            has_thread: false,
            dropped: 0,
            unreported: 0,
        };
        Self { name, queue: Mutex::new(queue), filled: Condvar::new(), emptied: Condvar::new() }
    }

    /// Queues a line for standard error, or drops it.
    pub fn print(&'static self, text: String) {
        let line = Line { file: None, prefix: String::new(), text };
        self.push(line, QUEUE_BYTES, VecDeque::push_back);
    }

    /// For a panic or a fatal error, which goes ahead of the others and has room of its own.
    pub fn print_urgently(&'static self, text: String) {
        let line = Line { file: None, prefix: String::new(), text };
        self.push(line, 2 * QUEUE_BYTES, VecDeque::push_front);
    }

    /// Queues a line for a file. If the file does not get it, `text` goes to the daemon's log.
    pub(crate) fn append(&'static self, file: &Path, prefix: String, text: String) {
        self.push(Line { file: Some(file.into()), prefix, text }, QUEUE_BYTES, VecDeque::push_back);
    }

    pub fn waiting(&self) -> usize {
        self.queue().waiting()
    }

    /// Since the process started.
    pub fn dropped(&self) -> u64 {
        self.queue().dropped
    }

    /// Waits until every line is written, within a time limit.
    pub fn flush(&self) {
        drop(self.wait_until_empty(Instant::now() + FLUSH_TIMEOUT));
    }

    fn wait_until_empty(&self, deadline: Instant) -> MutexGuard<'_, Queue> {
        let limit = deadline.saturating_duration_since(Instant::now());
        let waited =
            self.emptied.wait_timeout_while(self.queue(), limit, |queue| queue.waiting() > 0);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Never held while a line is written or logged.
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&'static self, line: Line, limit: usize, add: fn(&mut VecDeque<Line>, Line)) {
        let mut queue = self.queue();
        if queue.bytes >= limit {
            drop(queue);
            return self.drop_line(&line, BLOCKED);
        }
        queue.bytes += line.size();
        add(&mut queue.lines, line);
        if !queue.has_thread {
            let thread = thread::Builder::new().name(format!("{}-log", self.name));
            queue.has_thread = thread.spawn(|| self.write_for_ever()).is_ok();
        }
        drop(queue);
        self.filled.notify_one();
    }

    fn write_for_ever(&self) {
        loop {
            let line = self.next_line();
            match line.write() {
                Ok(()) => self.report_loss(&line),
                Err(error) => self.drop_line(&line, &error.to_string()),
            }
            let mut queue = self.queue();
            queue.writing = None;
            if queue.lines.is_empty() {
                self.emptied.notify_all();
            }
        }
    }

    fn next_line(&self) -> Arc<Line> {
        let mut queue = self.queue();
        loop {
            if let Some(line) = queue.lines.pop_front() {
                queue.bytes -= line.size();
                return queue.writing.insert(Arc::new(line)).clone();
            }
            queue = self.filled.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn drop_line(&self, line: &Line, cause: &str) {
        let mut queue = self.queue();
        queue.dropped += 1;
        queue.unreported += 1;
        let is_first = queue.unreported == 1;
        drop(queue);
        let Some(file) = &line.file else { return };
        if is_first {
            tracing::warn!(
                "cannot write to {}: {cause}; until that is mended its lines go to this log",
                file.display()
            );
        }
        tracing::warn!("{}", line.text);
    }

    fn report_loss(&self, written: &Line) {
        let mut queue = self.queue();
        // While the queue is nearly full, the loss is not over and its report might be lost too.
        if queue.unreported == 0 || queue.bytes > QUEUE_BYTES / 2 {
            return;
        }
        let lost = text::count(std::mem::take(&mut queue.unreported) as usize, "line");
        drop(queue);
        match &written.file {
            Some(file) => tracing::warn!(
                "{} takes lines again; it lacks {lost}, which went to this log",
                file.display()
            ),
            None => tracing::warn!("standard error takes lines again; this log lacks {lost}"),
        }
    }
}

/// For a stop. What the audit and summary files do not take within a time limit goes to the daemon's log.
pub fn flush_files() {
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    for sink in [&AUDIT, &SUMMARY] {
        let mut queue = sink.wait_until_empty(deadline);
        let (writing, lines) = (queue.writing.take(), std::mem::take(&mut queue.lines));
        queue.bytes = 0;
        drop(queue);
        for line in writing.as_deref().into_iter().chain(&lines) {
            sink.drop_line(line, BLOCKED);
        }
        if !lines.is_empty() {
            // Its queue has no room for the lines of both.
            drop(DAEMON.wait_until_empty(deadline + FLUSH_TIMEOUT));
        }
    }
}
