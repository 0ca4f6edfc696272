//! Serving pull workers: the same leases and outcomes as a push, with the worker in between.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::Registry;
use super::actor::{Command, Courier};
use super::attempt::{self, Outgoing, Sent};
use super::route::Route;
use super::worker::{Claim, Pull, Word, Worker};
use crate::egress::Reply;
use crate::model::{Cause, DestinationId, Outcome, Status, Time};
use crate::policy::{Answer, Lease};

/// One pull takes bodies until it has this many bytes.
const PULL_BYTES: u64 = 16 << 20;

impl Registry {
    /// Waits for deliveries, and gives each with its lease.
    pub async fn pull(self: &Arc<Self>, id: DestinationId, pull: Pull) -> Vec<(Lease, Outgoing)> {
        let ((reply, mut answer), wait) = (oneshot::channel(), pull.wait);
        self.send(id, Command::Pull(Worker { pull, reply }));
        let patience =
            tokio::time::timeout(if wait.is_zero() { Duration::MAX } else { wait }, &mut answer);
        let served = self.context.stopping.run_until_cancelled(patience).await.and_then(Result::ok);
        let served = served.map(Result::ok).unwrap_or_else(|| {
            answer.close();
            answer.try_recv().ok()
        });
        let Some((route, leases)) = served else { return Vec::new() };
        let mut pulled = Vec::with_capacity(leases.len());
        for lease in leases {
            match attempt::compose(&route, &lease).await {
                Ok(outgoing) => pulled.push((lease, outgoing)),
                Err(ending) => self.send(id, Command::Unsent(lease, ending)),
            }
        }
        pulled
    }

    /// Gives for each claim whether it still held. On return the changes are with the journal.
    pub async fn answer(
        self: &Arc<Self>,
        id: DestinationId,
        claims: Vec<Claim>,
        word: Word,
    ) -> Vec<bool> {
        let (reply, answer) = oneshot::channel();
        self.send(id, Command::Answer(claims, word, reply));
        answer.await.unwrap_or_default()
    }
}

impl Courier {
    /// Hands what may go to the workers that wait, first come first served.
    pub(super) fn serve_workers(&mut self, route: &Arc<Route>, now: Time) {
        while let Some(Worker { pull, reply }) = self.workers.front() {
            let (mut leases, mut bytes) = (Vec::new(), 0);
            while leases.len() < pull.max && bytes < PULL_BYTES && !reply.is_closed() {
                let Some(lease) = self.lane.pull(&route.rules, pull.lease, now) else { break };
                bytes += u64::from(lease.entry.blob.len);
                leases.push(lease);
            }
            if leases.is_empty() && !reply.is_closed() {
                break;
            }
            let watched = self.context.events.is_watched(&self.lane.posture.tenant);
            for lease in leases.iter().filter(|_| watched) {
                self.reporter.entered(&self.context, &lease.entry, Status::Delivering);
            }
            // If the worker has gone this instant, its leases run out.
            drop(self.workers.pop_front().map(|worker| worker.reply.send((route.clone(), leases))));
        }
    }

    /// Answers the workers that will not wait, and forgets those that have gone.
    pub(super) fn dismiss_workers(&mut self) {
        self.workers.retain(|worker| !worker.pull.wait.is_zero() && !worker.reply.is_closed());
    }

    pub(super) fn take_word(&mut self, (message, attempt): Claim, word: &Word, now: Time) -> bool {
        let Some(lease) = self.lane.pulled(message, attempt, now).filter(|_| self.route.is_some())
        else {
            return false;
        };
        match *word {
            Word::Ack => self.settle_pulled(
                lease,
                (Cause::NONE, Outcome::Delivered),
                None,
                Bytes::new(),
                now,
            ),
            Word::Nack { delay, ref reason, permanent } => {
                let outcome = if permanent { Outcome::Permanent } else { Outcome::Retryable };
                self.settle_pulled(lease, (Cause::NACKED, outcome), delay, reason.clone(), now);
            }
            Word::Extend(span) => self.lane.extend(&lease, span, now),
        }
        true
    }

    pub(super) fn settle_lapsed(&mut self, now: Time) {
        while let Some(lease) = self.lane.lapsed(now).filter(|_| self.route.is_some()) {
            let reason = Bytes::from_static(b"the worker's lease ran out");
            self.settle_pulled(lease, (Cause::TIMEOUT, Outcome::Retryable), None, reason, now);
        }
    }

    fn settle_pulled(
        &mut self,
        lease: Lease,
        (cause, outcome): (Cause, Outcome),
        delay: Option<Duration>,
        reason: Bytes,
        now: Time,
    ) {
        let Some(rules) = self.route.as_ref().map(|route| route.rules.clone()) else { return };
        let reply = Reply {
            cause,
            retry_after: None,
            excerpt: reason,
            detail: None,
            duration: now - lease.entry.due,
        };
        let sent = Sent { rules, reply, message: lease.entry.message, correlation_id: None };
        self.conclude(
            &lease,
            &sent,
            Answer { outcome: Some(outcome), delay, ..Answer::default() },
            now,
        );
    }
}
