//! Brings the tasks' output back. Each task's wrapper connects to us and follows its own log
//! files, so this needs nothing of a node but bash and coreutils.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use raddle_config::Address;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::shell;

const WRAPPER: &str = include_str!("wrapper.sh");
/// A longer line is passed on in pieces.
const MAX_LINE: usize = 64 << 10;
/// What a wrapper writes to its log when it cannot connect or is cut off, before our address.
pub const CUT_OFF: &str = "this node cannot reach `raddle run` at";
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug)]
pub struct Output {
    pub task: u32,
    pub stream: Stream,
    /// Whole lines, unless one is very long or the stream ends without a line break. Empty when
    /// the stream has closed.
    pub bytes: Vec<u8>,
}

pub struct Collector {
    address: SocketAddr,
    /// Only our own tasks know it.
    secret: Arc<str>,
    acceptor: JoinHandle<()>,
    pub outputs: mpsc::Receiver<Output>,
}

impl Collector {
    /// Listens on the interface that faces the ResourceManager, which its nodes can reach too.
    pub async fn start(towards: &[Address]) -> io::Result<Self> {
        // The name of a ResourceManager that has gone may have gone with it.
        let mut peers = Err(io::ErrorKind::NotFound.into());
        for Address { host, port } in towards {
            peers = tokio::net::lookup_host((host.as_str(), *port)).await;
            if peers.is_ok() {
                break;
            }
        }
        let peer = peers?.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
        // Connecting a UDP socket sends nothing; it only picks the route.
        let probe = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
        probe.connect(peer).await?;
        let listener = TcpListener::bind((probe.local_addr()?.ip(), 0)).await?;
        let secret = Arc::<str>::from(format!("{:032x}", rand::random::<u128>()));
        let (sender, outputs) = mpsc::channel(16);
        let address = listener.local_addr()?;
        Ok(Self {
            address,
            acceptor: tokio::spawn(accept(listener, secret.clone(), sender)),
            secret,
            outputs,
        })
    }

    /// After this, `outputs` closes as soon as the open streams have.
    pub fn stop_accepting(&self) {
        self.acceptor.abort();
    }

    pub fn script(&self, task: u32, command: &[OsString]) -> Vec<u8> {
        let (secret, ip, port) = (&self.secret, self.address.ip(), self.address.port());
        let settings = format!(
            "socket=/dev/tcp/{ip}/{port} greeting='{secret} {task}'\n\
             cut_off='{CUT_OFF} {}; let the nodes connect to it, or run it on one of them'\n\
             set -- ",
            self.address
        );
        let steps = WRAPPER.lines().filter(|line| !line.starts_with('#'));
        let steps = steps.collect::<Vec<_>>().join("\n");
        [settings.as_bytes(), &shell::quoted(command), b"\n", steps.as_bytes()].concat()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.stop_accepting();
    }
}

async fn accept(listener: TcpListener, secret: Arc<str>, outputs: mpsc::Sender<Output>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(tokio::spawn(follow(socket, secret.clone(), outputs.clone()))),
            // Out of files: finishing tasks will free some.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn follow(socket: TcpStream, secret: Arc<str>, outputs: mpsc::Sender<Output>) -> Option<()> {
    let (mut socket, mut greeting) = (BufReader::new(socket), String::new());
    timeout(GREETING_TIMEOUT, (&mut socket).take(100).read_line(&mut greeting)).await.ok()?.ok()?;
    let (task, stream) = match greeting.split_whitespace().collect::<Vec<_>>()[..] {
        [claim, ..] if claim.as_bytes().ct_ne(secret.as_bytes()).into() => return None,
        [_, task, "out"] => (task.parse().ok()?, Stream::Stdout),
        [_, task, "err"] => (task.parse().ok()?, Stream::Stderr),
        _ => return None,
    };
    socket.write_all(b"\n").await.ok()?;

    let send = async |bytes| outputs.send(Output { task, stream, bytes }).await.ok();
    let mut pending = Vec::new();
    loop {
        pending.reserve(8 << 10);
        if socket.read_buf(&mut pending).await.unwrap_or(0) == 0 {
            break;
        }
        let whole = pending.iter().rposition(|&byte| byte == b'\n').map(|last| last + 1);
        if let Some(end) = whole.or((pending.len() >= MAX_LINE).then_some(pending.len())) {
            send(pending.drain(..end).collect()).await?;
        }
    }
    if !pending.is_empty() {
        send(pending).await?;
    }
    send(Vec::new()).await
}

#[cfg(test)]
mod tests {
    use tokio::process::Command;

    use super::*;

    #[tokio::test]
    async fn a_wrapper_that_cannot_connect_says_so_and_does_not_run_its_task() {
        let mut collector = Collector::start(&[Address::new("127.0.0.1", 1)]).await.unwrap();
        // Bound and not listening, so connections are refused.
        let deaf = tokio::net::TcpSocket::new_v4().unwrap();
        deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        collector.address = deaf.local_addr().unwrap();
        let logs = tempfile::tempdir().unwrap();
        let script = collector.script(0, &["touch".into(), "ran".into()]);
        let mut bash = Command::new("bash");
        bash.arg("-c").arg(String::from_utf8(script).unwrap());
        let output = bash.env("log", logs.path()).current_dir(&logs).output().await.unwrap();

        assert_eq!(output.status.code(), Some(1));
        let said = std::fs::read_to_string(logs.path().join("stderr")).unwrap();
        assert!(said.contains(&format!("\n{CUT_OFF} {}; let", collector.address)), "{said}");
        assert!(!logs.path().join("ran").exists());
    }
}
