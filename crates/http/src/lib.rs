//! HTTP connections in both roles, with their limits. Knows nothing of routes or users.

mod client;
mod listener;
mod resolve;

pub use axum::body::Bytes;
pub use axum::http::{Request, StatusCode, header};
pub use client::{Connection, ReplyBody, within};
pub use listener::{Limits, Link, Listener};
pub use resolve::resolve;
