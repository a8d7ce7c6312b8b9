//! With an MIT KDC, and raddle's own commands as the callers.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use raddle_wire::Protocol;
use raddle_wire::proto::GetNewApplicationRequest;

use crate::guards::rm::{Rm, framed};
use crate::sandbox::{Ended, FREE_PORTS, Process, Sandbox, assert_has, deaf_port, wait_for};
use crate::web::http::{KILLED, Web};

const SECURE: [&str; 4] = [
    "-Dhadoop.security.authentication=kerberos",
    "-Dyarn.resourcemanager.principal=rm/_HOST@RADDLE.TEST",
    "-Dyarn.resourcemanager.keytab=rm-localhost.keytab",
    "-Dyarn.nodemanager.principal=nm/_HOST",
];
const SPNEGO: [&str; 3] = [
    "-Dhadoop.http.authentication.type=kerberos",
    "-Dhadoop.http.authentication.kerberos.principal=*",
    "-Dhadoop.http.authentication.kerberos.keytab=HTTP-localhost.keytab",
];

struct Realm {
    kdc: Process,
    sandbox: Sandbox,
}

impl Realm {
    fn new() -> Self {
        let (sandbox, port) = (Sandbox::new(), deaf_port("127.0.0.1").1);
        let mut kdc = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kdc"));
        kdc.args([sandbox.name(""), port.port().to_string()]).args([
            "rm/localhost",
            "HTTP/localhost",
            "ada",
        ]);
        let mut kdc = Process::start(&mut kdc);
        kdc.wait_to_say("starting");
        wait_for("the KDC", || TcpStream::connect(port).ok());
        Self { kdc, sandbox }
    }

    fn run(&self, command: &mut Command) -> Process {
        let files = [
            ("KRB5_CONFIG", "krb5.conf"),
            ("KRB5_KDC_PROFILE", "kdc.conf"),
            ("KRB5CCNAME", "ticket"),
            ("KRB5RCACHEDIR", "tmp"),
        ];
        Process::start(
            command
                .current_dir(self.sandbox.path(""))
                .envs(files.map(|(name, file)| (name, self.sandbox.path(file)))),
        )
    }

    fn tool(&self, line: &str) -> String {
        let mut words = line.split(' ');
        self.run(Command::new(words.next().unwrap()).args(words)).wait().success()
    }

    fn start(&self, command: &str, settings: &[&str]) -> Process {
        self.run(
            &mut self.sandbox.command(&[&[command], &FREE_PORTS[..], &SECURE, settings].concat()),
        )
    }

    fn serve(&self, settings: &[&str]) -> Rm {
        Rm::of(self.start("serve", settings), Sandbox::new())
    }

    fn list_apps(&self, address: SocketAddr, settings: &[&str]) -> Ended {
        self.start(
            "apps",
            &[&[&format!("-Dyarn.resourcemanager.address={address}")[..]], settings].concat(),
        )
        .wait()
    }
}

#[test]
fn check_finds_the_usual_mistakes_without_the_kdc() {
    let realm = Realm::new();
    realm.kdc.signal(rustix::process::Signal::KILL);
    for (setting, words, is_error) in [
        ("raddle.web.enabled=false", "0 errors, 0 warnings", false),
        ("raddle.web.enabled=true", "the web port is open", false),
        ("yarn.resourcemanager.keytab=absent", "cannot read the keytab absent", true),
        ("yarn.resourcemanager.keytab=krb5.conf", "cannot read the keytab krb5.conf", true),
        (
            "yarn.resourcemanager.keytab=ada.keytab",
            "no key for rm/_HOST@RADDLE.TEST with _HOST as 127.0.0.1, but holds ada@",
            true,
        ),
        ("yarn.resourcemanager.principal=", "yarn.resourcemanager.principal: is not set", true),
        (
            "hadoop.security.auth_to_local=RULE:[1:$1]",
            "rm/localhost@RADDLE.TEST matches no rule",
            true,
        ),
        (
            "hadoop.security.auth_to_local=RULE:[2:$1]",
            "no rule for users of the default realm",
            false,
        ),
        ("yarn.nodemanager.principal=nm@ELSEWHERE", "nm@ELSEWHERE matches no rule", true),
        ("hadoop.http.authentication.type=kerberos", "web logins need", true),
        ("yarn.http.policy=HTTPS_ONLY", "HTTPS needs", true),
    ] {
        let setting = format!("-D{setting}");
        let checked = realm.start("check", &[&setting]).wait();
        assert_has(&String::from_utf8_lossy(&checked.stdout), &[words]);
        assert_eq!(checked.code, Some(is_error.into()), "{setting}");
        if is_error {
            realm.start("serve", &[&setting]).wait().fails_with(1, &[words]);
        }
    }
}

#[test]
fn the_kerberos_library_is_needed_only_with_kerberos() {
    let sandbox = Sandbox::new();
    for name in ["libgssapi_krb5.so.2", "libkrb5.so.3"] {
        sandbox.write(name, "not a library");
    }
    let serve = |settings: &[&str]| {
        Process::start(
            sandbox
                .command(&[&["serve"], &FREE_PORTS[..], settings].concat())
                .env("LD_LIBRARY_PATH", sandbox.path("")),
        )
    };
    serve(&[]).wait_to_say("admins at");
    serve(&SECURE).wait().fails_with(1, &["install", "libgssapi-krb5-2"]);
}

#[test]
fn the_built_in_node_refuses_kerberos() {
    let sandbox = Sandbox::new();
    for command in [&["node", "--host=127.0.0.1", "--dir=node"][..], &["up"]] {
        sandbox
            .raddle(&[command, &SECURE[..]].concat())
            .fails_with(1, &["run Hadoop's NodeManager"]);
    }
}

#[test]
fn commands_say_what_is_wrong_with_a_login_and_a_new_keytab_needs_no_restart() {
    let realm = Realm::new();
    let rm = realm.serve(&["-Dhadoop.rpc.protection=integrity"]);
    let list =
        |setting| realm.list_apps(rm.ports.client, &["-Dhadoop.rpc.protection=integrity", setting]);
    list("-Dx=").refuses(&["kinit"]);
    realm.tool("kinit -kt ada.keytab ada");
    list("-Dx=").success();
    list("-Dhadoop.rpc.protection=privacy")
        .refuses(&["integrity at the server and privacy at the client"]);
    list("-Dyarn.resourcemanager.principal=yarn/_HOST").refuses(&["its principal is rm/localhost"]);

    realm.tool("/usr/sbin/kadmin.local ktadd -k new.keytab rm/localhost");
    realm.tool("kinit -kt ada.keytab ada");
    list("-Dx=").refuses(&["GSS initiate failed"]);
    fs::rename(realm.sandbox.path("new.keytab"), realm.sandbox.path("rm-localhost.keytab"))
        .unwrap();
    list("-Dx=").success();
}

#[test]
fn a_secure_client_does_not_fall_back_to_an_open_server() {
    let (realm, rm) = (Realm::new(), Rm::new(&[]));
    realm.tool("kinit -kt ada.keytab ada");
    realm.list_apps(rm.ports.client, &[]).refuses(&["takes no KERBEROS logins"]);
}

/// Passes one connection on. The first frame after the login is replaced by what `meddle` makes of it.
fn between(server: SocketAddr, meddle: fn(Vec<u8>) -> Vec<u8>) -> SocketAddr {
    const LOGIN_FRAMES: usize = 4;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut client, mut server) = (listener.accept()?.0, TcpStream::connect(server)?);
        let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut replies, &mut back));
        std::io::copy(&mut (&client).take(7), &mut server)?;
        for number in 0..=LOGIN_FRAMES {
            let mut frame = vec![0; 4];
            client.read_exact(&mut frame)?;
            (&client)
                .take(u32::from_be_bytes(frame[..].try_into().unwrap()).into())
                .read_to_end(&mut frame)?;
            server.write_all(&if number == LOGIN_FRAMES { meddle(frame) } else { frame })?;
        }
        std::io::copy(&mut client, &mut server)
    });
    address
}

#[test]
fn a_protected_connection_is_closed_at_a_call_that_is_altered_repeated_or_bare() {
    let realm = Realm::new();
    realm.tool("kinit -kt ada.keytab ada");
    let altered = |mut frame: Vec<u8>| {
        *frame.last_mut().unwrap() ^= 1;
        frame
    };
    let repeated = |frame: Vec<u8>| frame.repeat(2);
    let with_a_bare_call =
        |frame| [frame, framed(Protocol::Client, &GetNewApplicationRequest {})].concat();
    for level in ["-Dhadoop.rpc.protection=integrity", "-Dhadoop.rpc.protection=privacy"] {
        let mut rm = realm.serve(&[level]);
        realm.list_apps(between(rm.ports.client, |frame| frame), &[level]).success();
        for (meddle, user, words) in [
            (altered as fn(_) -> _, "UNKNOWN", "was altered"),
            (repeated, "ada", "was altered, repeated"),
            (with_a_bare_call, "ada", "lacks the protection"),
        ] {
            realm.list_apps(between(rm.ports.client, meddle), &[level]);
            rm.process.wait_to_say(&format!(
                "USER={user}\tIP=127.0.0.1\tOPERATION=Log In\tTARGET=ClientRMService\tRESULT=FAILURE\t\
                 DESCRIPTION=Authentication failed\tPERMISSIONS=not valid Hadoop RPC: a message {words}"));
        }
    }
}

#[test]
fn an_open_web_port_believes_no_name_and_changes_nothing() {
    let realm = Realm::new();
    let mut rm = realm.serve(&["-Dyarn.webapp.enable-rest-app-submissions=true"]);
    let web = Web::of(&mut rm.process);
    web.get("userinfo?user.name=rm").is(200, &[r#""rmLoginUser":"rm","requestedUser":"dr.who""#]);
    web.put("apps/application_1_0001/state?user.name=rm", KILLED).is(403, &["uses Kerberos"]);
    for path in ["apps/new-application", "delegation-token"] {
        web.send("POST", path, &[], "").is(403, &["Kerberos"]);
    }
}

/// Every path that the web port's sources name, whether or not it is a route.
fn paths_in(folder: &Path) -> Vec<String> {
    let quoted = regex_lite::Regex::new(r#""(/[\w/{}*.-]*)""#).unwrap();
    let in_entry = |entry: std::io::Result<fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => paths_in(&path),
        path => quoted
            .captures_iter(&fs::read_to_string(path).unwrap())
            .map(|it| it[1].replace(['{', '}', '*'], ""))
            .collect(),
    };
    folder.read_dir().unwrap().flat_map(in_entry).collect()
}

#[test]
fn every_route_asks_for_a_ticket_unless_it_is_meant_to_be_open() {
    let realm = Realm::new();
    let mut rm = realm.serve(
        &[
            &SPNEGO[..],
            &[
                "-Dhadoop.http.authentication.kerberos.endpoint.whitelist=/isActive",
                "-Dyarn.admin.acl=bo",
                "-Dhadoop.security.instrumentation.requires.admin=true",
            ],
        ]
        .concat(),
    );
    let web = Web::of(&mut rm.process);
    let paths = paths_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../web/src"));
    assert!(paths.len() > 60, "{paths:?}");
    for path in paths.iter().flat_map(|path| [path.clone(), format!("/ws/v1/cluster{path}")]) {
        let is_open = ["/healthz", "/readyz", "/isActive"].contains(&&path[..]);
        let statuses = ["GET", "PUT"]
            .map(|method| web.send(method, &format!("{path}?user.name=rm"), &[], "").status);
        assert_eq!(statuses, if is_open { [200, 403] } else { [401, 401] }, "{path}");
    }
    realm.tool("kinit -kt ada.keytab ada");
    let fetch = |path| {
        realm.tool(&format!(
            "curl --silent --noproxy * --ipv4 --negotiate -u : http://localhost:{}{path}",
            web.0.port()
        ))
    };
    assert_has(&fetch("/ws/v1/cluster/userinfo"), &[r#""requestedUser":"ada""#]);
    assert_has(&fetch("/jmx"), &["ForbiddenException", "ada is not in yarn.admin.acl"]);
    assert!(!rm.process.said().contains("requires.admin"));

    // What `/conf` keeps from her, the client port keeps from her too.
    let address = format!("-Dyarn.resourcemanager.address={}", rm.ports.client);
    realm.start("check", &["--live", &address]).wait().fails_with(1, &["ada is not in"]);
    realm.start("usage", &[&address]).wait().success();
}
