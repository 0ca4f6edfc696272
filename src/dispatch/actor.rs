//! The actor of one destination. It owns the lane and only drives it: all decisions are policy's.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kameo::actor::{Actor, ActorRef, WeakActorRef};
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{self, Message};
use smol_str::SmolStr;
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Sleep;

use super::attempt::{Ending, Sent, attempt};
use super::report::Reporter;
use super::route::Route;
use super::worker::{Claim, Word, Worker};
use super::{Context, Registry};
use crate::model::{DestinationId, Status, Time, Transition};
use crate::policy::{Answer, Entry, Lane, Lease};
use crate::store::Refusal;

/// An actor stops after this long with nothing out and nothing to do `SOON`.
const IDLE: Duration = Duration::from_secs(5);
const SOON: Duration = Duration::from_millis(500);
/// How often to look whether the journal has space again.
const BLOCKED_POLL: Duration = Duration::from_millis(250);

pub enum Command {
    /// Deliveries that are in the log, and their tenant.
    Admit(Vec<Entry>, Option<SmolStr>),
    /// The destination's definition may have changed.
    Refresh,
    Pull(Worker),
    Answer(Vec<Claim>, Word, oneshot::Sender<Vec<bool>>),
    /// A pulled delivery could not be handed over.
    Unsent(Lease, Box<Ending>),
    /// Reads or changes the lane. What it returns runs once its changes are with the journal.
    Visit(Visit),
}

type Visit = Box<dyn FnOnce(&mut Lane, Time) -> Box<dyn FnOnce() + Send> + Send>;

pub struct Courier {
    id: DestinationId,
    pub(super) lane: Box<Lane>,
    pub(super) context: Arc<Context>,
    registry: Arc<Registry>,
    pub(super) route: Option<Arc<Route>>,
    pub(super) reporter: Reporter,
    attempts: JoinSet<(Lease, Ending)>,
    /// The pull requests that wait.
    pub(super) workers: VecDeque<Worker>,
    /// Each gives the keys that are free once the journal has synced.
    syncs: JoinSet<Vec<u64>>,
    /// This actor's part of the count of attempts that are out.
    counted: usize,
    /// The blobs of the attempts that are decided and still to be logged.
    responses: VecDeque<Bytes>,
    timer: Pin<Box<Sleep>>,
    armed_for: Time,
    idle_since: Option<Time>,
    /// Whether work has come back soon after the destination was idle.
    is_regular: bool,
}

impl Actor for Courier {
    type Args = (Arc<Registry>, DestinationId, Box<Lane>, bool);
    type Error = Infallible;

    async fn on_start(
        (registry, id, lane, is_regular): Self::Args,
        _: ActorRef<Self>,
    ) -> Result<Self, Infallible> {
        let context = registry.context.clone();
        Ok(Self {
            route: Route::new(&context, id),
            reporter: Reporter::new(&context, id),
            attempts: JoinSet::new(),
            workers: VecDeque::new(),
            syncs: JoinSet::new(),
            counted: 0,
            responses: VecDeque::new(),
            timer: Box::pin(tokio::time::sleep(Duration::MAX)),
            armed_for: Time::NEVER,
            idle_since: None,
            is_regular,
            id,
            lane,
            context,
            registry,
        })
    }

    async fn next(
        &mut self,
        _: WeakActorRef<Self>,
        mailbox: &mut MailboxReceiver<Self>,
    ) -> Result<Option<Signal<Self>>, Infallible> {
        loop {
            let now = self.context.clock.now();
            self.settle_finished(now);
            let deadline = self.step(now);
            let is_waited_for = !self.workers.is_empty() || !self.syncs.is_empty();
            let is_idle = deadline > now + SOON
                && self.attempts.is_empty()
                && !is_waited_for
                && self.lane.in_flight() == 0;
            self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(now));
            let patience =
                if self.registry.is_crowded(self.is_regular) { Duration::ZERO } else { IDLE };
            let retirement = self.idle_since.map_or(Time::NEVER, |since| since + patience);
            if now >= retirement && self.registry.retire(self.id, &mut self.lane, deadline, mailbox)
            {
                return Ok(None);
            }
            // Arming only for an earlier time keeps a busy actor off the timer wheel.
            if deadline.min(retirement) < self.armed_for {
                self.armed_for = deadline.min(retirement);
                self.timer.as_mut().reset(self.context.clock.instant(self.armed_for).into());
            }
            tokio::select! {
                biased;
                signal = mailbox.recv() => return Ok(signal),
                Some(finished) = self.attempts.join_next() => {
                    let now = self.context.clock.now();
                    joined(finished).into_iter().for_each(|finished| self.settle(finished, now));
                }
                Some(keys) = self.syncs.join_next() => {
                    self.lane.synced(&joined(keys).unwrap_or_default());
                }
                () = &mut self.timer, if self.armed_for != Time::NEVER => {
                    self.armed_for = Time::NEVER;
                }
            }
        }
    }
}

impl Message<Command> for Courier {
    type Reply = ();

    async fn handle(&mut self, command: Command, _: &mut message::Context<Self, ()>) {
        match command {
            Command::Admit(entries, tenant) => {
                self.idle_since = None;
                let watched = self.context.events.is_watched(&tenant);
                for entry in entries {
                    self.lane.admit(entry, tenant.clone());
                    if watched {
                        let is_dead = entry.cause.is_of_expression();
                        let status = if is_dead { Status::Failed } else { Status::Pending };
                        self.reporter.entered(&self.context, &entry, status);
                    }
                }
            }
            Command::Refresh => self.route = Route::new(&self.context, self.id),
            Command::Pull(worker) => self.workers.push_back(worker),
            Command::Answer(claims, word, reply) => {
                let now = self.context.clock.now();
                let held =
                    claims.into_iter().map(|claim| self.take_word(claim, &word, now)).collect();
                self.log_decisions();
                drop(reply.send(held));
            }
            Command::Unsent(lease, ending) => {
                self.settle((lease, *ending), self.context.clock.now())
            }
            Command::Visit(visit) => {
                let then = visit(&mut self.lane, self.context.clock.now());
                self.log_decisions();
                then();
            }
        }
    }
}

impl Courier {
    /// Logs what is decided and starts what may start. Gives the next time to do so.
    fn step(&mut self, now: Time) -> Time {
        if self.route.as_ref().is_some_and(|route| now >= route.stale_at) {
            self.route = Route::new(&self.context, self.id);
        }
        let deadline = match self.route.clone() {
            Some(_) if self.context.stopping.is_cancelled() => Time::NEVER,
            Some(_) if self.context.journal.is_blocked() => now + BLOCKED_POLL,
            Some(route) => self.send(&route, now),
            None => Time::NEVER,
        };
        self.dismiss_workers();
        self.log_decisions();
        self.await_sync();
        self.reporter.publish(&self.context, &self.lane);
        // Workers' leases outlast a restart, so stopping does not wait for them.
        let held = Some(self.lane.held_by_workers())
            .filter(|&held| held > 0 && !self.context.stopping.is_cancelled());
        let (before, out) = (self.counted, self.attempts.len() + held.unwrap_or(0));
        if before != out {
            self.counted = out;
            self.context.delivering.send_if_modified(|total| {
                *total = *total + out - before;
                *total == 0
            });
        }
        deadline
    }

    fn send(&mut self, route: &Arc<Route>, now: Time) -> Time {
        self.lane.tend(&route.rules, now);
        self.settle_lapsed(now);
        self.log_decisions();
        if route.rules.pull {
            self.serve_workers(route, now);
            self.dismiss_workers();
            return self.lane.deadline(&route.rules, !self.workers.is_empty(), now);
        }
        let watched = self.context.events.is_watched(&self.lane.posture.tenant);
        while let Some(lease) = self.lane.lease(&route.rules, now) {
            if watched {
                self.reporter.entered(&self.context, &lease.entry, Status::Delivering);
            }
            self.attempts.spawn(attempt(route.clone(), lease));
        }
        self.lane.deadline(&route.rules, true, now)
    }

    /// The next of an ordered line goes only once the end of the one before is synced, so that after
    /// a crash only the head can repeat.
    fn await_sync(&mut self) {
        let keys = self.lane.take_unsynced();
        if !keys.is_empty() {
            let (journal, mut synced) =
                (self.context.journal.clone(), self.context.journal.settled());
            self.syncs.spawn(async move {
                while let Err(Refusal::Full) = synced.await {
                    tokio::time::sleep(BLOCKED_POLL).await;
                    synced = journal.settled();
                }
                keys
            });
        }
        // With attempts still out, more ends will come that can share the sync.
        if !self.syncs.is_empty() && self.attempts.is_empty() && !self.lane.pending.is_empty() {
            self.context.journal.call();
        }
    }

    fn settle_finished(&mut self, now: Time) {
        while let Some(finished) = self.attempts.try_join_next() {
            joined(finished).into_iter().for_each(|finished| self.settle(finished, now));
        }
    }

    fn settle(&mut self, (lease, ending): (Lease, Ending), now: Time) {
        let sent = match ending {
            Ending::Sent(sent) => sent,
            Ending::Damaged => {
                if self.lane.unreadable(&lease, now) {
                    tracing::error!(
                        "{} is damaged on disk, and is now a dead letter",
                        lease.entry.message
                    );
                }
                return;
            }
            Ending::NotSent => return self.lane.release(&lease),
        };
        self.conclude(&lease, &sent, Answer::default(), now);
    }

    /// Settles a lease by the reply that it got, and by what `given` adds to that.
    pub(super) fn conclude(&mut self, lease: &Lease, sent: &Sent, given: Answer, now: Time) {
        let reply = &sent.reply;
        let response = reply.detail.clone().map_or_else(|| reply.excerpt.clone(), Bytes::from);
        let answer = Answer {
            cause: reply.cause,
            retry_after: reply.retry_after,
            duration: reply.duration,
            response_len: response.len() as u32,
            ..given
        };
        if let Some(outcome) = self.lane.settle(&sent.rules, lease, answer, now, fastrand::f64()) {
            self.responses.push_back(response);
            let circuit = self.lane.posture.circuit.name(now);
            self.reporter.attempted(&self.context, (lease, sent), outcome, circuit, now);
        }
    }

    fn log_decisions(&mut self) {
        if self.lane.decided.is_empty() {
            return;
        }
        if self.context.events.is_watched(&self.lane.posture.tenant) {
            for (at, transition) in &self.lane.decided {
                self.reporter.changed(&self.context, &self.lane, *at, transition);
            }
        }
        let changes = self.lane.decided.drain(..).map(|(at, transition)| {
            let is_attempt = matches!(transition, Transition::Attempted(_));
            let response = is_attempt.then(|| self.responses.pop_front()).flatten();
            (at, transition, response.unwrap_or_default())
        });
        self.lane.posture.revision = self.context.journal.record(self.id, changes);
    }
}

/// A task's panic is the actor's. None if it was cancelled, which only the end of a term does.
fn joined<T>(result: Result<T, JoinError>) -> Option<T> {
    result.inspect_err(|error| assert!(error.is_cancelled(), "{error}")).ok()
}
