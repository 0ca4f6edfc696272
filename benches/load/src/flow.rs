//! One stream of messages: its bodies, its receiver, and the ledger between them. A scenario makes
//! a flow for each kind of traffic, and aims it at any entrance.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::bodies::Bodies;
use crate::ledger::{Counts, Ledger};
use crate::load::{Entrance, Load, Rate};
use crate::receiver::{Expected, Manner, Receiver};
use crate::relay::SECRET;

/// What is outstanding counts as lost once nothing has arrived for this long. It outlasts a timed
/// out attempt and its first retry.
const SILENCE: Duration = Duration::from_secs(20);
/// Enough that the relay has the next array to read while it syncs the last.
const FILLERS: u16 = 4;

pub struct Flow {
    pub address: SocketAddr,
    pub ledger: Rc<RefCell<Ledger>>,
    pub bodies: Rc<Bodies>,
    receiver: RefCell<Receiver>,
}

impl Flow {
    /// With a `secret`, deliveries must be signed with it.
    pub fn new(bodies: Rc<Bodies>, secret: Option<&str>) -> Result<Self> {
        Self::between(bodies.clone(), Expected { bodies, secret, tls: None })
    }

    pub fn between(bodies: Rc<Bodies>, expected: Expected) -> Result<Self> {
        let ledger = Rc::<RefCell<Ledger>>::default();
        let receiver = Receiver::start(expected, ledger.clone())?;
        Ok(Self { address: receiver.address, ledger, bodies, receiver: receiver.into() })
    }

    /// Bodies of this many bytes, for a destination that signs with `SECRET`.
    pub fn of_size(size: usize) -> Result<Self> {
        Self::new(Rc::new(Bodies::of_size(size)?), Some(SECRET))
    }

    pub fn receive(&self, manner: Manner) {
        self.receiver.borrow().behave(manner);
    }

    pub fn counts(&self) -> Counts {
        self.ledger.borrow().counts
    }

    pub async fn load(&self, entrance: Entrance, senders: u16, rate: Rate) -> Result<Load> {
        Load::start(entrance, senders, rate, self.bodies.clone(), self.ledger.clone()).await
    }

    /// Has exactly `count` more messages accepted, and gives the time that took.
    pub async fn store(&self, entrance: Entrance, count: usize) -> Result<Duration> {
        let (start, before) = (Instant::now(), self.counts().refused);
        self.load(entrance, FILLERS, Rate::Count(count)).await?.finish().await?;
        let refused = self.counts().refused - before;
        ensure!(refused == 0, "{refused} of {count} messages were refused");
        Ok(start.elapsed())
    }

    /// Waits for as long as outstanding messages keep arriving.
    pub async fn drain(&self) -> Result<()> {
        let (mut left, mut moved) = (self.counts().outstanding(), Instant::now());
        while left > 0 && moved.elapsed() < SILENCE {
            sleep(Duration::from_millis(2)).await;
            if self.counts().outstanding() < left {
                (left, moved) = (self.counts().outstanding(), Instant::now());
            }
        }
        self.receiver.borrow_mut().ensure_running()
    }

    /// Drains, and fails if the subject broke a promise.
    pub async fn settle(&self) -> Result<()> {
        self.drain().await?;
        let lost = self.counts().outstanding();
        ensure!(lost == 0, "{lost} messages were lost");
        self.ensure_intact()
    }

    pub fn ensure_intact(&self) -> Result<()> {
        let Counts { altered, unsigned, reordered, .. } = self.counts();
        ensure!(altered + unsigned == 0, "{altered} messages were altered, {unsigned} unsigned");
        ensure!(reordered == 0, "{reordered} messages overtook an earlier one with their key");
        Ok(())
    }
}
