//! Dense numbers that stand for names, so that tables are vectors and sets are bitsets.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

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

/// Rows found by key or by name. Keys are handed out in order and never reused.
pub(crate) struct Table<K, V> {
    rows: Vec<V>,
    by_name: FxHashMap<Arc<str>, K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: Vec::new(), by_name: FxHashMap::default() }
    }
}

impl<K: Copy + From<usize>, V> Table<K, V> {
    pub fn find(&self, name: &str) -> Option<K> {
        self.by_name.get(name).copied()
    }

    pub fn find_or_add(&mut self, name: &str, row: impl FnOnce(Arc<str>) -> V) -> K {
        self.find(name).unwrap_or_else(|| {
            let (key, name) = (K::from(self.rows.len()), Arc::<str>::from(name));
            self.rows.push(row(name.clone()));
            self.by_name.insert(name, key);
            key
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.rows.iter().enumerate().map(|(index, row)| (index.into(), row))
    }
}

impl<K: Into<usize>, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.rows[key.into()]
    }
}

impl<K: Into<usize>, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.rows[key.into()]
    }
}
