//! Logs that go to FIFOs which nobody reads.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::RangeInclusive;
use std::process::Command;

use raddle_wire::Protocol;
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use rustix::process::Signal;

use crate::guards::messages::{app, unmanaged};
use crate::guards::rm::{Raw, Rm, framed};
use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, assert_has, deaf_port, wait_for};
use crate::web::http::Web;

/// Enough applications to overflow each log's queue.
const FLOOD: i32 = 1200;

/// A FIFO that is open, and read only on request.
struct Fifo(File, String);

impl Fifo {
    fn make(sandbox: &Sandbox, name: &str) {
        mkfifoat(CWD, sandbox.path(name), Mode::RUSR | Mode::WUSR).unwrap();
    }

    fn open(sandbox: &Sandbox, name: &str) -> Self {
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self(
            rustix::fs::open(sandbox.path(name), flags, Mode::empty()).unwrap().into(),
            String::new(),
        )
    }

    /// One that takes no further byte.
    fn full(sandbox: &Sandbox, name: &str) -> Self {
        Self::make(sandbox, name);
        let mut fifo = Self::open(sandbox, name);
        while fifo.0.write(&[b'\n'; 4096]).is_ok() {}
        fifo
    }

    /// All that it has been sent so far.
    fn read(&mut self) -> &str {
        let mut bytes = Vec::new();
        let _would_block = self.0.read_to_end(&mut bytes);
        self.1 += &String::from_utf8_lossy(&bytes);
        &self.1
    }
}

/// Starts raddle with its standard output and error on the FIFO `out`.
fn start_blocked(sandbox: &Sandbox, arguments: &[&str]) -> Process {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "exec \"$@\" >out 2>&1", "sh", RADDLE])
        .args(arguments)
        .env_remove("RADDLE_LOG");
    Process::start(
        shell
            .current_dir(sandbox.path(""))
            .env("XDG_STATE_HOME", sandbox.path("state"))
            .env_remove("HADOOP_CONF_DIR"),
    )
}

/// Each is rejected for its queue, whose long name is in its two audit lines and its summary.
fn submit(client: SocketAddr, numbers: RangeInclusive<i32>) {
    let submission = |number| unmanaged(app(number), |it| it.queue = Some("q".repeat(4000)));
    let frames = numbers.map(|number| framed(Protocol::Client, &submission(number)));
    assert_eq!(Raw::new(client).burst(frames.collect()), [""; 0]);
}

fn metric(web: Web, name: &str, log: &str) -> usize {
    let (series, body) = (format!("raddle_log_{name}{{log=\"{log}\"}} "), web.get("/metrics").body);
    body.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
}

#[test]
fn blocked_audit_and_summary_files_stop_nothing_and_lose_no_line() {
    let files = Sandbox::new();
    ["audit", "summary"].iter().for_each(|name| Fifo::make(&files, name));
    let mut rm = Rm::new(&[
        &format!("-Draddle.audit.file={}", files.name("audit")),
        &format!("-Draddle.audit.summary-file={}", files.name("summary")),
    ]);
    let web = Web::of(&mut rm.process);
    // In steps, so that even on a busy machine the daemon's log keeps up.
    for step in 0..FLOOD / 100 {
        submit(rm.ports.client, step * 100 + 1..=step * 100 + 100);
        wait_for("the daemon's log", || {
            (metric(web, "waiting_lines", "daemon") == 0).then_some(())
        });
    }
    rm.process.wait_to_say("audit: it is blocked");
    rm.process.wait_to_say("summary: it is blocked");

    let mut audit = Fifo::open(&files, "audit");
    wait_for("the audit file to catch up", || {
        audit.read();
        (metric(web, "waiting_lines", "audit") == 0).then_some(())
    });
    let dropped = metric(web, "dropped_lines_total", "audit");
    rm.process.wait_to_say(&format!("audit takes lines again; it lacks {dropped} lines"));
    assert_eq!(audit.read().lines().count() + dropped, 2 * FLOOD as usize);
    assert!(metric(web, "waiting_lines", "summary") > 0);

    rm.process.signal(Signal::TERM);
    let ended = rm.process.wait();
    ended.success();
    assert_eq!(ended.stderr.matches("RMAuditLogger: ").count(), dropped);
    assert_eq!(ended.stderr.matches("ApplicationSummary: ").count(), FLOOD as usize);
}

#[test]
fn a_blocked_standard_error_stops_neither_calls_nor_other_logs_nor_the_stop() {
    let sandbox = Sandbox::new();
    let mut out = Fifo::full(&sandbox, "out");
    // An address of its own, since it cannot tell us which ports it chose.
    let [client, web] = [(); 2].map(|()| deaf_port("127.0.7.1")).map(|(_, address)| address);
    let settings = [
        &format!("-Dyarn.resourcemanager.address={client}"),
        &format!("-Dyarn.resourcemanager.webapp.address={web}"),
        "-Draddle.audit.summary-file=summary",
        "-Dyarn.resourcemanager.misspelt=1",
    ];
    let mut serve = start_blocked(&sandbox, &[&["serve"], &FREE_PORTS[..], &settings].concat());
    wait_for("the client port", || TcpStream::connect(client).ok());
    submit(client, 1..=FLOOD);
    let dropped = metric(Web(web), "dropped_lines_total", "daemon");
    assert!(dropped > 0);
    let report = format!("this log lacks {dropped} lines");
    wait_for(&report, || out.read().contains(&report).then_some(()));
    assert_has(out.read(), &["warning: ", "misspelt"]);

    submit(client, FLOOD + 1..=FLOOD + 100);
    serve.signal(Signal::TERM);
    serve.wait().success();
    let summaries = fs::read_to_string(sandbox.path("summary")).unwrap().lines().count();
    assert_eq!(summaries, FLOOD as usize + 100);
}

#[test]
fn with_blocked_output_up_runs_jobs_and_stops_and_a_fatal_error_ends_a_daemon() {
    let sandbox = Sandbox::new();
    let _out = Fifo::full(&sandbox, "out");
    let mut refused = start_blocked(&sandbox, &["serve", "--conf=nowhere"]);
    let mut up = start_blocked(&sandbox, &[&["up", "--nodes=1"], &FREE_PORTS[..]].concat());
    wait_for("its files", || {
        sandbox.path("state/raddle/conf/core-site.xml").exists().then_some(())
    });
    wait_for("its node", || {
        let nodes = sandbox.raddle(&["nodes"]).stdout;
        String::from_utf8_lossy(&nodes).contains("127.0.0.1").then_some(())
    });
    sandbox.raddle(&["run", "true"]).success();
    up.signal(Signal::TERM);
    up.wait().success();
    assert_eq!(refused.wait().code, Some(1));
}
