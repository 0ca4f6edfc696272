//! An even beat. It sleeps on a thread, because tokio's timer rounds to the millisecond and would
//! turn 2,000 a second into bursts of two, which a group commit syncs as one.

use std::num::NonZeroU64;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::thread::set_current_timer_slack;

#[derive(Clone, Copy)]
pub struct Pace {
    start: Instant,
    per_second: u32,
}

impl Pace {
    pub fn starting_now(per_second: u32) -> Self {
        Self { start: Instant::now(), per_second }
    }

    pub fn due(&self, beat: usize) -> Instant {
        self.start + Duration::from_secs_f64(beat as f64 / f64::from(self.per_second))
    }

    /// Blocks, and calls `on_beat` at each beat until it returns false. Late beats catch up.
    pub fn run(&self, mut on_beat: impl FnMut() -> Result<bool>) -> Result<()> {
        // By default the kernel may add 50 µs to a sleep.
        set_current_timer_slack(Some(NonZeroU64::MIN))?;
        for beat in 0.. {
            thread::sleep(self.due(beat).saturating_duration_since(Instant::now()));
            if !on_beat()? {
                break;
            }
        }
        Ok(())
    }
}
