//! One HTTP request on a connection of its own.

use std::io;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::{Request, Response, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// `Host` is the IP address, which a server that guards against DNS rebinding always takes.
pub(crate) async fn send(
    socket: TcpStream,
    request: hyper::http::request::Builder,
    body: String,
) -> io::Result<Response<Incoming>> {
    let request: Request<Full<Bytes>> = (request
        .header(header::HOST, socket.peer_addr()?.to_string()))
    .body(body.into())
    .map_err(io::Error::other)?;
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}
