//! A real node, driven over real RPC by a stand-in ResourceManager and ApplicationMaster.

mod cluster;
mod launch;
mod lifecycle;
mod localise;
mod logs;
mod processes;
mod rm;
mod tokens;
