//! Which queues there are: those that the operator has declared, and those made for applications.

use std::collections::BTreeSet;

use raddle_types::{Ordering, QueueKey, QueueSettings, QueueTree, Time};

use super::{Queue, Queues};
use crate::model::cluster::Cluster;

/// In bytes. An application's name may become a queue's.
pub const LONGEST_NAME: usize = 255;

/// Where a name leads.
pub enum Destination {
    Leaf(QueueKey),
    /// These would have to be made below `parent`, each within the one before.
    New {
        parent: QueueKey,
        queues: Vec<QueueSettings>,
    },
}

/// Why a name leads to no leaf.
#[derive(Clone, Copy, Debug)]
pub enum DeadEnd {
    Parent(QueueKey),
    Ambiguous,
    Unknown,
    BadName,
    /// It is further below this queue than queues are made.
    TooDeep(QueueKey),
    /// This queue makes no more children.
    Full(QueueKey),
}

impl Queues {
    pub fn new(tree: &QueueTree, cluster: &Cluster) -> Self {
        let mut queues = Self::default();
        queues.configure(tree, cluster);
        queues
    }

    /// Those that have been removed are among them.
    pub fn keys(&self) -> impl Iterator<Item = QueueKey> + use<> {
        (0..self.table.len()).map(QueueKey::from)
    }

    /// How many queues are in memory.
    pub fn names(&self) -> usize {
        self.table.len() - self.vacant.len()
    }

    fn at_path(&self, path: &str) -> Option<QueueKey> {
        self.table.find(path).filter(|&key| self[key].exists)
    }

    fn is_fair(&self) -> bool {
        self[QueueKey::ROOT].settings.fair.is_some()
    }

    /// By full path, or by last name if only one queue has it. To the Fair Scheduler, a name that
    /// is not a full path starts below the root.
    pub fn find(&self, name: &str) -> Option<QueueKey> {
        self.at_path(name).or_else(|| match self.is_fair() {
            true if name.starts_with("root.") => None,
            true => self.at_path(&format!("root.{name}")),
            false => self.named(name).first().copied().filter(|_| self.named(name).len() == 1),
        })
    }

    /// All the queues that have this last name.
    pub fn named(&self, name: &str) -> &BTreeSet<QueueKey> {
        static NONE: BTreeSet<QueueKey> = BTreeSet::new();
        self.by_name.get(name).unwrap_or(&NONE)
    }

    /// From the root down to the queue itself.
    pub fn lineage(&self, key: QueueKey) -> impl DoubleEndedIterator<Item = &Queue> {
        self[key].lineage.iter().map(|&key| &self[key])
    }

    /// The queue itself and all below it, each parent just before its children.
    pub fn subtree(&self, top: QueueKey) -> impl Iterator<Item = QueueKey> {
        let mut next = vec![top];
        std::iter::from_fn(move || {
            next.pop().inspect(|&key| next.extend(self[key].children.iter().rev()))
        })
    }

    /// A path may start with a short name. With `is_bounded`, a parent's limit on children holds.
    pub fn destination(&self, name: &str, is_bounded: bool) -> Result<Destination, DeadEnd> {
        let mut names = name.split('.').peekable();
        let first = *names.peek().expect("a split has a first part");
        let mut key = match self.find(first) {
            _ if self.is_fair() && first != "root" => QueueKey::ROOT,
            Some(key) => names.next().map_or(key, |_| key),
            None if self.named(first).is_empty() => return Err(DeadEnd::Unknown),
            None => return Err(DeadEnd::Ambiguous),
        };
        let child =
            |key: QueueKey, name| self.at_path(&format!("{}.{name}", self[key].settings.path));
        while let Some(found) = names.peek().and_then(|&name| child(key, name)) {
            (key, _) = (found, names.next());
        }
        if names.peek().is_none() {
            return if self[key].is_leaf() {
                Ok(Destination::Leaf(key))
            } else {
                Err(DeadEnd::Parent(key))
            };
        }

        let (mut above, mut queues) = (&self[key].settings, Vec::new());
        let most = above.creation.as_ref().ok_or(DeadEnd::Unknown)?.most_children;
        let mut path = above.path.clone();
        while let Some(name) = names.next() {
            if !is_valid(name) {
                return Err(DeadEnd::BadName);
            }
            let template = above.creation.as_ref().ok_or(DeadEnd::TooDeep(key))?.template(name);
            above = match names.peek() {
                None => &template.leaf,
                Some(_) => template.parent.as_ref().ok_or(DeadEnd::TooDeep(key))?,
            };
            path = format!("{path}.{name}");
            queues.push(QueueSettings { path: path.clone(), ..above.clone() });
        }
        if is_bounded && self[key].children.len() >= most {
            return Err(DeadEnd::Full(key));
        }
        Ok(Destination::New { parent: key, queues })
    }

    /// The leaf, which is made if need be.
    pub(in crate::model) fn reach(&mut self, to: Destination, cluster: &Cluster) -> QueueKey {
        match to {
            Destination::Leaf(key) => key,
            Destination::New { parent, queues } => {
                queues.into_iter().fold(parent, |parent, new| {
                    let key = self.add(Some(parent), new);
                    self.admit(parent, key, cluster);
                    key
                })
            }
        }
    }

    /// Adds, changes and removes queues. Keys, and what each queue holds, stay. A queue that is not
    /// declared stays if it has applications or was made for one, and could be made again.
    pub(in crate::model) fn configure(&mut self, tree: &QueueTree, cluster: &Cluster) {
        let before = Vec::from_iter(self.keys().filter(|&key| self[key].exists));
        let is_kept = |queue: &&Queue| {
            queue.is_leaf() && (queue.settings.created.is_some() || !queue.apps.is_empty())
        };
        let kept = before.iter().map(|&key| &self[key]).filter(is_kept);
        let kept =
            Vec::from_iter(kept.map(|queue| (queue.apps.is_empty(), queue.settings.path.clone())));
        self.by_name.clear();
        for &key in &before {
            (self.table[key].exists, self.table[key].children) = (false, Vec::new());
        }
        for settings in &tree.queues {
            let parent = settings.parent_path().and_then(|path| self.at_path(path));
            self.add(parent, settings.clone());
        }
        for (_, path) in BTreeSet::from_iter(kept) {
            if let Ok(destination) = self.destination(&path, false) {
                self.reach(destination, cluster);
            }
        }
        for key in before {
            if !self[key].exists {
                self.pass_counters_up(key);
            }
        }
        self.recompute(cluster);
    }

    fn add(&mut self, parent: Option<QueueKey>, settings: QueueSettings) -> QueueKey {
        let key = match (self.table.find(&settings.path), self.vacant.first()) {
            (Some(key), _) => key,
            (None, Some(&key)) => {
                self.table.replace(key, &settings.path, Queue::new(settings.clone()));
                key
            }
            (None, None) => {
                self.table.find_or_add(&settings.path, |_| Queue::new(settings.clone()))
            }
        };
        self.vacant.remove(&key);
        self.by_name.entry(settings.name().into()).or_default().insert(key);
        let (mut lineage, mut shares_only_memory) = (Vec::new(), false);
        if let Some(parent) = parent {
            let parent = &mut self.table[parent];
            parent.children.push(key);
            lineage.clone_from(&parent.lineage);
            shares_only_memory =
                settings.fair.is_some() && parent.settings.ordering != Ordering::Drf;
        }
        lineage.push(key);
        let queue = &mut self.table[key];
        (queue.settings, queue.lineage) = (settings, lineage);
        (queue.exists, queue.shares_only_memory) = (true, shares_only_memory);
        key
    }

    /// So that no total of the queues above it falls.
    fn pass_counters_up(&mut self, key: QueueKey) {
        let counters = std::mem::take(&mut self.table[key].counters);
        let heir = self[key].lineage.iter().rfind(|&&above| self[above].exists);
        let heir = *heir.expect("the root stays");
        self.table[heir].counters += counters;
    }

    /// Leaves it among its parent's children.
    fn remove(&mut self, key: QueueKey) {
        (self.table[key].exists, self.table[key].idle_since) = (false, None);
        let name = self.table[key].settings.name();
        if let Some(namesakes) = self.by_name.get_mut(name)
            && namesakes.remove(&key)
            && namesakes.is_empty()
        {
            self.by_name.remove(name);
        }
        self.pass_counters_up(key);
        self.are_shares_stale = true;
    }

    /// Takes back the queues that were made below `parent` for a submission which was then refused.
    pub(in crate::model) fn unmake(&mut self, parent: QueueKey, leaf: QueueKey) {
        let lineage = self[leaf].lineage.clone();
        for pair in lineage.windows(2).rev().take_while(|pair| pair[1] != parent) {
            self.remove(pair[1]);
            self.table[pair[0]].children.pop();
        }
    }

    /// Removes the created queues that have been unused for their time.
    pub(in crate::model) fn expire(&mut self, now: Time) {
        let mut parents = BTreeSet::new();
        for key in self.keys() {
            let queue = &mut self.table[key];
            let Some(expiry) = queue.settings.expiry.filter(|_| queue.exists) else { continue };
            if queue.live > 0 || !queue.children.is_empty() {
                queue.idle_since = None;
            } else if now - *queue.idle_since.get_or_insert(now) >= expiry {
                parents.extend(queue.lineage.iter().rev().nth(1));
                self.remove(key);
            }
        }
        for parent in parents {
            let mut children = std::mem::take(&mut self.table[parent].children);
            children.retain(|&child| self[child].exists);
            self.table[parent].children = children;
        }
    }

    /// Lets new queues have the keys of removed ones, unless an application in memory names them.
    pub(in crate::model) fn forget_removed(&mut self, named: impl Iterator<Item = QueueKey>) {
        let mut gone = BTreeSet::from_iter(self.keys().filter(|&key| !self[key].exists));
        for leaf in named.filter(|&leaf| !self[leaf].exists) {
            self[leaf].lineage.iter().for_each(|key| _ = gone.remove(key));
        }
        self.vacant = gone;
    }
}

fn is_valid(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.trim() == name
        && !name.contains(char::is_control)
}
