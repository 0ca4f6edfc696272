//! A pull worker, and what it asks of an actor.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::route::Route;
use crate::model::MessageId;
use crate::policy::Lease;

pub struct Pull {
    pub max: usize,
    pub wait: Duration,
    pub lease: Duration,
}

pub struct Worker {
    pub pull: Pull,
    pub reply: oneshot::Sender<(Arc<Route>, Vec<Lease>)>,
}

/// What a worker says of its leases.
pub enum Word {
    Ack,
    Nack { delay: Option<Duration>, reason: Bytes, permanent: bool },
    Extend(Duration),
}

/// A delivery's message, and the number of the attempt that is leased.
pub type Claim = (MessageId, u16);
