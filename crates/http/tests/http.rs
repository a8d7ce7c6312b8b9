//! The listener and the client, against each other and against bare sockets.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Response};
use raddle_http::{Bytes, Connection, Listener, ReplyBody, Request, header, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

const PATIENCE: Duration = Duration::from_secs(10);

/// Answers with the request's `Host`.
async fn serve(max_connections: usize) -> (SocketAddr, JoinHandle<()>) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
    let host = async |headers: HeaderMap| headers[header::HOST].as_bytes().to_vec();
    let router = Router::new().fallback(host);
    (
        listener.address(),
        tokio::spawn(listener.serve(
            router,
            raddle_http::Limits { max_connections, write_timeout: None },
            None,
        )),
    )
}

async fn connect(from: [u8; 4], to: SocketAddr) -> Connection {
    Connection::open_from(Some(from.into()), to).await.unwrap()
}

async fn get(connection: Connection) -> std::io::Result<Response<ReplyBody>> {
    connection.send(Request::new(Bytes::new()), PATIENCE).await
}

#[tokio::test]
async fn host_defaults_to_the_address_and_a_reply_has_a_limit() {
    let (address, _server) = serve(8).await;
    let open = async || Connection::open("localhost", address.port(), PATIENCE).await.unwrap();
    let host = get(open().await).await.unwrap().body_mut().whole(100).await.unwrap();
    assert_eq!(host, address.to_string());
    for (limit, expected) in [(7, Some("am.test".into())), (6, None)] {
        let named = Request::get("/").header(header::HOST, "am.test").body(Bytes::new()).unwrap();
        let mut reply = open().await.send(named, PATIENCE).await.unwrap();
        assert_eq!(reply.body_mut().whole(limit).await.ok(), expected);
    }
}

#[tokio::test]
async fn a_full_port_closes_the_oldest_connection_of_the_greediest_address() {
    let (address, _server) = serve(3).await;
    let modest = connect([127, 0, 0, 2], address).await;
    let oldest = connect([127, 0, 0, 3], address).await;
    let newer = connect([127, 0, 0, 3], address).await;
    assert!(get(connect([127, 0, 0, 4], address).await).await.is_ok());
    assert!(get(oldest).await.is_err());
    assert!(get(modest).await.is_ok() && get(newer).await.is_ok());
}

#[tokio::test]
async fn dropping_the_listener_closes_its_port_and_connections() {
    let (address, server) = serve(8).await;
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    assert_eq!(socket.read_u8().await.unwrap(), b'H');
    server.abort();
    assert!(server.await.unwrap_err().is_cancelled());
    within(PATIENCE, socket.read_to_end(&mut Vec::new())).await.unwrap();
    assert_eq!(TcpStream::connect(address).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

#[tokio::test]
async fn a_body_that_stalls_times_out_and_its_connection_closes() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connection = connect([127, 0, 0, 1], server.local_addr().unwrap()).await;
    let (mut socket, _) = server.accept().await.unwrap();
    let answer = async {
        socket.read_u8().await.unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf").await.unwrap();
    };
    let asking = connection.send(Request::new(Bytes::new()), Duration::from_secs(2));
    let mut body = tokio::join!(asking, answer).0.unwrap().into_body();
    assert_eq!(body.piece().await.unwrap().unwrap(), "half");
    assert_eq!(body.piece().await.unwrap_err().kind(), ErrorKind::TimedOut);
    drop(body);
    within(PATIENCE, socket.read_to_end(&mut Vec::new())).await.unwrap();
}
