//! Restarts on a file system that is really full.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use crate::guards::messages::{app, unmanaged};
use crate::guards::rm::Ports;
use crate::sandbox::{Sandbox, assert_has, deaf_port, wait_for};

/// A small tmpfs, in a mount namespace that ends with the process that holds it.
struct Disk {
    holder: Child,
    path: String,
}

impl Disk {
    /// `None` where the kernel allows us no namespace.
    fn mount(folder: &str) -> Option<Self> {
        let script = "mount -t tmpfs -o size=12m tmpfs \"$0\" && echo mounted && exec cat";
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script, folder]);
        let holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut disk = Self { path: format!("/proc/{}/root{folder}", holder.id()), holder };
        BufReader::new(disk.holder.stdout.take()?).lines().next().map(|_| disk)
    }

    fn fill(&self) {
        let filler =
            File::options().append(true).create(true).open(format!("{}/filler", self.path));
        let mut filler = filler.unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[1; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(format!("{}/filler", self.path)).unwrap();
    }

    fn reserve(&self) -> u64 {
        fs::metadata(format!("{}/rm/raddle.reserve", self.path)).map_or(0, |file| file.len())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}

#[test]
fn a_job_runs_on_through_restarts_on_a_full_disk_and_the_reserve_comes_back() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("disk")).unwrap();
    let disk = Disk::mount(&sandbox.name("disk"))
        .expect("this needs user namespaces; without them, pass `--skip full_disk::`");
    // An address of its own, so that no other test takes a port while the RM is down.
    let addresses = [(); 5].map(|()| deaf_port("127.0.8.1")).map(|(_, address)| address);
    let [client, scheduler, tracker, admin, _] = addresses;
    let keys = ["", "scheduler.", "resource-tracker.", "admin.", "webapp."];
    let properties = String::from_iter(keys.iter().zip(addresses).map(|(key, address)| {
        format!("<property name='yarn.resourcemanager.{key}address' value='{address}'/>")
    }));
    sandbox.write("conf/yarn-site.xml", &format!("<configuration>{properties}</configuration>"));
    let serve = || {
        let mut serve =
            sandbox.start(&["serve", "--conf=conf", "--state", &format!("{}/rm", disk.path)]);
        serve.wait_to_say("raddle is serving");
        serve
    };
    let mut rm = serve();
    let whole = disk.reserve();
    // A new store has no spare page, so these starts need room. Whatever one frees is taken at once.
    for _ in 0..3 {
        disk.fill();
        drop(rm);
        rm = serve();
        rm.wait_to_say("kept for a start on a full disk");
    }
    assert!((whole * 3 / 4..whole).contains(&disk.reserve()), "{} of {whole}", disk.reserve());
    disk.free();
    wait_for("the reserve to come back", || (disk.reserve() == whole).then_some(()));

    let size = "-Dyarn.nodemanager.resource.memory-mb=2048";
    let _node = sandbox.start(&["node", "--conf=conf", "--host=127.0.8.2", "--dir=node", size]);
    // Two tasks fit. The first runs throughout, and each of the others makes way for the next.
    let script = format!(
        "echo started $CONTAINER_ID; until [ -e {0}/all -o -e {0}/$RADDLE_TASK_INDEX ]; do sleep 0.05; done",
        sandbox.name("tmp")
    );
    let mut run = sandbox.start(&["run", "--conf=conf", "-n5", "--retries=0", "sh", "-c", &script]);
    wait_for("two tasks to start", || (run.said().matches("started").count() == 2).then_some(()));

    let mut numbers = 1..1000;
    for (task, signal) in [(1, Signal::KILL), (2, Signal::TERM), (3, Signal::KILL)] {
        disk.fill();
        // This uses up the free pages within the store too.
        let mut user = Ports { client, scheduler, tracker, admin }.user("ada");
        let refusal = numbers.find_map(|number| user.call(&unmanaged(app(number), |_| ())).err());
        assert_has(&refusal.unwrap().message, &["Make room on its disk"]);
        rm.signal(signal);
        rm.wait();
        disk.fill();
        rm = serve();
        sandbox.write(&format!("tmp/{task}"), "");
        run.wait_to_say(&format!("started container_e0{}_", 3 + task));
    }

    disk.free();
    sandbox.write("tmp/all", "");
    assert_eq!(run.wait().success().matches("started").count(), 5);
}
