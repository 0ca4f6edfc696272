//! Order and debounce, as a lane applies them.

use super::lines::Lines;
use super::{Entry, Hold, Lane, Rules};
use crate::model::{Cause, MessageId, Time, Transition, Wait};

/// Whether nothing has happened to a delivery that a later one could replace.
fn is_untouched(entry: &Entry) -> bool {
    entry.key != 0 && entry.cause == Cause::NONE && !entry.is_leased()
}

impl Lane {
    /// Builds or drops the lines when the rules have changed, and debounces what has arrived.
    pub(super) fn tend_keys(&mut self, rules: &Rules, now: Time) {
        let wanted = (rules.ordered || rules.debounce.is_some()).then_some(rules.ordered);
        if self.lines.as_ref().map(|lines| lines.ordered) != wanted {
            self.pending.update_where(
                |entry| entry.hold.has(Hold::BEHIND),
                |entry| entry.hold.set(Hold::BEHIND, false),
            );
            self.lines = wanted.map(|ordered| Box::new(Lines::new(ordered, &mut self.pending)));
        }
        let Some(span) = rules.debounce else { return self.arrivals = None };
        let arrivals = self.arrivals.replace(Vec::new()).unwrap_or_else(|| {
            self.pending
                .iter()
                .filter(|entry| is_untouched(entry))
                .map(|entry| entry.message)
                .collect()
        });
        for message in arrivals {
            let Some(&entry) = self.pending.get(message).filter(|entry| is_untouched(entry)) else {
                continue;
            };
            let earlier = self.lines.as_ref().and_then(|lines| lines.before(entry.key, message));
            let is_replaced = |earlier: &MessageId| {
                message.accepted_at() < earlier.accepted_at() + span
                    && self.pending.get(*earlier).is_some_and(is_untouched)
            };
            if let Some(message) = earlier.filter(is_replaced) {
                self.decide(now, Transition::Cancelled { message, cause: Cause::DEBOUNCED });
            }
            let due = message.accepted_at() + span;
            let is_early = entry.wait == Wait::Schedule && due > entry.due.max(now);
            self.decide_if(is_early, now, Transition::Debounced { message, due });
        }
    }

    /// The keys whose next deliveries wait until all that is decided so far is synced.
    pub fn take_unsynced(&mut self) -> Vec<u64> {
        self.lines.as_mut().map(|lines| std::mem::take(&mut lines.unsynced)).unwrap_or_default()
    }

    pub fn synced(&mut self, keys: &[u64]) {
        keys.iter().for_each(|&key| self.free_key(key));
    }

    pub(super) fn hold_key(&mut self, key: u64) {
        if let Some(lines) = &mut self.lines {
            lines.hold(key, &mut self.pending);
        }
    }

    pub(super) fn free_key(&mut self, key: u64) {
        if let Some(lines) = &mut self.lines {
            lines.free(key, &mut self.pending);
        }
    }
}
