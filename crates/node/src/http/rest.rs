//! The part of the NodeManager's REST API that `yarn logs` and `raddle logs` read.

use std::io::{Cursor, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use raddle_types::{AppId, ContainerId, logs, text};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::{Refusal, Visitor, no_such_file};
use crate::logs::LogFile;
use crate::state::Shared;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/ws/v1/node/apps/{app}", get(application))
        .route("/ws/v1/node/containers/{container}/logs", get(files))
        .route("/ws/v1/node/containers/{container}/logs/{file}", get(contents))
        .route("/ws/v1/node/containerlogs/{container}/{file}", get(contents))
}

/// Unlike Hadoop's, it lists ended containers too, while their logs last.
async fn application(visitor: Visitor, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    let id: AppId = id.parse()?;
    let state = if visitor.node.is_running(id) { "RUNNING" } else { "FINISHED" };
    let describe = visitor.in_app(id, move |folder, audience| {
        let containers = Vec::from_iter(folder.containers().iter().map(ToString::to_string));
        Ok(Json(json!({"app": {
            "id": id.to_string(),
            "state": state,
            "user": audience.owner,
            "containerids": containers,
        }})))
    });
    describe.await
}

/// As `Times.format` writes it.
fn written(time: SystemTime) -> String {
    let time = jiff::Zoned::try_from(time).unwrap_or_default();
    time.strftime("%a %b %d %H:%M:%S %z %Y").to_string()
}

async fn files(visitor: Visitor, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    let id: ContainerId = id.parse()?;
    let describe = |file: &LogFile| {
        json!({
            "fileName": file.name,
            "fileSize": file.length.to_string(),
            "lastModifiedTime": written(file.modified),
        })
    };
    let files = visitor.in_container(id, |folder| Ok(folder.files())).await?;
    Ok(Json(json!({"containerLogsInfo": {
        "containerId": id.to_string(),
        "nodeId": visitor.node.id.to_string(),
        "logAggregationType": "LOCAL",
        "containerLogInfo": Vec::from_iter(files.iter().map(describe)),
    }})))
}

#[derive(Deserialize)]
struct Part {
    size: Option<i64>,
}

/// The file between the heading and the closing lines that Hadoop's node puts around it.
async fn contents(
    visitor: Visitor,
    Path((id, name)): Path<(String, String)>,
    Query(Part { size }): Query<Part>,
) -> Result<impl IntoResponse, Refusal> {
    let id: ContainerId = id.parse()?;
    let open = visitor.in_container(id, move |folder| {
        let opened = folder.open(&name).and_then(|(facts, mut file)| {
            let part = logs::part(facts.length, size);
            file.seek(SeekFrom::Start(part.start))?;
            Ok((facts, tokio::fs::File::from_std(file).take(part.end - part.start)))
        });
        opened.map_err(|_| no_such_file(id, &name))
    });
    let (facts, bytes) = open.await?;
    let title = format!("Container: {id} on {}", visitor.node.id);
    let name = text::printable(&facts.name);
    let heading = format!(
        "{title}\nLogAggregationType: LOCAL\n{}\nLogType:{name}\nLogLastModifiedTime:{}\n\
         LogLength:{}\nLogContents:\n",
        "=".repeat(title.len()),
        written(facts.modified),
        facts.length,
    );
    let end = format!("End of LogType:{name}");
    let closing = format!("{end}.\n{}\n\n", "*".repeat(end.len() + 50));
    let whole = Cursor::new(heading).chain(bytes).chain(Cursor::new(closing));
    let body = Body::from_stream(ReaderStream::with_capacity(whole, 64 << 10));
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body))
}
