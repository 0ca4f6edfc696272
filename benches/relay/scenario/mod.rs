//! The questions that the benchmark answers, a file for each.

mod backlog;
mod bounded;
mod hanging;
mod idle;
mod large;
mod latency;
mod sustained;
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
    /// Memory, restart time and drain rate with 10 million deliveries pending
    Backlog,
    /// Memory and start time with 100,000 idle destinations
    Idle,
    /// A healthy receiver's throughput beside 1,000 that hang
    Hanging,
    /// Memory under 200 senders of 25 MiB, and small messages beside them
    Large,
    /// The folder's size while five times max_size flows through
    Bounded,
    /// Throughput against nginx over five minutes, with clean-up going on
    Sustained,
}

pub async fn run_all(bench: &Bench) -> Result<()> {
    for scenario in bench.options.scenarios() {
        match scenario {
            Scenario::Throughput => throughput::run(bench).await?,
            Scenario::Latency => latency::run(bench).await?,
            Scenario::Backlog => backlog::run(bench).await?,
            Scenario::Idle => idle::run(bench).await?,
            Scenario::Hanging => hanging::run(bench).await?,
            Scenario::Large => large::run(bench).await?,
            Scenario::Bounded => bounded::run(bench).await?,
            Scenario::Sustained => sustained::run(bench).await?,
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
