//! From the core's state to the reports that Hadoop's clients read. They expect every field,
//! with "N/A" and -1 standing for "none".

mod queues;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use raddle_config::Address;
use raddle_core::{
    Access, App, AppState, Attempt, AttemptState, Completion, Core, Detail, FinalStatus, Grant,
    Identity, LogStatus, NodeReport, NodeState, Utilization,
};
use raddle_types::{AppId, ExitStatus, ExtraResource, NodeId, Resource, Time};
use raddle_wire::proto::{
    self, ApplicationAttemptReport, ApplicationReport, ApplicationTimeoutType, ContainerState,
    ExecutionType, FinalApplicationStatus, LogAggregationStatus, YarnApplicationAttemptState,
    YarnApplicationState,
};

const NONE: &str = "N/A";
/// How `Times.formatISO8601` writes a moment.
pub const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

fn small(count: impl TryInto<i32>) -> Option<i32> {
    Some(count.try_into().unwrap_or(i32::MAX))
}

fn large(count: impl TryInto<i64>) -> Option<i64> {
    Some(count.try_into().unwrap_or(i64::MAX))
}

fn moment(time: Option<Time>) -> Option<i64> {
    Some(time.map_or(0, |time| time.0))
}

pub fn written(time: Time) -> Option<String> {
    let zoned = Timestamp::from_millisecond(time.0).ok()?.to_zoned(TimeZone::system());
    Some(zoned.strftime(TIME_FORMAT).to_string())
}

pub fn http_address(node: &NodeId, port: u16) -> String {
    format!("{}:{port}", node.host)
}

pub fn app_state(state: AppState) -> YarnApplicationState {
    match state {
        AppState::Accepted => YarnApplicationState::Accepted,
        AppState::Running => YarnApplicationState::Running,
        AppState::Finished => YarnApplicationState::Finished,
        AppState::Failed => YarnApplicationState::Failed,
        AppState::Killed => YarnApplicationState::Killed,
    }
}

pub fn final_status(status: FinalStatus) -> FinalApplicationStatus {
    match status {
        FinalStatus::Undefined => FinalApplicationStatus::AppUndefined,
        FinalStatus::Succeeded => FinalApplicationStatus::AppSucceeded,
        FinalStatus::Failed => FinalApplicationStatus::AppFailed,
        FinalStatus::Killed => FinalApplicationStatus::AppKilled,
        FinalStatus::Ended => FinalApplicationStatus::AppEnded,
    }
}

fn attempt_state(state: AttemptState) -> YarnApplicationAttemptState {
    match state {
        AttemptState::Waiting => YarnApplicationAttemptState::AppAttemptScheduled,
        AttemptState::Launching => YarnApplicationAttemptState::AppAttemptAllocated,
        AttemptState::Launched => YarnApplicationAttemptState::AppAttemptLaunched,
        AttemptState::Running => YarnApplicationAttemptState::AppAttemptRunning,
        AttemptState::Finishing => YarnApplicationAttemptState::AppAttemptFinishing,
        AttemptState::Finished => YarnApplicationAttemptState::AppAttemptFinished,
        AttemptState::Failed => YarnApplicationAttemptState::AppAttemptFailed,
        AttemptState::Killed => YarnApplicationAttemptState::AppAttemptKilled,
    }
}

fn log_status(status: LogStatus) -> LogAggregationStatus {
    match status {
        LogStatus::Disabled => LogAggregationStatus::LogDisabled,
        LogStatus::NotStarted => LogAggregationStatus::LogNotStart,
        LogStatus::Running => LogAggregationStatus::LogRunning,
        LogStatus::RunningWithFailure => LogAggregationStatus::LogRunningWithFailure,
        LogStatus::Succeeded => LogAggregationStatus::LogSucceeded,
        LogStatus::Failed => LogAggregationStatus::LogFailed,
        LogStatus::TimedOut => LogAggregationStatus::LogTimeOut,
    }
}

pub fn node_state(state: NodeState) -> proto::NodeState {
    match state {
        NodeState::Running => proto::NodeState::NsRunning,
        NodeState::Unhealthy => proto::NodeState::NsUnhealthy,
        NodeState::Decommissioning => proto::NodeState::NsDecommissioning,
        NodeState::Decommissioned => proto::NodeState::NsDecommissioned,
        NodeState::Lost => proto::NodeState::NsLost,
        NodeState::Rebooted => proto::NodeState::NsRebooted,
        NodeState::Shutdown => proto::NodeState::NsShutdown,
    }
}

/// Where an attempt's AM can be reached.
struct Contact {
    host: String,
    port: i32,
    own_url: String,
    url: String,
}

/// Builds reports as of one moment.
#[derive(Clone, Copy)]
pub struct Reporter<'a> {
    pub core: &'a Core,
    pub now: Time,
    pub viewer: &'a Identity,
    pub web_proxy: Option<&'a Address>,
}

impl Reporter<'_> {
    fn size(&self, size: Resource) -> proto::Resource {
        proto::Resource::write(size, &self.core.settings().extra_resources)
    }

    fn contact(&self, app: AppId, attempt: Option<&Attempt>) -> Contact {
        let gone = |attempt: &&Attempt| {
            matches!(attempt.state, AttemptState::Failed | AttemptState::Killed)
        };
        let registration =
            attempt.filter(|attempt| !gone(attempt)).and_then(|a| a.registration.as_ref());
        let own_url = registration.map(|at| at.tracking_url.trim()).filter(|url| !url.is_empty());
        let own_url = own_url.unwrap_or(NONE).to_owned();
        Contact {
            host: registration.map_or(NONE, |at| &at.host).into(),
            port: registration.map_or(-1, |at| at.rpc_port),
            url: self
                .web_proxy
                .map_or_else(|| own_url.clone(), |proxy| format!("http://{proxy}/proxy/{app}/")),
            own_url,
        }
    }

    pub fn app(&self, app: &App, detail: Detail) -> ApplicationReport {
        // As in Hadoop, anyone may see that it exists and how it stands, but nothing of its AM.
        let may_view = self.core.may(self.viewer, Access::View, app);
        let (submission, attempt) = (&app.submission, app.attempts.last().filter(|_| may_view));
        let contact = self.contact(app.id(), attempt);
        let label = |label: Option<&str>| match label.map(str::trim) {
            None => "<Not set>".to_owned(),
            Some("") => "<DEFAULT_PARTITION>".to_owned(),
            Some(label) => label.to_owned(),
        };
        ApplicationReport {
            application_id: Some(app.id().into()),
            user: Some(submission.owner.user.to_string()),
            queue: Some(submission.queue.clone()),
            name: Some(submission.name.clone()),
            host: Some(contact.host),
            rpc_port: Some(contact.port),
            yarn_application_state: Some(app_state(app.state()).into()),
            tracking_url: Some(contact.url),
            original_tracking_url: Some(contact.own_url),
            diagnostics: Some(if may_view {
                self.core.diagnostics(app, detail, self.now)
            } else {
                NONE.into()
            }),
            submit_time: Some(app.submitted.0),
            start_time: Some(app.submitted.0),
            launch_time: moment(app.launched),
            finish_time: moment(app.finished()),
            final_application_status: Some(final_status(app.final_status()).into()),
            app_resource_usage: Some(self.usage(app, attempt)),
            current_application_attempt_id: Some(
                attempt.map_or(app.id().attempt(-1), |a| a.id).into(),
            ),
            progress: Some(attempt.map_or(0.0, |attempt| attempt.progress)),
            application_type: Some(submission.kind.clone()),
            am_rm_token: None,
            application_tags: submission.tags.clone(),
            log_aggregation_status: attempt
                .map(|_| log_status(self.core.log_status(app, self.now)).into()),
            unmanaged_application: Some(app.is_unmanaged()),
            priority: Some(app.priority.into()),
            app_node_label_expression: Some(label(submission.label.as_deref())),
            am_node_label_expression: self.core.master_label(app).map(|name| label(Some(name))),
            app_timeouts: vec![self.lifetime(app)],
            rm_cluster_id: None,
        }
    }

    fn usage(&self, app: &App, attempt: Option<&Attempt>) -> proto::ApplicationResourceUsageReport {
        let (memory_seconds, vcore_seconds) =
            attempt.map_or((0, 0), |_| app.resource_seconds(self.now));
        let entry = |key: &str, value| proto::StringLongMap { key: key.into(), value };
        let (of_queue, of_cluster) = attempt.map_or((0.0, 0.0), |_| self.core.usage_parts(app));
        // Hadoop has no figures for an attempt that is over, and says so with -1.
        let is_live = attempt.is_some_and(|attempt| !attempt.state.is_over());
        let count = |count: usize| if is_live { small(count) } else { Some(-1) };
        let unknown =
            proto::Resource { memory: Some(-1), virtual_cores: Some(-1), ..Default::default() };
        let size = |size: Resource| Some(if is_live { self.size(size) } else { unknown.clone() });
        proto::ApplicationResourceUsageReport {
            num_used_containers: count(app.containers().len()),
            num_reserved_containers: count(0),
            used_resources: size(app.held()),
            reserved_resources: size(Resource::ZERO),
            needed_resources: size(app.held()),
            memory_seconds: Some(memory_seconds),
            vcore_seconds: Some(vcore_seconds),
            queue_usage_percentage: Some(100.0 * of_queue as f32),
            cluster_usage_percentage: Some(100.0 * of_cluster as f32),
            application_resource_usage_map: vec![
                entry("memory-mb", memory_seconds),
                entry("vcores", vcore_seconds),
            ],
        }
    }

    fn lifetime(&self, app: &App) -> proto::AppTimeoutsMap {
        let expiry = app.deadline.and_then(written);
        let remaining = match app.deadline {
            None => Some(-1),
            Some(_) if app.finished().is_some() => Some(0),
            Some(deadline) => large((deadline - self.now).as_secs()),
        };
        let kind = ApplicationTimeoutType::AppTimeoutLifetime.into();
        proto::AppTimeoutsMap {
            application_timeout_type: Some(kind),
            application_timeout: Some(proto::ApplicationTimeout {
                application_timeout_type: kind,
                expire_time: Some(expiry.unwrap_or("UNLIMITED".into())),
                remaining_time: remaining,
            }),
        }
    }

    pub fn attempt(&self, app: &App, attempt: &Attempt) -> ApplicationAttemptReport {
        let contact = self.contact(app.id(), Some(attempt));
        let diagnostics = match attempt.state {
            AttemptState::Finishing | AttemptState::Finished | AttemptState::Killed => {
                app.conclusion().into()
            }
            _ => attempt.diagnostics(),
        };
        ApplicationAttemptReport {
            application_attempt_id: Some(attempt.id.into()),
            host: Some(contact.host),
            rpc_port: Some(contact.port),
            tracking_url: Some(contact.url),
            original_tracking_url: Some(contact.own_url),
            diagnostics: Some(diagnostics),
            yarn_application_attempt_state: Some(attempt_state(attempt.state).into()),
            am_container_id: attempt.master.as_ref().map(|master| master.container.into()),
            start_time: Some(attempt.started.0),
            finish_time: moment(attempt.ended),
        }
    }

    pub fn cluster(&self) -> proto::YarnClusterMetrics {
        let states: Vec<_> = self.core.nodes().map(|node| node.state).collect();
        let count = |wanted| small(states.iter().filter(|&&state| state == wanted).count());
        proto::YarnClusterMetrics {
            num_node_managers: small(states.iter().filter(|state| state.is_active()).count()),
            num_active_nms: count(NodeState::Running),
            num_unhealthy_nms: count(NodeState::Unhealthy),
            num_decommissioning_nms: count(NodeState::Decommissioning),
            num_decommissioned_nms: count(NodeState::Decommissioned),
            num_lost_nms: count(NodeState::Lost),
            num_rebooted_nms: count(NodeState::Rebooted),
            num_shutdown_nms: count(NodeState::Shutdown),
        }
    }
}

pub fn container(grant: &Grant, user: &str, extras: &[ExtraResource]) -> proto::ContainerReport {
    let node = format!("http://{}", http_address(&grant.node, grant.http_port));
    proto::ContainerReport {
        container_id: Some(grant.id.into()),
        resource: Some(proto::Resource::write(grant.size, extras)),
        node_id: Some((&grant.node).into()),
        priority: Some(grant.ask.priority.into()),
        creation_time: Some(grant.created.0),
        finish_time: Some(0),
        diagnostics_info: None,
        log_url: Some(format!("{node}/node/containerlogs/{}/{user}", grant.id)),
        container_exit_status: Some(ExitStatus::SUCCESS.0),
        container_state: Some(ContainerState::CRunning.into()),
        node_http_address: Some(node),
        execution_type: Some(ExecutionType::Guaranteed.into()),
    }
}

pub fn completion(Completion { id, status, diagnostics }: &Completion) -> proto::ContainerStatus {
    proto::ContainerStatus {
        container_id: Some((*id).into()),
        state: Some(ContainerState::CComplete.into()),
        diagnostics: Some(diagnostics.clone()),
        exit_status: Some(status.0),
        ..proto::ContainerStatus::default()
    }
}

pub fn node(node: &NodeReport, extras: &[ExtraResource]) -> proto::NodeReport {
    let utilization = |used: Utilization| proto::ResourceUtilization {
        pmem: Some(used.physical_mb),
        vmem: Some(used.virtual_mb),
        cpu: Some(used.cores),
    };
    proto::NodeReport {
        node_id: Some((&node.id).into()),
        http_address: Some(http_address(&node.id, node.http_port)),
        rack_name: Some(node.rack.to_string()),
        used: Some(proto::Resource::write(node.used, extras)),
        capability: Some(proto::Resource::write(node.capacity, extras)),
        num_containers: small(node.containers),
        node_state: Some(node_state(node.state).into()),
        health_report: Some(node.vitals.report.clone()),
        last_health_report_time: Some(node.vitals.checked.0),
        node_labels: Some(node.label.to_string())
            .filter(|label| !label.is_empty())
            .into_iter()
            .collect(),
        containers_utilization: node.vitals.containers_use.map(utilization),
        node_utilization: node.vitals.node_use.map(utilization),
        decommissioning_timeout: node
            .drain_timeout
            .and_then(|timeout| timeout.as_secs().try_into().ok()),
        node_update_type: None,
    }
}
