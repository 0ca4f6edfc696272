//! Compiles timeouts, retries and circuits over the rules that they inherit.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::error::{Invalid, field, list};
use super::scalar::ScalarOr;
use super::spec::{CircuitSpec, RetrySpec, RulesSpec};
use super::value::{choice, number, parse_duration, period, timeout};
use crate::policy::{Backoff, CircuitRules, Retry, Rules, StatusSet};

const MAX_ATTEMPTS: u16 = 10_000;

impl RulesSpec {
    /// Gives `base` itself where nothing differs from it.
    pub fn compile(self, base: &Arc<Rules>) -> Result<Arc<Rules>, Invalid> {
        let rules = Rules {
            timeout: field("timeout", self.timeout, timeout)?.unwrap_or(base.timeout),
            concurrency: field("concurrency", self.concurrency, |text| number(text, 1..=10_000))?
                .unwrap_or(base.concurrency),
            retry: self.retry.map_or_else(|| Ok(base.retry.clone()), retry)?,
            retry_on: list("retry_on", self.retry_on, statuses)?
                .map_or_else(|| base.retry_on.clone(), StatusSet),
            max_age: field("max_age", self.max_age, period)?.unwrap_or(base.max_age),
            circuit: self.circuit.map_or(Ok(base.circuit), |spec| circuit(spec, base.circuit))?,
            rate: field("rate", self.rate, super::parse_rate)?.or(base.rate),
            ..Rules::clone(base)
        };
        Ok(if rules == **base { base.clone() } else { Arc::new(rules) })
    }
}

fn statuses(text: &str) -> Result<RangeInclusive<u16>, String> {
    choice(text, &[("3xx", 300..=399), ("4xx", 400..=499), ("5xx", 500..=599)])
        .or_else(|_| number(text, 300..=599).map(|status| status..=status))
        .map_err(|_| r#"expected a status from 300 to 599, or a class such as "5xx""#.into())
}

fn retry(spec: ScalarOr<RetrySpec>) -> Result<Retry, Invalid> {
    match spec {
        ScalarOr::Scalar(word) => {
            choice(word.as_ref(), &[("patient", Retry::PATIENT), ("quick", Retry::QUICK)])
                .map_err(|cause| Invalid::new("retry", cause + " or a table"))
        }
        ScalarOr::Table(table) => retry_table(table).map_err(|error| error.within("retry")),
    }
}

fn retry_table(spec: RetrySpec) -> Result<Retry, Invalid> {
    let base = field("base", spec.base, period)?;
    let factor = field("factor", spec.factor, |text| number(text, 1.0..=100.0))?;
    let max = field("max", spec.max, period)?;
    let mut retry = Retry::PATIENT;
    if let Some(delays) = list("delays", spec.delays, parse_duration)? {
        if base.is_some() || factor.is_some() {
            return Err(Invalid::new("delays", "give `delays` or `base` and `factor`, not both"));
        }
        if delays.len() >= MAX_ATTEMPTS.into() {
            return Err(Invalid::new("delays", format!("give fewer than {MAX_ATTEMPTS} delays")));
        }
        retry.attempts = delays.len() as u16 + 1;
        retry.max = max.unwrap_or(retry.max);
        retry.backoff = Backoff::Listed(delays);
    } else if let Backoff::Exponential { base: first, factor: growth } = &mut retry.backoff {
        (*first, retry.max) = bounds((base, max), (*first, retry.max))
            .ok_or_else(|| Invalid::new("max", "must be at least `base`"))?;
        *growth = factor.unwrap_or(*growth);
    }
    let attempts = field("attempts", spec.attempts, |text| number(text, 1..=MAX_ATTEMPTS))?;
    let jitter = field("jitter", spec.jitter, |text| number(text, 0.0..=1.0))?;
    Ok(Retry {
        attempts: attempts.unwrap_or(retry.attempts),
        jitter: jitter.unwrap_or(retry.jitter),
        ..retry
    })
}

fn circuit(
    spec: ScalarOr<CircuitSpec>,
    base: Option<CircuitRules>,
) -> Result<Option<CircuitRules>, Invalid> {
    let base = base.unwrap_or(CircuitRules::DEFAULT);
    match spec {
        ScalarOr::Scalar(word) => choice(word.as_ref(), &[("true", Some(base)), ("false", None)])
            .map_err(|_| Invalid::new("circuit", "expected true, false or a table")),
        ScalarOr::Table(table) => {
            circuit_table(table, base).map(Some).map_err(|error| error.within("circuit"))
        }
    }
}

fn circuit_table(spec: CircuitSpec, base: CircuitRules) -> Result<CircuitRules, Invalid> {
    let failures = field("failures", spec.failures, |text| number(text, 1..=1_000_000))?;
    let first = field("cooldown", spec.cooldown, period)?;
    let max = field("max_cooldown", spec.max_cooldown, period)?;
    let (cooldown, max_cooldown) = bounds((first, max), (base.cooldown, base.max_cooldown))
        .ok_or_else(|| Invalid::new("max_cooldown", "must be at least `cooldown`"))?;
    Ok(CircuitRules { failures: failures.unwrap_or(base.failures), cooldown, max_cooldown })
}

/// An inherited bound gives way to a written one. `None` if two written ones cross.
fn bounds(
    written: (Option<Duration>, Option<Duration>),
    (low, high): (Duration, Duration),
) -> Option<(Duration, Duration)> {
    match written {
        (Some(low), Some(high)) => (low <= high).then_some((low, high)),
        (Some(low), None) => Some((low, high.max(low))),
        (None, Some(high)) => Some((low.min(high), high)),
        (None, None) => Some((low, high)),
    }
}
