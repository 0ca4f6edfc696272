//! Tells metrics, the attempt log and the event feed what one actor does.

use smol_str::SmolStr;

use super::Context;
use crate::egress::Reply;
use crate::model::{
    Cause, DeliveryId, DestinationId, MessageId, Next, Outcome, Status, Time, Transition,
};
use crate::observe::{AttemptCounters, AttemptLine, Update};
use crate::policy::{Entry, Lane, Lease};

pub struct Reporter {
    destination: DestinationId,
    name: SmolStr,
    counters: AttemptCounters,
    updates: Vec<Update>,
}

impl Reporter {
    pub fn new(context: &Context, destination: DestinationId) -> Self {
        let name = context.name_of(destination);
        let metrics = &context.metrics;
        let counters = metrics.attempts(&metrics.destination_label(destination, &name));
        Self { destination, name, counters, updates: Vec::new() }
    }

    fn delivery(&self, message: MessageId) -> DeliveryId {
        DeliveryId { message, destination: self.destination }
    }

    pub fn attempted(
        &self,
        context: &Context,
        (lease, reply, correlation_id): (&Lease, &Reply, Option<&str>),
        outcome: Outcome,
        circuit: &'static str,
        now: Time,
    ) {
        self.counters.count(outcome);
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
            correlation_id,
        });
    }

    pub fn entered(&mut self, context: &Context, entry: &Entry, status: Status) {
        let due = (status == Status::Pending).then_some(entry.due);
        self.push(context, entry.message, status, (entry.attempts, entry.cause), due);
    }

    pub fn changed(&mut self, context: &Context, lane: &Lane, at: Time, transition: &Transition) {
        let tried = |message| {
            lane.entry(message).map_or((0, Cause::NONE), |entry| (entry.attempts, entry.cause))
        };
        match *transition {
            Transition::Attempted(ref attempt) => {
                let (status, due) = match attempt.next {
                    Next::Completed => (Status::Completed, None),
                    Next::Retry { due, .. } => (Status::Pending, Some(due)),
                    Next::Failed => (Status::Failed, None),
                };
                self.push(context, attempt.message, status, (attempt.number, attempt.cause), due);
            }
            Transition::Abandoned { message, .. } => {
                self.push(context, message, Status::Failed, tried(message), None);
            }
            Transition::Redriven { message } => {
                self.push(context, message, Status::Pending, tried(message), Some(at)).retried =
                    true;
            }
            Transition::Discarded { message } => {
                self.push(context, message, Status::Cancelled, tried(message), None);
            }
            Transition::Circuit(_) | Transition::Paused(_) | Transition::Held(_) => {}
        }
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

    pub fn publish(&mut self, context: &Context) {
        context.events.publish(&self.name, &self.updates);
        self.updates.clear();
    }
}
