//! The questions that the benchmark answers, a file for each.

mod latency;
mod throughput;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::load::Rate;
use crate::report::Series;
use crate::trial::Bench;

#[derive(Clone, Copy, ValueEnum)]
pub enum Scenario {
    /// Messages accepted and delivered a second, against nginx
    Throughput,
    /// Time from sender to receiver at 2,000 a second, against one disk sync
    Latency,
}

pub async fn run_all(bench: &Bench) -> Result<()> {
    for scenario in bench.options.scenarios() {
        match scenario {
            Scenario::Throughput => throughput::run(bench).await?,
            Scenario::Latency => latency::run(bench).await?,
        }
    }
    Ok(())
}

/// Measures each subject once a round, so that the machine's drift falls on all of them alike.
async fn interleave(
    bench: &Bench,
    rate: Rate,
    mut after_round: impl AsyncFnMut() -> Result<()>,
) -> Result<Vec<Series>> {
    let subjects = bench.options.subjects().iter();
    let mut all: Vec<_> = subjects.map(|&subject| Series { subject, trials: vec![] }).collect();
    let rounds = bench.options.rounds();
    for round in 1..=rounds {
        for Series { subject, trials } in &mut all {
            let name = subject.name();
            let trial = bench.trial(*subject, rate).await;
            let trial = trial.with_context(|| format!("cannot measure {name}"))?;
            eprintln!("round {round} of {rounds}: {name} {:.0}/s", trial.rate);
            trials.push(trial);
        }
        after_round().await?;
    }
    Ok(all)
}
