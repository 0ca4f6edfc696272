//! Millions of deliveries for a paused destination: memory, restarts and the drain.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::bench::Bench;
use crate::compare::Comparison;
use crate::flow::Flow;
use crate::relay::{MAIN, Relay, route};
use crate::report::{memory, verdict};

const SMALL: usize = 100;
const LARGE: usize = 16 << 10;
const ARRAY: usize = 1_000;
const ENDINGS: [(&str, Signal); 2] = [("kill -9", Signal::KILL), ("SIGTERM", Signal::TERM)];

pub async fn run(bench: &Bench) -> Result<()> {
    println!("\nBacklog: bodies of {SMALL} bytes, in arrays of {ARRAY}");
    pending(bench).await?;
    body_size(bench).await?;
    history(bench).await
}

async fn paused(bench: &Bench, body_size: usize) -> Result<(Flow, Relay)> {
    let flow = Flow::of_size(body_size)?;
    let relay = Relay::start(bench, &route(MAIN, flow.address)).await?;
    relay.operate(MAIN, "pause").await?;
    Ok((flow, relay))
}

async fn pending(bench: &Bench) -> Result<()> {
    let (flow, mut relay) = paused(bench, SMALL).await?;
    let (mut stored, mut storing) = (0, Duration::ZERO);
    for (count, megabytes) in [(2_000_000, 256.0), (10_000_000, 640.0)] {
        let count = bench.options.scaled(count);
        storing += flow.store(relay.envelopes(&[MAIN]).in_arrays(ARRAY), count - stored).await?;
        stored = count;
        memory(&format!("{count} pending, stored in {storing:.2?}"), &relay.process, megabytes)?;
    }
    for (name, signal) in ENDINGS {
        let time = relay.restart(bench, signal).await?;
        let share = time.div_duration_f64(storing);
        let claim = format!(
            "restart after {name}: {time:.2?}, or {share:.3} of storing; the target is under 0.1"
        );
        verdict(share < 0.1, &claim);
        memory(&format!("restart after {name}"), &relay.process, 640.0)?;
    }

    let window = bench.options.window_or(2);
    let live = async || {
        let flow = Flow::of_size(SMALL)?;
        let relay = Relay::start(bench, &route(MAIN, flow.address)).await?;
        bench.rate(&flow, relay.envelopes(&[MAIN]), window).await
    };
    // With no warm-up: the slow start is part of a drain.
    let drain = async || {
        relay.operate(MAIN, "resume").await?;
        let (start, before) = (Instant::now(), flow.counts().delivered);
        while start.elapsed() < 2 * window && flow.counts().outstanding() > 0 {
            sleep(Duration::from_millis(5)).await;
        }
        let rate = (flow.counts().delivered - before) as f64 / start.elapsed().as_secs_f64();
        relay.operate(MAIN, "pause").await?;
        Ok(rate)
    };
    Comparison::of(1, drain, live).await?.report("the drain against live traffic", 1.0);
    memory("draining", &relay.process, 640.0)?;
    flow.ensure_intact()
}

async fn body_size(bench: &Bench) -> Result<()> {
    /// For the body cache and the requests in flight, neither of which grows with the backlog.
    const ALLOWANCE_MEGABYTES: f64 = 48.0;
    let count = bench.options.scaled(50_000);
    let backlog = async |size| {
        let (flow, relay) = paused(bench, size).await?;
        flow.store(relay.envelopes(&[MAIN]).in_arrays(50), count).await?;
        anyhow::Ok(relay)
    };
    let small = backlog(SMALL).await?.process.peak_resident_bytes()? as f64 / 1e6;
    let what = format!("{count} bodies of {LARGE} bytes, where small ones take {small:.1} MB");
    memory(&what, &backlog(LARGE).await?.process, small + ALLOWANCE_MEGABYTES)
}

async fn history(bench: &Bench) -> Result<()> {
    let flow = Flow::of_size(SMALL)?;
    let mut relay = Relay::start(bench, &route(MAIN, flow.address)).await?;
    let count = bench.options.scaled(100_000);
    let mut times = Vec::new();
    for more in [count, 9 * count] {
        flow.store(relay.envelopes(&[MAIN]).in_arrays(ARRAY), more).await?;
        flow.settle().await?;
        for (_, signal) in ENDINGS {
            times.push(relay.restart(bench, signal).await?);
        }
    }
    for (index, (name, _)) in ENDINGS.iter().enumerate() {
        let (young, old) = (times[index], times[index + ENDINGS.len()]);
        // A kill falls anywhere between two checkpoints, so equal times are not to be had.
        let most = young.mul_f64(1.5) + Duration::from_millis(100);
        let claim = format!(
            "restart after {name}: {young:.0?} with {count} delivered, {old:.0?} with ten times \
             that; the target is under {most:.0?}"
        );
        verdict(old < most, &claim);
    }
    Ok(())
}
