//! Runs the binary where it can see no cluster but the test's own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub const RADDLE: &str = env!("CARGO_BIN_EXE_raddle");
pub const FREE_PORTS: [&str; 5] = [
    "-Dyarn.resourcemanager.address=127.0.0.1:0",
    "-Dyarn.resourcemanager.scheduler.address=127.0.0.1:0",
    "-Dyarn.resourcemanager.resource-tracker.address=127.0.0.1:0",
    "-Dyarn.resourcemanager.admin.address=127.0.0.1:0",
    "-Dyarn.resourcemanager.webapp.address=127.0.0.1:0",
];
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// An address that refuses connections, and stays ours while the socket lives.
pub fn deaf_port(host: &str) -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::new(host.parse().unwrap(), 0)).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// For use in arguments and scripts.
    pub fn name(&self, name: &str) -> String {
        self.path(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(RADDLE);
        command.args(arguments).current_dir(&self.0).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("XDG_STATE_HOME", self.path("state")).env("TMPDIR", self.path("tmp"));
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Process {
        Process::start(&mut self.command(arguments))
    }

    pub fn raddle(&self, arguments: &[&str]) -> Ended {
        self.start(arguments).wait()
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.raddle(&[arguments, &["--json"]].concat()).success()).unwrap()
    }
}

/// Dropping it stops it.
pub struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Self { child, output }
    }

    fn bytes(&self, stream: &str) -> Vec<u8> {
        fs::read(self.output.path().join(stream)).unwrap()
    }

    /// Standard output, then standard error.
    pub fn said(&self) -> String {
        String::from_utf8_lossy(&[self.bytes("stdout"), self.bytes("stderr")].concat()).into()
    }

    #[track_caller]
    pub fn wait_to_say(&mut self, words: &str) {
        wait_for(words, || {
            let (ended, said) = (self.child.try_wait().unwrap().is_some(), self.said());
            assert!(!ended || said.contains(words), "it ended without {words:?}:\n{said}");
            said.contains(words).then_some(())
        });
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn wait(&mut self) -> Ended {
        let code = wait_for("the process to end", || self.child.try_wait().unwrap()).code();
        let stderr = String::from_utf8_lossy(&self.bytes("stderr")).into();
        Ended { code, stdout: self.bytes("stdout"), stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("A process had said:\n{}", raddle_types::text::tail(&self.said(), 8192));
        }
        // Containers are killed by their guards.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Ended {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Ended {
    /// Returns standard output.
    #[track_caller]
    pub fn success(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8_lossy(&self.stdout).into()
    }

    #[track_caller]
    pub fn fails_with(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        assert_has(&self.stderr, parts);
    }

    /// The cause and the fix, in one line.
    #[track_caller]
    pub fn refuses(&self, parts: &[&str]) {
        self.fails_with(1, parts);
        assert!(self.stderr.starts_with("error: "), "{}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
    }
}
