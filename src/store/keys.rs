//! The idempotency keys of the last window, and the answers that they got.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Accepted, Destinations, MessageId, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Original {
    pub message: MessageId,
    pub body: u64,
    pub destinations: Destinations,
}

pub struct Keys {
    window: Duration,
    known: foldhash::HashMap<[u8; 16], Original>,
    by_age: VecDeque<(MessageId, [u8; 16])>,
}

impl Keys {
    pub fn new(window: Duration) -> Self {
        Self { window, known: Default::default(), by_age: VecDeque::new() }
    }

    pub fn get(&self, key: &[u8; 16], now: Time) -> Option<Original> {
        let original = self.known.get(key)?;
        (now < original.message.accepted_at() + self.window).then(|| original.clone())
    }

    /// Remembers the key of a message that is in the log.
    pub fn remember(&mut self, accepted: &Accepted) {
        let Some((key, original)) = Original::of(accepted) else { return };
        self.known.insert(key, original);
        self.by_age.push_back((accepted.id, key));
        let horizon = accepted.id.accepted_at() - self.window;
        while let Some((id, key)) = self.by_age.pop_front_if(|(id, _)| id.accepted_at() < horizon) {
            if self.known.get(&key).is_some_and(|original| original.message == id) {
                self.known.remove(&key);
            }
        }
    }
}

impl Original {
    pub fn of(accepted: &Accepted) -> Option<([u8; 16], Self)> {
        let fingerprint = accepted.fingerprint?;
        let destinations = accepted.destinations.clone();
        Some((fingerprint.key, Self { message: accepted.id, body: fingerprint.body, destinations }))
    }
}
