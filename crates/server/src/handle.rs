//! The way in for what is not RPC.

use std::sync::Arc;

use tokio::sync::watch;

use crate::Rm;

/// Follows the server from one term to the next.
#[derive(Clone)]
pub struct Handle(pub(crate) watch::Receiver<Option<Arc<Rm>>>);

impl Handle {
    pub fn is_active(&self) -> bool {
        self.0.borrow().is_some()
    }
}
