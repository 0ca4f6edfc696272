//! The senders.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Buf;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::bodies::Bodies;
use crate::ledger::Ledger;
use crate::pace::Pace;
use crate::wire::Connection;

const LAST_ANSWER: Duration = Duration::from_secs(30);

/// Where bodies are posted, and what goes around each.
pub struct Entrance {
    pub address: SocketAddr,
    pub path: String,
    /// Whole lines, each with its CRLF.
    pub headers: String,
    pub before_body: String,
    pub after_body: &'static str,
}

impl Entrance {
    pub fn bare(address: SocketAddr, path: &str) -> Self {
        let (headers, before_body) = Default::default();
        Self { address, path: path.to_owned(), headers, before_body, after_body: "" }
    }

    /// All of a request that comes before a body of this length.
    fn lead(&self, body_length: usize) -> String {
        let Self { address, path, headers, before_body, after_body } = self;
        let length = before_body.len() + body_length + after_body.len();
        format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\n\
             content-length: {length}\r\n{headers}\r\n{before_body}"
        )
    }
}

#[derive(Clone, Copy)]
pub enum Rate {
    /// Closed loop: each sender sends again once it has its answer.
    Flat,
    /// Open loop: at each beat the longest-idle sender sends. If all are busy, that is lateness.
    PerSecond(u32),
}

/// Running senders, which stop when this is dropped.
pub struct Load {
    shared: Rc<Shared>,
    tasks: JoinSet<Result<()>>,
}

struct Shared {
    entrance: Entrance,
    leads: Vec<String>,
    bodies: Rc<Bodies>,
    ledger: Rc<RefCell<Ledger>>,
    pace: Option<Pace>,
    /// Gains a permit at each beat, and is closed to stop the load.
    beats: Arc<Semaphore>,
}

impl Load {
    pub async fn start(
        entrance: Entrance,
        senders: u16,
        rate: Rate,
        bodies: Rc<Bodies>,
        ledger: Rc<RefCell<Ledger>>,
    ) -> Result<Self> {
        let mut connections = Vec::new();
        for _ in 0..senders {
            connections.push(Connection::open(entrance.address).await?);
        }
        let leads = bodies.lengths().map(|length| entrance.lead(length)).collect();
        let pace = match rate {
            Rate::Flat => None,
            Rate::PerSecond(rate) => Some(Pace::starting_now(rate)),
        };
        let beats = Arc::new(Semaphore::new(0));
        let mut tasks = JoinSet::new();
        if let Some(pace) = pace {
            let beats = beats.clone();
            tasks.spawn_blocking(move || {
                pace.run(|| {
                    beats.add_permits(1);
                    Ok(!beats.is_closed())
                })
            });
        }
        let shared = Rc::new(Shared { entrance, leads, bodies, ledger, pace, beats });
        for connection in connections {
            tasks.spawn_local(send_until_stopped(connection, shared.clone()));
        }
        Ok(Self { shared, tasks })
    }

    /// Resolves only if a sender cannot go on.
    pub async fn failure(&mut self) -> Result<()> {
        self.tasks.join_next().await.context("no sender is running")??
    }

    /// Sends no more, and waits for the answers still due.
    pub async fn stop(mut self) -> Result<()> {
        self.shared.beats.close();
        while let Some(result) = timeout(LAST_ANSWER, self.tasks.join_next())
            .await
            .with_context(|| format!("a request got no answer in {LAST_ANSWER:?}"))?
        {
            result??;
        }
        Ok(())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.beats.close();
    }
}

async fn send_until_stopped(mut connection: Connection, shared: Rc<Shared>) -> Result<()> {
    let Shared { entrance, leads, bodies, ledger, pace, beats } = &*shared;
    while !beats.is_closed() {
        if pace.is_some() {
            let Ok(beat) = beats.acquire().await else { break };
            beat.forget();
        }
        let number = ledger.borrow_mut().sending(|number| pace.map(|pace| pace.due(number)));
        let (stamp, tail) = bodies.get(number);
        let lead = leads[number % leads.len()].as_bytes();
        let request = lead.chain(&stamp[..]).chain(tail).chain(entrance.after_body.as_bytes());
        if connection.send(request).await
            && connection.receive(|answer| answer.is_success()).await? == Some(true)
        {
            ledger.borrow_mut().accepted(number);
        } else {
            ledger.borrow_mut().counts.refused += 1;
            // A server that refuses a request may close its connection too.
            connection = Connection::open(entrance.address).await?;
        }
    }
    Ok(())
}
