//! The list of applications.

use std::cmp::Reverse;

use askama::Template;
use raddle_types::AppState;
use raddle_types::{AppId, text};
use raddle_view::AppRow;

use super::frame::{Choice, Filter, Frame, Section, Shown, Visit};
use super::marks::{Badge, Phase};
use super::paging::{self, Pager};
use super::words::{self, Moment};

const PHASES: [Phase; 6] =
    [Phase::Waiting, Phase::Running, Phase::Succeeded, Phase::Failed, Phase::Killed, Phase::Ended];

pub struct AppLine {
    pub id: AppId,
    pub name: String,
    pub kind: String,
    pub user: String,
    pub queue: String,
    pub badge: Badge,
    /// It runs, and wants more.
    pub is_short: bool,
    pub submitted: Moment,
    pub time: String,
    pub memory: String,
    /// 0 if the viewer may not know.
    pub containers: usize,
}

impl AppLine {
    pub fn new(visit: &Visit, app: &AppRow) -> Self {
        let may_view = visit.viewer.clearance.may_view(app);
        Self {
            id: app.id,
            name: text::head(&app.name, 200).into(),
            kind: app.kind.clone(),
            user: app.user.to_string(),
            queue: text::head(&app.queue, 200).into(),
            badge: phase(app).badge(),
            is_short: app.state == AppState::Running && !app.waits.is_empty(),
            submitted: visit.clock.moment(app.submitted),
            time: words::span(app.finished.unwrap_or(visit.clock.now) - app.submitted),
            memory: words::memory(app.held.memory_mb),
            containers: if may_view { app.containers } else { 0 },
        }
    }
}

fn phase(app: &AppRow) -> Phase {
    Phase::of(app.state, app.final_status)
}

/// A running application that wants more containers is waiting too.
fn is_in(app: &AppRow, wanted: Phase) -> bool {
    phase(app) == wanted || wanted == Phase::Waiting && !app.waits.is_empty()
}

#[derive(Template)]
#[template(path = "apps.html")]
struct Apps {
    frame: Frame,
    search: String,
    filters: Vec<Filter>,
    states: Vec<Choice>,
    orders: [Choice; 2],
    apps: Vec<AppLine>,
    pager: Pager,
    has_none: bool,
}

pub async fn page(visit: Visit) -> Shown {
    let all = visit.rm.apps().await.map_err(|denial| visit.failure(denial))?;
    visit
        .show(move |visit| {
            let clearance = &visit.viewer.clearance;
            let mut apps = Vec::from_iter(
                all.iter().rev().map(|app| &**app).filter(|app| clearance.lists(app)),
            );
            let has_none = apps.is_empty();
            narrow(visit, &mut apps);

            let state = match visit.param("state") {
                "new" | "new_saving" | "submitted" | "accepted" => "waiting",
                state => state,
            };
            let counts =
                PHASES.map(|phase| (phase, apps.iter().filter(|app| is_in(app, phase)).count()));
            let counts =
                counts.into_iter().filter(|&(phase, count)| count > 0 || phase != Phase::Ended);
            let counts = counts.map(|(phase, count)| (phase.badge(), count));
            let states = paging::by_state(visit, state, apps.len(), counts);
            match PHASES.into_iter().find(|phase| phase.badge().glyph == state) {
                Some(phase) => apps.retain(|app| is_in(app, phase)),
                None => apps.retain(|app| {
                    state.is_empty() || state == "finished" && app.state == AppState::Finished
                }),
            }

            let by_size = visit.param("order") == "memory";
            if by_size {
                apps.sort_by_key(|app| {
                    Reverse(clearance.may_view(app).then_some(app.held.memory_mb))
                });
            }
            let order = |label, key, is_current| Choice {
                label,
                glyph: "",
                count: None,
                link: visit.with("order", key),
                is_current,
            };
            let (shown, pager) = paging::page(visit, &apps);
            Apps {
                frame: visit.frame(Section::Applications, "Applications"),
                search: visit.param("q").into(),
                filters: visit.filters(&["state", "user", "queue"]),
                states,
                orders: [order("Newest", "", !by_size), order("Largest", "memory", by_size)],
                apps: shown.iter().map(|app| AppLine::new(visit, app)).collect(),
                pager,
                has_none,
            }
        })
        .await
}

fn narrow(visit: &Visit, apps: &mut Vec<&AppRow>) {
    let (user, queue) = (visit.param("user"), visit.param("queue"));
    apps.retain(|app| {
        let below = app.queue.strip_prefix(queue);
        (user.is_empty() || user == &*app.user)
            && (queue.is_empty()
                || below.is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    });
    if let Some(matches) = visit.search() {
        apps.retain(|app| {
            let name = text::head(&app.name, 1000);
            matches(&[
                &app.id.to_string(),
                name,
                &app.user,
                &app.queue,
                &app.kind,
                &app.tags.join("\n"),
            ])
        });
    }
}
