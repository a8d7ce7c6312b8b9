//! Which applications a list holds: Hadoop's filters, for RPC and REST alike.

use raddle_types::Identity;
use raddle_view::{AppRow, Clearance};
use raddle_wire::proto::{ApplicationsRequestScope, GetApplicationsRequest};

use super::active::{Active, Denial, DenialKind};
use crate::reports;

pub struct AppFilter {
    request: GetApplicationsRequest,
    /// The request's queues by path, where they exist.
    queues: Vec<Result<String, String>>,
    viewer: Identity,
    pub clearance: Clearance,
}

impl Active {
    pub async fn filter(
        &self,
        viewer: &Identity,
        mut request: GetApplicationsRequest,
    ) -> Result<AppFilter, Denial> {
        let (names, viewer) = (std::mem::take(&mut request.queues), viewer.clone());
        let lists_all = self.0.settings.web.lists_all_apps;
        let filter = self.0.engine.read(move |view| {
            let path = |name: String| match view.queue_named(&name) {
                Some(key) => Ok(view.queue_path(key).into()),
                None => Err(name),
            };
            let (queues, clearance) =
                (names.into_iter().map(path).collect(), view.clearance(viewer.clone(), lists_all));
            AppFilter { request, queues, viewer, clearance }
        });
        Ok(filter.await?)
    }
}

impl AppFilter {
    pub fn require_known_queues(&self) -> Result<(), Denial> {
        match self.queues.iter().find_map(|queue| queue.as_ref().err()) {
            Some(name) => Err(DenialKind::Invalid.because(format!("Unknown queue: {name}"))),
            None => Ok(()),
        }
    }

    pub fn limit(&self) -> usize {
        self.request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0))
    }

    pub fn admits(&self, app: &AppRow) -> bool {
        fn any_or_all<T>(choices: &[T], test: impl Fn(&T) -> bool) -> bool {
            choices.is_empty() || choices.iter().any(test)
        }
        let within = |time: i64, from: Option<i64>, to: Option<i64>| {
            (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&time)
        };
        let (wanted, state) = (&self.request, i32::from(reports::app_state(app.state)));
        // As in Hadoop, a parent queue stands for the live applications below it.
        let in_queue = |(Ok(path) | Err(path)): &Result<String, String>| {
            let below = |rest: &str| rest.starts_with('.') && app.finished.is_none();
            app.queue.strip_prefix(path).is_some_and(|rest| rest.is_empty() || below(rest))
        };
        any_or_all(&wanted.application_types, |kind| kind.eq_ignore_ascii_case(&app.kind))
            && any_or_all(&wanted.application_states, |&wanted| wanted == state)
            && any_or_all(&wanted.users, |user| **user == *app.user)
            && any_or_all(&self.queues, in_queue)
            && any_or_all(&wanted.application_tags, |tag| app.tags.contains(tag))
            && within(app.submitted.0, wanted.start_begin, wanted.start_end)
            && within(app.finished.unwrap_or_default().0, wanted.finish_begin, wanted.finish_end)
            && wanted.name.as_ref().is_none_or(|name| *name == app.name)
            && match wanted.scope() {
                ApplicationsRequestScope::All => self.clearance.lists(app),
                ApplicationsRequestScope::Viewable => self.clearance.may_view(app),
                ApplicationsRequestScope::Own => self.viewer.user == app.user,
            }
    }
}
