//! The server's side of a connection up to its first call: preamble, login and context.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::digest::{self, Exchange};
use super::frame::{Frame, Inbound, MAX_LOGIN_FRAME, invalid, put, write_frame};
use super::server::{Auth, Service, success_header};
use super::{AUTH_NONE, AUTH_SASL, MAGIC, VERSION, call_id};
use crate::proto::rpc::{IpcConnectionContext, RpcErrorCode, RpcRequestHeader};
use crate::proto::sasl::{RpcSasl, SaslAuth, SaslState};
use crate::{Exception, RemoteError};

/// Why a connection ends.
pub enum Hangup {
    /// The peer left; there is no one to tell.
    Gone,
    /// Someone pointed a browser at an RPC port.
    Http,
    Fatal(RpcErrorCode, RemoteError),
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Self {
        if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::FileTooLarge) {
            return Self::Gone;
        }
        let error = Exception::Yarn.with(format!("not valid Hadoop RPC: {error}"));
        Self::Fatal(RpcErrorCode::FatalInvalidRpcHeader, error)
    }
}

fn unauthorized(error: RemoteError) -> Hangup {
    Hangup::Fatal(RpcErrorCode::FatalUnauthorized, error)
}

pub struct Handshake<'a, S, R, W> {
    pub service: &'a S,
    pub reader: &'a mut R,
    pub writer: &'a mut W,
    pub inbound: &'a mut Inbound,
}

impl<S: Service, R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Handshake<'_, S, R, W> {
    pub async fn run(mut self) -> Result<S::Caller, Hangup> {
        let wants_sasl = self.preamble().await?;
        if wants_sasl {
            self.sasl(SaslState::Negotiate).await?;
        }
        match self.service.auth() {
            Auth::UserName(admit) => {
                if wants_sasl {
                    // A client that holds any token starts SASL even here. This lets it carry on.
                    self.answer(RpcSasl { state: SaslState::Success.into(), ..RpcSasl::default() })
                        .await?;
                }
                let user = self.context().await?.user_info.unwrap_or_default();
                if user.effective_user().is_empty() {
                    return Err(invalid("the connection names no user").into());
                }
                admit(self.service, user.effective_user(), user.real_user.as_deref())
                    .map_err(unauthorized)
            }
            Auth::Token(_) if !wants_sasl => Err(unauthorized(
                // Clients and their tests match on this wording from Hadoop's `Server`.
                Exception::AccessControl
                    .with("SIMPLE authentication is not enabled.  Available:[TOKEN]"),
            )),
            Auth::Token(admit) => {
                let nonce = digest::fresh_nonce();
                self.answer(token_challenge(&nonce)).await?;
                let response = self.sasl(SaslState::Initiate).await?;
                let (exchange, identifier, proof) =
                    Exchange::from_response(response.token(), &nonce)
                        .ok_or_else(|| invalid("an incomplete DIGEST-MD5 response"))?;
                let (caller, password) = admit(self.service, &identifier).map_err(unauthorized)?;
                if !exchange.proves(&proof, &password) {
                    let error = "the token's password does not match its identifier";
                    return Err(unauthorized(Exception::Sasl.with(error)));
                }
                let token = Some(exchange.confirmation(&password).into());
                self.answer(RpcSasl { state: SaslState::Success.into(), token, auths: vec![] })
                    .await?;
                self.context().await?;
                Ok(caller)
            }
        }
    }

    /// Returns whether the client will log in with SASL.
    async fn preamble(&mut self) -> Result<bool, Hangup> {
        let preamble = self.inbound.exactly(self.reader, 7).await?;
        match (&preamble[..4], preamble[4], preamble[6]) {
            (b"GET " | b"HEAD" | b"POST", ..) => Err(Hangup::Http),
            (magic, ..) if magic != MAGIC => Err(invalid("it does not start with hrpc").into()),
            (_, VERSION, AUTH_NONE) => Ok(false),
            (_, VERSION, AUTH_SASL) => Ok(true),
            (_, VERSION, auth) => Err(invalid(format!("unknown login protocol {auth}")).into()),
            (_, version, _) => Err(Hangup::Fatal(
                RpcErrorCode::FatalVersionMismatch,
                Exception::FeatureNotEnabled.with(format!(
                    "this server speaks Hadoop RPC version {VERSION}, the client version {version}"
                )),
            )),
        }
    }

    async fn frame(&mut self, expected: i32) -> io::Result<Frame> {
        let mut frame = self.inbound.frame(self.reader, MAX_LOGIN_FRAME).await?;
        match frame.take::<RpcRequestHeader>()?.call_id {
            id if id == expected => Ok(frame),
            id => Err(invalid(format!("call {id} came before the login was complete"))),
        }
    }

    async fn context(&mut self) -> io::Result<IpcConnectionContext> {
        self.frame(call_id::CONTEXT).await?.take()
    }

    async fn sasl(&mut self, expected: SaslState) -> io::Result<RpcSasl> {
        let message: RpcSasl = self.frame(call_id::SASL).await?.take()?;
        if message.state != i32::from(expected) {
            return Err(invalid(format!("expected SASL {}", expected.as_str_name())));
        }
        Ok(message)
    }

    async fn answer(&mut self, message: RpcSasl) -> io::Result<()> {
        let mut out = Vec::new();
        write_frame(&mut out, |out| {
            put(out, &success_header(call_id::SASL));
            put(out, &message);
        });
        self.writer.write_all(&out).await
    }
}

fn token_challenge(nonce: &str) -> RpcSasl {
    let auth = SaslAuth {
        method: digest::METHOD.into(),
        mechanism: digest::MECHANISM.into(),
        protocol: Some(String::new()),
        server_id: Some(digest::REALM.into()),
        challenge: Some(digest::challenge(nonce).into()),
    };
    RpcSasl { state: SaslState::Negotiate.into(), token: None, auths: vec![auth] }
}
