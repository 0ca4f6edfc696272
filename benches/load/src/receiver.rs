//! The destination: checks each delivery, enters it in the ledger and answers 200.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use anyhow::Result;
use http::{HeaderMap, HeaderName, HeaderValue};
use standardwebhooks::{HEADER_WEBHOOK_SIGNATURE, Webhook};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use crate::bodies::Bodies;
use crate::ledger::Ledger;
use crate::wire::{Connection, Message};

const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
/// Every signature must be there, but only one in this many is verified: that costs more than all
/// the rest of receiving.
const VERIFY_EVERY: usize = 101;

/// Listens until it is dropped.
pub struct Receiver {
    pub address: SocketAddr,
    task: JoinSet<Result<()>>,
}

struct Checks {
    bodies: Rc<Bodies>,
    ledger: Rc<RefCell<Ledger>>,
    verifier: Option<Webhook>,
}

impl Receiver {
    /// With a `secret`, deliveries must be signed with it.
    pub fn start(
        secret: Option<&str>,
        bodies: Rc<Bodies>,
        ledger: Rc<RefCell<Ledger>>,
    ) -> Result<Self> {
        let listener = listen()?;
        let address = listener.local_addr()?;
        let verifier = secret.map(Webhook::new).transpose()?;
        let mut task = JoinSet::new();
        task.spawn_local(accept(listener, Rc::new(Checks { bodies, ledger, verifier })));
        Ok(Self { address, task })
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
                connections.spawn_local(serve(Connection::new(accepted?.0)?, checks.clone()));
            }
            Some(ended) = connections.join_next() => ended??,
        }
    }
}

async fn serve(mut connection: Connection, checks: Rc<Checks>) -> Result<()> {
    while connection.receive(|request| checks.enter(request)).await?.is_some() {
        if !connection.send(ANSWER).await {
            break;
        }
    }
    Ok(())
}

impl Checks {
    fn enter(&self, request: &Message) {
        let number = self.bodies.recognise(request.body);
        let mut ledger = self.ledger.borrow_mut();
        ledger.received(number, request.last_digit_of_path());
        if let Some(verifier) = &self.verifier {
            let signed = if number.is_some_and(|number| number.is_multiple_of(VERIFY_EVERY)) {
                verify(verifier, request).is_ok()
            } else {
                request.header(HEADER_WEBHOOK_SIGNATURE).is_some()
            };
            ledger.counts.unsigned += u64::from(!signed);
        }
    }
}

fn verify(verifier: &Webhook, request: &Message) -> Result<()> {
    let mut headers = HeaderMap::new();
    for header in request.headers {
        headers.append(HeaderName::try_from(header.name)?, HeaderValue::from_bytes(header.value)?);
    }
    Ok(verifier.verify(request.body, &headers)?)
}
