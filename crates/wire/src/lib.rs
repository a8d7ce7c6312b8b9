//! Hadoop's RPC in both roles, with its logins, tokens and messages. Knows nothing of scheduling.

mod convert;
mod credentials;
mod exception;
mod methods;
mod peer;
pub mod proto;
mod rpc;
mod token;

pub use convert::{Malformed, required};
pub use credentials::Credentials;
pub use exception::{Exception, RemoteError};
pub use methods::{Protocol, Request};
pub use peer::is_owner;
pub use prost::Message;
pub use rpc::client::{CallError, Client, Login};
pub use rpc::server::{Auth, BindError, Call, Listener, Reply, Service};
pub use token::{Identifier, SigningKey};
