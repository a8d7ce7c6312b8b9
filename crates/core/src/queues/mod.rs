//! Capacity queues: the tree, and what each queue is due and holds in each partition.

pub mod access;
pub mod admission;
mod entry;
mod limits;
pub mod report;
pub mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use raddle_types::{AppId, Resource, Time};

use self::settings::{Ceiling, Guarantee, QueueSettings, QueueTree};
use crate::cluster::{Cluster, Partition};
use crate::keys::{PartitionKey, QueueKey, Table, UserKey};
use crate::schedule::lines::{Ticket, Turn};

pub(crate) const ROOT: QueueKey = QueueKey(0);

pub(crate) struct Queue {
    pub settings: QueueSettings,
    /// From the root down to itself.
    pub lineage: Vec<QueueKey>,
    pub children: Vec<QueueKey>,
    /// False once a refresh has removed it. Ended applications still name it.
    pub exists: bool,
    /// One for each partition.
    books: Vec<Book>,
    /// A leaf's live applications, by user.
    pub apps: BTreeMap<UserKey, BTreeSet<AppId>>,
    /// Those of them that wait for admission, by user and by their AM's partition.
    pub waiting: BTreeMap<(UserKey, Option<PartitionKey>), BTreeSet<Turn>>,
    /// Here and in the queues below.
    pub admitted: usize,
    pub tally: Tally,
}

/// A leaf's applications over time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub submitted: u64,
    pub finished: u64,
    pub failed: u64,
    pub killed: u64,
    /// Containers.
    pub allocated: u64,
    pub released: u64,
}

/// One queue in one partition. A parent's use includes its children's.
#[derive(Default)]
pub(crate) struct Book {
    pub guaranteed: Resource,
    pub ceiling: Resource,
    /// The same two as parts of the partition, which for percentages hold with no nodes too.
    pub guaranteed_part: f64,
    pub ceiling_part: f64,
    pub used: Resource,
    pub containers: usize,
    /// The rest is for leaves only. An application holds its AM's size from its admission to its
    /// end, so that a retry keeps its place.
    pub masters: BTreeSet<AppId>,
    pub masters_hold: Resource,
    pub users: BTreeMap<UserKey, UserBook>,
    /// The last ask that held out against avoided hosts and got a good one, and when.
    pub last_rewarded: Option<(Ticket, Time)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct UserBook {
    pub used: Resource,
    pub masters_hold: Resource,
    /// Pending asks. A user with any is active, and counts in the others' limits.
    pub asks: usize,
}

impl Book {
    pub fn user(&self, user: UserKey) -> UserBook {
        self.users.get(&user).copied().unwrap_or_default()
    }

    pub fn change_user(&mut self, user: UserKey, change: impl FnOnce(&mut UserBook)) {
        let book = self.users.entry(user).or_default();
        change(book);
        if *book == UserBook::default() {
            self.users.remove(&user);
        }
    }
}

impl Queue {
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub fn book(&self, partition: PartitionKey) -> &Book {
        &self.books[partition.index()]
    }

    pub fn book_mut(&mut self, partition: PartitionKey) -> &mut Book {
        &mut self.books[partition.index()]
    }
}

#[derive(Default)]
pub(crate) struct Queues {
    table: Table<QueueKey, Queue>,
    /// How many applications each user has had admitted, over all queues.
    pub admitted: BTreeMap<UserKey, usize>,
    /// The cluster's size has changed since [`Self::reckon`].
    pub stale: bool,
    /// Something has happened that could let a waiting application in.
    pub may_admit: bool,
    /// The leaves that have such an application.
    pub with_waiting: BTreeSet<QueueKey>,
}

impl Queues {
    /// Adds, changes and removes queues. Keys, and what each queue holds, stay.
    pub fn configure(&mut self, tree: &QueueTree, cluster: &Cluster) {
        for key in self.keys() {
            (self[key].exists, self[key].children) = (false, Vec::new());
        }
        for settings in &tree.queues {
            let key = self.table.find_or_add(&settings.path, |_| Queue {
                settings: settings.clone(),
                lineage: Vec::new(),
                children: Vec::new(),
                exists: true,
                books: Vec::new(),
                apps: BTreeMap::new(),
                waiting: BTreeMap::new(),
                admitted: 0,
                tally: Tally::default(),
            });
            let mut lineage = vec![key];
            if let Some(parent) = settings.parent_path().and_then(|path| self.table.find(path)) {
                self[parent].children.push(key);
                lineage.splice(0..0, self[parent].lineage.clone());
            }
            let queue = &mut self[key];
            (queue.settings, queue.lineage, queue.exists) = (settings.clone(), lineage, true);
        }
        self.reckon(cluster);
    }

    /// Parents come before their children.
    pub fn keys(&self) -> impl Iterator<Item = QueueKey> + use<> {
        (0..self.table.len()).map(QueueKey::from)
    }

    /// By full path, or by last name if only one queue has it.
    pub fn find(&self, name: &str) -> Option<QueueKey> {
        self.table.find(name).filter(|&key| self[key].exists).or_else(|| {
            let mut named = self.named(name);
            named.next().filter(|_| named.next().is_none())
        })
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = QueueKey> + 'a {
        self.table
            .iter()
            .filter(move |(_, queue)| queue.exists && queue.settings.name() == name)
            .map(|(key, _)| key)
    }

    pub fn lineage(&self, key: QueueKey) -> impl DoubleEndedIterator<Item = &Queue> {
        self[key].lineage.iter().map(|&key| &self[key])
    }

    /// Calls `change` on a leaf and on each queue above it.
    pub fn up_from(&mut self, leaf: QueueKey, change: impl Fn(&mut Queue)) {
        for depth in 0..self[leaf].lineage.len() {
            let key = self[leaf].lineage[depth];
            change(&mut self[key]);
        }
    }

    /// Works out every guarantee and ceiling from the partitions' sizes.
    pub fn reckon(&mut self, cluster: &Cluster) {
        (self.stale, self.may_admit) = (false, true);
        let partitions = cluster.partitions.len();
        for key in self.keys() {
            self[key].books.resize_with(partitions, Book::default);
        }
        for (key, partition) in cluster.partitions.iter() {
            let root = self[ROOT].book_mut(key);
            (root.guaranteed, root.ceiling) = (partition.capacity, partition.capacity);
            (root.guaranteed_part, root.ceiling_part) = (1.0, 1.0);
            for parent in self.keys() {
                self.divide(parent, key, partition);
            }
        }
    }

    fn divide(
        &mut self,
        parent: QueueKey,
        key: PartitionKey,
        Partition { label, capacity, .. }: &Partition,
    ) {
        let children = self[parent].children.clone();
        let (mut weights, mut absolutes) = (0.0, Resource::ZERO);
        for &child in &children {
            match self[child].settings.share(label).guarantee {
                Guarantee::Part(_) => {}
                Guarantee::Weight(weight) => weights += weight,
                Guarantee::Absolute(amount) => absolutes += amount,
            }
        }
        let &Book { guaranteed, ceiling, guaranteed_part, ceiling_part, .. } =
            self[parent].book(key);
        let with_part =
            |amount: Resource| (amount, amount.memory_mb as f64 / capacity.memory_mb.max(1) as f64);
        let part = |part: f64| (guaranteed.scaled(part), guaranteed_part * part);
        for child in children {
            let share = self[child].settings.share(label);
            let book = self[child].book_mut(key);
            (book.ceiling, book.ceiling_part) = match share.ceiling {
                Ceiling::Part(part) => (ceiling.scaled(part), ceiling_part * part),
                Ceiling::Absolute(amount) => with_part(amount.min_each(ceiling)),
            };
            (book.guaranteed, book.guaranteed_part) = match share.guarantee {
                Guarantee::Part(own) => part(own),
                Guarantee::Weight(weight) => {
                    part(if weights > 0.0 { weight / weights } else { 0.0 })
                }
                Guarantee::Absolute(amount) => {
                    let claimed = amount.zip(guaranteed.min_each(absolutes), u64::saturating_mul);
                    with_part(claimed.zip(absolutes, |claimed, all| claimed / all.max(1)))
                }
            };
        }
    }

    pub fn charge(
        &mut self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
        size: Resource,
    ) {
        self[leaf].book_mut(partition).change_user(user, |user| user.used += size);
        self.up_from(leaf, |queue| {
            let book = queue.book_mut(partition);
            (book.used, book.containers) = (book.used + size, book.containers + 1);
        });
    }

    pub fn discharge(
        &mut self,
        leaf: QueueKey,
        partition: PartitionKey,
        user: UserKey,
        size: Resource,
    ) {
        // The AM share follows what other queues leave free.
        self.may_admit = true;
        self[leaf].book_mut(partition).change_user(user, |user| user.used -= size);
        self.up_from(leaf, |queue| {
            let book = queue.book_mut(partition);
            (book.used, book.containers) = (book.used - size, book.containers - 1);
        });
    }
}

impl Index<QueueKey> for Queues {
    type Output = Queue;

    fn index(&self, key: QueueKey) -> &Queue {
        &self.table[key]
    }
}

impl IndexMut<QueueKey> for Queues {
    fn index_mut(&mut self, key: QueueKey) -> &mut Queue {
        &mut self.table[key]
    }
}
