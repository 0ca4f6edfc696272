//! One job that sends a million dead letters again, beside another destination's steady traffic.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::bench::Bench;
use crate::compare::Comparison;
use crate::flow::Flow;
use crate::ledger::Timings;
use crate::load::Rate;
use crate::relay::{MAIN, Relay, route};
use crate::report::{memory, verdict};
use crate::spell::Contender;

const BODY: usize = 100;
const OTHER: &str = "other";
const OTHER_PER_SECOND: u32 = 500;
/// For the body cache and the attempts in flight, neither of which grows with the job.
const ALLOWANCE_MEGABYTES: f64 = 48.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let count = bench.options.scaled(1_000_000);
    println!("\nRedrive: {count} dead letters of {BODY} bytes, which expired while paused");
    let (flow, other) = (Flow::of_size(BODY)?, Flow::of_size(BODY)?);
    let config = route(OTHER, other.address) + &route(MAIN, flow.address);
    let mut relay = Relay::start(bench, &format!("{config}max_age = '100ms'\n")).await?;
    relay.operate(MAIN, "pause").await?;
    flow.store(relay.envelopes(&[MAIN]).in_arrays(1_000), count).await?;
    relay.reach("dead_letters", count).await?;
    relay.indexed().await?;
    relay.configure(&config)?;
    relay.restart(bench, Signal::TERM).await?;
    relay.operate(MAIN, "resume").await?;

    let quiet = p99(bench, &relay, &other).await?;
    let live = Flow::of_size(BODY)?;
    let live_relay = Relay::start(bench, &route(MAIN, live.address)).await?;
    let live = Contender::of(live, live_relay, |relay| relay.envelopes(&[MAIN]));
    live.spell(bench).await?;
    let mut live_rates = vec![live.spell(bench).await?];
    relay.process.forget_peak()?;
    let resident = relay.process.peak_resident_bytes()? as f64 / 1e6;

    let start = Instant::now();
    let job = relay.admin("POST", "/jobs", r#"{"action":"redrive"}"#);
    let (_, busy) = tokio::try_join!(job, p99(bench, &relay, &other))?;
    let outlasted = flow.counts().outstanding() > 0;
    let mut running = start.elapsed();
    // A job cannot be paused, so the whole relay is frozen while live traffic has its turn.
    while flow.counts().outstanding() > 0 {
        let (start, before) = (Instant::now(), flow.counts().delivered);
        while start.elapsed() < 4 * bench.options.spell() && flow.counts().outstanding() > 0 {
            sleep(Duration::from_millis(5)).await;
        }
        running += start.elapsed();
        ensure!(flow.counts().delivered > before, "the redrive stalled after {before} deliveries");
        relay.process.signal(Signal::STOP)?;
        live_rates.push(live.spell(bench).await?);
        relay.process.signal(Signal::CONT)?;
    }
    flow.settle().await?;
    relay.reach("dead_letters", 0).await?;

    if outlasted {
        let baseline = live_rates.iter().sum::<f64>() / live_rates.len() as f64;
        let subject = count as f64 / running.as_secs_f64();
        Comparison { subject, baseline }.report("the redrive against live traffic", 0.8);
        let most = 2.0 * quiet + 1.0;
        let claim = format!(
            "another destination's p99: {quiet:.2} ms before, {busy:.2} during; the target is \
             under {most:.2}, which is twice and 1 ms"
        );
        verdict(busy < most, &claim);
    } else {
        println!("The job ended too soon to judge rate and latency; raise --scale.");
    }
    let what = format!("redriving, from {resident:.1} MB");
    memory(&what, &relay.process, resident + ALLOWANCE_MEGABYTES)
}

/// Milliseconds from sender to receiver. There is no warm-up, since a job's start counts.
async fn p99(bench: &Bench, relay: &Relay, flow: &Flow) -> Result<f64> {
    flow.ledger.borrow_mut().timings = Timings::default();
    flow.ledger.borrow_mut().open_window();
    let rate = Rate::PerSecond(OTHER_PER_SECOND);
    let load = flow.load(relay.inbound(OTHER), bench.options.senders, rate).await?;
    sleep(bench.options.window_or(2)).await;
    load.stop().await?;
    flow.settle().await?;
    ensure!(flow.counts().refused == 0, "the other destination's messages were refused");
    Ok(flow.ledger.borrow().timings.receiver.millis_at(99.0))
}
