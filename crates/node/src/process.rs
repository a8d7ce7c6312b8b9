//! A container's processes: starting them, finding them all, and leaving none behind.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use procfs::process::Stat;
use rustix::process::{Pid, Signal, getuid, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use crate::blocking;
use crate::script::Environment;

/// Leads the container's process group. Its input ends only when the node lets go of it, even by
/// dying of SIGKILL, and then it takes the group down. While it is unreaped the group's id cannot
/// be given to a stranger.
const GUARD: &str = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0";
const POLL: Duration = Duration::from_millis(10);
/// A process stuck in the kernel can outlast SIGKILL, and must not hold up the node for ever.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// The fields of `/proc/<pid>/stat` that matter here.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) pid: i32,
    pub(crate) parent: i32,
    pub(crate) group: i32,
    pub(crate) name: String,
    /// In clock ticks since boot. With the pid, it names one process for good.
    pub(crate) started: u64,
    pub(crate) cpu_ticks: u64,
    pub(crate) resident_bytes: u64,
    pub(crate) virtual_bytes: u64,
}

fn stat(pid: i32) -> Option<Stat> {
    procfs::process::Process::new(pid).ok()?.stat().ok()
}

/// A zombie with threads is a live process whose first thread has ended.
fn is_running(stat: &Stat) -> bool {
    !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1
}

/// Every running process of the machine.
pub(crate) fn scan() -> Vec<Process> {
    let all = procfs::process::all_processes().into_iter().flatten().flatten();
    let process = |stat: Stat| Process {
        pid: stat.pid,
        parent: stat.ppid,
        group: stat.pgrp,
        started: stat.starttime,
        cpu_ticks: stat.utime + stat.stime,
        resident_bytes: stat.rss * procfs::page_size(),
        virtual_bytes: stat.vsize,
        name: stat.comm,
    };
    all.filter_map(|entry| entry.stat().ok()).filter(is_running).map(process).collect()
}

/// What tells one container's processes from all others.
pub(crate) struct Family {
    group: i32,
    pub(crate) main: i32,
    main_started: u64,
    /// A `NAME=value` that only this container's environment has.
    marker: Vec<u8>,
}

impl Family {
    /// Those in the group, those that left it but carry the marker (as `setsid`, `timeout` and
    /// PySpark's daemon do), and everything descended from either.
    pub(crate) fn members(&self, all: &[Process]) -> Vec<Process> {
        let young = all.iter().filter(|p| p.started >= self.main_started && p.pid != self.group);
        let (mut members, others): (Vec<_>, Vec<_>) = young.partition(|p| {
            p.group == self.group
                || (p.pid, p.started) == (self.main, self.main_started)
                || self.has_marker(p.pid)
        });
        let mut children: HashMap<i32, Vec<&Process>> = HashMap::new();
        for process in others {
            children.entry(process.parent).or_default().push(process);
        }
        let mut next = 0;
        while let Some(member) = members.get(next) {
            members.extend(children.remove(&member.pid).unwrap_or_default());
            next += 1;
        }
        members.into_iter().cloned().collect()
    }

    fn has_marker(&self, pid: i32) -> bool {
        let is_ours = procfs::process::Process::new(pid)
            .and_then(|process| process.uid())
            .is_ok_and(|uid| uid == getuid().as_raw());
        is_ours
            && std::fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|all| all.split(|&byte| byte == 0).any(|pair| pair == self.marker))
    }
}

pub(crate) struct Launch<'a> {
    pub(crate) script: &'a Path,
    pub(crate) work_dir: &'a Path,
    pub(crate) environment: Environment,
    /// A variable of `environment` whose value no other container has.
    pub(crate) marker: (&'a str, &'a Path),
    pub(crate) stdout: File,
    pub(crate) stderr: File,
}

/// A running container. Dropping it kills its process group.
pub(crate) struct Tree {
    guard: Child,
    main: Child,
    pub(crate) family: Arc<Family>,
}

impl Tree {
    pub(crate) fn spawn(launch: Launch<'_>) -> io::Result<Self> {
        let pid = |child: &Child| child.id().map(u32::cast_signed).ok_or(io::ErrorKind::NotFound);
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "raddle-guard"])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let group = pid(&guard)?;
        let main = Command::new("/bin/bash")
            .arg(launch.script)
            .env_clear()
            .envs(launch.environment)
            .current_dir(launch.work_dir)
            .process_group(group)
            .stdin(Stdio::null())
            .stdout(launch.stdout)
            .stderr(launch.stderr)
            .spawn()?;
        let main_pid = pid(&main)?;
        let (name, value) = launch.marker;
        let family = Family {
            group,
            main: main_pid,
            main_started: stat(main_pid).map_or(0, |stat| stat.starttime),
            marker: [name.as_bytes(), b"=", value.as_os_str().as_bytes()].concat(),
        };
        Ok(Self { guard, main, family: Arc::new(family) })
    }

    /// The main process's exit code, as a shell would give it.
    pub(crate) async fn wait(&mut self) -> i32 {
        let status = self.main.wait().await.ok();
        status.and_then(|s| s.code().or(s.signal().map(|signal| 128 + signal))).unwrap_or(-1)
    }

    /// Signals every process of the container, and returns those it found.
    pub(crate) async fn signal(&self, signal: Signal) -> Vec<Process> {
        let family = self.family.clone();
        // Look first: once a parent is dead, its children can no longer be traced to it.
        let members = blocking(move || family.members(&scan())).await;
        self.send(signal, &members);
        members
    }

    fn send(&self, signal: Signal, members: &[Process]) {
        if let Some(group) = Pid::from_raw(self.family.group) {
            let _ = kill_process_group(group, signal);
        }
        let outside = members.iter().filter(|process| process.group != self.family.group);
        for pid in outside.filter(|p| is_still_running(p)).filter_map(|p| Pid::from_raw(p.pid)) {
            let _ = kill_process(pid, signal);
        }
    }

    /// Ends whatever still runs: SIGTERM, then SIGKILL after `delay`. Returns the exit code.
    pub(crate) async fn finish(mut self, delay: Duration) -> i32 {
        let mut left = self.signal(Signal::TERM).await;
        let started = Instant::now();
        while left.iter().any(is_still_running) && started.elapsed() < delay {
            sleep(POLL).await;
        }
        self.send(Signal::KILL, &left);
        let kill_the_rest = async {
            // Again and again, since a process outside the group can fork while it is being found.
            while !left.is_empty() {
                let mut found = self.signal(Signal::KILL).await;
                let known: HashSet<_> = found.iter().map(|process| process.pid).collect();
                left.retain(|process| !known.contains(&process.pid) && is_still_running(process));
                left.append(&mut found);
                if !left.is_empty() {
                    sleep(POLL).await;
                }
            }
            let _ = self.guard.wait().await;
            self.wait().await
        };
        timeout(KILL_PATIENCE, kill_the_rest).await.unwrap_or_else(|_| {
            tracing::warn!("a process of the group {} has outlasted SIGKILL", self.family.group);
            128 + Signal::KILL.as_raw()
        })
    }
}

fn is_still_running(process: &Process) -> bool {
    stat(process.pid).is_some_and(|now| now.starttime == process.started && is_running(&now))
}
