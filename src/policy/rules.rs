//! The settings that govern one destination's deliveries.

use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub timeout: Duration,
    pub concurrency: u32,
    pub retry: Retry,
    pub retry_on: StatusSet,
    pub max_age: Duration,
    pub circuit: Option<CircuitRules>,
    pub rate: Option<super::Rate>,
    pub ordered: bool,
    pub debounce: Option<Duration>,
    pub pull: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(15),
            concurrency: 64,
            retry: Retry::PATIENT,
            retry_on: StatusSet(vec![408..=408, 425..=425, 429..=429, 500..=599]),
            max_age: Duration::from_secs(7 * 24 * 3600),
            circuit: Some(CircuitRules::DEFAULT),
            rate: None,
            ordered: false,
            debounce: None,
            pull: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatusSet(pub Vec<RangeInclusive<u16>>);

impl StatusSet {
    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CircuitRules {
    pub failures: u32,
    pub cooldown: Duration,
    pub max_cooldown: Duration,
}

impl CircuitRules {
    pub const DEFAULT: Self = Self {
        failures: 5,
        cooldown: Duration::from_secs(10),
        max_cooldown: Duration::from_secs(120),
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    /// The budget, the first attempt included.
    pub attempts: u16,
    pub backoff: Backoff,
    /// The longest backoff before jitter, and the cap on `Retry-After`.
    pub max: Duration,
    /// The largest share of a delay that is added at random.
    pub jitter: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backoff {
    Exponential {
        base: Duration,
        factor: f64,
    },
    /// The delay after each attempt. The last one repeats.
    Listed(Vec<Duration>),
}

impl Retry {
    const DOUBLING: Backoff = Backoff::Exponential { base: Duration::from_secs(1), factor: 2.0 };
    pub const QUICK: Self =
        Self { attempts: 5, backoff: Self::DOUBLING, max: Duration::from_secs(60), jitter: 0.25 };
    pub const PATIENT: Self = Self {
        attempts: 25,
        backoff: Self::DOUBLING,
        max: Duration::from_secs(6 * 3600),
        jitter: 0.25,
    };

    /// The delay after attempt `n` of a budget, counted from 1. `chance` lies in `0..1`.
    pub fn delay(&self, n: u16, chance: f64) -> Duration {
        let earlier = n.saturating_sub(1);
        let seconds = match &self.backoff {
            Backoff::Exponential { base, factor } => {
                let growth = factor.powi(earlier.into()).min(f64::MAX);
                (base.as_secs_f64() * growth).min(self.max.as_secs_f64())
            }
            Backoff::Listed(delays) => {
                let delay = delays.get(usize::from(earlier)).or(delays.last());
                delay.map_or(0.0, Duration::as_secs_f64)
            }
        };
        Duration::try_from_secs_f64(seconds * (1.0 + self.jitter * chance)).unwrap_or(Duration::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_max_and_jitter_only_adds() {
        let delays: Vec<_> = (1..=8).map(|n| Retry::QUICK.delay(n, 0.0).as_secs()).collect();
        assert_eq!(delays, [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(Retry::QUICK.delay(u16::MAX, 1.0), Duration::from_secs(75));
    }

    #[test]
    fn patient_lasts_about_three_days() {
        let total: Duration = (1..25).map(|n| Retry::PATIENT.delay(n, 0.5)).sum();
        assert_eq!(total.as_secs() / 3600, 70);
    }

    #[test]
    fn listed_delays_are_taken_as_written() {
        let backoff = Backoff::Listed(vec![Duration::from_secs(5), Duration::from_secs(86_400)]);
        let retry = Retry { backoff, ..Retry::QUICK };
        assert_eq!([1, 2, 3].map(|n| retry.delay(n, 0.0).as_secs()), [5, 86_400, 86_400]);
    }
}
