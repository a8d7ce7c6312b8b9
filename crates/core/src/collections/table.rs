//! Tables whose rows are found by a dense key.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// Rows by key. The key of a removed row is handed out again, so nothing may keep it.
pub struct Slots<K, V> {
    rows: Vec<Option<V>>,
    /// The least is used first, which keeps bitsets short.
    vacant: BTreeSet<K>,
}

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self { rows: Vec::new(), vacant: BTreeSet::new() }
    }
}

impl<K: Copy + Ord + From<usize> + Into<usize>, V> Slots<K, V> {
    pub fn add(&mut self, row: impl FnOnce(K) -> V) -> K {
        let key = self.vacant.pop_first().unwrap_or_else(|| {
            self.rows.push(None);
            K::from(self.rows.len() - 1)
        });
        self.rows[key.into()] = Some(row(key));
        key
    }

    pub fn remove(&mut self, key: K) -> V {
        self.vacant.insert(key);
        self.rows[key.into()].take().expect(FORGOTTEN)
    }

    pub fn len(&self) -> usize {
        self.rows.len() - self.vacant.len()
    }

    /// In the order of their keys, from `first` on.
    pub fn iter_from(&self, first: K) -> impl Iterator<Item = (K, &V)> {
        let rows = self.rows.iter().enumerate().skip(first.into());
        rows.filter_map(|(index, row)| Some((index.into(), row.as_ref()?)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.iter_from(K::from(0))
    }
}

const FORGOTTEN: &str = "a row is removed only when nothing keeps its key";

impl<K: Into<usize>, V> Index<K> for Slots<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        self.rows[key.into()].as_ref().expect(FORGOTTEN)
    }
}

impl<K: Into<usize>, V> IndexMut<K> for Slots<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.rows[key.into()].as_mut().expect(FORGOTTEN)
    }
}

/// Rows found by key or by name.
pub struct Table<K, V> {
    rows: Slots<K, (Arc<str>, V)>,
    by_name: FxHashMap<Arc<str>, K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: Slots::default(), by_name: FxHashMap::default() }
    }
}

impl<K: Copy + Ord + From<usize> + Into<usize>, V> Table<K, V> {
    pub fn find(&self, name: &str) -> Option<K> {
        self.by_name.get(name).copied()
    }

    pub fn find_or_add(&mut self, name: &str, row: impl FnOnce(Arc<str>) -> V) -> K {
        self.find(name).unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            let key = self.rows.add(|_| (name.clone(), row(name.clone())));
            self.by_name.insert(name, key);
            key
        })
    }

    /// Gives a key to another row, whose name the table does not have yet.
    pub fn replace(&mut self, key: K, name: &str, row: V) {
        let name = Arc::<str>::from(name);
        let (before, _) = std::mem::replace(&mut self.rows[key], (name.clone(), row));
        self.by_name.remove(&before);
        self.by_name.insert(name, key);
    }

    pub fn remove(&mut self, key: K) {
        let (name, _) = self.rows.remove(key);
        self.by_name.remove(&name);
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.rows.iter().map(|(key, (_, row))| (key, row))
    }
}

impl<K: Into<usize>, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.rows[key].1
    }
}

impl<K: Into<usize>, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.rows[key].1
    }
}
