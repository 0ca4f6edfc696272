//! Tells metrics, the attempt log and the event feed what one actor does.

use std::sync::Arc;

use smol_str::SmolStr;

use super::Context;
use super::attempt::Sent;
use crate::model::{
    Attempt, Cause, DeliveryId, DestinationId, MessageId, Next, Outcome, Status, Time, Transition,
};
use crate::observe::{AttemptCounters, AttemptLine, Update};
use crate::policy::{Entry, Lane, Lease};

pub struct Reporter {
    destination: DestinationId,
    name: SmolStr,
    counters: Arc<AttemptCounters>,
    updates: Vec<Update>,
}

impl Reporter {
    pub fn new(context: &Context, destination: DestinationId) -> Self {
        let name = context.name_of(destination);
        let counters = context.metrics.destinations.counters(destination);
        Self { destination, name, counters, updates: Vec::new() }
    }

    fn delivery(&self, message: MessageId) -> DeliveryId {
        DeliveryId { message, destination: self.destination }
    }

    pub fn attempted(
        &self,
        context: &Context,
        (lease, sent): (&Lease, &Sent),
        outcome: Outcome,
        circuit: &'static str,
        now: Time,
    ) {
        let Sent { reply, message, correlation_id, .. } = sent;
        self.counters.count(outcome, reply.cause);
        if outcome == Outcome::Delivered {
            context.metrics.delivery_seconds.record(now - lease.entry.since);
        }
        context.attempt_log.log(&AttemptLine {
            delivery: self.delivery(lease.entry.message),
            destination: &self.name,
            attempt: lease.attempt(),
            scheduled_at: context.clock.to_wall(lease.entry.due),
            outcome,
            cause: reply.cause,
            detail: reply.detail.as_deref(),
            duration: reply.duration,
            circuit,
            message: *message,
            correlation_id: correlation_id.as_deref(),
        });
    }

    pub fn entered(&mut self, context: &Context, entry: &Entry, status: Status) {
        let due = (status == Status::Pending).then_some(entry.due);
        self.push(context, entry.message, status, (entry.attempts, entry.cause), due);
    }

    pub fn changed(&mut self, context: &Context, lane: &Lane, at: Time, transition: &Transition) {
        let Some((message, status, cause)) = transition.effect() else { return };
        let entry = lane.entry(message);
        let (attempts, due) = match transition {
            Transition::Attempted(Attempt { number, next: Next::Retry { due, .. }, .. }) => {
                (*number, *due)
            }
            Transition::Attempted(attempt) => (attempt.number, at),
            _ => (entry.map_or(0, |entry| entry.attempts), at),
        };
        let cause = cause.or(entry.map(|entry| entry.cause)).unwrap_or_default();
        let due = (status == Status::Pending).then_some(due);
        self.push(context, message, status, (attempts, cause), due).retried =
            matches!(transition, Transition::Redriven { .. } | Transition::Hastened { .. });
    }

    fn push(
        &mut self,
        context: &Context,
        message: MessageId,
        status: Status,
        (attempts, cause): (u16, Cause),
        due: Option<Time>,
    ) -> &mut Update {
        let (delivery, next_attempt) =
            (self.delivery(message), due.map(|due| context.clock.to_wall(due)));
        self.updates.push_mut(Update {
            delivery,
            status,
            attempts,
            cause,
            next_attempt,
            retried: false,
        })
    }

    pub fn publish(&mut self, context: &Context, lane: &Lane) {
        context.events.publish(&self.name, &lane.posture.tenant, &self.updates);
        self.updates.clear();
    }
}
