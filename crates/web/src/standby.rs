//! What a standby answers in place of the active ResourceManager.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use crate::Site;

pub async fn redirect(_: &Site, _: &Uri) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "There is no active RM right now.\n").into_response()
}
