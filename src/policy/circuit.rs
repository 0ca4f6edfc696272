//! The circuit breaker. It opens only for failures that span two deliveries, so one poison
//! message cannot stop a destination.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::CircuitRules;
use crate::model::{Attempt, CircuitState, MessageId, Outcome, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Circuit {
    pub state: CircuitState,
    /// The failures in a row, the delivery that had the first, and whether another had one too.
    failures: u32,
    first: MessageId,
    spans_two: bool,
}

impl Circuit {
    pub fn is_open(&self) -> bool {
        self.state != CircuitState::Closed
    }

    pub fn name(&self, now: Time) -> &'static str {
        match self.state {
            CircuitState::Closed => "closed",
            CircuitState::Open { until, .. } if now < until => "open",
            CircuitState::Open { .. } => "half_open",
        }
    }

    pub(super) fn count(&mut self, attempt: &Attempt) {
        if attempt.outcome == Outcome::Delivered {
            self.enter(self.state);
        } else if attempt.counts {
            if self.failures == 0 {
                self.first = attempt.message;
            }
            self.spans_two |= self.first != attempt.message;
            self.failures = self.failures.saturating_add(1);
        }
    }

    pub(super) fn enter(&mut self, state: CircuitState) {
        *self = Self { state, ..Self::default() };
    }

    /// The state to enter after a failure that counts, if it is another one.
    pub(super) fn after_failure(
        &self,
        rules: &CircuitRules,
        was_probe: bool,
        now: Time,
    ) -> Option<CircuitState> {
        let cooldown = match self.state {
            CircuitState::Closed if self.failures >= rules.failures && self.spans_two => {
                rules.cooldown
            }
            CircuitState::Open { cooldown_ms, .. } if was_probe => {
                (Duration::from_millis(cooldown_ms) * 2).min(rules.max_cooldown).max(rules.cooldown)
            }
            _ => return None,
        };
        Some(CircuitState::Open { until: now + cooldown, cooldown_ms: cooldown.as_millis() as u64 })
    }
}
