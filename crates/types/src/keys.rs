//! Dense numbers that stand for names, so that tables are vectors and sets are bitsets.

macro_rules! dense_key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<$name> for usize {
            fn from(key: $name) -> Self {
                key.index()
            }
        }

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }
    };
}

dense_key! {
    /// A machine, by name. It outlives the NodeManagers that come and go on it.
    HostKey
}

dense_key! {
    /// A user who submitted an application.
    UserKey
}

dense_key! {
    /// The nodes that carry one label, or those that carry none.
    PartitionKey
}

dense_key! {
    /// One NodeManager, by its host and port.
    NodeKey
}

dense_key! {
    RackKey
}

dense_key! {
    /// A queue, by its path. It stays the same across refreshes.
    QueueKey
}

/// Where a `ResourceRequest` wants its containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PlaceKey {
    Host(HostKey),
    Rack(RackKey),
    Anywhere,
}

impl PartitionKey {
    /// The nodes without a label.
    pub const DEFAULT: Self = Self(0);
}

impl QueueKey {
    pub const ROOT: Self = Self(0);
}
