//! Durable before visible: a reply that reveals a change waits for that change's write, and for no
//! other. The server and the simulator both release replies by this rule.

/// Numbers the batches of writes, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch(pub(super) u64);

#[must_use]
pub struct Reply<T> {
    pub value: T,
    /// The batch that stores all that `value` reveals. `None` if that is stored already.
    pub after: Option<Batch>,
}

/// How far the store has got.
#[derive(Clone, Debug, Default)]
pub struct StoreProgress {
    pub stored: Batch,
    /// Why the last write failed, or that the current one is taking too long.
    pub trouble: Option<String>,
}

impl StoreProgress {
    /// `None` while a reply must wait. An error says why the reply goes out although it is not
    /// stored: while the store is failing, running jobs must go on and operators must see.
    pub fn release(&self, after: Option<Batch>) -> Option<Result<(), String>> {
        if after.is_none_or(|batch| batch <= self.stored) {
            return Some(Ok(()));
        }
        self.trouble.clone().map(Err)
    }
}
