//! The DIGEST-MD5 exchange (RFC 2831) with which a token's holder logs in.

use base64::prelude::*;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

pub const METHOD: &str = "TOKEN";
pub const MECHANISM: &str = "DIGEST-MD5";
pub const REALM: &str = "default";
const FIRST_USE: &str = "00000001";

pub fn fresh_nonce() -> String {
    BASE64_STANDARD.encode(rand::random::<[u8; 30]>())
}

pub fn challenge(nonce: &str) -> String {
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
}

/// What both sides hash, besides the password.
pub struct Exchange {
    username: String,
    realm: String,
    nonce: String,
    cnonce: String,
    uri: String,
}

impl Exchange {
    /// The client's side. `None` if the server demands more than authentication.
    pub fn from_challenge(challenge: &[u8], identifier: &[u8], uri: String) -> Option<Self> {
        let challenge = str::from_utf8(challenge).ok()?;
        let offered = field(challenge, "qop").unwrap_or("auth");
        offered.split(',').find(|protection| protection.trim() == "auth")?;
        Some(Self {
            username: BASE64_STANDARD.encode(identifier),
            realm: field(challenge, "realm").unwrap_or(REALM).into(),
            nonce: field(challenge, "nonce")?.into(),
            cnonce: fresh_nonce(),
            uri,
        })
    }

    /// The server's side: the exchange, the token identifier, and the client's proof.
    pub fn from_response(response: &[u8], nonce: &str) -> Option<(Self, Vec<u8>, String)> {
        let response = str::from_utf8(response).ok()?;
        let exchange = Self {
            username: field(response, "username")?.into(),
            realm: REALM.into(),
            // Our own nonce, so that a recorded login proves nothing.
            nonce: nonce.into(),
            cnonce: field(response, "cnonce")?.into(),
            uri: field(response, "digest-uri")?.into(),
        };
        let identifier = BASE64_STANDARD.decode(&exchange.username).ok()?;
        Some((exchange, identifier, field(response, "response")?.into()))
    }

    pub fn response(&self, password: &[u8]) -> String {
        let Self { username, realm, nonce, cnonce, uri } = self;
        let proof = self.digest(password, "AUTHENTICATE");
        format!(
            "charset=utf-8,username=\"{username}\",realm=\"{realm}\",nonce=\"{nonce}\",\
             nc={FIRST_USE},cnonce=\"{cnonce}\",digest-uri=\"{uri}\",maxbuf=65536,\
             response={proof},qop=auth"
        )
    }

    pub fn proves(&self, proof: &str, password: &[u8]) -> bool {
        self.digest(password, "AUTHENTICATE").as_bytes().ct_eq(proof.as_bytes()).into()
    }

    /// The server's proof that it knows the password too.
    pub fn confirmation(&self, password: &[u8]) -> String {
        format!("rspauth={}", self.digest(password, ""))
    }

    fn digest(&self, password: &[u8], purpose: &str) -> String {
        let Self { username, realm, nonce, cnonce, uri } = self;
        let password = BASE64_STANDARD.encode(password);
        let secret = Md5::digest(format!("{username}:{realm}:{password}"));
        let session = Md5::new_with_prefix(secret).chain_update(format!(":{nonce}:{cnonce}"));
        let (session, target) = (session.finalize(), Md5::digest(format!("{purpose}:{uri}")));
        let all = format!("{session:x}:{nonce}:{FIRST_USE}:{cnonce}:auth:{target:x}");
        format!("{:x}", Md5::digest(all))
    }
}

/// One value of a list like `a="x,y",b=z`.
fn field<'a>(mut list: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = list.trim_start_matches([',', ' ']).split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name == wanted {
            return Some(value);
        }
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A login recorded from Hadoop 3.4.2's client, with a throwaway key.
    const NONCE: &str = "fVwQPmEKHDCjNthlDKQ9ywH7QrqH1pvRze7BLybn";
    const PASSWORD: &str = "WeBlh1RwbsYaxKJ/kdcpZLl7+08LaZIhuQwTuIvFyTw=";
    const RESPONSE: &str = "charset=utf-8,username=\"Cg0KCQgBEMbTlOiqNBABEAE=\",realm=\"default\",\
        nonce=\"fVwQPmEKHDCjNthlDKQ9ywH7QrqH1pvRze7BLybn\",nc=00000001,\
        cnonce=\"N7fU/KOB4S4Qhzn9BsFEU1tUrP62X+YIQuGcL6Ky\",digest-uri=\"/default\",maxbuf=65536,\
        response=6680400a621eef6ba6e27de27132afad,qop=auth";

    #[test]
    fn a_real_login_is_accepted_and_reproduced() {
        let password = BASE64_STANDARD.decode(PASSWORD).unwrap();
        let (exchange, _, proof) = Exchange::from_response(RESPONSE.as_bytes(), NONCE).unwrap();
        assert!(exchange.proves(&proof, &password));
        assert!(!exchange.proves(&proof, b"another password"));
        assert_eq!(exchange.response(&password), RESPONSE);
        assert_eq!(exchange.confirmation(&password), "rspauth=4ce00860368e6febd1738668b048a3c3");
    }

    #[test]
    fn a_recorded_login_fails_against_a_new_challenge() {
        let (exchange, _, proof) = Exchange::from_response(RESPONSE.as_bytes(), "new").unwrap();
        assert!(!exchange.proves(&proof, &BASE64_STANDARD.decode(PASSWORD).unwrap()));
    }

    #[test]
    fn a_server_that_demands_encryption_is_not_answered() {
        let answer = |text: &str| Exchange::from_challenge(text.as_bytes(), b"id", String::new());
        assert!(answer(r#"nonce="n",qop="auth-conf""#).is_none());
        assert!(answer(r#"nonce="n",qop="auth-conf,auth""#).is_some());
    }
}
