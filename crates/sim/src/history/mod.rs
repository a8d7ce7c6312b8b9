//! A cluster's past container exits, read from CSV or Rumen JSON.

mod rumen;
mod table;
mod values;

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use raddle_types::{ExitStatus, Time};
use raddle_types::{HostKey, UserKey};
use rustc_hash::FxHashMap;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How much of a file is searched for its format and header.
const SAMPLE_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    #[error("line {line}: {cause}")]
    Row { line: u64, cause: String },
    #[error("{0}")]
    Format(String),
}

/// One container's end. Its numbers index the names in [`History`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub end: Time,
    pub job: u32,
    pub host: HostKey,
    pub user: UserKey,
    pub app_type: u32,
    /// Equal to `end` if unknown.
    pub start: Time,
    /// `None` for a failure whose exit status was not recorded.
    pub status: Option<ExitStatus>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// In order of time.
    pub rows: Vec<Row>,
    pub hosts: Vec<String>,
    pub jobs: Vec<String>,
    pub users: Vec<String>,
    /// The application types. The empty one stands for none.
    pub types: Vec<String>,
}

impl History {
    /// Reads CSV or Rumen JSON, gzipped or not. The order of its rows makes no difference.
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let (magic, input) = peek(input, GZIP_MAGIC.len() as u64)?;
        let bytes: Box<dyn Read> = match magic == GZIP_MAGIC {
            true => Box::new(MultiGzDecoder::new(input)),
            false => Box::new(input),
        };
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let (sample, text) = peek(text, SAMPLE_BYTES)?;
        let mut builder = Builder::default();
        match sample.iter().find(|byte| !byte.is_ascii_whitespace()) {
            None => return Err(ReadError::Format("the file is empty".into())),
            Some(b'{') => rumen::read_sequence(text, &mut builder)?,
            Some(b'[') if sample.contains(&b'{') => rumen::read_array(text, &mut builder)?,
            Some(_) => table::read(&sample, text, &mut builder)?,
        }
        if builder.rows.is_empty() {
            return Err(ReadError::Format("it holds no finished containers or attempts".into()));
        }
        Ok(builder.finish())
    }
}

/// The first bytes of a stream, and the whole stream again.
fn peek(mut input: impl Read, bytes: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(bytes).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

#[derive(Default)]
struct Names(FxHashMap<Box<str>, u32>);

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.0.get(name).copied().unwrap_or_else(|| {
            let number = self.0.len() as u32;
            self.0.insert(name.into(), number);
            number
        })
    }

    /// The names in order, and each old number's place among them. Names with equal
    /// `identity` become one.
    fn sorted(self, identity: fn(&str) -> String) -> (Vec<String>, Vec<u32>) {
        let mut entries: Vec<_> =
            self.0.into_iter().map(|(name, number)| (identity(&name), name, number)).collect();
        entries.sort_unstable();
        let mut places = vec![0; entries.len()];
        let mut names = Vec::new();
        for spellings in entries.chunk_by(|a, b| a.0 == b.0) {
            for (_, _, number) in spellings {
                places[*number as usize] = names.len() as u32;
            }
            names.extend(spellings.last().map(|(_, name, _)| name.to_string()));
        }
        (names, places)
    }
}

/// A row as a file gives it.
struct NamedRow<'a> {
    end: Time,
    start: Option<Time>,
    host: &'a str,
    job: &'a str,
    user: &'a str,
    app_type: &'a str,
    status: Option<ExitStatus>,
}

#[derive(Default)]
struct Builder {
    rows: Vec<Row>,
    hosts: Names,
    jobs: Names,
    users: Names,
    types: Names,
}

impl Builder {
    fn add(&mut self, row: NamedRow<'_>) {
        self.rows.push(Row {
            end: row.end,
            // Hadoop writes 0 or -1 for a start that it does not know.
            start: row.start.filter(|start| start.0 > 0).unwrap_or(row.end),
            host: HostKey(self.hosts.number(row.host.trim_end_matches('.'))),
            job: self.jobs.number(row.job),
            user: UserKey(self.users.number(row.user)),
            app_type: self.types.number(row.app_type),
            status: row.status,
        });
    }

    /// Numbers names in their own order, so that rows of one moment sort the same in any file.
    fn finish(mut self) -> History {
        let (hosts, host_places) = self.hosts.sorted(str::to_lowercase);
        let (jobs, job_places) = self.jobs.sorted(str::to_owned);
        let (users, user_places) = self.users.sorted(str::to_owned);
        let (types, type_places) = self.types.sorted(str::to_lowercase);
        for row in &mut self.rows {
            row.app_type = type_places[row.app_type as usize];
            row.host = HostKey(host_places[row.host.index()]);
            row.job = job_places[row.job as usize];
            row.user = UserKey(user_places[row.user.index()]);
        }
        self.rows.sort_unstable();
        History { rows: self.rows, hosts, jobs, users, types }
    }
}
