//! Limits, stalled peers, tokens, ACLs and the owner rule, over the RPC ports.

mod access;
mod connections;
mod extremes;
mod limits;
mod messages;
mod owner;
mod rm;
mod scale;
