//! Routes that Hadoop's commands call and raddle lacks, refused so that the command shows why.

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::any;

use crate::Web;
use crate::error::Error;

/// Of a refusal, `yarn daemonlog` prints only the status and the address, so the address says why.
const NO_LOG_LEVELS: &str = "/logLevel/raddle-does-not-support-daemonlog";

pub fn router() -> Router<Web> {
    Router::new()
        .route("/ws/v1/cluster/scheduler-conf", any(scheduler_conf))
        .route("/ws/v1/cluster/scheduler-conf/{*rest}", any(scheduler_conf))
        .route("/logLevel", any(async || Redirect::temporary(NO_LOG_LEVELS)))
        .route(NO_LOG_LEVELS, any(log_level))
}

async fn scheduler_conf() -> Error {
    let message = "raddle does not support scheduler-conf, which `yarn schedulerconf` uses; its \
                   queues are in capacity-scheduler.xml, and `yarn rmadmin -refreshQueues` \
                   applies a change";
    Error::new(StatusCode::NOT_FOUND, message)
}

async fn log_level() -> Error {
    let message = "raddle does not support logLevel, which `yarn daemonlog` uses; RADDLE_LOG \
                   sets its log level when it starts";
    Error::new(StatusCode::NOT_IMPLEMENTED, message)
}
