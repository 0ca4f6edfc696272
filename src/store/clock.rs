//! The relay's time. It runs on the monotonic clock and carries on across restarts, so a step of
//! the wall clock neither stalls nor expires anything. The wall clock is only for people and peers.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use jiff::Timestamp;

use crate::model::{Stamp, Time};

/// A smaller difference between the clocks is noise from reading them one after the other.
const TOLERANCE_MS: u64 = 500;

#[derive(Clone)]
pub struct Clock {
    started: Instant,
    start: Time,
    skew_ms: Arc<AtomicI64>,
}

impl Clock {
    /// Carries on from the last stamp in the log, by the wall time that has passed since.
    pub fn resume(last: Stamp) -> Self {
        let wall = Timestamp::now().as_millisecond();
        let start = Time::from_millis((wall - last.skew_ms).max(0).unsigned_abs()).max(last.now);
        let skew_ms = Arc::new(AtomicI64::new(wall - start.millis() as i64));
        Self { started: Instant::now(), start, skew_ms }
    }

    pub fn now(&self) -> Time {
        self.start + self.started.elapsed()
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.started + (time - self.start)
    }

    /// Reads both clocks, and notices a step.
    pub fn stamp(&self) -> Stamp {
        let now = self.now();
        let skew_ms = Timestamp::now().as_millisecond() - now.millis() as i64;
        if skew_ms.abs_diff(self.skew_ms.load(Relaxed)) > TOLERANCE_MS {
            self.skew_ms.store(skew_ms, Relaxed);
        }
        Stamp { now, skew_ms: self.skew_ms.load(Relaxed) }
    }

    pub fn to_wall(&self, time: Time) -> Timestamp {
        wall(time, self.skew_ms.load(Relaxed))
    }

    pub fn time_of(&self, wall: Timestamp) -> Time {
        Time::from_millis((wall.as_millisecond() - self.stamp().skew_ms).max(0).unsigned_abs())
    }
}

/// What the wall clock showed at `time`, if it was this far ahead.
pub(super) fn wall(time: Time, skew_ms: i64) -> Timestamp {
    Timestamp::from_millisecond((time.millis() as i64).saturating_add(skew_ms))
        .unwrap_or(Timestamp::MAX)
}
