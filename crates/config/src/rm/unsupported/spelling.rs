//! Finds the known key that a slip of the finger could have turned into an unknown one.

use std::collections::{HashMap, HashSet};

use raddle_types::QueueSettings;

use super::keys::{OBJECTED_TO, REFUSALS};
use crate::rm::capacity::{FOR_LEAVES, PREFIX};

const SLIPS: usize = 2;
/// Comparing takes time by the square of the length. No setting's name is this long.
const LONGEST_COMPARED: usize = 128;
/// With thousands of queues there are tens of thousands of known keys. A list longer than this
/// is searched only [`LONG_SEARCHES`] times, so that the work grows in step with the file.
const LONG_LIST: usize = 1000;
const LONG_SEARCHES: usize = 20;

pub(super) struct Spelling<'a> {
    paths: HashSet<&'a str>,
    /// The keys worth suggesting, by their queue's path. Other keys are under the empty path.
    by_queue: HashMap<&'a str, Vec<&'a str>>,
    all: Vec<&'a str>,
    long_searches_left: usize,
}

impl<'a> Spelling<'a> {
    /// Leaves out the keys that raddle reads only to object to them.
    pub(super) fn new(known: &'a [String], queues: &'a [QueueSettings]) -> Self {
        let mut spelling = Self {
            paths: queues.iter().map(|queue| &*queue.path).collect(),
            by_queue: HashMap::new(),
            all: Vec::new(),
            long_searches_left: LONG_SEARCHES,
        };
        let parents: HashSet<_> = queues.iter().filter_map(QueueSettings::parent_path).collect();
        for key in known {
            let (path, name) = spelling.split(key);
            let is_useless = match path {
                "" => OBJECTED_TO.contains(&name) || REFUSALS.iter().any(|it| it.key == name),
                _ => FOR_LEAVES.contains(&name) && parents.contains(path),
            };
            if !is_useless {
                spelling.by_queue.entry(path).or_default().push(key);
                spelling.all.push(key);
            }
        }
        spelling
    }

    /// The path of the deepest queue that a key names, and the rest of the key. A key that names
    /// no queue has an empty path.
    pub(super) fn split<'k>(&self, key: &'k str) -> (&'k str, &'k str) {
        let rest = key.strip_prefix(PREFIX).unwrap_or_default();
        let cuts = rest.match_indices('.').map(|(dot, _)| (&rest[..dot], &rest[dot + 1..]));
        cuts.take_while(|(path, _)| self.paths.contains(path)).last().unwrap_or(("", key))
    }

    /// Among the keys of the same queue, or of no queue.
    pub(super) fn nearest_sibling(&mut self, key: &str) -> Option<&'a str> {
        let siblings = self.by_queue.get(self.split(key).0)?;
        nearest(key, siblings, &mut self.long_searches_left)
    }

    /// For a slip in a queue's path, or before it.
    pub(super) fn nearest_of_all(&mut self, key: &str) -> Option<&'a str> {
        let is_for_a_queue = key.starts_with(PREFIX) || key.contains(".root.");
        is_for_a_queue.then(|| nearest(key, &self.all, &mut self.long_searches_left))?
    }
}

fn nearest<'a>(key: &str, known: &[&'a str], long_searches_left: &mut usize) -> Option<&'a str> {
    if known.len() > LONG_LIST {
        *long_searches_left = long_searches_left.checked_sub(1)?;
    }
    let similar = known.iter().filter(|other| other.len().abs_diff(key.len()) <= SLIPS);
    let measured = similar.filter_map(|&other| Some((distance(key, other)?, other)));
    measured.min().filter(|(distance, _)| *distance <= SLIPS).map(|(_, other)| other)
}

/// Compares only the part in which the two differ, and ignores case.
fn distance(one: &str, other: &str) -> Option<usize> {
    let is_same = |(a, b): &(char, char)| a == b;
    let bytes = |(a, _): (char, char)| a.len_utf8();
    let start: usize = one.chars().zip(other.chars()).take_while(is_same).map(bytes).sum();
    let (one, other) = (&one[start..], &other[start..]);
    let end: usize =
        one.chars().rev().zip(other.chars().rev()).take_while(is_same).map(bytes).sum();
    let [one, other] = [one, other].map(|key| key[..key.len() - end].to_lowercase());
    (one.len() <= LONGEST_COMPARED).then(|| strsim::osa_distance(&one, &other))
}
