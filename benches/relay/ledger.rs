//! The fate of every message. The load and the receiver write to it from the same thread.

use std::ops::Range;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

#[derive(Clone)]
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        const HOUR_IN_MICROS: u64 = 3_600_000_000;
        Self(Histogram::new_with_max(HOUR_IN_MICROS, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    pub fn millis_at(&self, percentile: f64) -> f64 {
        self.0.value_at_percentile(percentile) as f64 / 1e3
    }
}

/// Of the messages sent in the measured window, each timed from its actual send.
#[derive(Clone, Default)]
pub struct Timings {
    pub answer: Latencies,
    pub receiver: Latencies,
    /// How long after its beat a paced message was sent.
    pub lateness: Latencies,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub accepted: u64,
    /// Answered with other than a 2xx, or not at all.
    pub refused: u64,
    /// Both accepted and received intact, in either order.
    pub delivered: u64,
    pub repeated: u64,
    pub altered: u64,
    pub unsigned: u64,
}

impl Counts {
    /// A backlog while the trial runs; after the drain, what was lost.
    pub fn outstanding(&self) -> u64 {
        self.accepted - self.delivered
    }
}

struct Entry {
    sent: Instant,
    accepted: bool,
    received: bool,
}

#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    timed: Range<usize>,
    pub counts: Counts,
    pub timings: Timings,
}

impl Ledger {
    pub fn open_window(&mut self) {
        self.timed = self.entries.len()..usize::MAX;
    }

    pub fn close_window(&mut self) {
        self.timed.end = self.entries.len();
    }

    /// Numbers a message that is about to be written. `due` gives a number's beat, if it has one.
    pub fn sending(&mut self, due: impl FnOnce(usize) -> Option<Instant>) -> usize {
        let (number, sent) = (self.entries.len(), Instant::now());
        self.entries.push(Entry { sent, accepted: false, received: false });
        if let Some(due) = due(number).filter(|_| self.timed.contains(&number)) {
            self.timings.lateness.record(sent.saturating_duration_since(due));
        }
        number
    }

    pub fn accepted(&mut self, number: usize) {
        let entry = &mut self.entries[number];
        entry.accepted = true;
        self.counts.accepted += 1;
        self.counts.delivered += u64::from(entry.received);
        if self.timed.contains(&number) {
            self.timings.answer.record(entry.sent.elapsed());
        }
    }

    /// Takes the number of an intact body, or `None`. A number never sent counts as altered too.
    pub fn received(&mut self, number: Option<usize>) {
        let Some(number) = number.filter(|&number| number < self.entries.len()) else {
            self.counts.altered += 1;
            return;
        };
        let entry = &mut self.entries[number];
        if entry.received {
            self.counts.repeated += 1;
            return;
        }
        entry.received = true;
        self.counts.delivered += u64::from(entry.accepted);
        if self.timed.contains(&number) {
            self.timings.receiver.record(entry.sent.elapsed());
        }
    }
}
