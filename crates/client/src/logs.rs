//! Reads containers' logs from a node's web port, a stock NodeManager's or a built-in node's.

use std::io;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use raddle_config::Address;
use raddle_http::{Bytes, Connection, ReplyBody, Request, StatusCode, header};
use raddle_types::{AppId, ContainerId, logs, text};
use serde_json::Value;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For the reply's start, and again for each further piece.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_LISTING: usize = 16 << 20;
const MAX_HEADING: usize = 8 << 10;
const CONTENTS: &[u8] = b"\nLogContents:\n";
/// Nodes count only from a file's end, which moves. So we ask for this much more than is new.
const OVERLAP: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0}")]
    Unreachable(String),
    /// In the node's words.
    #[error("{}", text::printable(text::head(.0, 500)))]
    Refused(String),
    #[error("the node's reply is not a NodeManager's: {0}")]
    Garbled(&'static str),
    /// From the caller's `write`.
    #[error(transparent)]
    Write(io::Error),
}

fn unreachable(cause: impl ToString) -> LogError {
    LogError::Unreachable(cause.to_string())
}

#[derive(Debug, PartialEq, Eq)]
pub struct LogFile {
    pub name: String,
    pub length: u64,
}

pub struct LogServer<'a> {
    pub address: Address,
    pub user: &'a str,
}

impl LogServer<'_> {
    /// A stock node lists only those that run.
    pub async fn containers(&self, app: AppId) -> Result<Vec<ContainerId>, LogError> {
        let reply = self.json(&format!("apps/{app}?")).await?;
        let ids = each(&reply["app"]["containerids"]).iter();
        Ok(ids.filter_map(|id| id.as_str()?.parse().ok()).collect())
    }

    /// The files on the node's own disks, by name, without launch scripts and tokens.
    pub async fn files(&self, id: ContainerId) -> Result<Vec<LogFile>, LogError> {
        Ok(local_files(&self.json(&format!("containers/{id}/logs?")).await?))
    }

    /// Passes on a file from `offset` to its present end, and returns that end. A file that has
    /// shrunk below `offset` is a new one, and is read from its start.
    pub async fn read(
        &self,
        id: ContainerId,
        file: &LogFile,
        offset: u64,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<u64, LogError> {
        let name = utf8_percent_encode(&file.name, NON_ALPHANUMERIC);
        let mut wanted = file.length.saturating_sub(offset).saturating_add(OVERLAP);
        loop {
            let size = i64::try_from(wanted).ok().filter(|_| offset > 0).map(|size| -size);
            let query = size.map_or(String::new(), |size| format!("size={size}&"));
            let mut body = self.get(&format!("containers/{id}/logs/{name}?{query}")).await?;
            let (length, mut bytes) = heading(&mut body).await?;
            let (sent, from) = (logs::part(length, size), if length < offset { 0 } else { offset });
            if sent.start > from {
                wanted = wanted.max(length - from).saturating_mul(2);
                continue;
            }
            let mut at = sent.start;
            loop {
                let within = |mark: u64| mark.saturating_sub(at).min(bytes.len() as u64) as usize;
                write(&bytes[within(from)..within(length)]).map_err(LogError::Write)?;
                at += bytes.len() as u64;
                if at >= length {
                    return Ok(length);
                }
                bytes = piece(&mut body).await?;
            }
        }
    }

    async fn json(&self, path: &str) -> Result<Value, LogError> {
        serde_json::from_slice(&whole(self.get(path).await?).await?)
            .map_err(|_| LogError::Garbled("it is not JSON"))
    }

    /// `path` ends where another query parameter may follow.
    async fn get(&self, path: &str) -> Result<ReplyBody, LogError> {
        let Address { host, port } = &self.address;
        let connection =
            Connection::open(host, *port, CONNECT_TIMEOUT).await.map_err(unreachable)?;
        let user = utf8_percent_encode(self.user, NON_ALPHANUMERIC);
        let request = Request::get(format!("/ws/v1/node/{path}user.name={user}"))
            .header(header::ACCEPT, "application/json, text/plain");
        let request = request.body(Bytes::new()).map_err(unreachable)?;
        let response = connection.send(request, SILENCE).await.map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(LogError::Refused(refusal(status, &whole(response.into_body()).await?))),
        }
    }
}

async fn whole(mut body: ReplyBody) -> Result<Bytes, LogError> {
    body.whole(MAX_LISTING).await.map_err(unreachable)
}

async fn piece(body: &mut ReplyBody) -> Result<Bytes, LogError> {
    body.piece().await.map_err(unreachable)?.ok_or(LogError::Garbled("it ends early"))
}

/// Reads up to the contents. Returns the whole file's length, and the bytes that came along.
async fn heading(body: &mut ReplyBody) -> Result<(u64, Bytes), LogError> {
    let mut seen = Vec::new();
    while seen.len() < MAX_HEADING {
        seen.extend(piece(body).await?);
        if let Some(end) = seen.windows(CONTENTS.len()).position(|window| window == CONTENTS) {
            let heading = String::from_utf8_lossy(&seen[..end]);
            let length = heading.rsplit_once("\nLogLength:").and_then(|(_, n)| n.parse().ok());
            let length = length.ok_or(LogError::Garbled("it gives no LogLength"))?;
            return Ok((length, seen.split_off(end + CONTENTS.len()).into()));
        }
    }
    Err(LogError::Garbled("it has no LogContents"))
}

/// Hadoop's JSON writes a list of one as the item alone.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        item => std::slice::from_ref(item),
    }
}

fn local_files(reply: &Value) -> Vec<LogFile> {
    // Hadoop releases differ in how often they wrap the list.
    let unwrap = |value, name| Value::get(value, name).unwrap_or(value);
    let places = ["containerLogsInfoes", "containerLogsInfo"].into_iter().fold(reply, unwrap);
    let places = each(places).iter();
    let local = places.filter(|place| place["logAggregationType"] == "LOCAL");
    let file = |file: &Value| {
        let name = file["fileName"].as_str().filter(|name| !logs::is_private(name))?;
        Some(LogFile { name: name.into(), length: file["fileSize"].as_str()?.parse().ok()? })
    };
    let mut files =
        Vec::from_iter(local.flat_map(|at| each(&at["containerLogInfo"])).filter_map(file));
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

fn refusal(status: StatusCode, body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let text = String::from_utf8_lossy(body);
    match json["RemoteException"]["message"].as_str().unwrap_or(text.trim()) {
        words if words.is_empty() || words.starts_with(['<', '{']) => format!("HTTP {status}"),
        words => words.into(),
    }
}
