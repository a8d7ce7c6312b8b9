//! How the core says no.

/// Why a call was turned down. Stock clients branch on the kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    UnknownApp,
    UnknownAttempt,
    UnknownContainer,
    UnknownHost,
    /// An ACL does not admit the caller.
    Forbidden,
    NotRegistered,
    OutOfTurn,
    BadSize,
    BadLabel,
    BadBlacklist,
    BadRelease,
    Other,
}

impl RefusalKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { kind: self, message: message.into() }
    }
}

/// For a refusal that no client tells apart from others.
pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T, Refusal> {
    Err(RefusalKind::Other.because(message))
}
