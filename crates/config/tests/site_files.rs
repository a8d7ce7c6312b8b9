//! Hadoop's XML rules. The expected values are those that Hadoop 3.4.2's Configuration gives.

use std::fs;
use std::path::Path;

use raddle_config::{Configuration, Origin, Problem, Reader, login_name, site_xml};

fn site(body: &str) -> String {
    format!("<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">\n{body}</configuration>")
}

fn property(key: &str, value: &str) -> String {
    format!("<property><name>{key}</name><value>{value}</value></property>\n")
}

/// Loads a folder of these files. Errors come back as text, with the folder's path cut out.
fn load<B: AsRef<[u8]>>(files: &[(&str, B)]) -> Result<Configuration, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let prefix = format!("{}/", folder.path().display());
    Configuration::load(folder.path()).map_err(|problem| problem.to_string().replace(&prefix, ""))
}

fn yarn_site(bytes: impl AsRef<[u8]>) -> Result<Configuration, String> {
    load(&[("yarn-site.xml", bytes)])
}

fn get(configuration: &Configuration, key: &str) -> String {
    configuration.get(key).unwrap().unwrap_or_else(|| "unset".into())
}

#[test]
fn later_files_win_unless_final_or_empty() {
    let core = property("a", "core")
        + &property("b", "core")
        + "<property><name>c</name><value>core</value><final>true</final></property>\
           <property><name>d</name><final>true</final></property>";
    let yarn =
        property("a", "yarn") + &property("b", "") + &property("c", "y") + &property("d", "y");
    let conf = load(&[("core-site.xml", site(&core)), ("yarn-site.xml", site(&yarn))]).unwrap();
    assert_eq!(["a", "b", "c", "d"].map(|key| get(&conf, key)), ["yarn", "core", "core", "unset"]);
    let warnings = Reader::new(&conf).finish();
    assert!(warnings[0].to_string().contains("yarn-site.xml:4: c: has no effect"), "{warnings:?}");

    let conf = conf.with_overrides([("c", "flag")]).with_defaults([("a", "low"), ("e", "low")]);
    assert_eq!(["a", "c", "e"].map(|key| get(&conf, key)), ["yarn", "flag", "low"]);
    assert_eq!([conf.origin("c"), conf.origin("e")], [Origin::Override, Origin::Default]);
}

#[test]
fn mapred_site_is_read_and_loses_to_the_others() {
    let mapred = site(&(property("a", "mapred") + &property("b", "mapred")));
    let conf =
        load(&[("mapred-site.xml", mapred), ("core-site.xml", site(&property("a", "core")))]);
    assert_eq!(["a", "b"].map(|key| get(conf.as_ref().unwrap(), key)), ["core", "mapred"]);
}

#[test]
fn names_are_trimmed_and_values_are_not() {
    let body = property("\n a ", " x<!-- gone --><![CDATA[<y>]]>&amp; ")
        + &property("nobody", " ")
        + "<property name='b' value='1' final='true'/><property name='b' value='2'/>\
           <configuration><property name='empty' value=''/></configuration>";
    let conf = yarn_site(site(&body)).unwrap();
    assert_eq!(["a", "nobody", "b", "empty"].map(|key| get(&conf, key)), [" x<y>& ", " ", "1", ""]);
}

#[test]
fn variables_expand_with_hadoops_quirks() {
    let expand = |value: &str| {
        let pairs = [("x", "1"), ("y1", "deep"), ("me", "<${me}>"), ("p", "${q}"), ("q", "${p}")];
        let conf = Configuration::default().with_overrides(pairs).with_overrides([("key", value)]);
        conf.get("key").map(Option::unwrap).map_err(|problem| problem.to_string())
    };
    for (value, expanded) in [
        ("${x}${y${x}}", "1deep"),
        ("${x} ${none} ${x}", "1 ${none} ${x}"),
        ("${} ${ x} $x ${x} ${x", "${} ${ x} $x 1 ${x"),
        ("${x}${me}", "${x}${me}"),
        ("${env.RADDLE_UNSET:-a} ${env.RADDLE_UNSET-b-c}", "a b-c"),
        ("${env.RADDLE_UNSET}", "${env.RADDLE_UNSET}"),
        ("${env.CARGO_PKG_NAME:-other}", "raddle-config"),
        ("${hadoop.tmp.dir}", &format!("/tmp/hadoop-{}", login_name())),
        ("${yarn.resourcemanager.state-store.max-completed-applications}", "1000"),
        ("${yarn.resourcemanager.webapp.address}", "127.0.0.1:8088"),
        ("${fs.default.name}|${mapreduce.job.acl-view-job}|", "file:///| |"),
        (&"${x}".repeat(19), &"1".repeat(19)),
    ] {
        assert_eq!(expand(value).as_deref(), Ok(expanded));
    }
    assert!(expand("${p}").unwrap_err().starts_with("-D: key: its variables form a cycle"));
    assert!(expand(&"${x}".repeat(20)).is_err());
}

#[test]
fn a_deprecated_key_is_an_alias() {
    let conf = yarn_site(site(&property("yarn.resourcemanager.zk-address", "zk:2181"))).unwrap();
    assert_eq!(get(&conf, "hadoop.zk.address"), "zk:2181");
    assert_eq!(get(&conf, "yarn.resourcemanager.zk-address"), "zk:2181");
}

#[test]
fn includes_start_from_the_site_file_and_fall_back_only_when_missing() {
    let include = |href: &str, key: &str| {
        let fallback = property(key, "fallback");
        format!("<xi:include href='{href}'><xi:fallback>{fallback}</xi:fallback></xi:include>")
    };
    let conf = load(&[
        ("yarn-site.xml", site(&(include("sub/one.xml", "a") + &include("absent.xml", "b")))),
        ("sub/one.xml", site("<xi:include href='sub/two.xml'/>")),
        ("sub/two.xml", site(&property("c", "included"))),
    ])
    .unwrap();
    assert_eq!(["a", "b", "c"].map(|key| get(&conf, key)), ["unset", "fallback", "included"]);
    assert!(conf.origin("c").to_string().ends_with("sub/two.xml:2"));
}

#[test]
fn bad_includes_are_refused_with_their_line() {
    for (href, cause) in [
        ("yarn-site.xml", "closes a cycle"),
        ("absent.xml", "does not exist"),
        ("http://example.invalid/a.xml", "is not a local file"),
    ] {
        let error = yarn_site(site(&format!("<xi:include href='{href}'/>"))).unwrap_err();
        assert!(error.starts_with("yarn-site.xml:2: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn includes_that_multiply_are_refused() {
    let names: Vec<_> = (0..12).map(|n| format!("{n}.xml")).collect();
    let fan_out = |next: &str| site(&format!("<xi:include href='{next}'/>").repeat(9));
    let mut files: Vec<_> = names.windows(2).map(|two| (&*two[0], fan_out(&two[1]))).collect();
    files.extend([("yarn-site.xml", fan_out("0.xml")), ("11.xml", site(""))]);
    assert!(load(&files).unwrap_err().contains("past the limit"));
}

#[test]
fn entities_work_but_bombs_and_external_ones_do_not() {
    let with = |entities: &str, value: &str| {
        yarn_site(format!("<!DOCTYPE configuration [{entities}]>{}", site(&property("a", value))))
    };
    assert_eq!(get(&with("<!ENTITY rm 'rm1'>", "&rm;:8032").unwrap(), "a"), "rm1:8032");

    let laughs: String = (1..10)
        .map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(9)))
        .collect();
    let nested = with(&format!("<!ENTITY e0 'ha'>{laughs}"), "&e9;");
    let wide = with(&format!("<!ENTITY e '{}'>", "a".repeat(50_000)), &"&e;".repeat(50_000));
    let disguised = with(&format!("<!ENTITY e ']>{}'>", "a".repeat(9000)), &"&e;".repeat(9000));
    for bomb in [nested, wide, disguised] {
        assert!(bomb.unwrap_err().contains("expand too far"));
    }
    let external = with("<!ENTITY e SYSTEM 'other.txt'>", "&e;").unwrap_err();
    assert!(external.contains("external entities are not read"), "{external}");
}

#[test]
fn nesting_is_refused_however_it_is_hidden() {
    let deep = "<a>".repeat(50_000) + &"</a>".repeat(50_000);
    for file in [
        format!("<!DOCTYPE c [<!ENTITY x '<!--'>]>{deep}"),
        format!("<!DOCTYPE c SYSTEM '<?'>{deep}"),
        format!("<!DOCTYPE c [<!ATTLIST c '>]>{deep}"),
        format!("<!--> <![CDATA[ -->{deep}"),
        format!("<!DOCTYPE c [<!ENTITY x '{}'>]><c>&x;</c>", &deep[..3000]),
        deep,
    ] {
        let error = yarn_site(file.clone()).unwrap_err();
        assert!(error.contains("nest over 64 deep"), "{}: {error}", &file[..40]);
    }
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let text = |encoding: &str| {
        let body = site(&property("a", "é\nb")).replace('\n', "\r\n");
        format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>{body}")
    };
    let utf16 =
        |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let files: [Vec<u8>; 4] = [
        format!("\u{feff}{}", text("UTF-8")).into(),
        utf16(format!("\u{feff}{}", text("UTF-16")), u16::to_le_bytes),
        utf16(text("UTF-16BE"), u16::to_be_bytes),
        text("ISO-8859-1").chars().map(|c| c as u8).collect(),
    ];
    for file in files {
        assert_eq!(get(&yarn_site(file).unwrap(), "a"), "é\nb");
    }
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    for (bytes, start) in [
        (site("\n<property></name>").into_bytes(), "yarn-site.xml:3: is not well-formed"),
        (site(&property("a", "x&y")).into(), "yarn-site.xml:2: is not well-formed"),
        (b"<configuration>\n\n<property>".into(), "yarn-site.xml:3: is not well-formed"),
        (b"<configuration>\n\xe9</configuration>".into(), "yarn-site.xml:2: is not valid UTF-8"),
        (b"".into(), "yarn-site.xml:1: holds no XML element"),
        ("<a>".repeat(100_000).into(), "yarn-site.xml:1: elements nest"),
    ] {
        let error = yarn_site(bytes).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
    let missing = Configuration::load(Path::new("no/such/folder")).unwrap_err().to_string();
    assert!(missing.starts_with("no/such/folder: cannot be read"), "{missing}");
}

#[test]
fn misplaced_names_are_warned_of() {
    let body = "<proprety><name>a</name><value>1</value></proprety>\
                <property><name>b</name><value>1</value><name>c</name><value>2</value></property>";
    let conf = yarn_site(site(body)).unwrap();
    let keys: Vec<_> = Reader::new(&conf).finish().into_iter().map(|p| p.key).collect();
    assert_eq!(keys, ["a", "b"]);
}

#[test]
fn a_written_file_reads_back() {
    let pairs = [("a", " <x> & \"y\" ]]> é\r\n\t"), ("b", "")];
    let conf = yarn_site(site_xml(pairs).unwrap()).unwrap();
    assert_eq!(conf.entries().collect::<Vec<_>>(), pairs);
    assert_eq!(site_xml([("a", "\x07")]).map_err(|Problem { key, .. }| key), Err("a".into()));
}
