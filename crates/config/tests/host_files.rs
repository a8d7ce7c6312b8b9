//! Include and exclude lists, and the topology table.

use std::path::Path;

use raddle_config::{HostList, Problem, TopologyTable};

fn read<T>(name: &str, text: &str, read: fn(&Path) -> Result<T, Problem>) -> Result<T, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    read(&path).map_err(|problem| problem.to_string())
}

#[test]
fn a_plain_list_splits_on_white_space() {
    let list = read("hosts", "\u{feff}a b\t# c\r\n#d\r10.0.0.1:45454\n\n", HostList::read).unwrap();
    assert_eq!(list.hosts.keys().collect::<Vec<_>>(), ["10.0.0.1:45454", "a", "b"]);
    let error = read("hosts", "a\nb,c\n", HostList::read).unwrap_err();
    assert!(error.contains("hosts:2: \"b,c\" holds ','"), "{error}");
    assert!(HostList::read(Path::new("no/such/file")).is_err());
}

#[test]
fn an_xml_list_carries_timeouts() {
    let xml = "<hosts><host><name>a</name></host>\n\
               <host><name>b, c</name><timeout>-1</timeout></host></hosts>";
    let hosts = read("exclude.XML", xml, HostList::read).unwrap().hosts;
    assert_eq!(hosts, [("a".into(), None), ("b".into(), Some(-1)), ("c".into(), Some(-1))].into());
    let error = read("exclude.xml", &xml.replace("-1", "1h"), HostList::read).unwrap_err();
    assert!(error.contains("exclude.xml:2: the timeout \"1h\" is not valid"), "{error}");
}

#[test]
fn a_table_skips_bad_lines_with_a_warning() {
    let text = "# host rack\r\n a\t/r1 \r\nb /r2 # old\r\nc /r1\r\nc /r3";
    let table = read("table", text, TopologyTable::read).unwrap();
    assert_eq!(table.racks, [("a".into(), "/r1".into()), ("c".into(), "/r3".into())].into());
    assert_eq!(table.warnings.len(), 1);
    assert!(table.warnings[0].to_string().contains("table:3: this line is skipped"));
}
