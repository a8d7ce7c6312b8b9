//! The pages.

use axum::Router;

use crate::Web;

pub fn router() -> Router<Web> {
    Router::new()
}
