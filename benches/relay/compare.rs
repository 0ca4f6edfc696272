//! One rate against another, on a machine whose speed drifts.

use anyhow::Result;

pub struct Comparison {
    pub subject: f64,
    pub baseline: f64,
}

impl Comparison {
    /// The mean rates of `rounds` runs of `subject`, and of `baseline` before, between and after.
    pub async fn of(
        rounds: u16,
        mut subject: impl AsyncFnMut() -> Result<f64>,
        mut baseline: impl AsyncFnMut() -> Result<f64>,
    ) -> Result<Self> {
        let mut means = Self { subject: 0.0, baseline: 0.0 };
        let mut before = baseline().await?;
        for round in 1..=rounds {
            let (rate, after) = (subject().await?, baseline().await?);
            eprintln!("round {round} of {rounds}: {rate:.0}/s, between {before:.0} and {after:.0}");
            means.subject += rate / f64::from(rounds);
            means.baseline += before.midpoint(after) / f64::from(rounds);
            before = after;
        }
        Ok(means)
    }

    pub fn report(&self, what: &str, least: f64) {
        let Self { subject, baseline } = self;
        let ratio = subject / baseline;
        let claim = format!(
            "{what}: {subject:.0} against {baseline:.0} a second, or {ratio:.3}; \
             the target is {least:.2} or more"
        );
        crate::report::verdict(ratio >= least, &claim);
    }
}
