//! Who holds each lane: its actor while there is work, the registry while there is none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kameo::actor::{ActorRef, Spawn};
use kameo::error::ActorStopReason;
use kameo::mailbox::{self, MailboxReceiver};
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout_at;

use super::Context;
use super::actor::{Command, Courier};
use super::alarms::Alarms;
use crate::model::{DestinationId, Time};
use crate::observe::spawn_vital;
use crate::policy::{Entry, Lane};
use crate::store::Lanes;

/// An actor takes about 10 KB, so only this many stay on when idle; more if they have shown that
/// they are soon needed again.
const LINGERING: usize = 1024;
const LINGERING_REGULARS: usize = 12_288;

pub struct Registry {
    pub(super) context: Arc<Context>,
    /// Commands are sent under this lock and actors retire under it, so none is lost in between.
    slots: Mutex<Slots>,
    actors: AtomicUsize,
    alarm_set: Notify,
}

#[derive(Default)]
struct Slots {
    running: foldhash::HashMap<DestinationId, ActorRef<Courier>>,
    /// A lane with nothing to remember is in neither map.
    resting: Lanes,
    alarms: Alarms,
    /// Lanes whose actors have stopped lately.
    retired: foldhash::HashSet<DestinationId>,
}

impl Registry {
    pub fn start(context: Arc<Context>, mut resting: Lanes) -> Arc<Self> {
        let (now, mut alarms) = (context.clock.now(), Alarms::default());
        resting.retain(|_, lane| !lane.is_blank(now));
        for (&id, _) in resting.iter().filter(|(_, lane)| !lane.pending.is_empty()) {
            alarms.set(id, now);
        }
        let slots = Mutex::new(Slots { resting, alarms, ..Slots::default() });
        let registry = Arc::new(Self {
            context,
            slots,
            actors: AtomicUsize::new(0),
            alarm_set: Notify::new(),
        });
        spawn_vital("waking destinations", registry.clone().ring_alarms());
        registry
    }

    async fn ring_alarms(self: Arc<Self>) -> Result<(), String> {
        let clock = &self.context.clock;
        loop {
            let first = self.slots.lock().alarms.first();
            match first {
                Some((at, id)) if at <= clock.now() => {
                    self.send(id, Command::Refresh);
                    // A few at a time, so that actors with nothing to do are gone before the next.
                    tokio::task::coop::consume_budget().await;
                }
                Some((at, _)) => {
                    drop(timeout_at(clock.instant(at).into(), self.alarm_set.notified()).await)
                }
                None => self.alarm_set.notified().await,
            }
        }
    }

    /// Whether a resting lane has been left waiting since before `overdue`.
    pub fn has_overslept(&self, overdue: Time) -> bool {
        self.slots.lock().alarms.first().is_some_and(|(at, _)| at < overdue)
    }

    /// Whether actors take so much memory that an idle one should stop at once.
    pub(super) fn is_crowded(&self, is_regular: bool) -> bool {
        self.actors.load(Relaxed) > if is_regular { LINGERING_REGULARS } else { LINGERING }
    }

    /// The mailbox has no bound of its own, because the journal must never wait for an actor. What
    /// is in it was bounded at admission, and the actor never blocks.
    fn spawn(
        self: &Arc<Self>,
        id: DestinationId,
        lane: Box<Lane>,
        is_regular: bool,
    ) -> ActorRef<Courier> {
        let prepared = Courier::prepare_with_mailbox(mailbox::unbounded());
        let actor = prepared.actor_ref().clone();
        let running = prepared.run((self.clone(), id, lane, is_regular));
        spawn_vital("a destination's actor", async {
            match running.await {
                Ok((_, ActorStopReason::Normal)) => Ok(()),
                Ok((_, reason)) => Err(reason.to_string()),
                Err(error) => Err(error.to_string()),
            }
        });
        actor
    }

    pub(super) fn send(self: &Arc<Self>, id: DestinationId, command: Command) {
        let Slots { running, resting, alarms, retired } = &mut *self.slots.lock();
        let wake = || {
            alarms.clear(id);
            self.actors.fetch_add(1, Relaxed);
            self.spawn(id, resting.remove(&id).unwrap_or_default(), retired.remove(&id))
        };
        tell(running.entry(id).or_insert_with(wake), command);
    }

    /// Takes the lane back from its actor until `deadline`, unless mail has just come.
    pub(super) fn retire(
        &self,
        id: DestinationId,
        lane: &mut Box<Lane>,
        deadline: Time,
        mailbox: &MailboxReceiver<Courier>,
    ) -> bool {
        let mut slots = self.slots.lock();
        if !mailbox.is_empty() {
            return false;
        }
        slots.running.remove(&id);
        self.actors.fetch_sub(1, Relaxed);
        if slots.retired.len() >= LINGERING_REGULARS {
            slots.retired.clear();
        }
        slots.retired.insert(id);
        if !lane.is_blank(self.context.clock.now()) {
            if slots.alarms.set(id, deadline.min(lane.blank_at())) {
                self.alarm_set.notify_one();
            }
            lane.rest();
            slots.resting.insert(id, std::mem::take(lane));
        }
        true
    }

    pub fn admit(
        self: &Arc<Self>,
        id: DestinationId,
        entries: Vec<Entry>,
        tenant: Option<SmolStr>,
    ) {
        self.send(id, Command::Admit(entries, tenant));
    }

    /// Has a lane look at its destination's definition again.
    pub fn refresh(&self, id: DestinationId) {
        let mut slots = self.slots.lock();
        if let Some(actor) = slots.running.get(&id) {
            tell(actor, Command::Refresh);
        } else if slots.resting.get(&id).is_some_and(|lane| !lane.pending.is_empty()) {
            slots.alarms.set(id, self.context.clock.now());
            self.alarm_set.notify_one();
        }
    }

    pub fn knows(&self, id: DestinationId) -> bool {
        let slots = self.slots.lock();
        slots.running.contains_key(&id) || slots.resting.contains_key(&id)
    }

    /// Runs `visit` in the lane's actor. On return its decisions are with the journal, unsynced.
    pub async fn visit<T: Send + 'static>(
        self: &Arc<Self>,
        id: DestinationId,
        visit: impl FnOnce(&mut Lane, Time) -> T + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        self.send(id, visiting(visit, |result| drop(reply.send(result))));
        answer.await.expect("an actor answers all its mail")
    }

    /// Looks at every lane as it is once all earlier commands are done, and wakes no actor.
    /// `look` must decide nothing.
    pub fn survey<T, F>(&self, look: F) -> impl Future<Output = Vec<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(DestinationId, &mut Lane) -> T + Send + Sync + 'static,
    {
        let mut slots = self.slots.lock();
        let resting = slots.resting.iter_mut().map(|(&id, lane)| look(id, lane)).collect();
        slots.ask(look, resting)
    }

    /// As `survey`, but only of the lanes that have an actor.
    pub fn ask_running<T, F>(&self, look: F) -> impl Future<Output = Vec<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(DestinationId, &mut Lane) -> T + Send + Sync + 'static,
    {
        self.slots.lock().ask(look, Vec::new())
    }

    /// Looks at one lane without waking an actor, whether or not the result is awaited. None if
    /// there is no such lane. `look` must decide nothing.
    pub fn look<T, F>(
        &self,
        id: DestinationId,
        look: F,
    ) -> impl Future<Output = Option<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Lane) -> T + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let Slots { running, resting, .. } = &mut *self.slots.lock();
        if let Some(lane) = resting.get_mut(&id) {
            drop(reply.send(look(lane)));
        } else if let Some(actor) = running.get(&id) {
            tell(actor, visiting(|lane, _| look(lane), |result| drop(reply.send(result))));
        }
        async { answer.await.ok() }
    }
}

impl Slots {
    fn ask<T, F>(&self, look: F, mut all: Vec<T>) -> impl Future<Output = Vec<T>> + use<T, F>
    where
        T: Send + 'static,
        F: Fn(DestinationId, &mut Lane) -> T + Send + Sync + 'static,
    {
        let look = Arc::new(look);
        let (reply, mut answers) = mpsc::unbounded_channel();
        for (&id, actor) in &self.running {
            let (look, reply) = (look.clone(), reply.clone());
            tell(
                actor,
                visiting(move |lane, _| look(id, lane), move |result| drop(reply.send(result))),
            );
        }
        async move {
            while answers.recv_many(&mut all, usize::MAX).await > 0 {}
            all
        }
    }
}

fn tell(actor: &ActorRef<Courier>, command: Command) {
    // An actor that is gone without retiring has failed, and is ending the process.
    let _ = actor.tell(command).try_send();
}

fn visiting<T: Send + 'static>(
    visit: impl FnOnce(&mut Lane, Time) -> T + Send + 'static,
    then: impl FnOnce(T) + Send + 'static,
) -> Command {
    Command::Visit(Box::new(|lane, now| {
        let result = visit(lane, now);
        Box::new(|| then(result))
    }))
}
