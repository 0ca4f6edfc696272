//! Leases that a worker holds. Unlike an attempt of the relay's own, a worker outlives a restart,
//! so its lease is logged: the entry waits for `Wait::Lease`, and is due when the lease ends.

use std::time::Duration;

use super::{Entry, Lane, Lease, Rules};
use crate::model::{MessageId, Time, Transition, Wait};

impl Lane {
    /// Leases the next delivery to a worker, if one may go now.
    pub fn pull(&mut self, rules: &Rules, span: Duration, now: Time) -> Option<Lease> {
        let entry = self.next_to_go(rules, now)?;
        self.decide(now, Transition::Leased { message: entry.message, until: now + span });
        Some(Lease::of_worker(entry))
    }

    /// The lease that a receipt stands for, unless it has ended. Its `due` is when it began.
    pub fn pulled(&self, message: MessageId, attempt: u16, now: Time) -> Option<Lease> {
        let entry = self.pending.get(message).filter(|entry| entry.due > now)?;
        self.lease_of(entry).filter(|lease| lease.attempt() == attempt)
    }

    pub fn extend(&mut self, lease: &Lease, span: Duration, now: Time) {
        self.decide(now, Transition::Leased { message: lease.entry.message, until: now + span });
    }

    /// A lease that has run out, and must be settled as a timeout.
    pub fn lapsed(&self, now: Time) -> Option<Lease> {
        let (&(_, message), _) =
            self.workers.first_key_value().filter(|((until, _), _)| *until <= now)?;
        self.lease_of(self.pending.get(message)?)
    }

    fn lease_of(&self, entry: &Entry) -> Option<Lease> {
        let &began = self.workers.get(&(entry.due, entry.message))?;
        Some(Lease::of_worker(Entry { due: began, ..*entry }))
    }

    pub(super) fn lease_until(&mut self, message: MessageId, at: Time, until: Time) {
        let Some(entry) = self.pending.get_mut(message) else { return };
        let (key, earlier) = (entry.key, self.workers.remove(&(entry.due, message)));
        (entry.due, entry.wait) = (until, Wait::Lease);
        self.workers.insert((until, message), earlier.unwrap_or(at));
        if earlier.is_none() {
            self.hold_key(key);
        }
    }

    /// Forgets the worker's lease on an entry, if it had one.
    pub(super) fn end_pulled(&mut self, entry: &Entry) {
        if entry.wait == Wait::Lease && self.workers.remove(&(entry.due, entry.message)).is_some() {
            self.free_key(entry.key);
        }
    }

    /// Finds the leases among entries that were loaded from a checkpoint of the time `at`.
    pub fn find_leases(&mut self, at: Time) {
        let leased = self.pending.iter().filter(|entry| entry.wait == Wait::Lease);
        self.workers = leased.map(|entry| ((entry.due, entry.message), at)).collect();
    }
}
