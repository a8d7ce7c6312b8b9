//! The web port, apart from its pages. `interop/` compares its replies with the Java RM's.

mod api;
mod guards;
pub mod http;
mod logins;
mod metrics;
mod proxy;
mod rest;
mod standby;
