use std::io;

use crate::FORMAT;

/// `store` is where the store is: a file's path, or a znode's.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the state store {store} is in use by another raddle. Stop that one, or give this one a folder of its own"
    )]
    Locked { store: String },
    #[error(
        "the state store {store} has format {found}, and this raddle reads only format {FORMAT}. It was left untouched. \
         Run the newer raddle that wrote it, or move it away to start without its applications"
    )]
    Newer { store: String, found: u32 },
    #[error(
        "the state store {store} is damaged: {cause}. It was left untouched. Restore a copy, or move it away to start \
         without its applications"
    )]
    Damaged { store: String, cause: String },
    #[error("cannot use the state store {store}: {cause}. {}", advice(cause))]
    Io { store: String, cause: io::Error },
    #[error(
        "cannot {what} in ZooKeeper at {address}: {cause}. Check that it runs and has a quorum"
    )]
    Unreachable { address: String, what: String, cause: String },
    #[error("cannot {what} in ZooKeeper at {address}: {cause}. {fix}")]
    Refused { address: String, what: String, cause: String, fix: &'static str },
    /// Another ResourceManager may be active by now.
    #[error("this ResourceManager may no longer write to the state store: {0}")]
    Fenced(String),
}

impl StoreError {
    /// Whether this ResourceManager must step down. After any other error, the same batch may be committed again.
    pub fn is_fenced(&self) -> bool {
        matches!(self, StoreError::Fenced(_))
    }

    /// Whether a new ZooKeeper session may fare better, with no one mending anything.
    pub fn may_pass(&self) -> bool {
        matches!(self, StoreError::Fenced(_) | StoreError::Unreachable { .. })
    }
}

fn advice(cause: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => "Make room on its disk",
        PermissionDenied => "Run raddle as the user who owns it",
        _ => "Check that its folder is on a working disk that raddle can write to",
    }
}
