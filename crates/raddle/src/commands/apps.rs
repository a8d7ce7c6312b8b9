use std::time::SystemTime;

use raddle_types::{AppId, Time, text};
use raddle_wire::proto::{ApplicationReport, FinalApplicationStatus, GetApplicationsRequest};
use raddle_wire::{Malformed, required};
use serde::Serialize;

use crate::configure::ConfArgs;
use crate::print;

/// List applications, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle apps\n  raddle apps --json | jq -r '.[] | select(.state == \"FAILED\") | .id'"
)]
pub struct Args {
    #[command(flatten)]
    conf: ConfArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    id: String,
    name: String,
    r#type: String,
    user: String,
    queue: String,
    state: &'static str,
    final_status: &'static str,
    attempts: i32,
    containers: i32,
    submitted_ms: i64,
    finished_ms: Option<i64>,
    diagnostics: String,
}

impl Row {
    fn new(report: &ApplicationReport) -> Result<Self, Malformed> {
        Ok(Self {
            id: required::<_, AppId>(report.application_id)?.to_string(),
            name: report.name().into(),
            r#type: report.application_type().into(),
            user: report.user().into(),
            queue: report.queue().into(),
            state: report.yarn_application_state().as_str_name(),
            final_status: report.final_application_status().name(),
            attempts: report.current_application_attempt_id.map_or(0, |id| id.attempt_id().max(0)),
            containers: report
                .app_resource_usage
                .as_ref()
                .map_or(0, |usage| usage.num_used_containers().max(0)),
            submitted_ms: report.start_time(),
            finished_ms: Some(report.finish_time()).filter(|&at| at > 0),
            diagnostics: report.diagnostics().into(),
        })
    }

    fn cells(self) -> [String; 8] {
        let until = self.finished_ms.map_or(SystemTime::now().into(), Time);
        let is_decided = self.final_status != FinalApplicationStatus::AppUndefined.name();
        let result = if is_decided { self.final_status } else { "-" };
        [
            self.id,
            text::head(&self.name, 40).into(),
            self.user,
            self.state.into(),
            result.into(),
            self.attempts.to_string(),
            self.containers.to_string(),
            text::span(until - Time(self.submitted_ms)),
        ]
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let reports = args.conf.cluster()?.call(&GetApplicationsRequest::default()).await?.applications;
    let mut rows = reports.iter().map(Row::new).collect::<Result<Vec<_>, _>>()?;
    rows.sort_by_key(|row| row.submitted_ms);
    if args.json {
        return print::json(&rows);
    }
    let headings =
        ["APPLICATION", "NAME", "USER", "STATE", "RESULT", "ATTEMPTS", "CONTAINERS", "TIME"];
    Ok(match rows.is_empty() {
        true => print::line("No applications yet. Try: raddle run -- echo hello"),
        false => print::line(print::table(headings, rows.into_iter().map(Row::cells))),
    }?)
}
