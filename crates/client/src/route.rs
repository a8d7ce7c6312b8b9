//! Calls to whichever ResourceManager is active.

use std::time::Duration;

use raddle_config::Address;
use raddle_wire::{CallError, Client, Exception, Login, Protocol, Request};
use tokio::time::{Instant, sleep};

/// After this a frozen ResourceManager is given up.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Twice what a failover takes with ZooKeeper's usual session timeout.
const PATIENCE: Duration = Duration::from_secs(25);
const PAUSE: Duration = Duration::from_millis(200);

/// One client for each ResourceManager; the first is the one in use.
pub(crate) struct Route(Vec<Client>);

impl Route {
    pub(crate) fn new(addresses: &[Address], protocol: Protocol, login: &Login) -> Self {
        let client = |Address { host, port }: &Address| {
            Client::new(host, *port, protocol, login.clone()).with_timeout(TIMEOUT)
        };
        Self(addresses.iter().map(client).collect())
    }

    pub(crate) fn set_login(&mut self, login: &Login) {
        self.0.iter_mut().for_each(|client| client.set_login(login.clone()));
    }

    /// A lone ResourceManager gets one try. Several are tried in turn for as long as a failover may take: every call
    /// that this crate makes may be repeated.
    pub(crate) async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, CallError> {
        let give_up = Instant::now() + PATIENCE;
        let mut tries = 0;
        loop {
            let error = match self.0[0].call(request).await {
                Err(error) if self.0.len() > 1 && another_may_answer(&error) => error,
                outcome => return outcome,
            };
            self.0.rotate_left(1);
            tries += 1;
            if tries % self.0.len() == 0 {
                if Instant::now() >= give_up {
                    return Err(error);
                }
                sleep(PAUSE).await;
            }
        }
    }
}

fn another_may_answer(error: &CallError) -> bool {
    match error {
        CallError::Unreachable { .. } | CallError::NoAnswer { .. } => true,
        CallError::Refused(refusal) => refusal.is(Exception::Standby),
    }
}
