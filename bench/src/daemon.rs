use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use raddle_types::text;
use rustix::process::{Pid, Signal, kill_process};

const PATIENCE: Duration = Duration::from_secs(180);

/// What a process has cost so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub kernel_seconds: f64,
    pub resident_mb: f64,
    pub peak_mb: f64,
}

impl Usage {
    pub fn of(pid: u32) -> anyhow::Result<Self> {
        let process = procfs::process::Process::new(pid.cast_signed())?;
        let (stat, status) = (process.stat()?, process.status()?);
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let mb = |kb: Option<u64>| kb.map(|kb| kb as f64 / 1024.0).context("the process has ended");
        Ok(Self {
            cpu_seconds: seconds(stat.utime + stat.stime),
            kernel_seconds: seconds(stat.stime),
            resident_mb: mb(status.vmrss)?,
            peak_mb: mb(status.vmhwm)?,
        })
    }
}

/// A process with its output in a file. Dropping it stops it.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> anyhow::Result<Self> {
        let file = File::create(log)?;
        let child = (command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn())
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, log: log.into() })
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Fails with the end of the log if the process exits first, or takes too long.
    pub async fn wait_until(
        &mut self,
        poll: Duration,
        mut reached: impl AsyncFnMut(&Self) -> bool,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        while !reached(self).await {
            if self.child.try_wait()?.is_some() || started.elapsed() > PATIENCE {
                bail!("a daemon did not get ready:\n{}", text::tail(&self.log(), 4096));
            }
            tokio::time::sleep(poll).await;
        }
        Ok(())
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn usage(&self) -> anyhow::Result<Usage> {
        Usage::of(self.id())
    }

    pub fn signal(&self, signal: Signal) -> std::io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// As `kill -9`.
    pub fn kill(&mut self) -> std::io::Result<()> {
        self.child.kill()?;
        self.child.wait().map(drop)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // It may be frozen.
            let _ = self.signal(Signal::TERM).and(self.signal(Signal::CONT));
            let _ = self.child.wait();
        }
    }
}

/// A command that sees nothing of the user's own clusters.
pub fn isolated(program: &Path, dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(dir).env("HOME", dir).env("TMPDIR", dir);
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}
