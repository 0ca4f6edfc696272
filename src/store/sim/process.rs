//! One life of the relay. Each of its threads is a method here, and chance picks which runs next.
//! Only the orderings that the real journal, pump and actors keep are kept.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use smol_str::SmolStr;

use super::workload::{self, Request};
use super::{checks, world::World};
use crate::model::{Change, DestinationId, Record, Stamp, Transition};
use crate::policy::{Entry, Lane, Lease};
use crate::store::committer::Committer;
use crate::store::{Commit, Error, Janitor, Keys, Lanes, Recovered, Space, State, Task, codec};

pub enum Mail {
    Admit(Entry, Option<SmolStr>),
    Relocate(Entry),
    Survey,
}

#[derive(Default)]
pub struct Actor {
    pub lane: Box<Lane>,
    pub mailbox: VecDeque<Mail>,
    out: Vec<Lease>,
}

pub struct Process<'w> {
    pub world: &'w mut World,
    pub log: wal::Log,
    pub keys: Keys,
    pub state: State,
    pub actors: BTreeMap<DestinationId, Actor>,
    pub tasks: VecDeque<Task>,
    pub requests: Vec<Request>,
    /// The actors' answers to the janitor.
    pub surveyed: Lanes,
    committer: Committer,
    commits: VecDeque<Commit>,
    /// None while it is at work.
    janitor: Option<Janitor>,
    space: std::sync::Arc<Space>,
    revision: u64,
    /// How many turns the pump is kept from running.
    pump_stall: u8,
    has_exited: bool,
}

impl<'w> Process<'w> {
    pub fn new(world: &'w mut World, recovered: Recovered) -> Self {
        let Recovered { committer, janitor, keys, space, state, lanes, .. } = recovered;
        let actor = |(id, lane)| (id, Actor { lane, ..Actor::default() });
        Self {
            log: janitor.log.clone(),
            actors: lanes.into_iter().map(actor).collect(),
            tasks: VecDeque::new(),
            requests: Vec::new(),
            surveyed: Lanes::default(),
            commits: VecDeque::new(),
            janitor: Some(janitor),
            revision: state.revision,
            pump_stall: 0,
            has_exited: false,
            world,
            keys,
            state,
            committer,
            space,
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.has_exited && !self.world.disk.has_crashed()
    }

    /// Gives one thread a turn.
    pub fn step(&mut self) {
        self.world.pass(10);
        let id = workload::destination(&mut self.world.rng);
        match self.world.rng.u8(..100) {
            0..10 if self.world.workload.active => self.send(),
            10..13 if self.world.workload.active => self.operate(id),
            13..27 => self.commit(),
            27..43 if self.pump_stall > 0 => self.pump_stall -= 1,
            27..43 => self.pump(),
            43..63 => self.read_mail(id),
            63..88 => self.deliver(id),
            88..92 => self.clean_up(),
            92..95 if self.keys.wants_flush() => self.tend_keys(self.keys.flush()),
            95 => self.tend_keys(self.keys.maintain(self.world.now)),
            96 if self.world.faults.active => self.world.shift_capacity(),
            97 if self.world.faults.active => self.pump_stall = self.world.rng.u8(..8),
            98 => self.seal(),
            _ => {}
        }
    }

    /// Runs the journal, the pump and the mailboxes until nothing is in transit.
    pub fn drain(&mut self) {
        while !self.tasks.is_empty() || self.committer.is_blocked() {
            assert!(self.is_alive(), "the relay stopped without a fault");
            self.commit();
        }
        while !self.commits.is_empty() {
            self.pump();
        }
        self.read_all_mail();
    }

    fn commit(&mut self) {
        if !self.is_alive() || self.tasks.is_empty() && !self.committer.is_blocked() {
            return;
        }
        let count = self.world.rng.usize(1..40).min(self.tasks.len());
        let stamp = Stamp { now: self.world.now, skew_ms: 0 };
        match self.committer.commit(self.tasks.drain(..count), stamp) {
            Ok(commit) => {
                self.world.tally.add("writes that found the disk full", commit.was_shed.into());
                for (record, _) in &commit.records {
                    checks::committed(self.world, commit.mark, record);
                }
                checks::within_max_size(self.world);
                self.commits.push_back(commit);
            }
            Err(error) => self.exit(error),
        }
    }

    fn seal(&mut self) {
        if self.is_alive()
            && !self.committer.is_blocked()
            && self.world.faults.active
            && let Err(error) = self.committer.seal()
        {
            self.exit(error);
        }
    }

    fn exit(&mut self, error: wal::Error) {
        self.excuse(Err(error.into()));
        self.has_exited = true;
    }

    fn excuse(&self, result: Result<(), Error>) {
        if let Err(error) = result {
            assert!(self.world.explains(&error), "no fault accounts for this: {error}");
        }
    }

    pub fn tend_keys(&self, result: std::io::Result<()>) {
        self.excuse(result.map_err(Error::files("tend the keys")));
    }

    pub fn clean_up(&mut self) {
        let Some(mut janitor) = self.janitor.take() else { return };
        let is_last = self.world.faults.active && self.world.rng.u8(..20) == 0;
        let result = if is_last { janitor.finish(self) } else { janitor.round(self) };
        self.excuse(result);
        self.janitor = Some(janitor);
    }

    fn pump(&mut self) {
        let Some(commit) = self.commits.pop_front() else { return };
        for (record, _) in &commit.records {
            self.state.apply(commit.mark, record);
            let (Record::Accepted(message) | Record::Moved(message)) = record else { continue };
            for &id in &message.destinations {
                self.actors.entry(id).or_default().mailbox.push_back(match record {
                    Record::Moved(_) => Mail::Relocate(Entry::new(message)),
                    _ => Mail::Admit(Entry::to(id, message), message.tenant.clone()),
                });
            }
        }
        self.space.set_live_deliveries(self.state.totals.live());
        commit.answer();
        self.requests.retain_mut(|request| match request.answer.try_recv() {
            Ok(answer) => {
                self.world.model.answered(request, answer);
                false
            }
            Err(_) => true,
        });
    }

    fn read_mail(&mut self, id: DestinationId) {
        for _ in 0..self.world.rng.u8(1..6) {
            self.read_one(id);
        }
    }

    pub fn read_all_mail(&mut self) {
        for id in workload::DESTINATIONS {
            while self.read_one(id) {}
        }
    }

    fn read_one(&mut self, id: DestinationId) -> bool {
        let Some(Actor { lane, mailbox, .. }) = self.actors.get_mut(&id) else { return false };
        match mailbox.pop_front() {
            Some(Mail::Admit(entry, tenant)) => lane.admit(entry, tenant),
            Some(Mail::Relocate(copy)) => lane.relocate(&copy),
            Some(Mail::Survey) => drop(self.surveyed.insert(id, Box::new(lane.snapshot()))),
            None => return false,
        }
        true
    }

    /// Ends one attempt, and starts what may start. An attempt reads its blob as late as it can.
    fn deliver(&mut self, id: DestinationId) {
        let Some(Actor { lane, out, .. }) = self.actors.get_mut(&id) else { return };
        let World { rng, now, workload, model, .. } = &mut *self.world;
        if !out.is_empty() {
            let lease = out.swap_remove(rng.usize(..out.len()));
            let Entry { message, blob, .. } = lease.entry;
            match self.log.read_blob(codec::blob_ref(blob), message.sequence()) {
                Ok(bytes) => {
                    assert!(bytes == model.payload(message), "{message} was sent altered");
                    lane.settle(&workload.rules, &lease, workload.answer(rng), *now, rng.f64());
                }
                Err(wal::Error::Io { .. }) => lane.release(&lease),
                Err(error) => assert!(!lane.unreadable(&lease, *now), "{message} is lost: {error}"),
            }
        }
        if !self.committer.is_blocked() {
            lane.tend(&workload.rules, *now);
            out.extend(std::iter::from_fn(|| lane.lease(&workload.rules, *now)));
        }
        self.log_decisions(id);
    }

    pub fn log_decisions(&mut self, destination: DestinationId) {
        let lane = &mut self.actors.entry(destination).or_default().lane;
        for (at, transition) in lane.decided.drain(..) {
            self.revision += 1;
            lane.posture.revision = self.revision;
            let blob = match &transition {
                Transition::Attempted(attempt) => workload::response(attempt),
                _ => Bytes::new(),
            };
            let change = Change { destination, revision: self.revision, at, transition };
            self.tasks.push_back(Task::Record(Record::Changed(change), blob));
        }
    }
}
