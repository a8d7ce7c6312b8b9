//! The client role: one call at a time, over a connection that is opened when needed.

use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::digest::{self, Exchange};
use super::frame::{Frame, Inbound, MAX_FRAME, invalid, put, write_frame};
use super::{AUTH_NONE, AUTH_SASL, MAGIC, VERSION, call_id};
use crate::proto::Token;
use crate::proto::rpc::{
    IpcConnectionContext, Operation, RequestHeader, RpcKind, RpcRequestHeader, RpcResponseHeader,
    RpcStatus, UserInformation,
};
use crate::proto::sasl::{RpcSasl, SaslState};
use crate::{Protocol, RemoteError, Request};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Servers may close a connection idle for twice this, so an older one is not reused.
const MAX_IDLE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Login {
    User(String),
    Token(Token),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The request was never sent, so it had no effect.
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    /// The request may or may not have been carried out.
    #[error("no answer from {address}: {cause}")]
    NoAnswer { address: String, cause: io::Error },
    #[error(transparent)]
    Refused(#[from] RemoteError),
}

pub struct EncodedRequest {
    method: &'static str,
    body: Vec<u8>,
}

impl EncodedRequest {
    pub fn new<R: Request>(request: &R) -> Self {
        Self { method: R::METHOD, body: request.encode_length_delimited_to_vec() }
    }
}

pub struct EncodedResponse(Frame);

/// Never retries: whether that is safe depends on the call.
pub struct Client {
    host: String,
    port: u16,
    protocol: Protocol,
    login: Login,
    connect_timeout: Duration,
    timeout: Duration,
    connection: Option<Connection>,
}

impl Client {
    pub fn new(host: &str, port: u16, protocol: Protocol, login: Login) -> Self {
        Self {
            host: host.into(),
            port,
            protocol,
            login,
            connect_timeout: DEFAULT_TIMEOUT,
            timeout: DEFAULT_TIMEOUT,
            connection: None,
        }
    }

    /// Limits connecting and logging in, and then each call.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout, timeout, ..self }
    }

    /// Limits connecting and logging in alone.
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Takes effect at the next connection.
    pub fn set_login(&mut self, login: Login) {
        self.login = login;
    }

    /// Safe to cancel: the next call then opens a new connection.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, CallError> {
        let response = self.call_encoded(&EncodedRequest::new(request)).await?;
        self.decode(response)
    }

    /// The half of [`Self::call`] that is the same for every type of request, and so is compiled once.
    pub async fn call_encoded(
        &mut self,
        request: &EncodedRequest,
    ) -> Result<EncodedResponse, CallError> {
        let reusable = self.connection.take().filter(|open| open.last_used.elapsed() < MAX_IDLE);
        let mut connection = match reusable {
            Some(connection) => connection,
            None => within(self.connect_timeout, Connection::open(self))
                .await
                .map_err(|cause| CallError::Unreachable { address: self.address(), cause })??,
        };
        let response = within(self.timeout, connection.call(self.protocol, request))
            .await
            .map_err(|cause| CallError::NoAnswer { address: self.address(), cause })?;
        self.connection = connection.is_open.then_some(connection);
        Ok(EncodedResponse(response?))
    }

    pub fn decode<M: prost::Message + Default>(
        &self,
        mut response: EncodedResponse,
    ) -> Result<M, CallError> {
        response.0.take().map_err(|cause| CallError::NoAnswer { address: self.address(), cause })
    }

    fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| {
        let message = format!("timed out after {}", raddle_types::text::span(limit));
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    })
}

/// Whether the server could be talked to, and then whether it agreed.
type Outcome<T> = io::Result<Result<T, RemoteError>>;

struct Connection {
    socket: TcpStream,
    inbound: Inbound,
    unsent: Vec<u8>,
    client_id: [u8; 16],
    next_call: i32,
    last_used: Instant,
    is_open: bool,
}

impl Connection {
    async fn open(client: &Client) -> Outcome<Self> {
        let socket = TcpStream::connect((client.host.as_str(), client.port)).await?;
        socket.set_nodelay(true)?;
        let auth = if matches!(client.login, Login::Token(_)) { AUTH_SASL } else { AUTH_NONE };
        let mut connection = Self {
            socket,
            inbound: Inbound::default(),
            unsent: [&MAGIC[..], &[VERSION, 0, auth]].concat(),
            client_id: rand::random(),
            next_call: 0,
            last_used: Instant::now(),
            is_open: true,
        };
        let user_info = match &client.login {
            Login::User(user) => {
                Some(UserInformation { effective_user: Some(user.clone()), real_user: None })
            }
            Login::Token(token) => match connection.log_in(token).await? {
                Ok(()) => None,
                Err(refusal) => return Ok(Err(refusal)),
            },
        };
        let protocol = Some(client.protocol.name().into());
        let context = IpcConnectionContext { user_info, protocol };
        connection.queue(call_id::CONTEXT, |out| put(out, &context));
        Ok(Ok(connection))
    }

    async fn log_in(&mut self, token: &Token) -> Outcome<()> {
        let negotiate = RpcSasl { state: SaslState::Negotiate.into(), ..RpcSasl::default() };
        let offer = match self.sasl(&negotiate).await? {
            Ok(offer) => offer,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut auth = (offer.auths.into_iter())
            .find(|auth| auth.method == digest::METHOD && auth.mechanism == digest::MECHANISM)
            .ok_or_else(|| invalid("it does not take DIGEST-MD5 token logins"))?;
        let uri = format!("{}/{}", auth.protocol(), auth.server_id());
        let challenge = auth.challenge.take().unwrap_or_default();
        let exchange = Exchange::from_challenge(&challenge, &token.identifier, uri)
            .ok_or_else(|| invalid("it needs a hadoop.rpc.protection other than authentication"))?;
        let initiate = RpcSasl {
            state: SaslState::Initiate.into(),
            token: Some(exchange.response(&token.password).into()),
            auths: vec![auth],
        };
        match self.sasl(&initiate).await? {
            Ok(end) if end.token() != exchange.confirmation(&token.password).as_bytes() => {
                Err(invalid("it could not prove that it knows the token"))
            }
            end => Ok(end.map(drop)),
        }
    }

    async fn sasl(&mut self, message: &RpcSasl) -> Outcome<RpcSasl> {
        self.queue(call_id::SASL, |out| put(out, message));
        Ok(match self.round_trip(call_id::SASL).await? {
            Ok(mut frame) => Ok(frame.take()?),
            Err(refusal) => Err(refusal),
        })
    }

    async fn call(&mut self, protocol: Protocol, request: &EncodedRequest) -> Outcome<Frame> {
        let id = self.next_call;
        self.next_call = id.wrapping_add(1) & i32::MAX;
        let header = RequestHeader {
            method_name: request.method.into(),
            declaring_class_protocol_name: protocol.name().into(),
            client_protocol_version: 1,
        };
        self.queue(id, |out| {
            put(out, &header);
            out.extend_from_slice(&request.body);
        });
        self.round_trip(id).await
    }

    fn queue(&mut self, call_id: i32, body: impl FnOnce(&mut Vec<u8>)) {
        let header = RpcRequestHeader {
            rpc_kind: Some(RpcKind::RpcProtocolBuffer.into()),
            rpc_op: Some(Operation::RpcFinalPacket.into()),
            call_id,
            client_id: self.client_id.to_vec(),
            retry_count: Some(if call_id < 0 { -1 } else { 0 }),
        };
        write_frame(&mut self.unsent, |out| {
            put(out, &header);
            body(out);
        });
    }

    async fn round_trip(&mut self, id: i32) -> Outcome<Frame> {
        self.socket.write_all(&std::mem::take(&mut self.unsent)).await?;
        let mut frame: Frame = self.inbound.frame(&mut self.socket, MAX_FRAME).await?;
        self.last_used = Instant::now();
        let header: RpcResponseHeader = frame.take()?;
        self.is_open = header.status() != RpcStatus::Fatal;
        if self.is_open && header.call_id != id.cast_unsigned() {
            return Err(invalid("it answered another call"));
        }
        Ok(match header.status() {
            RpcStatus::Success => Ok(frame),
            RpcStatus::Error | RpcStatus::Fatal => Err(RemoteError {
                class: header.exception_class_name.unwrap_or_default(),
                message: header.error_msg.unwrap_or_default(),
            }),
        })
    }
}
