//! The events, by who sends them.

pub mod admin;
mod client;
mod clock;
mod labels;
pub mod master;
pub mod node;
