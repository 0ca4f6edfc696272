//! The `[alerts]` table: from when on something is worth an alert.

use std::time::Duration;

use bytesize::{ByteSize, GIB};

use super::error::{Invalid, field};
use super::spec::AlertsSpec;
use super::value::{period, size};

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub backlog_age: Duration,
    pub min_free: u64,
    /// How long unrouted messages or a shortage of space must stay away before the all-clear.
    pub quiet: Duration,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { backlog_age: Duration::from_mins(15), min_free: GIB, quiet: Duration::from_mins(10) }
    }
}

impl AlertsSpec {
    pub fn compile(self) -> Result<Thresholds, Invalid> {
        let default = Thresholds::default();
        let any_size = |text: &str| size(text, ByteSize::b(0)..=ByteSize::pib(1));
        Ok(Thresholds {
            backlog_age: field("backlog_age", self.backlog_age, period)?
                .unwrap_or(default.backlog_age),
            min_free: field("min_free", self.min_free, any_size)?.unwrap_or(default.min_free),
            quiet: field("quiet", self.quiet, period)?.unwrap_or(default.quiet),
        })
    }
}
