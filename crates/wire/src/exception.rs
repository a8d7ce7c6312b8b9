//! Errors as Java callers see them. They rebuild the named class and branch on it, so it is API.

use crate::convert::Malformed;
use crate::proto::SerializedException;

/// The exception classes we raise. `java.io.IOException` is left out on purpose: stock clients
/// retry it for 15 minutes.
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
    FeatureNotEnabled,
    Retriable,
    Standby,
    TransitionFailed,
    HealthCheckFailed,
    NoSuchMethod,
    NoSuchProtocol,
    RpcServer,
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
            Self::RpcServer => "org.apache.hadoop.ipc.RpcServerException",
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
