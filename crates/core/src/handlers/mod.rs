//! The events, by who sends them.

pub mod admin;
mod client;
mod clock;
pub mod master;
pub mod node;
