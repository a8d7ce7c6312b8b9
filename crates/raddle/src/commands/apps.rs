use std::time::{Duration, SystemTime};

use raddle_config::parse_span;
use raddle_types::{AppId, Time, is_in_queue, text};
use raddle_wire::proto::{ApplicationReport, FinalApplicationStatus, GetApplicationsRequest};
use raddle_wire::{Malformed, required};
use serde::Serialize;

use crate::configure::ConfArgs;
use crate::print;

const STATES: [&str; 6] = ["accepted", "running", "finished", "succeeded", "failed", "killed"];

/// List applications, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle apps\n  raddle apps --queue etl --state accepted\n  raddle apps --state failed --since 2h --json | jq -r '.[].id'"
)]
pub struct Args {
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only those in this queue or below it, by its path or its own name
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Only those with this state or result; may be repeated, or have commas
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = STATES)]
    state: Vec<String>,
    /// Only this type, such as SPARK
    #[arg(long)]
    r#type: Option<String>,
    /// Only those that were live within this time, such as 90m or 2d
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    since: Option<Duration>,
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

    fn cells(self) -> [String; 9] {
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
            self.queue,
        ]
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { user, queue, state: states, r#type, since, conf, json } = args;
    let reports = conf.cluster()?.call(&GetApplicationsRequest::default()).await?.applications;
    let mut rows = reports.iter().map(Row::new).collect::<Result<Vec<_>, _>>()?;
    let (has_any, start) =
        (!rows.is_empty(), since.map(|span| Time::from(SystemTime::now()).earlier_by(span)));
    rows.retain(|row| {
        let is_in = |state: &String| {
            [row.state, row.final_status].iter().any(|it| it.eq_ignore_ascii_case(state))
        };
        user.as_ref().is_none_or(|user| *user == row.user)
            && queue.as_ref().is_none_or(|name| is_in_queue(&row.queue, name))
            && r#type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&row.r#type))
            && (states.is_empty() || states.iter().any(is_in))
            && start.zip(row.finished_ms).is_none_or(|(start, end)| Time(end) >= start)
    });
    rows.sort_by_key(|row| row.submitted_ms);
    if json {
        return print::json(&rows);
    }
    let headings = [
        "APPLICATION",
        "NAME",
        "USER",
        "STATE",
        "RESULT",
        "ATTEMPTS",
        "CONTAINERS",
        "TIME",
        "QUEUE",
    ];
    Ok(match rows.is_empty() {
        true if has_any => print::line("No application matches."),
        true => print::line("No applications yet. Try: raddle run -- echo hello"),
        false => print::line(print::table(headings, rows.into_iter().map(Row::cells))),
    }?)
}
