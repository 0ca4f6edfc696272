//! The least of HTTP/1.1, with no allocation for each message. A full client and server would cost
//! about as much as the subject does, and so hide the differences between subjects.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use httparse::{EMPTY_HEADER, Header, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A request or a response.
pub struct Message<'a> {
    first_line: &'a [u8],
    pub headers: &'a [Header<'a>],
    pub body: &'a [u8],
}

impl Message<'_> {
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let found = self.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| header.value)
    }

    pub fn is_success(&self) -> bool {
        self.first_line.starts_with(b"HTTP/1.1 2")
    }

    pub fn last_digit_of_path(&self) -> Option<u8> {
        let last = self.first_line.strip_suffix(b" HTTP/1.1\r\n")?.last()?;
        last.is_ascii_digit().then(|| last - b'0')
    }

    fn body_length(&self) -> Result<usize> {
        ensure!(
            self.header("transfer-encoding").is_none(),
            "the subject sent a chunked body; the benchmark reads only those with a Content-Length"
        );
        let length = str::from_utf8(self.header("content-length").unwrap_or(b"0"))?;
        length.parse().context("the subject sent a malformed Content-Length")
    }
}

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(64 * 1024) })
    }

    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await;
        Self::new(stream.with_context(|| format!("cannot connect to {address}"))?)
    }

    /// Writes all the pieces in one system call. False if the peer has gone.
    pub async fn send(&mut self, mut pieces: impl Buf) -> bool {
        self.stream.write_all_buf(&mut pieces).await.is_ok()
    }

    /// Lends the next whole message to `read`. `None` if the peer has gone.
    pub async fn receive<T>(&mut self, read: impl FnOnce(&Message) -> T) -> Result<Option<T>> {
        loop {
            if let Some(line_end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let (first_line, rest) = self.buffer.split_at(line_end + 1);
                let mut slots = [EMPTY_HEADER; 32];
                let parsed = httparse::parse_headers(rest, &mut slots);
                if let Status::Complete((head, headers)) = parsed.context("malformed headers")? {
                    let message = Message { first_line, headers, body: &[] };
                    if let Some(body) = rest[head..].get(..message.body_length()?) {
                        let result = read(&Message { body, ..message });
                        let length = first_line.len() + head + body.len();
                        self.buffer.drain(..length);
                        return Ok(Some(result));
                    }
                }
            }
            if let Ok(0) | Err(_) = self.stream.read_buf(&mut self.buffer).await {
                return Ok(None);
            }
        }
    }
}
