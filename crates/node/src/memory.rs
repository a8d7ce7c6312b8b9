//! Watching what a container's processes use, by the rule of Hadoop's ContainersMonitorImpl.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use raddle_types::{ContainerId, text};

use crate::lock;
use crate::process::{Process, scan};

const MAX_LISTED_PROCESSES: usize = 20;

/// One scan of the machine serves every container that looks at about the same time.
pub(crate) fn recent_scan(max_age: Duration) -> Arc<Vec<Process>> {
    static LAST: Mutex<Option<(Instant, Arc<Vec<Process>>)>> = Mutex::new(None);
    let mut last = lock(&LAST);
    match &*last {
        Some((when, processes)) if when.elapsed() < max_age => processes.clone(),
        _ => last.insert((Instant::now(), Arc::new(scan()))).1.clone(),
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) resident_bytes: u64,
    pub(crate) virtual_bytes: u64,
    /// Processors kept busy since the last sample.
    pub(crate) cores: f32,
}

pub(crate) struct Meter {
    limit_bytes: u64,
    sampled: Instant,
    /// The processor time of each process in the last sample, by pid and start time.
    earlier: HashMap<(i32, u64), u64>,
}

impl Meter {
    pub(crate) fn new(limit_mb: u64) -> Self {
        let limit_bytes = limit_mb.saturating_mul(1 << 20);
        Self { limit_bytes, sampled: Instant::now(), earlier: HashMap::new() }
    }

    /// Also says whether the container is over its limit. A fork briefly doubles what a process
    /// seems to use, so processes seen for the first time count only against twice the limit.
    pub(crate) fn sample(&mut self, members: &[Process]) -> (Usage, bool) {
        let mut usage = Usage::default();
        let (mut settled_bytes, mut ticks) = (0, 0);
        for process in members {
            let earlier = self.earlier.get(&(process.pid, process.started));
            usage.resident_bytes += process.resident_bytes;
            usage.virtual_bytes = usage.virtual_bytes.saturating_add(process.virtual_bytes);
            settled_bytes += earlier.map_or(0, |_| process.resident_bytes);
            ticks += process.cpu_ticks.saturating_sub(*earlier.unwrap_or(&0));
        }
        let elapsed = self.sampled.elapsed().as_secs_f32().max(0.001);
        usage.cores = ticks as f32 / procfs::ticks_per_second() as f32 / elapsed;
        self.sampled = Instant::now();
        self.earlier = members.iter().map(|p| ((p.pid, p.started), p.cpu_ticks)).collect();
        (usage, settled_bytes > self.limit_bytes || usage.resident_bytes / 2 > self.limit_bytes)
    }

    /// Spark copies "1.1 GB of 1 GB physical memory used" out of this, so the wording is API.
    pub(crate) fn verdict(&self, id: ContainerId, pid: i32, mut members: Vec<Process>) -> String {
        let used: u64 = members.iter().map(|process| process.resident_bytes).sum();
        let mut message = format!(
            "Container [pid={pid},containerID={id}] is running {}B beyond the 'PHYSICAL' memory \
             limit. Current usage: {} of {} physical memory used. Killing container.\n\
             Dump of the process-tree for {id} :\n\t|- PID PPID CMD_NAME RSSMEM_USAGE\n",
            used.saturating_sub(self.limit_bytes),
            size(used),
            size(self.limit_bytes),
        );
        members.sort_by_key(|process| std::cmp::Reverse(process.resident_bytes));
        for process in members.iter().take(MAX_LISTED_PROCESSES) {
            let Process { pid, parent, name, resident_bytes, .. } = process;
            let name = text::printable(name);
            let _ = writeln!(message, "\t|- {pid} {parent} ({name}) {}", size(*resident_bytes));
        }
        message
    }
}

/// A decimal only where the size is not a whole number of its unit.
fn size(bytes: u64) -> String {
    let (unit, name) = match bytes {
        0..0x10_0000 => (1 << 10, "KB"),
        0x10_0000..0x4000_0000 => (1 << 20, "MB"),
        _ => (1 << 30, "GB"),
    };
    match bytes % unit {
        0 => format!("{} {name}", bytes / unit),
        _ => format!("{:.1} {name}", bytes as f64 / unit as f64),
    }
}

#[cfg(test)]
mod tests {
    use raddle_types::AppId;

    use super::*;

    fn process(pid: i32, resident_mb: u64) -> Process {
        Process {
            pid,
            parent: 1,
            group: 1,
            name: "java".into(),
            started: 0,
            cpu_ticks: 0,
            resident_bytes: resident_mb << 20,
            virtual_bytes: 0,
        }
    }

    #[test]
    fn a_brief_fork_is_forgiven_and_a_lasting_one_is_not() {
        let mut meter = Meter::new(1024);
        let mut is_over = |members: &[Process]| meter.sample(members).1;
        assert!(!is_over(&[process(2, 900)]));
        assert!(!is_over(&[process(2, 900), process(3, 900)]));
        assert!(!is_over(&[process(2, 900), process(4, 900)]));
        assert!(is_over(&[process(2, 900), process(4, 900)]));
        assert!(is_over(&[process(5, 2049)]));
    }

    #[test]
    fn the_verdict_has_the_words_that_spark_looks_for() {
        let id = AppId { cluster: 1, number: 1 }.attempt(1).container(2);
        let verdict = Meter::new(1024).verdict(id, 2, vec![process(2, 100), process(3, 1000)]);
        assert!(
            verdict.contains("Current usage: 1.1 GB of 1 GB physical memory used"),
            "{verdict}"
        );
        assert!(verdict.ends_with("\t|- 3 1 (java) 1000 MB\n\t|- 2 1 (java) 100 MB\n"));
    }
}
