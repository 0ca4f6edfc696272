//! How a lane hands deliveries out on leases and settles them.

use std::time::Duration;

use serde::Serialize;

use super::verdict::{self, GONE};
use super::window::{Standing, Window};
use super::{Entry, Hold, Lane, Rules};
use crate::model::{
    Attempt, Cause, CircuitState, Location, MessageId, Next, Outcome, Time, Transition, Wait,
};

/// How many deliveries expire in one step, so that a huge backlog does not hold up the runtime.
const EXPIRIES_A_STEP: usize = 1024;

/// What is out. None of it is logged: after a crash those deliveries are simply due again.
#[derive(Clone, Debug, Default)]
pub(super) struct Flight {
    leases: foldhash::HashMap<MessageId, u64>,
    next_lease: u64,
    probe: Option<u64>,
    window: Window,
}

impl Flight {
    pub(super) fn revoke(&mut self, message: MessageId) {
        if self.leases.remove(&message).is_some_and(|lease| self.probe == Some(lease)) {
            self.probe = None;
        }
    }

    pub(super) fn restart(&mut self) {
        (self.window, self.probe) = (Window::default(), None);
    }
}

/// The right to make one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub entry: Entry,
    pub standing: Standing,
    number: u64,
}

impl Lease {
    pub fn attempt(&self) -> u16 {
        self.entry.attempts.saturating_add(1)
    }
}

/// What came of an attempt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    pub cause: Cause,
    pub retry_after: Option<Duration>,
    pub duration: Duration,
    pub response_len: u32,
}

/// Why a pending delivery is not out yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitingFor {
    Schedule,
    Backoff,
    RetryAfter,
    Circuit,
    Paused,
    Parked,
    Concurrency,
}

impl Lane {
    pub fn in_flight(&self) -> usize {
        self.flight.leases.len()
    }

    /// The messages of the deliveries that are out.
    pub fn out(&self) -> impl Iterator<Item = MessageId> {
        self.flight.leases.keys().copied()
    }

    /// Why a pending delivery that is not out waits: of its reasons, the one that lasts longest.
    /// There are no `rules` for a parked destination.
    pub fn waiting_for(&self, entry: &Entry, rules: Option<&Rules>, now: Time) -> WaitingFor {
        let Some(rules) = rules else { return WaitingFor::Parked };
        match (self.gate(rules, now), entry.wait) {
            (Some((reason, until)), _)
                if reason != WaitingFor::Concurrency
                    && (until >= entry.due || reason == WaitingFor::Circuit) =>
            {
                reason
            }
            (_, _) if entry.due <= now => WaitingFor::Concurrency,
            (_, Wait::Schedule) => WaitingFor::Schedule,
            (_, Wait::Backoff) => WaitingFor::Backoff,
            (_, Wait::RetryAfter) => WaitingFor::RetryAfter,
        }
    }

    /// What holds the whole lane back, and when that ends by itself.
    pub fn gate(&self, rules: &Rules, now: Time) -> Option<(WaitingFor, Time)> {
        if self.posture.paused {
            return Some((WaitingFor::Paused, Time::NEVER));
        }
        if now < self.posture.held_until {
            return Some((WaitingFor::RetryAfter, self.posture.held_until));
        }
        match self.posture.circuit.state {
            CircuitState::Open { until, .. } if now < until => Some((WaitingFor::Circuit, until)),
            CircuitState::Open { .. } => {
                self.flight.probe.map(|_| (WaitingFor::Circuit, Time::NEVER))
            }
            CircuitState::Closed => (self.in_flight()
                >= self.flight.window.size(rules.concurrency))
            .then_some((WaitingFor::Concurrency, Time::NEVER)),
        }
    }

    /// Does what time alone asks for. Call it before `lease`.
    pub fn tend(&mut self, rules: &Rules, now: Time) {
        if rules.circuit.is_none() {
            self.close_circuit(now);
        }
        for _ in 0..EXPIRIES_A_STEP {
            let Some(entry) = self.pending.oldest() else { break };
            if now < entry.since + rules.max_age {
                break;
            }
            let message = entry.message;
            self.decide(now, Transition::Abandoned { message, cause: Cause::EXPIRED });
        }
    }

    /// The next delivery to send, if one may go now.
    pub fn lease(&mut self, rules: &Rules, now: Time) -> Option<Lease> {
        if self.gate(rules, now).is_some() {
            return None;
        }
        let probing = self.posture.circuit.is_open();
        let next = if probing { self.pending.least_tried(now) } else { self.pending.first_due() };
        let entry = *next.filter(|entry| entry.due <= now && now < entry.since + rules.max_age)?;
        self.pending.get_mut(entry.message)?.hold.set(Hold::LEASED, true);
        let flight = &mut self.flight;
        let number = flight.next_lease;
        flight.next_lease += 1;
        flight.leases.insert(entry.message, number);
        flight.probe = probing.then_some(number);
        Some(Lease {
            entry,
            standing: if probing { Standing::Silent } else { flight.window.standing },
            number,
        })
    }

    /// Whether nothing holds back a delivery that was due by `overdue`.
    pub fn could_send(&mut self, rules: &Rules, overdue: Time, now: Time) -> bool {
        let is_open = self.gate(rules, overdue).or(self.gate(rules, now)).is_none();
        is_open
            && self.in_flight() == 0
            && self.pending.first_due().is_some_and(|entry| entry.due <= overdue)
    }

    /// When `tend` or `lease` will next have something to do, if nothing else happens.
    pub fn deadline(&mut self, rules: &Rules, now: Time) -> Time {
        let expiry = self.pending.oldest().map_or(Time::NEVER, |entry| entry.since + rules.max_age);
        let opens = self.gate(rules, now).map_or(now, |(_, until)| until);
        let due = self.pending.first_due().map_or(Time::NEVER, |entry| entry.due);
        expiry.min(due.max(opens))
    }

    /// Ends a lease. None if it had ended already; otherwise whether it was the probe.
    fn end(&mut self, lease: &Lease) -> Option<bool> {
        let was_probe = self.flight.probe.take_if(|number| *number == lease.number).is_some();
        let current = self.flight.leases.get(&lease.entry.message) == Some(&lease.number);
        current.then(|| {
            self.flight.leases.remove(&lease.entry.message);
            was_probe
        })
    }

    /// Takes back a lease on which nothing was sent. It costs no attempt.
    pub fn release(&mut self, lease: &Lease) {
        if self.end(lease).is_some()
            && let Some(entry) = self.pending.get_mut(lease.entry.message)
        {
            entry.hold.set(Hold::LEASED, false);
        }
    }

    /// Makes a dead letter of a leased delivery whose blob is unreadable, and says so; but if the
    /// blob has only moved meanwhile, takes the lease back.
    pub fn unreadable(&mut self, lease: &Lease, now: Time) -> bool {
        let Entry { message, blob, .. } = lease.entry;
        if self.pending.get(message).is_some_and(|entry| entry.blob != blob) {
            self.release(lease);
        }
        let current = self.end(lease).is_some();
        self.decide_if(current, now, Transition::Abandoned { message, cause: Cause::DAMAGED })
    }

    /// Records an attempt, unless its lease has ended. `chance` lies in `0..1`.
    pub fn settle(
        &mut self,
        rules: &Rules,
        lease: &Lease,
        answer: Answer,
        now: Time,
        chance: f64,
    ) -> Option<Outcome> {
        let was_probe = self.end(lease)?;
        let cause = answer.cause;
        let (mut outcome, counts) = verdict::classify(cause, &rules.retry_on);
        if was_probe && counts {
            outcome = Outcome::Retryable;
        }
        let asked = answer.retry_after.map(|wait| now + wait.min(rules.retry.max));
        let spent = lease.entry.spent.saturating_add(1);
        let next = match outcome {
            Outcome::Delivered => Next::Completed,
            Outcome::Retryable if spent < rules.retry.attempts => {
                let backoff = now + rules.retry.delay(spent, chance);
                // Only a backoff is woken early, and on overload the hold keeps that from being
                // sooner than the receiver asked.
                let floor = if verdict::is_overload(cause) { backoff } else { now };
                let wait = if asked > Some(floor) { Wait::RetryAfter } else { Wait::Backoff };
                Next::Retry { due: backoff.max(asked.unwrap_or(now)), wait }
            }
            _ => Next::Failed,
        };
        let attempt = Attempt {
            message: lease.entry.message,
            number: lease.attempt(),
            cause,
            outcome,
            counts,
            duration_ms: answer.duration.as_millis().try_into().unwrap_or(u32::MAX),
            next,
            response: Location { len: answer.response_len, ..Location::default() },
        };
        self.decide(now, Transition::Attempted(attempt));

        if outcome == Outcome::Delivered {
            self.close_circuit(now);
            self.flight.window.grow(rules.concurrency);
        } else if cause == Cause::TIMEOUT || verdict::is_overload(cause) {
            self.flight.window.shrink(lease.number, self.flight.next_lease);
        }
        self.flight.window.standing =
            cause.status().map_or(Standing::Silent, |_| Standing::Answering);
        if let Some(circuit) = rules.circuit.as_ref().filter(|_| counts)
            && let Some(state) = self.posture.circuit.after_failure(circuit, was_probe, now)
        {
            self.decide(now, Transition::Circuit(state));
        }
        if let Some(until) = asked.filter(|_| verdict::is_overload(cause)) {
            self.decide_if(until > self.posture.held_until.max(now), now, Transition::Held(until));
        }
        if cause == GONE && outcome == Outcome::Permanent {
            self.set_paused(true, now);
        }
        Some(outcome)
    }
}
