//! Typed reading, and the settings built on it.

use std::time::Duration;

use raddle_config::{Address, Configuration, NodeSettings, Reader, RmAddresses, parse_override};
use raddle_types::Resource;

/// What `read` makes of these `key=value` arguments, and the problems as `severity key`.
fn read<T>(arguments: &[&str], read: impl FnOnce(&mut Reader<'_>) -> T) -> (T, Vec<String>) {
    let pairs = arguments.iter().map(|argument| parse_override(argument).unwrap());
    let configuration = Configuration::default().with_overrides(pairs);
    let mut reader = Reader::new(&configuration);
    let value = read(&mut reader);
    (value, reader.finish().iter().map(|p| format!("{} {}", p.severity, p.key)).collect())
}

#[test]
fn values_are_read_as_hadoop_reads_them() {
    let set = ["hex= -0x1F ", "float=2.0f", "on= TRUE", "list= a,\n b ,,c\nd", "t=90S", "bare=2"];
    let ((), problems) = read(&set, |reader| {
        assert_eq!(reader.int("hex"), Some(-31));
        assert_eq!(reader.float("float"), Some(2.0));
        assert!(reader.bool("on", false));
        assert_eq!(reader.list("list").unwrap(), ["a", "b", "c", "d"]);
        let minute = Duration::from_secs(60);
        assert_eq!(reader.duration("t", minute), Some(Duration::from_secs(90)));
        assert_eq!(reader.duration("bare", minute), Some(2 * minute));
        assert_eq!(reader.millis("bare"), Some(Duration::from_millis(2)));
        assert_eq!(reader.int("unset"), None);
    });
    assert_eq!(problems, [""; 0]);
}

#[test]
fn every_mistake_is_reported_once() {
    let set = ["on=yes", "size=8g", "small=300", "nan=NaN", "wait=-1", "t=1.5s", "x.typo=1"];
    let ((), problems) = read(&set, |reader| {
        assert!(reader.bool("on", true));
        assert_eq!([reader.int("size"), reader.int("size")], [None, None]);
        assert_eq!(reader.int_in::<u8>("small", 1..=9), None);
        assert_eq!(reader.float("nan"), None);
        assert_eq!(reader.seconds("wait"), None);
        assert_eq!(reader.duration("t", Duration::ZERO), None);
        assert_eq!(reader.unread(""), ["x.typo"]);
    });
    let expected =
        ["error size", "error small", "error nan", "error wait", "error t", "warning on"];
    assert_eq!(problems, expected);
}

#[test]
fn a_problem_is_one_line_with_cause_and_fix() {
    let conf = Configuration::default().with_overrides([("a", "8\ng"), ("b", "${size}")]);
    let mut reader = Reader::new(&conf);
    assert_eq!([reader.int("a"), reader.int("b")], [None, None]);
    let lines: Vec<_> = reader.finish().iter().map(ToString::to_string).collect();
    assert_eq!(lines[0], r#"-D: a: "8\ng" is not valid; use a whole number with no unit"#);
    assert_eq!(lines[1], "-D: b: ${size} has no value; define it");
}

#[test]
fn addresses_parse() {
    let parse = |text| Address::parse(text, 7).map(|address| address.to_string());
    for (text, parsed) in [("h", "h:7"), ("h:0", "h:0"), ("[::1]", "[::1]:7"), ("x://h:1/", "h:1")]
    {
        assert_eq!(parse(text).as_deref(), Some(parsed));
    }
    assert!(
        ["", ":1", "h:", "h:65536", "a b:1", "::1", "${h}:1"]
            .map(parse)
            .iter()
            .all(Option::is_none)
    );
}

#[test]
fn the_rm_is_on_loopback_until_configured() {
    assert_eq!(read(&[], RmAddresses::read).0.client, Address::new("127.0.0.1", 8032));
    let set = ["yarn.resourcemanager.hostname=rm", "yarn.resourcemanager.admin.address=other"];
    let rm = read(&set, RmAddresses::read).0;
    let all = [rm.client, rm.scheduler, rm.tracker, rm.admin].map(|address| address.to_string());
    assert_eq!(all, ["rm:8032", "rm:8030", "rm:8031", "other:8033"]);
    let (_, problems) = read(&["yarn.resourcemanager.hostname=rm:8032"], RmAddresses::read);
    assert_eq!(problems, ["error yarn.resourcemanager.hostname"]);
}

#[test]
fn a_node_reads_hadoops_keys() {
    let set = [
        "yarn.resourcemanager.ha.enabled=true",
        "yarn.resourcemanager.ha.rm-ids=a,b",
        "yarn.resourcemanager.hostname.a=one",
        "yarn.resourcemanager.resource-tracker.address.b=two:1",
        "yarn.resourcemanager.connect.max-wait.ms=5",
        "yarn.nodemanager.resourcemanager.connect.max-wait.ms=-1",
        "yarn.nodemanager.address=${yarn.nodemanager.hostname}:45454",
        "yarn.nodemanager.resource.memory-mb=2048",
        "yarn.nodemanager.resource.cpu-vcores=-1",
        "yarn.nodemanager.admin-env=A=1",
        "yarn.nodemanager.admin-env.B=2,3",
        "yarn.nodemanager.delete.debug-delay-sec=-1",
        "yarn.nodemanager.vmem-check-enabled=false",
    ];
    let (node, problems) = read(&set, NodeSettings::read);
    assert_eq!(problems, [""; 0]);
    assert_eq!(node.trackers, [Address::new("one", 8031), Address::new("two", 1)]);
    assert_eq!((node.port, node.capacity), (45454, Resource::new(2048, 8)));
    assert_eq!(node.admin_env, [("A".into(), "1".into()), ("B".into(), "2,3".into())]);
    assert_eq!((node.rm_max_wait, node.delete_delay), (None, None));
}

#[test]
fn a_node_names_what_it_lacks_and_refuses_to_be_less_secure() {
    let set = [
        "hadoop.security.authentication=kerberos",
        "yarn.nodemanager.container-executor.class=a.LinuxContainerExecutor",
        "yarn.nodemanager.aux-services=mapreduce_shuffle",
        "yarn.nodemanager.vmem-check-enabled=true",
        "mapreduce.map.memory.mb=1",
    ];
    let expected = [
        "error hadoop.security.authentication",
        "error yarn.nodemanager.container-executor.class",
        "warning yarn.nodemanager.vmem-check-enabled",
        "warning yarn.nodemanager.aux-services",
    ];
    assert_eq!(read(&set, NodeSettings::read).1, expected);
}
