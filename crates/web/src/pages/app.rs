//! One application: why it waits or how it ended, and where its attempts and containers ran.

use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use raddle_core::health::Standing;
use raddle_core::{
    Access, AttemptState, AttemptStory, Core, Detail, Identity, LogStatus, Stay, Stays,
};
use raddle_server::snapshot::{AppRow, AttemptRow};
use raddle_server::{Denial, api, app_for, links};
use raddle_types::{AppId, ExitStatus, Time, text};

use super::apps::AppLine;
use super::chart::{Axis, Bar, Tick};
use super::frame::{Frame, Section, Shown, Visit};
use super::marks::{Badge, Condition, Phase};
use super::paging::{self, Pager};
use super::words;
use crate::proxy::web_address;

const ATTEMPTS_SHOWN: usize = 20;
const RUNNING_SHOWN: usize = 1000;

/// What is copied out of the core.
struct Facts {
    row: AppRow,
    conclusion: String,
    earlier_attempts: usize,
    attempts: Vec<(AttemptRow, AttemptStory, Standing)>,
    stays: Stays,
}

impl Facts {
    fn of(core: &Core, id: AppId, viewer: &Identity, now: Time) -> Result<Self, Denial> {
        let app = app_for(core, viewer, Access::View, id)?;
        let earlier_attempts = app.attempts.len().saturating_sub(ATTEMPTS_SHOWN);
        let attempts = app.attempts[earlier_attempts..].iter().map(|attempt| {
            let host = attempt.master.as_ref().and_then(|at| core.host_health(&at.host, now).ok());
            (core.attempt_row(attempt), attempt.story(), host.unwrap_or_default().standing)
        });
        Ok(Self {
            row: core.app_row(app, Detail::Full, now),
            conclusion: app.conclusion().into(),
            earlier_attempts,
            attempts: attempts.collect(),
            stays: core.stays(app, RUNNING_SHOWN),
        })
    }
}

#[derive(Template)]
#[template(path = "app.html")]
struct App {
    frame: Frame,
    app: AppLine,
    row: AppRow,
    details: Vec<(&'static str, String)>,
    conclusion: String,
    tracking_url: String,
    /// Whether the proxy can take a browser there. The URL itself is never a link.
    has_page: bool,
    logs_moved: bool,
    times: Vec<Tick>,
    earlier_attempts: usize,
    attempts: Vec<AttemptLine>,
    containers: Vec<Lane>,
    pager: Pager,
    unlisted: u64,
    has_gap: bool,
}

/// A row of the timeline.
struct Lane {
    title: String,
    /// The full id.
    hint: String,
    /// Empty if it has none.
    host: String,
    badge: Badge,
    /// The time before an AM had a container.
    wait: Option<Bar>,
    run: Option<Bar>,
    time: String,
    outcome: String,
    logs: Option<String>,
}

struct AttemptLine {
    lane: Lane,
    /// Its host's present standing, unless that is healthy.
    standing: Option<Badge>,
    story: AttemptStory,
}

pub async fn page(visit: Visit, Path(id): Path<String>) -> Shown {
    let id: AppId = id.parse().map_err(|error| visit.missing(error))?;
    let viewer = visit.viewer.identity.clone();
    let facts = visit.rm.read(move |core, now| Facts::of(core, id, &viewer, now)).await;
    let facts = facts.flatten().map_err(|denial| visit.failure(denial))?;
    visit.show(move |visit| App::new(visit, facts)).await
}

impl App {
    fn new(
        visit: &Visit,
        Facts { row, conclusion, earlier_attempts, attempts, stays }: Facts,
    ) -> Self {
        let end = row.finished.unwrap_or(visit.clock.now);
        let start = attempts.first().map_or(row.submitted, |(attempt, ..)| attempt.started);
        let timeline = Timeline {
            visit,
            row: &row,
            end,
            axis: Axis::until(end, start, Duration::from_millis(1)),
        };
        let mut tasks = Vec::from_iter(stays.listed.iter().filter(|stay| !stay.is_master));
        tasks.sort_by_key(|stay| (!stay.failed(), stay.ended.is_some()));
        let (shown, pager) = paging::page(visit, &tasks);
        let tracking_url = row.attempt.as_ref().and_then(links::registered_url).unwrap_or_default();
        Self {
            frame: visit.frame(
                Section::Applications,
                &format!("{} · {}", text::head(&row.name, 80), row.id),
            ),
            app: AppLine::new(visit, &row),
            details: details(visit, &row),
            conclusion,
            has_page: web_address(tracking_url).is_some(),
            tracking_url: text::head(tracking_url, 300).into(),
            logs_moved: row.finished.is_some() && row.log_status != LogStatus::Disabled,
            times: timeline.axis.ticks(&visit.clock, 4),
            earlier_attempts,
            attempts: attempts
                .into_iter()
                .map(|each| timeline.attempt(each, &stays.listed))
                .collect(),
            containers: shown.iter().map(|stay| timeline.container(stay)).collect(),
            pager,
            unlisted: stays.unlisted as u64 + stays.forgotten,
            has_gap: stays.has_gap,
            row,
        }
    }
}

fn details(visit: &Visit, row: &AppRow) -> Vec<(&'static str, String)> {
    let (clock, is_over) = (&visit.clock, row.finished.is_some());
    let (state, status) = (api::app_state(row.state), api::final_status(row.final_status));
    let holds = || format!("{}, in {}", row.held, words::count(row.containers, "container"));
    let [gb_hours, core_hours] =
        [row.resource_seconds.0 as f64 / 1024.0, row.resource_seconds.1 as f64]
            .map(|seconds| seconds / 3600.0);
    let details = [
        ("Type", Some(row.kind.clone())),
        (
            "State in YARN",
            Some(if is_over { format!("{state}, final status {status}") } else { state.into() }),
        ),
        ("Submitted", Some(clock.exact(row.submitted))),
        ("Ended", row.finished.map(|time| clock.exact(time))),
        ("Lifetime ends", row.deadline.filter(|_| !is_over).map(|time| clock.exact(time))),
        (
            "Progress",
            (!is_over && row.progress > 0.0).then(|| format!("{:.0}%", row.progress * 100.0)),
        ),
        ("Holds", (row.containers > 0).then(holds)),
        (
            "Has used",
            (core_hours >= 0.005)
                .then(|| format!("{gb_hours:.2} GB-hours, {core_hours:.2} vcore-hours")),
        ),
        ("Priority", (row.priority != 0).then(|| row.priority.to_string())),
        ("Partition", row.label.clone().filter(|label| !label.is_empty())),
    ];
    details.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn outcome(status: ExitStatus) -> String {
    match status.meaning() {
        _ if status == ExitStatus::SUCCESS => String::new(),
        Some(meaning) => meaning.into(),
        None => format!("exit status {status}"),
    }
}

struct Timeline<'a> {
    visit: &'a Visit,
    row: &'a AppRow,
    axis: Axis,
    end: Time,
}

impl Timeline<'_> {
    fn attempt(
        &self,
        (attempt, story, standing): (AttemptRow, AttemptStory, Standing),
        stays: &[Stay],
    ) -> AttemptLine {
        let master = attempt
            .master
            .as_ref()
            .and_then(|at| stays.iter().find(|stay| stay.id == at.container));
        let end = attempt.ended.unwrap_or(self.end);
        let placed =
            master.map(|stay| stay.created).or(self.row.unmanaged.then_some(attempt.started));
        let phase = match attempt.state {
            AttemptState::Waiting => Phase::Waiting,
            AttemptState::Launching | AttemptState::Launched | AttemptState::Running => {
                Phase::Running
            }
            AttemptState::Finishing | AttemptState::Finished => {
                Phase::of(self.row.state, self.row.final_status)
            }
            AttemptState::Failed => Phase::Failed,
            AttemptState::Killed => Phase::Killed,
        };
        let lane = Lane {
            title: format!("Attempt {}", story.number),
            hint: attempt.id.to_string(),
            host: story.host.as_deref().unwrap_or_default().into(),
            badge: phase.badge(),
            wait: (placed != Some(attempt.started))
                .then(|| self.axis.bar(attempt.started, placed.unwrap_or(end))),
            run: placed.map(|placed| self.axis.bar(placed, end)),
            time: words::span(end - attempt.started),
            outcome: String::new(),
            logs: master.and_then(|stay| self.logs(stay)),
        };
        let standing = (standing != Standing::Healthy).then(|| Condition::from(standing).badge());
        AttemptLine { lane, standing, story }
    }

    fn container(&self, stay: &Stay) -> Lane {
        let (id, end) = (stay.id.to_string(), stay.ended.unwrap_or(self.end));
        let phase = match stay.status {
            None => Phase::Running,
            Some(_) if stay.failed() => Phase::Failed,
            Some(status) if status.0 == 0 => Phase::Succeeded,
            Some(_) => Phase::Ended,
        };
        let mut parts = id.rsplit('_');
        let (number, attempt) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        Lane {
            title: format!("{attempt}_{number}"),
            host: stay.site.node.host.to_string(),
            badge: phase.badge(),
            wait: None,
            run: Some(self.axis.bar(stay.created, end)),
            time: words::span(end - stay.created),
            outcome: stay.status.map(outcome).unwrap_or_default(),
            logs: self.logs(stay),
            hint: id,
        }
    }

    fn logs(&self, stay: &Stay) -> Option<String> {
        if stay.status == Some(ExitStatus::INVALID) {
            return None;
        }
        let host = &stay.site.node.host;
        let is_plain = words::is_plain_host(host);
        let address = raddle_config::Address::new(host, stay.site.http_port.filter(|_| is_plain)?);
        let [owner, viewer] =
            [&self.row.user, &self.visit.viewer.identity.user].map(|name| words::encoded(name));
        Some(format!("http://{address}/node/containerlogs/{}/{owner}?user.name={viewer}", stay.id))
    }
}
