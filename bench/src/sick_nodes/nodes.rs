//! Built-in nodes, and the ways to break one so that it still reports that it is healthy.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use rustix::process::Signal;

use crate::daemon::{Daemon, isolated};

/// What every job starts, as Spark and MapReduce start `java`. Nodes find it on their PATH.
pub const RUNTIME: &str = "job-runtime";
/// What executors start for their tasks, as Spark's start `python3`.
pub const WORKER: &str = "job-worker";
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Fault {
    /// The work folder is unusable, so no launch reaches the job's code (status -1000)
    Folder,
    /// The program that jobs start is missing (status 127)
    Program,
    /// The node freezes just before the first jobs arrive
    Dead,
    /// The node's clock is 20 minutes fast, so it refuses every start
    Refuses,
    /// The program that jobs start hangs, so an AM never registers
    Hangs,
    /// Tasks fail inside an executor, which exits cleanly; the AM's last words name the host
    Inside,
    /// The same, but the AM names no host
    InsideUnnamed,
}

impl Fault {
    pub fn needs_executors(self) -> bool {
        matches!(self, Self::Inside | Self::InsideUnnamed)
    }
}

pub struct Node {
    daemon: Daemon,
    fault: Option<Fault>,
}

impl Node {
    /// The node is broken when this returns, unless its fault is to be [`Fault::Dead`].
    pub async fn start(
        raddle: &Path,
        conf: &Path,
        host: &str,
        dir: PathBuf,
        fault: Option<Fault>,
    ) -> anyhow::Result<Self> {
        let bin = dir.join("bin");
        fs::create_dir_all(&bin)?;
        match fault {
            Some(Fault::Program) => {}
            Some(Fault::Hangs) => write_script(&bin.join(RUNTIME), "exec sleep 3600")?,
            _ => symlink(raddle, bin.join(RUNTIME))?,
        }
        if !fault.is_some_and(Fault::needs_executors) {
            write_script(&bin.join(WORKER), "true")?;
        }
        let mut command = isolated(raddle, &dir);
        command.env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
        if fault == Some(Fault::Refuses) {
            command.env("LD_PRELOAD", fast_clock(&dir)?);
        }
        command.args(["node", "--host", host, "--dir", ".", "--conf"]).arg(conf);
        let mut daemon = Daemon::start(&mut command, &dir.join("node.log"))?;
        if fault == Some(Fault::Folder) {
            let local = dir.join("local");
            daemon
                .wait_until(POLL, async |daemon| local.exists() && !daemon.log().is_empty())
                .await?;
            fs::remove_dir_all(&local)?;
            fs::write(&local, "")?;
        }
        Ok(Self { daemon, fault })
    }

    /// A node must have joined before it can die.
    pub fn die_if_fated(&self) -> std::io::Result<()> {
        if self.fault == Some(Fault::Dead) { self.daemon.signal(Signal::STOP) } else { Ok(()) }
    }
}

fn write_script(path: &Path, line: &str) -> std::io::Result<()> {
    fs::write(path, format!("#!/bin/sh\n{line}\n"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

/// Returns a library that puts the clock forward for a process that starts in `dir`.
fn fast_clock(dir: &Path) -> anyhow::Result<PathBuf> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../interop/loopback.c");
    let library = dir.join("loopback.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library);
    ensure!(cc.status()?.success(), "cannot compile {source}");
    fs::write(dir.join("clock.fast"), "")?;
    Ok(library)
}
