//! Measures the `hookwal` binary from outside, beside nginx and BullMQ. Needs Linux and two cores.
//!
//! A `scenario` is made of `trial`s. A trial starts one `subject` on a core of its own, and runs
//! the `load` and the `receiver` on another, with a `ledger` of every message between them.
//!
//! Other scenarios are put together from a `relay` with any config, a `flow` for each kind of
//! traffic, an `Entrance` that gives requests their shape, and `compare` for a ratio of `spell`s.
//! What `hookwal bench` uses too is in the crate `hookwal-load`.

#[path = "../../tests/relay/support/tls.rs"]
#[expect(dead_code, reason = "only the tests need clients' certificates")]
mod authority;
mod bench;
mod bullmq;
#[path = "../../tests/relay/support/postgres.rs"]
#[expect(dead_code, reason = "only the tests need a standby")]
mod cluster;
mod compare;
mod cores;
mod disk;
mod nginx;
mod options;
mod peer;
mod puller;
mod report;
mod scenario;
mod spell;
mod subject;
mod tarpit;
mod tls;
mod trial;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use hookwal_load::{bodies, flow, ledger, load, pace, process, provider, receiver, relay, wire};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::LocalSet;

use crate::bench::Bench;
use crate::options::Options;
use crate::scenario::Scenario;

/// Measures the relay on one core beside nginx, with the load and the receiver on another.
///
/// Fails if a message is lost, altered or unsigned. A missed target is only reported.
#[derive(Parser)]
#[command(bin_name = "benches/run")]
struct Arguments {
    /// What to measure [default: throughput and latency; with --only, throughput]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    options: Options,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(Arguments { mut scenarios, options }: Arguments) -> Result<()> {
    // `cargo test --all-targets` starts this program too, but without the flag.
    if !options.bench {
        eprintln!("Nothing measured: use `cargo bench --bench relay`, or pass --bench.");
        return Ok(());
    }
    if scenarios.is_empty() {
        scenarios.push(Scenario::Throughput);
        scenarios.extend(options.only.is_empty().then_some(Scenario::Latency));
    }
    let bench = Bench::prepare(options)?;
    println!("{bench}");

    // Leaving by way of an error ends the subjects and removes their data.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let tasks = LocalSet::new();
    tokio::select! {
        result = tasks.run_until(scenario::run_all(&bench, &scenarios)) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
