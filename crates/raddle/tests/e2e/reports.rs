//! Help and tables.

use std::process::Stdio;

use crate::cluster::{Up, column};
use crate::sandbox::{Process, Sandbox, assert_has};

#[test]
fn every_command_has_examples_in_its_help() {
    let sandbox = Sandbox::new();
    let help = sandbox.raddle(&["--help"]).success();
    assert_has(&help, &["Examples:"]);
    let listed = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = Vec::from_iter(commands.filter(|name| !["", "help"].contains(name)));
    for expected in ["up", "demo", "serve", "node", "run", "why", "nodes", "apps", "check"] {
        assert!(commands.contains(&expected), "{help}");
    }
    for command in commands {
        let help = sandbox.raddle(&[command, "--help"]).success();
        let examples = help.split_once("Examples:").map_or("", |(_, examples)| examples);
        assert_has(examples, &[&format!("raddle {command}")]);
    }
}

#[test]
fn apps_and_nodes_are_listed_as_tables_and_as_json() {
    let up = Up::new(&["--nodes=2"]);
    assert_has(&up.raddle(&["apps"]).success(), &["No applications yet"]);
    assert_eq!(up.json(&["apps"]), serde_json::json!([]));
    Process::start(up.command(&["run", "true"]).env("HADOOP_USER_NAME", "etl")).wait().success();

    let apps = up.json(&["apps"]);
    assert_eq!(column(&apps, "user"), ["etl"]);
    let cells = [column(&apps, "id")[0], "raddle run true", "etl", "FINISHED", "SUCCEEDED"];
    assert_has(&up.raddle(&["apps"]).success(), &cells);

    let nodes = up.json(&["nodes"]);
    assert_eq!(column(&nodes, "host"), ["127.0.0.1", "127.0.0.2"]);
    assert_eq!(column(&nodes, "standing"), ["healthy", "healthy"]);
    assert_has(&up.raddle(&["nodes"]).success(), &["STANDING", "127.0.0.2", "RUNNING"]);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let up = Up::new(&["--nodes=1"]);
    assert_eq!(up.raddle(&["run", "--retries=0", "\x1b[2Jname"]).code, Some(127));
    let apps = up.json(&["apps"]);
    let why = up.raddle(&["why", column(&apps, "id")[0]]).success();
    for text in [up.raddle(&["apps"]).success(), why, up.process.said()] {
        assert!(text.contains("[2Jname") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let up = Up::new(&["--nodes=1"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = up.command(&["nodes"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn an_unknown_subject_is_explained() {
    let up = Up::new(&["--nodes=1"]);
    up.raddle(&["why", "stranger"]).refuses(&["stranger", "`raddle nodes`"]);
    up.raddle(&["why", "application_1_0001"]).refuses(&["application_1_0001", "not known"]);
}
