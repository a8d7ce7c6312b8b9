use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::cluster::{Up, column};
use crate::sandbox::{Process, Sandbox, assert_has};

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn with_no_cluster_a_temporary_one_is_used_and_removed() {
    let sandbox = Sandbox::new();
    let ended = sandbox.raddle(&["run", "--", "echo", "hello"]);
    assert_eq!(ended.success(), "hello\n");
    assert_has(&ended.stderr, &["temporary", "1 task succeeded"]);
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn arguments_arrive_exactly() {
    let awkward: [&[u8]; 13] = [
        b"",
        b"two words",
        b"line\n# break\n",
        b"\xff\xfe",
        b"{{HOME}} }}",
        b"<LOG_DIR> <CPS>",
        b"$HOME `id` $(id)",
        b"'",
        b"\"",
        b"\\",
        b"*",
        b"--",
        b"--help",
    ];
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "--", "printf", r"%s\0"]);
    let ended = Process::start(command.args(awkward.map(OsStr::from_bytes))).wait();
    ended.success();
    assert_eq!(ended.stdout, awkward.map(|argument| [argument, b"\0"].concat()).concat());
}

#[test]
fn each_task_has_its_index_and_its_lines_are_marked() {
    let script = "printf %s/%s $RADDLE_TASK_INDEX $RADDLE_TASK_COUNT; echo note >&2";
    let ended = Sandbox::new().raddle(&["run", "-n", "3", "--", "sh", "-c", script]);
    assert_eq!(sorted_lines(&ended.success()), ["[0] 0/3", "[1] 1/3", "[2] 2/3"]);
    assert_has(&ended.stderr, &["[0] note\n", "[1] note\n", "[2] note\n", "3 tasks succeeded"]);
}

#[test]
fn more_tasks_than_fit_at_once_all_run() {
    let one_at_a_time = "-Dyarn.nodemanager.resource.memory-mb=512";
    let arguments = ["run", "-n", "8", one_at_a_time, "printenv", "RADDLE_TASK_INDEX"];
    let output = Sandbox::new().raddle(&arguments).success();
    assert_eq!(sorted_lines(&output), Vec::from_iter((0..8).map(|n| format!("[{n}] {n}"))));
}

#[test]
fn long_output_arrives_whole() {
    let output = Sandbox::new().raddle(&["run", "seq", "300000"]).success();
    assert!(output.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=300_000));
}

#[test]
fn reopening_the_output_or_leaving_a_process_behind_loses_nothing() {
    let script = "echo first; echo second >/dev/stdout; sleep 600 & echo third";
    let output = Sandbox::new().raddle(&["run", "sh", "-c", script]).success();
    assert_eq!(output, "first\nsecond\nthird\n");
}

#[test]
fn a_relative_program_is_found_from_the_callers_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("my job", "#!/bin/sh\necho found\n");
    sandbox.raddle(&["run", "--retries=0", "./my job"]).fails_with(126, &["Permission denied"]);
    fs::set_permissions(sandbox.path("my job"), Permissions::from_mode(0o700)).unwrap();
    assert_eq!(sandbox.raddle(&["run", "./my job"]).success(), "found\n");
}

#[test]
fn a_failed_task_is_retried_on_another_host() {
    let script = "echo $NM_HOST; [ $RADDLE_TASK_ATTEMPT = 3 ]";
    let ended = Sandbox::new().raddle(&["run", "sh", "-c", script]);
    assert_eq!(sorted_lines(&ended.success()), ["127.0.0.1", "127.0.0.2", "127.0.0.3"]);
    assert_eq!(ended.stderr.matches("with status 1; trying again").count(), 2);
}

#[test]
fn the_exit_code_is_that_of_the_first_task_that_failed_for_good() {
    let up = Up::new(&["--nodes=1"]);
    let script = "exit $((RADDLE_TASK_INDEX * 7))";
    up.raddle(&["run", "-n3", "--retries=1", "sh", "-c", script])
        .fails_with(7, &["task 2 failed on 127.0.0.1 with status 14; giving up", "2 of 3 tasks"]);
    up.raddle(&["run", "--retries=0", "no-such-program"])
        .fails_with(127, &["no-such-program: no such program on this node", "1 task failed"]);
    assert_eq!(column(&up.json(&["apps"]), "final_status"), ["FAILED", "FAILED"]);
}

#[test]
fn a_task_over_its_memory_is_killed() {
    let hog = "head -c 300M /dev/zero | tail | sleep 600";
    Sandbox::new()
        .raddle(&["run", "--memory=128", "--retries=0", "sh", "-c", hog])
        .fails_with(1, &["status -104 (over its memory limit): ", "of 128 MB;", "--memory"]);
}

#[test]
fn a_job_that_can_never_run_is_refused() {
    let up = Up::new(&["--nodes=1"]);
    up.raddle(&["run", "--memory=9999G", "true"]).fails_with(1, &["maximum-allocation-mb"]);
    up.raddle(&["run", "--queue=nowhere", "true"]).fails_with(1, &["queue", "nowhere"]);
    up.raddle(&["run", "--label=gpu", "true"]).fails_with(1, &["label", "gpu"]);
    up.raddle(&["run", "--memory=lots", "true"]).fails_with(2, &["such as 512"]);
}

#[test]
fn a_job_ends_when_its_output_cannot_be_written() {
    let up = Up::new(&["--nodes=1"]);
    let chatter = ["run", "sh", "-c", "while echo more; do sleep 0.05; done"];
    let mut run =
        up.command(&chatter).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    run.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(141));

    let full = up.command(&chatter).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&full.stderr), &["cannot write the tasks' output"]);
    assert_eq!(column(&up.json(&["apps"]), "state"), ["KILLED", "KILLED"]);
}

#[test]
fn java_home_comes_from_the_path_unless_it_is_set() {
    let sandbox = Sandbox::new();
    sandbox.write("jdk/bin/java", "");
    fs::create_dir(sandbox.path("bin")).unwrap();
    std::os::unix::fs::symlink("../jdk/bin/java", sandbox.path("bin/java")).unwrap();
    let mut command = sandbox.command(&["run", "printenv", "JAVA_HOME"]);
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.name("bin")));
    let jdk = sandbox.path("jdk").canonicalize().unwrap();
    assert_eq!(Process::start(&mut command).wait().success(), format!("{}\n", jdk.display()));
    assert_eq!(Process::start(command.env("JAVA_HOME", "/opt/j")).wait().success(), "/opt/j\n");
}

#[test]
fn tasks_keep_to_the_hosts_racks_and_attributes_that_are_named() {
    let provider = "-Dyarn.nodemanager.node-attributes.provider";
    let up = crate::cluster::Up::new(&[
        &format!("{provider}=config"),
        &format!("{provider}.configured-node-attributes=disk,STRING,ssd"),
    ]);
    assert_eq!(up.json(&["nodes"])[0]["attributes"]["nm.yarn.io/disk"], "ssd");
    let hosts = |flags: &[&str]| {
        let output = up
            .raddle(&[&["run"], flags, &["sh", "-c", "echo $NM_HOST; sleep 0.3"]].concat())
            .success();
        let mut hosts = Vec::from_iter(output.lines().map(|line| line.chars().last().unwrap()));
        hosts.sort_unstable();
        String::from_iter(hosts)
    };
    assert_eq!(hosts(&["-n3", "--host=127.0.0.2"]), "222");
    assert_eq!(hosts(&["-n3", "--spread", "--rack=/default-rack"]), "123");
    assert_eq!(
        hosts(&["-n2", "--spread", "--host=127.0.0.3", "--attribute=nm.yarn.io/disk=ssd"]),
        "33"
    );
    for (flag, cause) in [
        (
            "--attribute=nm.yarn.io/disk!=ssd",
            "0 of 1 placed; every node has the attribute nm.yarn.io/disk=ssd",
        ),
        ("--rack=/elsewhere", "limited to rack /elsewhere, which has no nodes"),
    ] {
        up.start(&["run", flag, "true"]).wait_to_say(cause);
    }
}
