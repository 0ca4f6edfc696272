//! The live feed behind `/events`. It costs nothing without subscribers, an event is turned into
//! text at most once, and a subscriber that falls behind skips ahead and is told so.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use smol_str::SmolStr;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::model::{Cause, DeliveryId, Status};

const MAX_SUBSCRIBERS: usize = 256;
/// The feed holds this many bundles of this many updates for its slowest subscriber.
const BUNDLES: usize = 1024;
const BUNDLE: usize = 64;

#[derive(Clone, Copy)]
pub struct Update {
    pub delivery: DeliveryId,
    pub status: Status,
    pub attempts: u16,
    pub cause: Cause,
    pub next_attempt: Option<Timestamp>,
    /// Whether an operator has just sent it again.
    pub retried: bool,
}

struct Bundle {
    destination: SmolStr,
    tenant: Option<SmolStr>,
    updates: Vec<Update>,
    text: OnceLock<Bytes>,
}

pub struct Events(broadcast::Sender<Arc<Bundle>>);

pub struct Subscription {
    bundles: broadcast::Receiver<Arc<Bundle>>,
    /// Only this tenant's events, if it is set.
    tenant: Option<SmolStr>,
}

impl Default for Events {
    fn default() -> Self {
        Self(broadcast::Sender::new(BUNDLES))
    }
}

impl Events {
    pub fn is_watched(&self) -> bool {
        self.0.receiver_count() > 0
    }

    pub fn publish(&self, destination: &SmolStr, tenant: &Option<SmolStr>, updates: &[Update]) {
        for updates in updates.chunks(BUNDLE) {
            let (destination, updates) = (destination.clone(), updates.to_vec());
            // An error says only that the last subscriber has just left.
            let _ = self.0.send(Arc::new(Bundle {
                destination,
                tenant: tenant.clone(),
                updates,
                text: OnceLock::new(),
            }));
        }
    }

    /// None if there are too many subscribers.
    pub fn subscribe(&self, tenant: Option<SmolStr>) -> Option<Subscription> {
        (self.0.receiver_count() < MAX_SUBSCRIBERS)
            .then(|| Subscription { bundles: self.0.subscribe(), tenant })
    }
}

impl Subscription {
    /// The next server-sent events.
    pub async fn next(&mut self) -> Option<Bytes> {
        loop {
            match self.bundles.recv().await {
                Ok(bundle) if self.tenant.is_some() && self.tenant != bundle.tenant => {}
                Ok(bundle) => return Some(bundle.text.get_or_init(|| bundle.render()).clone()),
                Err(RecvError::Lagged(_)) => {
                    return Some(Bytes::from_static(
                        b"data: {\"type\":\"lagged\",\"data\":{}}\n\n",
                    ));
                }
                Err(RecvError::Closed) => return None,
            }
        }
    }
}

impl Bundle {
    fn render(&self) -> Bytes {
        #[derive(Serialize)]
        struct Data<'a> {
            id: &'a str,
            message_id: &'a str,
            destination: &'a str,
            status: Status,
            attempts: u16,
            error: Option<String>,
            next_attempt: Option<Timestamp>,
            retried: bool,
        }
        let mut text = Vec::new();
        for update in &self.updates {
            let (id, message_id) = (update.delivery.text(), update.delivery.message.text());
            let data = Data {
                id: id.as_str(),
                message_id: message_id.as_str(),
                destination: &self.destination,
                status: update.status,
                attempts: update.attempts,
                error: update.cause.error(),
                next_attempt: update.next_attempt,
                retried: update.retried,
            };
            text.extend_from_slice(b"data: {\"type\":\"webhook_update\",\"data\":");
            serde_json::to_writer(&mut text, &data).expect("writing to memory works");
            text.extend_from_slice(b"}\n\n");
        }
        text.into()
    }
}
