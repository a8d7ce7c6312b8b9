//! The web port.

use raddle_node::Node;
use raddle_wire::proto::{ApplicationAccessType, ApplicationAclMap};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cluster::{APP, Cluster, HOST, serve, settings, shell};
use crate::rm::Rm;

/// The status, and the whole reply with its headers. The path is sent as it is.
async fn ask(rm: &Rm, host: &str, path: &str) -> (u16, String) {
    send(rm, host, &format!("GET {path}"), "").await
}

async fn send(rm: &Rm, host: &str, start: &str, headers: &str) -> (u16, String) {
    let port = rm.state().registrations[0].http_port() as u16;
    let mut socket = TcpStream::connect((HOST, port)).await.unwrap();
    let request = format!("{start} HTTP/1.0\r\nHost: {host}:{port}\r\n{headers}\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    (reply[9..12].parse().unwrap(), reply)
}

#[tokio::test]
async fn logs_are_served_as_text_in_the_part_asked_for() {
    let cluster = Cluster::start(&[]).await;
    let id = cluster.launch(&shell(r"printf '<script>\033[2J 0123456789'")).await;
    cluster.completion(id).await;
    cluster.finish_app().await;
    let get = async |path: String| ask(&cluster.rm, HOST, &path).await.1;

    let page = get(format!("/node/containerlogs/{id}/%22%3Ealice")).await;
    assert!(page.contains(r"&#60;script&#62;\u{1b}[2J 0123456789</pre>"), "{page}");
    assert!(page.contains("default-src 'none'") && !page.contains("\">alice"), "{page}");
    for (window, shown) in [("start=-4", "6789"), ("start=13&end=-7", "012"), ("start=99", "")] {
        let page = get(format!("/node/containerlogs/{id}/alice/stdout/?{window}")).await;
        assert!(page.contains(&format!("<pre>\n{shown}</pre>")), "{window}: {page}");
    }
    for (size, shown) in [("3", "<sc"), ("-3", "789"), ("0", "")] {
        let text = get(format!("/ws/v1/node/containers/{id}/logs/stdout?size={size}")).await;
        assert!(text.contains(&format!("LogLength:23\nLogContents:\n{shown}End of")), "{text}");
        assert!(text.contains("Content-Type: text/plain") && text.contains("nosniff"), "{text}");
    }
    assert!(get(format!("/ws/v1/node/apps/{APP}")).await.contains(&format!("[\"{id}\"]")));
}

#[tokio::test]
async fn nothing_but_plain_files_in_the_log_folder_is_served() {
    let cluster = Cluster::start(&[]).await;
    let secret = cluster.scratch.path().join("secret");
    std::fs::write(&secret, "not a log").unwrap();
    let script = format!(
        "cp launch_container.sh container_tokens $LOG_DIRS; cd $LOG_DIRS; mkfifo pipe; mkdir folder
         ln -s {0} link; ln {0} hard; ln -s {1} ../${{CONTAINER_ID%1}}2",
        secret.display(),
        cluster.scratch.path().display()
    );
    let id = cluster.launch(&shell(&script)).await;
    assert_eq!(cluster.completion(id).await.exit_status(), 0);
    let linked = cluster.next_id();
    assert!(cluster.logs(linked).join("secret").exists());

    let (_, listing) = ask(&cluster.rm, HOST, &format!("/ws/v1/node/containers/{id}/logs")).await;
    let names = listing.split("\"fileName\":\"").skip(1).filter_map(|rest| rest.split('"').next());
    assert_eq!(Vec::from_iter(names), ["prelaunch.err", "prelaunch.out", "stderr", "stdout"]);
    let absolute = secret.to_str().unwrap().replace('/', "%2F");
    let names =
        ["launch_container.sh", "container_tokens", "pipe", "folder", "link", "hard", "..", "%00"];
    let escapes =
        ["..%2Faudience.json", "..%2F..%2F..%2F..%2Fsecret", "../../../../secret", &absolute];
    let own = names.into_iter().chain(escapes).map(|name| (id, name));
    for (id, name) in own.chain([(linked, "secret")]) {
        for path in [
            format!("/node/containerlogs/{id}/alice/{name}"),
            format!("/ws/v1/node/containerlogs/{id}/{name}"),
        ] {
            assert_eq!(ask(&cluster.rm, HOST, &path).await.0, 404, "{path}");
        }
    }
    let page = format!("/node/containerlogs/{id}/alice");
    for (host, status) in [("localhost", 200), ("rebound.test", 403), ("127.0.0.1.test", 403)] {
        assert_eq!(ask(&cluster.rm, host, &page).await.0, status, "{host}");
    }
}

#[tokio::test]
async fn the_view_acl_holds_also_after_a_restart_of_the_node() {
    let cluster = Cluster::start(&[]).await;
    let mut context = shell("echo private");
    context.application_acls.push(ApplicationAclMap {
        access_type: Some(ApplicationAccessType::AppaccessViewApp.into()),
        acl: Some("bob ops".into()),
    });
    let id = cluster.launch(&context).await;
    cluster.completion(id).await;
    cluster.node.stop().await;

    let (rm, port) = serve(Rm::new()).await;
    let acls = [
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", "ada"),
        ("hadoop.user.group.static.mapping.overrides", "cy=ops"),
    ];
    let node = Node::start(settings(port, &acls), HOST, &cluster.dir).await.unwrap();
    node.registered().await.unwrap();
    for path in [
        format!("/node/containerlogs/{id}/alice"),
        format!("/ws/v1/node/apps/{APP}"),
        format!("/ws/v1/node/containers/{id}/logs"),
        format!("/ws/v1/node/containers/{id}/logs/stdout"),
    ] {
        for user in ["alice", "bob", "cy", "ada", "eve", ""] {
            let status = if ["eve", ""].contains(&user) { 403 } else { 200 };
            assert_eq!(
                ask(&rm, HOST, &format!("{path}?user.name={user}")).await.0,
                status,
                "{user}"
            );
        }
        // As `yarn logs` says who it is.
        let login = send(&rm, HOST, &format!("OPTIONS {path}?user.name=alice"), "").await.1;
        let cookie = login.split_once("Set-Cookie: ").unwrap().1.split(';').next().unwrap();
        let cookie = format!("Cookie: {cookie}\r\n");
        assert_eq!(send(&rm, HOST, &format!("GET {path}"), &cookie).await.0, 200);
    }
    node.stop().await;
}
