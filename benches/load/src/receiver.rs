//! The destination: checks each delivery, enters it in the ledger and answers 200.

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use crate::bodies::Bodies;
use crate::ledger::Ledger;
use crate::wire::{Connection, Message};

const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
/// Every signature must be there, but only one in this many is verified: that costs more than all
/// the rest of receiving.
const VERIFY_EVERY: usize = 101;

/// What a receiver is to get.
pub struct Expected<'a> {
    pub bodies: Rc<Bodies>,
    /// Deliveries must be signed with it.
    pub secret: Option<&'a str>,
    pub tls: Option<TlsAcceptor>,
}

/// How it treats a request. Only one that it answers with 200 is entered in the ledger.
#[derive(Clone, Copy, Default)]
pub enum Manner {
    #[default]
    Prompt,
    Slow(Duration),
    Refusing(u16),
    /// Closes the connection after this long, without an answer.
    Silent(Duration),
}

/// Listens until it is dropped.
pub struct Receiver {
    pub address: SocketAddr,
    checks: Rc<Checks>,
    task: JoinSet<Result<()>>,
}

struct Checks {
    bodies: Rc<Bodies>,
    ledger: Rc<RefCell<Ledger>>,
    verifier: Option<Key>,
    tls: Option<TlsAcceptor>,
    manner: Cell<Manner>,
}

impl Receiver {
    pub fn start(expected: Expected, ledger: Rc<RefCell<Ledger>>) -> Result<Self> {
        let Expected { bodies, secret, tls } = expected;
        let listener = listen()?;
        let address = listener.local_addr()?;
        let verifier = secret.map(key).transpose()?;
        let mut task = JoinSet::new();
        let checks = Rc::new(Checks { bodies, ledger, verifier, tls, manner: Cell::default() });
        task.spawn_local(accept(listener, checks.clone()));
        Ok(Self { address, checks, task })
    }

    pub fn behave(&self, manner: Manner) {
        self.checks.manner.set(manner);
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.task.try_join_next().unwrap_or(Ok(Ok(())))?
    }
}

pub fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket.listen(4096)?)
}

async fn accept(listener: TcpListener, checks: Rc<Checks>) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                connections.spawn_local(serve(accepted?.0, checks.clone()));
            }
            Some(ended) = connections.join_next() => ended??,
        }
    }
}

async fn serve(socket: TcpStream, checks: Rc<Checks>) -> Result<()> {
    let mut connection = Connection::accept(socket, checks.tls.as_ref()).await?;
    while let Some(arrival) = connection.receive(|request| checks.examine(request)).await? {
        let manner = checks.manner.get();
        if let Manner::Slow(delay) | Manner::Silent(delay) = manner {
            sleep(delay).await;
        }
        let is_open = match manner {
            Manner::Prompt | Manner::Slow(_) => {
                checks.enter(arrival);
                connection.send(ANSWER).await
            }
            Manner::Refusing(status) => {
                let refusal = format!("HTTP/1.1 {status} No\r\ncontent-length: 2\r\n\r\nno");
                connection.send(refusal.as_bytes()).await
            }
            Manner::Silent(_) => false,
        };
        if !is_open {
            break;
        }
    }
    Ok(())
}

struct Arrival {
    /// None if the body is not as it was sent.
    number: Option<usize>,
    last_digit: Option<u8>,
    is_unsigned: bool,
}

impl Checks {
    fn examine(&self, request: &Message) -> Arrival {
        let number = self.bodies.recognise(request.body);
        let is_unsigned = self.verifier.as_ref().is_some_and(|verifier| {
            if number.is_some_and(|number| number.is_multiple_of(VERIFY_EVERY)) {
                verify(verifier, request).is_none()
            } else {
                request.header("webhook-signature").is_none()
            }
        });
        Arrival { number, last_digit: request.last_digit_of_path(), is_unsigned }
    }

    fn enter(&self, arrival: Arrival) {
        let mut ledger = self.ledger.borrow_mut();
        ledger.received(arrival.number, arrival.last_digit);
        ledger.counts.unsigned += u64::from(arrival.is_unsigned);
    }
}

fn key(secret: &str) -> Result<Key> {
    Ok(Key::new(HMAC_SHA256, &BASE64_STANDARD.decode(secret.trim_start_matches("whsec_"))?))
}

fn verify(key: &Key, request: &Message) -> Option<()> {
    let signed =
        [request.header("webhook-id")?, request.header("webhook-timestamp")?, request.body];
    let signature = request.header("webhook-signature")?.strip_prefix(b"v1,")?;
    hmac::verify(key, &signed.join(&b'.'), &BASE64_STANDARD.decode(signature).ok()?).ok()
}
