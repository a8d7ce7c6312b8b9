//! Which task goes into which container, and which are tried again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use raddle_types::ContainerId;

type Hosts = BTreeSet<Arc<str>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub index: u32,
    /// Counts from 1.
    pub attempt: u32,
    failed_on: Vec<Arc<str>>,
}

impl Task {
    /// Where it has failed. Once that is everywhere, only the last of them, if there is another.
    fn avoids(&self, host: &str, usable: &Hosts) -> bool {
        let last = self.failed_on.len().saturating_sub(1);
        [&self.failed_on[..], &self.failed_on[last..]]
            .into_iter()
            .find(|failed| usable.iter().any(|other| !failed.contains(other)))
            .is_some_and(|failed| failed.iter().any(|name| &**name == host))
    }
}

pub struct Tasks {
    /// Retries go first. Tasks not yet tried are `next..count`.
    retries: VecDeque<Task>,
    next: u32,
    count: u32,
    max_attempts: u32,
    running: BTreeMap<ContainerId, (Task, Arc<str>)>,
    /// The hosts that could run a task. Only retries need it.
    pub usable: Hosts,
}

impl Tasks {
    pub fn new(count: u32, retries: u32) -> Self {
        Self {
            retries: VecDeque::new(),
            next: 0,
            count,
            max_attempts: retries.saturating_add(1),
            running: BTreeMap::new(),
            usable: Hosts::new(),
        }
    }

    pub fn waiting(&self) -> u32 {
        self.retries.len() as u32 + (self.count - self.next)
    }

    pub fn running(&self) -> u32 {
        self.running.len() as u32
    }

    pub fn containers(&self) -> impl Iterator<Item = ContainerId> {
        self.running.keys().copied()
    }

    pub fn has_retries(&self) -> bool {
        !self.retries.is_empty()
    }

    /// The hosts on which no waiting task would run.
    pub fn unwanted_hosts(&self) -> Hosts {
        let first = self.retries.front().filter(|_| self.next == self.count);
        let candidates = first.iter().flat_map(|task| task.failed_on.iter().cloned());
        candidates
            .filter(|host| self.retries.iter().all(|task| task.avoids(host, &self.usable)))
            .collect()
    }

    pub fn assign(&mut self, container: ContainerId, host: &Arc<str>) -> Option<Task> {
        let task = match self.retries.iter().position(|task| !task.avoids(host, &self.usable)) {
            Some(retry) => self.retries.remove(retry)?,
            None if self.next < self.count => {
                self.next += 1;
                Task { index: self.next - 1, attempt: 1, failed_on: Vec::new() }
            }
            None => return None,
        };
        self.running.insert(container, (task.clone(), host.clone()));
        Some(task)
    }

    /// The task that was in a container, and its host.
    pub fn finish(&mut self, container: ContainerId) -> Option<(Task, Arc<str>)> {
        self.running.remove(&container)
    }

    /// For a task that was stopped through no fault of its own or of its host.
    pub fn put_back(&mut self, task: Task) {
        self.retries.push_back(task);
    }

    /// Returns false if the task has had all its attempts.
    pub fn retry(&mut self, mut task: Task, host: Arc<str>) -> bool {
        if task.attempt >= self.max_attempts {
            return false;
        }
        task.attempt += 1;
        task.failed_on.push(host);
        self.retries.push_back(task);
        true
    }
}

#[cfg(test)]
mod tests {
    use raddle_types::AppId;

    use super::*;

    const CONTAINER: ContainerId = ContainerId {
        attempt: raddle_types::AttemptId { app: AppId { cluster: 1, number: 1 }, number: 1 },
        number: 1,
    };

    fn fail_on(tasks: &mut Tasks, host: &str) -> bool {
        tasks.assign(CONTAINER, &host.into()).expect("the task takes the host");
        let (task, host) = tasks.finish(CONTAINER).unwrap();
        tasks.retry(task, host)
    }

    #[test]
    fn a_retry_refuses_the_hosts_where_it_failed_until_none_is_left() {
        let mut tasks = Tasks::new(1, 2);
        tasks.usable = ["a".into(), "b".into()].into();
        assert!(fail_on(&mut tasks, "a"));
        assert_eq!(tasks.assign(CONTAINER, &"a".into()), None);
        assert_eq!(tasks.unwanted_hosts(), ["a".into()].into());
        assert!(fail_on(&mut tasks, "b"));
        assert_eq!(tasks.unwanted_hosts(), ["b".into()].into());
        assert!(!fail_on(&mut tasks, "a"));
    }

    #[test]
    fn the_only_host_is_never_refused() {
        let mut tasks = Tasks::new(1, 1);
        tasks.usable = ["a".into()].into();
        assert!(fail_on(&mut tasks, "a"));
        assert_eq!(tasks.unwanted_hosts(), Hosts::new());
        assert!(!fail_on(&mut tasks, "a"));
    }

    #[test]
    fn a_host_is_still_wanted_while_another_task_would_take_it() {
        let mut tasks = Tasks::new(2, 1);
        tasks.usable = ["a".into(), "b".into()].into();
        fail_on(&mut tasks, "a");
        assert_eq!(tasks.unwanted_hosts(), Hosts::new());
        assert_eq!(tasks.assign(CONTAINER, &"a".into()).unwrap().index, 1);
    }
}
