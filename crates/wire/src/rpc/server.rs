//! The server role: one task per connection, with its calls answered in any order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use raddle_types::text;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::frame::{Frame, Inbound, MAX_FRAME, put, write_frame};
use super::handshake::{Handshake, Hangup};
use super::{VERSION, call_id};
use crate::proto::rpc::{
    RequestHeader, RpcErrorCode, RpcRequestHeader, RpcResponseHeader, RpcStatus,
};
use crate::{Exception, Protocol, RemoteError, Request};

const BACKLOG: u32 = 4096;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Clients close an idle connection after 10 s and ping a waiting one every 60 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// Past either of these a connection is not read, so a peer that takes no replies costs little.
const MAX_CALLS_IN_FLIGHT: usize = 256;
const MAX_UNSENT_BYTES: usize = 1 << 20;

/// Takes the claimed user name, and the name of whoever is acting for that user.
type AdmitUser<S> = fn(&S, &str, Option<&str>) -> Result<<S as Service>::Caller, RemoteError>;
/// Takes a token's identifier; also returns the password that its holder must then prove.
type AdmitToken<S> = fn(&S, &[u8]) -> Result<(<S as Service>::Caller, Vec<u8>), RemoteError>;

/// How callers say who they are.
pub enum Auth<S: Service> {
    UserName(AdmitUser<S>),
    Token(AdmitToken<S>),
}

/// What one port serves.
pub trait Service: Sized + Send + Sync + 'static {
    /// Who is calling, worked out once per connection.
    type Caller: Send + Sync;
    const PROTOCOLS: &[Protocol];

    fn auth(&self) -> Auth<Self>;

    /// Asked between working out a reply and sending it. Once it is false, connections close without another word.
    fn may_answer(&self) -> bool {
        true
    }

    /// Usually written with [`dispatch!`](crate::dispatch).
    fn call(
        &self,
        caller: &Self::Caller,
        call: Call,
    ) -> impl Future<Output = Result<Reply, RemoteError>> + Send;
}

/// Routes a call to the `async fn(&self, &Caller, Request) -> Result<Response, RemoteError>` for
/// its method. Any other method is refused by name.
///
/// ```text
/// dispatch!(self, caller, call, { AllocateRequest => allocate, ... })
/// ```
#[macro_export]
macro_rules! dispatch {
    ($service:expr, $caller:expr, $call:expr, { $($request:ty => $handler:ident),* $(,)? }) => {
        match $call.method() {
            $(<$request as $crate::Request>::METHOD => {
                let response = $service.$handler($caller, $call.request::<$request>()?).await?;
                Ok($crate::Reply::to::<$request>(&response))
            })*
            _ => Err($call.unsupported()),
        }
    };
}

pub struct Call {
    header: RequestHeader,
    body: Frame,
}

impl Call {
    pub fn method(&self) -> &str {
        &self.header.method_name
    }

    pub fn request<R: Request>(mut self) -> Result<R, RemoteError> {
        self.body.take().map_err(|error| {
            Exception::RpcServer.with(format!("cannot read the {} request: {error}", R::METHOD))
        })
    }

    pub fn unsupported(&self) -> RemoteError {
        let method = text::printable(text::head(self.method(), 100));
        Exception::NoSuchMethod.with(format!(
            "raddle does not support {method}; its compatibility page lists what it does support"
        ))
    }
}

/// An encoded response.
pub struct Reply(Vec<u8>);

impl Reply {
    pub fn to<R: Request>(response: &R::Response) -> Self {
        Self(prost::Message::encode_length_delimited_to_vec(response))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {}", match .source.kind() {
    io::ErrorKind::AddrInUse => "the port is in use".into(),
    io::ErrorKind::AddrNotAvailable => "this machine does not have that address".into(),
    _ => .source.to_string(),
})]
pub struct BindError {
    pub address: String,
    source: io::Error,
}

impl BindError {
    pub fn port_in_use(&self) -> bool {
        self.source.kind() == io::ErrorKind::AddrInUse
    }
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Port 0 picks a free one.
    pub async fn bind(host: &str, port: u16) -> Result<Self, BindError> {
        let bind = async {
            let addresses = tokio::net::lookup_host((host, port)).await?;
            // Hadoop's JVMs prefer IPv4, so that is where they will look for us.
            let address =
                addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, socket: socket.listen(BACKLOG)? })
        };
        bind.await.map_err(|source| BindError { address: format!("{host}:{port}"), source })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the future is dropped, which also closes every connection.
    pub async fn serve<S: Service>(self, service: Arc<S>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.socket.accept() => match accepted {
                    Ok((socket, peer)) => {
                        connections.spawn(serve_connection(service.clone(), socket, peer));
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                        // Usually the open-file limit, which an immediate retry would only spin on.
                        sleep(Duration::from_secs(1)).await;
                    }
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }
}

async fn serve_connection<S: Service>(service: Arc<S>, mut socket: TcpStream, peer: SocketAddr) {
    let _ = socket.set_nodelay(true);
    let mut inbound = Inbound::default();
    let mut unsent = Vec::new();
    let handshake = Handshake { service: &*service, socket: &mut socket, inbound: &mut inbound };
    // Boxed, so that an established connection does not carry the login's state.
    let hangup = match Box::pin(timeout(LOGIN_TIMEOUT, handshake.run())).await {
        Ok(Ok(caller)) => serve_calls(&*service, &caller, &mut socket, inbound, &mut unsent).await,
        Ok(Err(hangup)) => hangup,
        Err(_) => Hangup::Gone,
    };
    match hangup {
        Hangup::Gone => return,
        _ if !service.may_answer() => return,
        Hangup::Http => unsent.extend(
            b"HTTP/1.0 404 Not Found\r\nContent-Type: text/plain\r\n\r\n\
              This is one of raddle's Hadoop RPC ports. It serves no web pages.\r\n",
        ),
        Hangup::Fatal(code, error) => {
            tracing::debug!(
                "closing the connection from {peer}: {}",
                text::printable(&error.message)
            );
            let header = error_header(call_id::NONE, RpcStatus::Fatal, code, error);
            write_frame(&mut unsent, |out| put(out, &header));
        }
    }
    let say_goodbye = async {
        socket.write_all(&unsent).await?;
        socket.shutdown().await?;
        // Closing with unread input resets the connection, and the peer would lose the reason.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(Duration::from_secs(2), say_goodbye).await;
}

async fn serve_calls<S: Service>(
    service: &S,
    caller: &S::Caller,
    socket: &mut TcpStream,
    mut inbound: Inbound,
    unsent: &mut Vec<u8>,
) -> Hangup {
    let (mut reader, mut writer) = socket.split();
    let mut in_flight = FuturesUnordered::new();
    let mut idle = std::pin::pin!(sleep(IDLE_TIMEOUT));
    let mut active = false;
    loop {
        if !service.may_answer() {
            return Hangup::Gone;
        }
        let has_room = in_flight.len() < MAX_CALLS_IN_FLIGHT && unsent.len() < MAX_UNSENT_BYTES;
        tokio::select! {
            // Finished calls first, so that their replies share one write.
            biased;
            Some((id, result)) = in_flight.next() => write_reply(unsent, id, result),
            written = writer.write(unsent), if !unsent.is_empty() => match written {
                Ok(0) | Err(_) => return Hangup::Gone,
                Ok(all) if all == unsent.len() => *unsent = Vec::new(),
                Ok(some) => drop(unsent.drain(..some)),
            },
            frame = inbound.frame(&mut reader, MAX_FRAME), if has_room => {
                match frame.and_then(read_call) {
                    Ok(Some((id, call))) => {
                        in_flight.push(async move { (id, answer(service, caller, call).await) });
                    }
                    Ok(None) => {}
                    Err(error) => return error.into(),
                }
            }
            () = &mut idle => {
                if !std::mem::take(&mut active) {
                    return Hangup::Gone;
                }
                idle.as_mut().reset(Instant::now() + IDLE_TIMEOUT);
                continue;
            }
        }
        active = true;
    }
}

/// `None` for a ping.
fn read_call(mut frame: Frame) -> io::Result<Option<(i32, Call)>> {
    match frame.take::<RpcRequestHeader>()?.call_id {
        call_id::PING => Ok(None),
        id => Ok(Some((id, Call { header: frame.take()?, body: frame }))),
    }
}

async fn answer<S: Service>(
    service: &S,
    caller: &S::Caller,
    call: Call,
) -> Result<Reply, RemoteError> {
    let protocol = &call.header.declaring_class_protocol_name;
    if S::PROTOCOLS.iter().any(|served| served.name() == protocol) {
        return service.call(caller, call).await;
    }
    let served: Vec<_> = S::PROTOCOLS.iter().map(|served| served.name()).collect();
    Err(Exception::NoSuchProtocol.with(format!(
        "this port serves {}, not {}",
        served.join(" and "),
        text::printable(text::head(protocol, 200)),
    )))
}

fn write_reply(out: &mut Vec<u8>, id: i32, result: Result<Reply, RemoteError>) {
    write_frame(out, |out| match result {
        Ok(Reply(body)) => {
            put(out, &success_header(id));
            out.extend(body);
        }
        Err(error) => {
            let code = match () {
                () if error.is(Exception::NoSuchMethod) => RpcErrorCode::ErrorNoSuchMethod,
                () if error.is(Exception::NoSuchProtocol) => RpcErrorCode::ErrorNoSuchProtocol,
                () if error.is(Exception::RpcServer) => RpcErrorCode::ErrorRpcServer,
                () => RpcErrorCode::ErrorApplication,
            };
            put(out, &error_header(id, RpcStatus::Error, code, error));
        }
    });
}

pub(super) fn success_header(id: i32) -> RpcResponseHeader {
    RpcResponseHeader {
        call_id: id.cast_unsigned(),
        status: RpcStatus::Success.into(),
        server_ipc_version_num: Some(VERSION.into()),
        ..RpcResponseHeader::default()
    }
}

fn error_header(
    id: i32,
    status: RpcStatus,
    code: RpcErrorCode,
    error: RemoteError,
) -> RpcResponseHeader {
    RpcResponseHeader {
        status: status.into(),
        exception_class_name: Some(error.class),
        error_msg: Some(error.message),
        error_detail: Some(code.into()),
        ..success_header(id)
    }
}
