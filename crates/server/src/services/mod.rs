//! One service per port.

mod admins;
pub mod attributes;
mod changes;
mod clients;
mod lists;
mod masters;
mod nodes;
mod operators;
mod queries;

use std::sync::Arc;

use raddle_wire::RemoteError;

pub use self::changes::{Actor, Change};
use crate::Rm;

type Answer<T> = Result<T, RemoteError>;

/// Hadoop's client protocol, and raddle's own calls.
pub struct Clients(pub Arc<Rm>);
pub struct Masters(pub Arc<Rm>);
pub struct Nodes(pub Arc<Rm>);
pub struct Admins(pub Arc<Rm>);
