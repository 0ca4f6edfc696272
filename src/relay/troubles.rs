//! What is worth an alert, and the words for it. They hold names, counts and the relay's own
//! explanations: never a URL, nor anything that a sender or a receiver wrote.

use std::time::Duration;

use bytesize::ByteSize;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Relay;
use crate::config::{ALERTS, Source};
use crate::dispatch::Context;
use crate::model::{Cause, DestinationId, Time};
use crate::policy::{Lane, Queue};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Circuit,
    DeadLetters,
    Backlog,
    Unrouted,
    Silence,
    Disk,
}

impl Kind {
    pub const ALL: [Kind; 6] = [
        Self::Circuit,
        Self::DeadLetters,
        Self::Backlog,
        Self::Unrouted,
        Self::Silence,
        Self::Disk,
    ];

    /// The message types of the alert and of its all-clear.
    pub fn types(self) -> [&'static str; 2] {
        match self {
            Self::Circuit => ["hookwal.circuit_opened", "hookwal.circuit_closed"],
            Self::DeadLetters => ["hookwal.dead_letters", "hookwal.dead_letters_cleared"],
            Self::Backlog => ["hookwal.backlog_old", "hookwal.backlog_cleared"],
            Self::Unrouted => ["hookwal.unrouted", "hookwal.unrouted_cleared"],
            Self::Silence => ["hookwal.source_silent", "hookwal.source_resumed"],
            Self::Disk => ["hookwal.disk_low", "hookwal.disk_recovered"],
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Circuit => "Circuit open",
            Self::DeadLetters => "Dead letters",
            Self::Backlog => "Old backlog",
            Self::Unrouted => "Unrouted messages",
            Self::Silence => "Silent source",
            Self::Disk => "Low on space",
        }
    }

    fn heading(self, subject: Option<&str>) -> String {
        subject.map_or(self.title().into(), |name| format!("{} at {name}", self.title()))
    }

    pub fn all_clear(self, subject: Option<&str>) -> String {
        format!("Resolved: {}.", self.heading(subject))
    }

    pub fn summary(self, count: usize) -> String {
        format!("{} at {count} more. They get no alerts of their own.", self.title())
    }
}

pub struct Trouble {
    pub kind: Kind,
    pub subject: Option<SmolStr>,
    /// None if it is bad enough to keep an alert open, but not to raise one.
    pub text: Option<String>,
}

impl Trouble {
    fn new(kind: Kind, subject: Option<SmolStr>, detail: Option<String>) -> Self {
        let text = detail.map(|detail| format!("{}: {detail}.", kind.heading(subject.as_deref())));
        Self { kind, subject, text }
    }
}

struct Symptoms {
    is_open: bool,
    pending: (usize, Cause),
    dead: (usize, Cause),
    oldest: Duration,
}

impl Symptoms {
    fn of(lane: &mut Lane, now: Time) -> Self {
        let sum_up = |queue: &Queue| {
            let mut causes = queue.iter().take(64).map(|entry| entry.cause);
            (queue.len(), causes.find(|&cause| cause != Cause::NONE).unwrap_or_default())
        };
        // `oldest` passes over a delivery while an attempt at it is out.
        let first = lane.pending.iter().next().map(|entry| entry.since);
        let since = first.into_iter().chain(lane.pending.oldest().map(|entry| entry.since)).min();
        Self {
            is_open: lane.posture.circuit.is_open(),
            pending: sum_up(&lane.pending),
            dead: sum_up(&lane.dead),
            oldest: now - since.unwrap_or(now),
        }
    }
}

fn deliveries((count, cause): (usize, Cause)) -> String {
    let noun = if count == 1 { "delivery" } else { "deliveries" };
    cause.error().map_or(format!("{count} {noun}"), |error| format!("{count} {noun} ({error})"))
}

/// What must be remembered from one look to the next. After a restart all its clocks start anew.
pub struct Lookout {
    began: Time,
    /// When each circuit was last seen open, while that still excuses its backlog.
    outages: HashMap<DestinationId, Time>,
    /// The count of unrouted messages, and when it last rose.
    unrouted: (u64, Time),
    short_of_space_at: Time,
    /// When each source that is expected to speak was first seen.
    listening_since: HashMap<SmolStr, Time>,
}

impl Lookout {
    pub fn new(context: &Context) -> Self {
        let (began, (outages, listening_since)) = (context.clock.now(), Default::default());
        let unrouted = (context.state.read().totals.unrouted, began);
        Self { began, outages, unrouted, short_of_space_at: began, listening_since }
    }

    pub async fn look(&mut self, relay: &Relay) -> Vec<Trouble> {
        let now = relay.context.clock.now();
        let mut troubles = self.destinations(relay, now).await;
        troubles.extend(self.sources(relay, now));
        troubles.extend(self.unrouted(&relay.context, now));
        troubles.extend(self.disk(&relay.context, now));
        troubles
    }

    async fn destinations(&mut self, relay: &Relay, now: Time) -> Vec<Trouble> {
        let catalog = relay.catalog();
        let limit = catalog.alerts.backlog_age;
        let lanes = relay.registry.survey(move |id, lane| {
            // An alert must not cause another, so no lane that may hold one is looked at.
            let may_hold_alerts = match catalog.destination(id) {
                Some(to) => to.tenant.is_none() && to.sources.iter().any(|name| name == ALERTS),
                None => !id.is_url() && id != DestinationId::NOWHERE,
            };
            (!may_hold_alerts).then(|| (id, Symptoms::of(lane, now)))
        });
        self.outages.retain(|_, &mut seen| now - seen < limit);
        let mut troubles = Vec::new();
        for (id, Symptoms { is_open, pending, dead, oldest }) in lanes.await.into_iter().flatten() {
            let mut add =
                |kind, detail| troubles.push(Trouble::new(kind, Some(relay.name_of(id)), detail));
            if is_open {
                self.outages.insert(id, now);
                add(Kind::Circuit, Some(format!("holding {}", deliveries(pending))));
            }
            if dead.0 > 0 {
                add(Kind::DeadLetters, Some(format!("{} failed for good", deliveries(dead))));
            }
            if oldest > limit / 2 {
                // An outage, the receiver's or the relay's, leaves a backlog that needs time to drain.
                let is_excused = self.outages.contains_key(&id) || now - self.began < limit;
                let age = humantime::format_duration(limit);
                let detail = || format!("{} waiting, the oldest over {age}", deliveries(pending));
                add(Kind::Backlog, (oldest > limit && !is_excused).then(detail));
            }
        }
        troubles
    }

    fn sources(&mut self, relay: &Relay, now: Time) -> Vec<Trouble> {
        let (catalog, earlier) = (relay.catalog(), std::mem::take(&mut self.listening_since));
        let mut troubles = Vec::new();
        for source in catalog.sources() {
            let Some(every) = source.expect_every else { continue };
            let since = earlier.get(&source.name).copied().unwrap_or(now);
            self.listening_since.insert(source.name.clone(), since);
            let heard = relay.heard.lock().get(&source.name).copied();
            let is_overdue = now - heard.unwrap_or(since).max(since) > every;
            if is_overdue || heard.is_none() {
                let detail = || format!("no message for {}", humantime::format_duration(every));
                let name = Some(source.name.clone());
                troubles.push(Trouble::new(Kind::Silence, name, is_overdue.then(detail)));
            }
        }
        troubles
    }

    fn unrouted(&mut self, context: &Context, now: Time) -> Option<Trouble> {
        let count = context.state.read().totals.unrouted;
        let new = count.saturating_sub(self.unrouted.0);
        if new > 0 {
            self.unrouted = (count, now);
        }
        let detail = || format!("{new} matched no destination; see /messages?status=unrouted");
        (now - self.unrouted.1 < context.catalog().alerts.quiet)
            .then(|| Trouble::new(Kind::Unrouted, None, (new > 0).then(detail)))
    }

    fn disk(&mut self, context: &Context, now: Time) -> Option<Trouble> {
        let (space, limits) = (&context.space, context.catalog().alerts);
        let is_short = space.free().is_some_and(|free| free < limits.min_free) || space.is_tight();
        if is_short {
            self.short_of_space_at = now;
        }
        let room = || ByteSize(space.room().max(0) as u64);
        let detail = || format!("new messages get 503 after about {} more", room());
        (now - self.short_of_space_at < limits.quiet)
            .then(|| Trouble::new(Kind::Disk, None, is_short.then(detail)))
    }
}

impl Relay {
    /// Notes that a verified message has come in.
    pub fn hear(&self, source: &Source) {
        if source.expect_every.is_some() {
            self.heard.lock().insert(source.name.clone(), self.context.clock.now());
        }
    }
}
