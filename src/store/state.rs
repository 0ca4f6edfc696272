//! What the log says that belongs to no one destination.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{MessageId, Next, Record, Stamp, Transition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub totals: Totals,
    pub settings: BTreeMap<String, String>,
    pub stamp: Stamp,
    pub last_message: MessageId,
    pub revision: u64,
}

/// Counts since the store was made, but for `dead_letters`, which is the present number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub accepted: u64,
    pub duplicates: u64,
    pub unrouted: u64,
    pub deliveries: u64,
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub dead_letters: u64,
}

impl Totals {
    /// The deliveries that are pending or out.
    pub fn open(&self) -> u64 {
        self.deliveries.saturating_sub(self.completed + self.cancelled + self.dead_letters)
    }

    fn count(&mut self, transition: &Transition) {
        match transition {
            Transition::Attempted(attempt) => match attempt.next {
                Next::Completed => self.completed += 1,
                Next::Failed => self.count_failure(),
                Next::Retry { .. } => {}
            },
            Transition::Abandoned { .. } => self.count_failure(),
            Transition::Redriven { .. } => self.dead_letters = self.dead_letters.saturating_sub(1),
            Transition::Discarded { .. } => {
                self.dead_letters = self.dead_letters.saturating_sub(1);
                self.cancelled += 1;
            }
            Transition::Circuit(_) | Transition::Paused(_) | Transition::Held(_) => {}
        }
    }

    fn count_failure(&mut self) {
        self.failed += 1;
        self.dead_letters += 1;
    }
}

impl State {
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::Stamp(stamp) => self.stamp = *stamp,
            Record::Accepted(accepted) => {
                self.last_message = accepted.id;
                self.totals.accepted += 1;
                self.totals.unrouted += u64::from(accepted.destinations.is_empty());
                self.totals.deliveries += accepted.destinations.len() as u64;
            }
            Record::Duplicate => self.totals.duplicates += 1,
            Record::Changed(change) => {
                self.revision = change.revision;
                self.totals.count(&change.transition);
            }
            Record::Set { key, value: Some(value) } => {
                self.settings.insert(key.clone(), value.clone());
            }
            Record::Set { key, value: None } => drop(self.settings.remove(key)),
        }
    }
}
