//! Errors as Java callers see them. They rebuild the named class and branch on it, so it is API.

use crate::convert::Malformed;
use crate::proto::SerializedException;

/// The exception classes that we raise, or that Hadoop's servers raise to us.
///
/// The class decides whether a stock client tries again, by default for 15 minutes (`RMProxy`).
/// Under high availability it does so for every `IOException` but those of logins and ACLs, so any
/// other lasting refusal must be a `YarnException`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    Yarn,
    AccessControl,
    Authorization,
    InvalidToken,
    Sasl,
    ApplicationNotFound,
    AttemptNotFound,
    ContainerNotFound,
    MasterNotRegistered,
    InvalidMasterRequest,
    InvalidResourceRequest,
    InvalidLabelRequest,
    InvalidBlacklistRequest,
    InvalidRelease,
    InvalidContainer,
    InvalidAuxService,
    NodeNotReady,
    /// Also for a call, protocol or RPC version that is not served.
    FeatureNotEnabled,
    /// A passing trouble.
    Retriable,
    Standby,
    TransitionFailed,
    HealthCheckFailed,
    // A ResourceManager must not raise these three: they are `IOException`s.
    NoSuchMethod,
    NoSuchProtocol,
    VersionMismatch,
}

impl Exception {
    pub fn class(self) -> &'static str {
        macro_rules! yarn {
            ($name:literal) => {
                concat!("org.apache.hadoop.yarn.exceptions.", $name)
            };
        }
        match self {
            Self::Yarn => yarn!("YarnException"),
            Self::AccessControl => "org.apache.hadoop.security.AccessControlException",
            Self::Authorization => "org.apache.hadoop.security.authorize.AuthorizationException",
            Self::InvalidToken => "org.apache.hadoop.security.token.SecretManager$InvalidToken",
            Self::Sasl => "javax.security.sasl.SaslException",
            Self::ApplicationNotFound => yarn!("ApplicationNotFoundException"),
            Self::AttemptNotFound => yarn!("ApplicationAttemptNotFoundException"),
            Self::ContainerNotFound => yarn!("ContainerNotFoundException"),
            Self::MasterNotRegistered => yarn!("ApplicationMasterNotRegisteredException"),
            Self::InvalidMasterRequest => yarn!("InvalidApplicationMasterRequestException"),
            Self::InvalidResourceRequest => yarn!("InvalidResourceRequestException"),
            Self::InvalidLabelRequest => yarn!("InvalidLabelResourceRequestException"),
            Self::InvalidBlacklistRequest => yarn!("InvalidResourceBlacklistRequestException"),
            Self::InvalidRelease => yarn!("InvalidContainerReleaseException"),
            Self::InvalidContainer => yarn!("InvalidContainerException"),
            Self::InvalidAuxService => yarn!("InvalidAuxServiceException"),
            Self::NodeNotReady => yarn!("NMNotYetReadyException"),
            Self::FeatureNotEnabled => yarn!("YARNFeatureNotEnabledException"),
            Self::Retriable => "org.apache.hadoop.ipc.RetriableException",
            Self::Standby => "org.apache.hadoop.ipc.StandbyException",
            Self::TransitionFailed => "org.apache.hadoop.ha.ServiceFailedException",
            Self::HealthCheckFailed => "org.apache.hadoop.ha.HealthCheckFailedException",
            Self::NoSuchMethod => "org.apache.hadoop.ipc.RpcNoSuchMethodException",
            Self::NoSuchProtocol => "org.apache.hadoop.ipc.RpcNoSuchProtocolException",
            Self::VersionMismatch => "org.apache.hadoop.ipc.RPC$VersionMismatch",
        }
    }

    pub fn with(self, message: impl Into<String>) -> RemoteError {
        RemoteError { class: self.class().into(), message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.summary())]
pub struct RemoteError {
    pub class: String,
    pub message: String,
}

impl RemoteError {
    pub fn is(&self, exception: Exception) -> bool {
        self.class == exception.class()
    }

    /// A client that knows of several servers tries a `RetriableException` again only once, and
    /// then gives up on any error at all. A `StandbyException` it tries for as long as it may wait.
    pub(crate) fn for_port(self, has_standbys: bool) -> Self {
        if has_standbys && self.is(Exception::Retriable) {
            return Exception::Standby.with(self.message);
        }
        self
    }

    /// The message without the stack trace that Java servers append.
    fn summary(&self) -> &str {
        self.message.split("\n\tat ").next().unwrap_or_default().trim()
    }
}

impl From<Malformed> for RemoteError {
    fn from(error: Malformed) -> Self {
        Exception::Yarn.with(error.to_string())
    }
}

impl From<RemoteError> for SerializedException {
    fn from(error: RemoteError) -> Self {
        Self { message: Some(error.message), class_name: Some(error.class), ..Self::default() }
    }
}

impl From<SerializedException> for RemoteError {
    fn from(exception: SerializedException) -> Self {
        Self {
            class: exception.class_name.unwrap_or_default(),
            message: exception.message.unwrap_or_default(),
        }
    }
}
