//! Durable keys and values. What the values mean is the caller's business.

mod embedded;
mod error;

use std::path::Path;

use embedded::Embedded;
pub use error::StoreError;

/// The version of the layout and of the values in it. A change to either that an older raddle would misread raises it.
const FORMAT: u32 = 1;

/// Sets a key, or deletes it.
#[derive(Clone, PartialEq, Eq)]
pub struct Change {
    pub key: String,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

/// Values hold secrets, so only their size is shown.
impl std::fmt::Debug for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.value {
            Some(value) => write!(f, "set {:?} to {} bytes", self.key, value.len()),
            None => write!(f, "delete {:?}", self.key),
        }
    }
}

/// A store that this process alone may write to, until it is dropped.
pub struct Store(Backend);

enum Backend {
    Embedded(Embedded),
}

impl Store {
    /// Opens the embedded store in `dir`, or makes an empty one. Blocks while it verifies every checksum.
    ///
    /// No byte of an existing store changes before the first [`commit`](Self::commit), so a caller that finds fault with
    /// what it loaded leaves it untouched too.
    pub fn open(dir: &Path) -> Result<Store, StoreError> {
        Embedded::open(dir).map(Backend::Embedded).map(Store)
    }

    /// Every key with its value, in the order of the keys.
    pub async fn load(&mut self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        match &mut self.0 {
            Backend::Embedded(store) => store.load().await,
        }
    }

    /// Applies the changes in order, and returns once they are durable. No key may appear twice.
    ///
    /// A crash or an error may leave the first few applied. Unless the error [is fenced](StoreError::is_fenced), the same
    /// batch may be committed again.
    pub async fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        match &mut self.0 {
            Backend::Embedded(store) => store.commit(changes).await,
        }
    }

    /// The error for a value that the caller cannot read.
    pub fn damaged(&self, cause: String) -> StoreError {
        let store = match &self.0 {
            Backend::Embedded(store) => store.name(),
        };
        StoreError::Damaged { store, cause }
    }

    /// The size of the largest value that `commit` takes.
    pub fn max_value(&self) -> usize {
        match &self.0 {
            Backend::Embedded(_) => embedded::MAX_VALUE,
        }
    }
}
