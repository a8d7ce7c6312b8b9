//! The events, by who sends them.

pub mod admin;
pub mod ask_limits;
mod client;
mod clock;
mod labels;
pub mod master;
pub mod node;
pub mod returning;
mod silence;
