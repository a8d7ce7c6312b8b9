//! Where an application's logs are: what `raddle logs` asks before it turns to the nodes.

use raddle_core::{Access, Core, Identity, LogSite, LogStatus, Refusal, Stay};
use raddle_types::{AppId, Time};
use serde::{Deserialize, Serialize};

/// Bounds the core's time on one call.
const MAX_RUNNING: usize = 5000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Whereabouts {
    pub ended: bool,
    /// Whether nodes hand their logs to the cluster's file system when the application ends.
    pub aggregation: bool,
    pub containers: Vec<Container>,
    /// How many more containers it has or had.
    pub unlisted: u64,
    /// Those that ended before the last restart are neither listed nor counted.
    pub has_gap: bool,
    /// Every node that ran one of its containers.
    pub nodes: Vec<Site>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Container {
    pub id: String,
    pub is_master: bool,
    pub site: Site,
    pub running: bool,
    pub failed: bool,
    pub exit_status: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub host: String,
    /// `None` once the node has left the cluster.
    pub http_port: Option<u16>,
}

impl From<LogSite> for Site {
    fn from(LogSite { node, http_port }: LogSite) -> Self {
        Self { host: node.host.to_string(), http_port }
    }
}

impl Whereabouts {
    pub(crate) fn of(
        core: &Core,
        id: AppId,
        viewer: &Identity,
        now: Time,
    ) -> Result<Self, Refusal> {
        let app = core.app_for(viewer, Access::View, id)?;
        let stays = core.stays(app, MAX_RUNNING);
        let container = |stay: Stay| Container {
            id: stay.id.to_string(),
            is_master: stay.is_master,
            running: stay.ended.is_none(),
            failed: stay.failed(),
            exit_status: stay.status.map(|status| status.0),
            site: stay.site.into(),
        };
        Ok(Self {
            ended: app.finished().is_some(),
            aggregation: core.log_status(app, now) != LogStatus::Disabled,
            unlisted: stays.unlisted as u64 + stays.forgotten,
            has_gap: stays.has_gap,
            containers: stays.listed.into_iter().map(container).collect(),
            nodes: core.log_sites(app).into_iter().map(Site::from).collect(),
        })
    }
}
