//! HTTP with every byte in the test's hands, since browsers' headers are what is tested.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::sandbox::{PATIENCE, Process, assert_has};

pub const JSON: &str = "Content-Type: application/json";
pub const KILLED: &str = r#"{"state":"KILLED"}"#;

#[derive(Clone, Copy)]
pub struct Web(pub SocketAddr);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Web {
    pub fn of(process: &mut Process) -> Self {
        const WORDS: &str = "metrics are at http://";
        process.wait_to_say(WORDS);
        let said = process.said();
        Self(said.split_once(WORDS).unwrap().1.split('/').next().unwrap().parse().unwrap())
    }

    pub fn connect(self) -> TcpStream {
        let socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// A path with no leading slash is under `/ws/v1/cluster`. Version 1.0 spares us chunks.
    pub fn send(self, method: &str, path: &str, headers: &[&str], body: &str) -> Reply {
        let prefix = if path.starts_with('/') { "" } else { "/ws/v1/cluster/" };
        let mut request =
            format!("{method} {prefix}{path} HTTP/1.0\r\nContent-Length: {}\r\n", body.len());
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            request += &format!("Host: {}\r\n", self.0);
        }
        headers.iter().for_each(|header| request += &format!("{header}\r\n"));
        let (mut socket, mut reply) = (self.connect(), Vec::new());
        // A refusal may come, and the connection close, before the whole body is sent.
        let _ = socket.write_all(format!("{request}\r\n{body}").as_bytes());
        let _ = socket.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").expect("there was no reply");
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn get(self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn put(self, path: &str, body: &str) -> Reply {
        self.send("PUT", path, &[JSON], body)
    }

    #[track_caller]
    pub fn json(self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).is(200, &[]).body).unwrap()
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16, words: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.head, self.body);
        assert_has(&self.body, words);
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}
