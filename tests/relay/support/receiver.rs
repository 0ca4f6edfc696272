//! A webhook receiver on raw sockets, which answers as a script says and notes all that it sees.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use http::HeaderMap;
use parking_lot::{Condvar, Mutex};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{ms, wait_for, wire};

#[derive(Clone)]
pub enum Reply {
    Status(u16),
    /// A status and one header.
    With(u16, &'static str, String),
    /// These bytes, and nothing more on this connection unless another request comes.
    Raw(&'static [u8]),
    /// A 200 whose body goes on for as long as anyone reads it.
    Endless,
    HangUp,
    /// No answer until the receiver gets another script, which then decides.
    Hold,
}

pub use Reply::{Hold, Status};

pub fn retry_after(status: u16, value: &str) -> Reply {
    Reply::With(status, "retry-after", value.to_owned())
}

/// A request as the receiver saw it. Requests and connections are numbered from 0.
#[derive(Clone, Debug)]
pub struct Seen {
    pub index: usize,
    pub connection: usize,
    pub at: Instant,
    pub line: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        wire::header(&self.headers, name)
    }

    pub fn id(&self) -> &str {
        self.header("webhook-id").expect("a webhook-id")
    }

    pub fn attempt(&self) -> u32 {
        self.header("hookwal-attempt").expect("a hookwal-attempt").parse().unwrap()
    }

    /// Asserts that the relay's wall clock was about this many seconds ahead of the test's.
    #[track_caller]
    pub fn assert_signed_ahead(&self, offset: i64) {
        let signed_at: i64 = self.header("webhook-timestamp").unwrap().parse().unwrap();
        let ahead = signed_at - jiff::Timestamp::now().as_second();
        assert!((ahead - offset).abs() < 300, "signed {ahead} s ahead, not {offset} s");
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

/// Asserts that at least `wait` passed between two requests, but for the relay's rounding of times.
#[track_caller]
pub fn assert_waited(earlier: &Seen, later: &Seen, wait: Duration) {
    let gap = later.at - earlier.at;
    assert!(gap + ms(5) >= wait, "request {} came after {gap:?}, not {wait:?}", later.index);
}

struct State {
    script: Box<dyn Fn(&Seen) -> Reply + Send>,
    seen: Vec<Seen>,
    connections: usize,
    closed: bool,
}

struct Shared {
    state: Mutex<State>,
    rescripted: Condvar,
}

pub struct Receiver {
    pub address: SocketAddr,
    scheme: &'static str,
    shared: Arc<Shared>,
}

impl Receiver {
    pub fn always(reply: Reply) -> Self {
        Self::scripted(move |_| reply.clone())
    }

    /// Gives these replies in turn, and 200 from then on.
    pub fn in_turn(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::scripted(move |seen| replies.get(seen.index).cloned().unwrap_or(Status(200)))
    }

    pub fn scripted(script: impl Fn(&Seen) -> Reply + Send + 'static) -> Self {
        let receiver = Self::listen("127.0.0.1", None);
        receiver.rescript(script);
        receiver
    }

    /// Answers 200 until it is given a script.
    pub fn listen(ip: &str, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind((ip, 0)).unwrap();
        let script = Box::new(|_: &Seen| Status(200));
        let state = Mutex::new(State { script, seen: Vec::new(), connections: 0, closed: false });
        let shared = Arc::new(Shared { state, rescripted: Condvar::new() });
        let receiver = Self {
            address: listener.local_addr().unwrap(),
            scheme: if tls.is_some() { "https" } else { "http" },
            shared: shared.clone(),
        };
        thread::spawn(move || shared.accept(listener, tls));
        receiver
    }

    pub fn rescript(&self, script: impl Fn(&Seen) -> Reply + Send + 'static) {
        self.shared.state.lock().script = Box::new(script);
        self.shared.rescripted.notify_all();
    }

    pub fn answer(&self, reply: Reply) {
        self.rescript(move |_| reply.clone());
    }

    pub fn url(&self) -> String {
        format!("{}://{}/hook", self.scheme, self.address)
    }

    pub fn connections(&self) -> usize {
        self.shared.state.lock().connections
    }

    pub fn count(&self) -> usize {
        self.shared.state.lock().seen.len()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.state.lock().seen.clone()
    }

    /// Waits for at least `count` requests, and gives all so far.
    #[track_caller]
    pub fn wait(&self, count: usize) -> Vec<Seen> {
        wait_for(|| match self.count() {
            seen if seen >= count => Ok(self.seen()),
            seen => Err(format!("the receiver saw {seen} of {count} requests")),
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.answer(Reply::HangUp);
        // Wakes the accepting thread, so that it ends.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: TcpListener, tls: Option<Arc<ServerConfig>>) {
        for (number, socket) in listener.incoming().flatten().enumerate() {
            let mut state = self.state.lock();
            if state.closed {
                return;
            }
            state.connections += 1;
            let (shared, tls) = (self.clone(), tls.clone());
            thread::spawn(move || match tls {
                Some(config) => {
                    let session = ServerConnection::new(config).unwrap();
                    shared.serve(StreamOwned::new(session, socket), number)
                }
                None => shared.serve(socket, number),
            });
        }
    }

    fn serve(&self, stream: impl Read + Write, connection: usize) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        loop {
            let reply = self.decide(wire::read_frame(&mut reader)?, connection);
            let stream = reader.get_mut();
            let head = |status, more: &str| {
                format!("HTTP/1.1 {status} Scripted\r\ncontent-length: 0\r\n{more}\r\n")
            };
            match reply {
                Status(status) => stream.write_all(head(status, "").as_bytes())?,
                Reply::With(status, name, value) => {
                    stream.write_all(head(status, &format!("{name}: {value}\r\n")).as_bytes())?
                }
                Reply::Raw(bytes) => stream.write_all(bytes)?,
                Reply::Endless => {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    io::copy(&mut io::repeat(b'x'), stream)?;
                }
                Reply::HangUp | Hold => return Ok(()),
            }
            stream.flush()?;
        }
    }

    fn decide(&self, frame: wire::Frame, connection: usize) -> Reply {
        let wire::Frame { first_line: line, headers, body, .. } = frame;
        let mut state = self.state.lock();
        let index = state.seen.len();
        state.seen.push(Seen { index, connection, at: Instant::now(), line, headers, body });
        loop {
            match (state.script)(&state.seen[index]) {
                Hold => self.rescripted.wait(&mut state),
                reply => return reply,
            }
        }
    }
}

/// A port that refuses connections. It is bound, so that nothing else can come to listen there.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn reserve() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.0.local_addr().unwrap())
    }
}
