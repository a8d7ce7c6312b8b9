//! The token checks of Hadoop's NodeManager, in its order and with its exception classes.

use std::collections::{BTreeSet, HashMap};

use raddle_types::{AppId, AttemptId, ContainerId, NodeId, Time};
use raddle_wire::proto::{ContainerTokenIdentifier, MasterKey, NmTokenIdentifier, Token};
use raddle_wire::{Exception, Identifier, RemoteError, SigningKey, required};

/// The current key of one kind, and the one before it.
#[derive(Default)]
pub(crate) struct KeyPair {
    current: Option<SigningKey>,
    previous: Option<SigningKey>,
}

impl KeyPair {
    pub(crate) fn roll(&mut self, key: Option<MasterKey>) {
        if let Some(key) = key.filter(|key| self.current().as_ref() != Some(key)) {
            self.previous = self.current.replace(key.into());
        }
    }

    pub(crate) fn current(&self) -> Option<MasterKey> {
        self.current.as_ref().map(SigningKey::to_message)
    }

    fn find(&self, id: i32) -> Option<&SigningKey> {
        self.current.iter().chain(&self.previous).find(|key| key.id() == id)
    }
}

/// An AM, or the RM acting for one, that has proved it holds an NM token.
pub(crate) struct Caller {
    pub(crate) attempt: AttemptId,
    key_id: i32,
}

#[derive(Default)]
pub(crate) struct Keys {
    pub(crate) container: KeyPair,
    pub(crate) node: KeyPair,
    /// The RM that the node is registered with. `None` while it is registering again.
    pub(crate) rm: Option<i64>,
    /// An attempt can manage its containers here for as long as it runs, through any key rolls.
    attempts: HashMap<AttemptId, SigningKey>,
    /// Container tokens that have been used, until they expire.
    spent: BTreeSet<(Time, ContainerId)>,
}

impl Keys {
    /// Also returns the password that the caller must prove.
    pub(crate) fn log_in(
        &self,
        node: &NodeId,
        token: &[u8],
    ) -> Result<(Caller, Vec<u8>), RemoteError> {
        let invalid = |message: String| Exception::InvalidToken.with(message);
        let malformed = |error: raddle_wire::Malformed| invalid(error.to_string());
        let identifier = NmTokenIdentifier::parse(token).map_err(malformed)?;
        let key_id = identifier.key_id();
        let attempt: AttemptId = required(identifier.app_attempt_id).map_err(malformed)?;
        let named: NodeId = required(identifier.node_id).map_err(malformed)?;
        if named != *node {
            return Err(invalid(format!(
                "Given NMToken for application : {attempt} is not valid for current node \
                 manager.expected : {node} found : {named}"
            )));
        }
        match self.node.find(key_id).or_else(|| self.attempts.get(&attempt)) {
            Some(key) => Ok((Caller { attempt, key_id }, key.password(token))),
            None => Err(invalid(format!(
                "Given NMToken for application : {attempt} seems to have been generated illegally."
            ))),
        }
    }

    /// Whether the RM made this token for this node. If not, the whole call fails.
    pub(crate) fn verify(
        &self,
        node: &NodeId,
        token: Option<&Token>,
    ) -> Result<(ContainerId, ContainerTokenIdentifier), RemoteError> {
        let token = token.ok_or_else(|| Exception::Yarn.with("Invalid ContainerToken"))?;
        let identifier = ContainerTokenIdentifier::parse(&token.identifier)?;
        let id: ContainerId = required(identifier.container_id)?;
        let found = raddle_types::text::head(identifier.nm_host_addr(), 300);
        let refusal = match self.container.find(identifier.master_key_id()) {
            _ if found != node.to_string() => format!(
                "Given Container {id} identifier is not valid for current Node manager. \
                 Expected : {node} Found : {found}"
            ),
            None => format!("Given Container {id} seems to have an illegally generated token."),
            Some(key) if key.signed(token) => return Ok((id, identifier)),
            Some(_) => format!("Invalid container token used for starting container on : {node}"),
        };
        Err(Exception::InvalidToken.with(refusal))
    }

    /// Whether this caller may use a genuine token now. If not, only that container fails.
    pub(crate) fn authorise(
        &mut self,
        caller: &Caller,
        id: ContainerId,
        token: &ContainerTokenIdentifier,
        now: Time,
    ) -> Result<(), RemoteError> {
        while self.spent.first().is_some_and(|(expiry, _)| *expiry < now) {
            self.spent.pop_first();
        }
        let expiry = Time(token.expiry_time_stamp());
        let unauthorised = |why: String| {
            Err(Exception::Yarn.with(format!("Unauthorized request to start container.\n{why}")))
        };
        if caller.attempt.app != id.app() {
            return unauthorised(format!(
                "NMToken for application attempt : {} was used for starting container with \
                 container token issued for application attempt : {}",
                caller.attempt, id.attempt
            ));
        }
        if self.spent.contains(&(expiry, id)) {
            return unauthorised(format!(" Attempt to relaunch the same container with id {id}."));
        }
        if expiry < now {
            return unauthorised(format!(
                "This token is expired. current time is {} found {}\n\
                 Start containers sooner, or check that the machines' clocks agree.",
                now.0, expiry.0
            ));
        }
        if self.rm != Some(token.rm_identifier()) {
            return Err(Exception::InvalidContainer
                .with(format!("Container {id} rejected as it is allocated by a previous RM")));
        }
        let kept = self.attempts.get(&caller.attempt).filter(|key| key.id() == caller.key_id);
        if kept.or_else(|| self.node.find(caller.key_id)).is_none() {
            return Err(Exception::InvalidToken
                .with("Older NMToken should not be used while starting the container."));
        }
        Ok(())
    }

    pub(crate) fn spend(&mut self, caller: &Caller, id: ContainerId, expiry: Time) {
        self.spent.insert((expiry, id));
        if let Some(key) = self.node.find(caller.key_id) {
            self.attempts.insert(caller.attempt, key.clone());
        }
    }

    pub(crate) fn forget_app(&mut self, app: AppId) {
        self.attempts.retain(|attempt, _| attempt.app != app);
    }
}
