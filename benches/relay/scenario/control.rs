//! What order, pull and waiting cost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::all_of;
use crate::bench::Bench;
use crate::flow::Flow;
use crate::process::cpu_time;
use crate::puller::{self, BATCH, WORKERS};
use crate::relay::{MAIN, Relay, route};
use crate::report::verdict;
use crate::spell::Contender;

const ORDERED: &str = "ordered = true\n";
/// "No CPU", given that `/proc` counts in steps of 10 ms.
const MOST_IDLE_PERCENT: f64 = 1.0;

pub async fn run(bench: &Bench) -> Result<()> {
    println!("\nControl: spells of {:?}", bench.options.spell());
    all_of([ordered(bench).await, pull(bench).await, waiting(bench).await])
}

fn keyed(number: usize) -> String {
    format!(r#""destination":"{MAIN}","key":"key-{number}""#)
}

async fn ordered(bench: &Bench) -> Result<()> {
    let keys = bench.options.scaled(1_000);
    let entrance = move |relay: &Relay| relay.envelopes_with((0..keys).map(keyed));
    let subject = Contender::start(bench, |to| route(MAIN, to) + ORDERED, entrance).await?;
    subject.flow.ledger.borrow_mut().ordered_keys = Some(keys);
    let what = format!("ordered over {keys} keys, against unordered");
    subject.against(bench, &Contender::plain(bench, entrance).await?, &what, 0.7).await
}

async fn pull(bench: &Bench) -> Result<()> {
    let entrance = |relay: &Relay| relay.envelopes(&[MAIN]);
    let subject = Contender::start(bench, |_| puller::config(), entrance).await?;
    let push = Contender::plain(bench, entrance).await?;
    let what = format!("{WORKERS} workers that pull up to {BATCH}, against push");
    tokio::select! {
        result = subject.against(bench, &push, &what, 1.0) => result,
        error = puller::work(&subject.relay, &subject.flow) => Err(error),
    }
}

async fn waiting(bench: &Bench) -> Result<()> {
    let count = bench.options.scaled(1_000_000);
    let flow = Flow::of_size(100)?;
    let relay = Relay::start(bench, &(route(MAIN, flow.address) + ORDERED)).await?;
    let fields = (0..count).map(|number| keyed(number) + r#","delay":"1d""#);
    flow.store(relay.envelopes_with(fields).in_arrays(1_000), count).await?;
    relay.indexed().await?;
    // What storing leaves to do, such as a checkpoint, is not the cost of waiting.
    sleep(Duration::from_secs(1)).await;

    let (start, before) = (Instant::now(), cpu_time(relay.process.id())?);
    sleep(bench.options.window_or(3)).await;
    let (used, elapsed) = (cpu_time(relay.process.id())? - before, start.elapsed());
    ensure!(flow.counts().delivered == 0, "delayed messages were delivered early");
    let percent = 100.0 * used.div_duration_f64(elapsed);
    let claim = format!(
        "{count} delayed, each with its own key: {used:?} of CPU in {elapsed:.1?}, or \
         {percent:.1}%; the target is under {MOST_IDLE_PERCENT}%"
    );
    verdict(percent < MOST_IDLE_PERCENT, &claim);
    Ok(())
}
