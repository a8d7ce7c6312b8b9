//! Routes for load balancers and supervisors.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::time::timeout;

use crate::Web;

const CORE_PATIENCE: Duration = Duration::from_secs(5);

type Verdict = (StatusCode, &'static str);

pub fn router() -> Router<Web> {
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/isActive", get(is_active))
}

/// A standby is healthy. An active ResourceManager is, as long as its core answers: a restart
/// would not mend a store that is slow or failing.
async fn health(State(web): State<Web>) -> Verdict {
    let Some(rm) = web.handle.active() else { return (StatusCode::OK, "standby\n") };
    match timeout(CORE_PATIENCE, rm.ping()).await {
        Ok(Ok(())) => (StatusCode::OK, "active\n"),
        Ok(Err(_)) => (StatusCode::OK, "standby\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the scheduler does not answer\n"),
    }
}

async fn readiness(web: State<Web>) -> Verdict {
    match health(web).await {
        ready @ (_, "active\n") => ready,
        (_, why) => (StatusCode::SERVICE_UNAVAILABLE, why),
    }
}

/// With the statuses and words of Hadoop's `IsActiveServlet`.
async fn is_active(State(web): State<Web>) -> Verdict {
    match web.handle.is_active() {
        true => (StatusCode::OK, "I am Active!"),
        false => (StatusCode::METHOD_NOT_ALLOWED, "I am not Active!"),
    }
}
