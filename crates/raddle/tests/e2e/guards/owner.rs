//! A local cluster obeys only the OS user who started it, and root. These tests need root, to be
//! other users; `scripts/test` reports when they could not run.

use std::fs::{self, File, Permissions};
use std::io::BufRead;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use raddle_config::{Reader, RmAddresses, Source};
use raddle_wire::proto::*;
use raddle_wire::{Exception, Protocol};
use rustix::process::{Signal, Uid, geteuid};
use rustix::thread::set_thread_res_uid;

use super::access::{admin_calls, changes};
use super::messages::*;
use super::rm::{Ports, Raw, assert_refused, framed};
use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, assert_has, wait_for};

const OWNER: u32 = 54_321;
const STRANGER: u32 = 54_322;

fn is_root() -> bool {
    if !geteuid().is_root() {
        eprintln!("SKIPPED: only root can act as other OS users");
    }
    geteuid().is_root()
}

/// On Linux each thread has its own user, and sockets belong to the user who made them.
fn as_user<T: Send>(uid: u32, work: impl FnOnce() -> T + Send) -> T {
    let uid = Uid::from_raw(uid);
    let become_and_work = || {
        set_thread_res_uid(uid, uid, uid).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(become_and_work).join().unwrap())
}

fn start_as_owner(sandbox: &Sandbox, arguments: &[&str]) -> Process {
    // By descriptor, since the owner may have no way into the folder that holds the binary.
    let binary = File::open(RADDLE).unwrap();
    let mut command = Command::new(format!("/proc/self/fd/{}", binary.as_raw_fd()));
    fs::set_permissions(sandbox.path("."), Permissions::from_mode(0o755)).unwrap();
    chown(sandbox.path("."), Some(OWNER), Some(OWNER)).unwrap();
    command.args(arguments).current_dir(sandbox.path(".")).env_clear();
    Process::start(command.uid(OWNER).gid(OWNER))
}

fn addresses_in(dir: &Path) -> RmAddresses {
    let source = Source { folder: Some(dir.join("conf")), ..Source::default() };
    RmAddresses::read(&mut Reader::new(&source.load().unwrap()))
}

/// The status line of the answer to a REST call that only the owner may make.
fn post_new_application(address: &str) -> String {
    let (mut raw, mut status) = (Raw::silent(address.parse().unwrap()), String::new());
    let path = "/ws/v1/cluster/apps/new-application?user.name=root";
    raw.send(
        format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nContent-Length: 0\r\n\r\n").as_bytes(),
    );
    raw.0.read_line(&mut status).unwrap();
    status
}

fn ports_in(dir: &Path) -> Ports {
    let RmAddresses { client, scheduler, tracker, admin, .. } = addresses_in(dir);
    let [client, scheduler, tracker, admin] =
        [client, scheduler, tracker, admin].map(|address| address.to_string().parse().unwrap());
    Ports { client, scheduler, tracker, admin }
}

#[test]
fn up_obeys_its_owner_and_root_whatever_name_others_claim() {
    if !is_root() {
        return;
    }
    let sandbox = Sandbox::new();
    let arguments = [
        "up",
        "--nodes=1",
        "--dir=cluster",
        "-Dyarn.node-labels.enabled=true",
        "-Dyarn.webapp.enable-rest-app-submissions=true",
    ];
    let mut up = start_as_owner(&sandbox, &[&arguments[..], &FREE_PORTS].concat());
    up.wait_to_say("raddle is up");
    let dir = sandbox.path("cluster");
    let (ports, web) = (ports_in(&dir), addresses_in(&dir).web.to_string());
    let administer =
        || admin_calls(&mut ports.admin("root"), &mut ports.operator("root"), "127.0.0.1");
    let (id, token) = as_user(OWNER, || ports.start_app("root"));

    as_user(STRANGER, || {
        let (mut client, mut node) = (ports.user("root"), ports.node());
        let mut outcomes = vec![
            client.call(&GetNewApplicationRequest {}).map(drop),
            client.call(&unmanaged(app(1), |_| ())).map(drop),
            // The replies to these two hold the master keys.
            node.call(&enrolment(0)).map(drop),
            node.call(&heartbeat(0, 0)).map(drop),
            node.call(&UnRegisterNodeManagerRequest { node_id: Some(node_id(0)) }).map(drop),
            ports.holder_of(token).call(&RegisterApplicationMasterRequest::default()).map(drop),
        ];
        outcomes.extend(changes(&mut client, id.attempt(1).container(1)));
        for outcome in outcomes.into_iter().chain(administer()) {
            assert_refused(outcome, Exception::AccessControl, &["only from that user or root"]);
        }
        let seen = client.ok(&report(id)).application_report.unwrap();
        assert_eq!(seen.yarn_application_state(), YarnApplicationState::Accepted);
        assert!(seen.am_rm_token.is_none());
        assert_has(&post_new_application(&web), &["403"]);
    });

    // The kernel lists a closed socket as root's. This one closes before the RM can ask.
    up.signal(Signal::STOP);
    as_user(STRANGER, || {
        Raw::new(ports.client).send(&framed(Protocol::Client, &unmanaged(app(2), |_| ())));
    });
    up.signal(Signal::CONT);

    for uid in [OWNER, 0] {
        as_user(uid, || {
            administer().into_iter().for_each(Result::unwrap);
            assert_has(&post_new_application(&web), &["200"]);
            ports.user("eve").ok(&kill(ports.master("eve").0));
        });
    }
    let apps = ports.user("root").ok(&GetApplicationsRequest::default()).applications;
    assert_eq!(apps.len(), 3);
}

#[test]
fn the_temporary_cluster_of_run_turns_strangers_away() {
    if !is_root() {
        return;
    }
    let sandbox = Sandbox::new();
    let mut run = sandbox.start(&["run", "--", "sh", "-c", "echo started; exec sleep 600"]);
    run.wait_to_say("started");
    let dir = wait_for("its folder", || {
        let mut folders =
            sandbox.path("tmp").read_dir().unwrap().map(|entry| entry.unwrap().path());
        folders.find(|folder| folder.join("conf").exists())
    });
    let ports = ports_in(&dir);
    let refused = as_user(STRANGER, || ports.user("root").call(&unmanaged(app(1), |_| ())));
    assert_refused(refused, Exception::AccessControl, &["only from that user or root"]);
    assert_eq!(dir.metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn up_keeps_its_files_from_others_even_in_an_open_folder() {
    let sandbox = Sandbox::new();
    let up = |dir: &str| {
        fs::create_dir(sandbox.path(dir)).unwrap();
        let mode = u32::from_str_radix(dir, 8).unwrap();
        fs::set_permissions(sandbox.path(dir), Permissions::from_mode(mode)).unwrap();
        sandbox.start(&[&["up", "--nodes=1", "--dir", dir], &FREE_PORTS[..]].concat())
    };
    up("755").wait_to_say("raddle is up");
    assert_eq!(sandbox.path("755/nodes").metadata().unwrap().mode() & 0o077, 0);
    // Whoever can write there could swap a container's launch script.
    up("777").wait_to_say("another user can write in");
}
