//! Five times `max_size` through a store that holds an old dead letter.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::load::Rate;
use crate::relay::{MAIN, Relay, route};
use crate::report::verdict;
use crate::tarpit::Tarpit;

const BODY: usize = 4 << 10;
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn run(bench: &Bench) -> Result<()> {
    let max_size = bench.options.scaled(128 << 20).max(4 << 20) as u64;
    println!("\nBounded: max_size is {max_size} bytes");
    let (flow, old, tarpit) = (Flow::of_size(BODY)?, Flow::of_size(BODY)?, Tarpit::start()?);
    let config = format!("[storage]\nmax_size = {max_size}\n{}", route(MAIN, flow.address));
    let failing = route("old", tarpit.address) + "timeout = '100ms'\nretry = { attempts = 1 }";
    let mut relay = Relay::start(bench, &(config.clone() + &failing)).await?;
    old.store(relay.inbound("old"), 1).await?;
    relay.reach("dead_letters", 1).await?;

    let start = Instant::now();
    let load = flow.load(relay.inbound(MAIN), bench.options.senders, Rate::Flat).await?;
    let mut largest = 0;
    while flow.counts().delivered * (BODY as u64) < 5 * max_size {
        ensure!(start.elapsed() < PATIENCE, "the messages did not pass in {PATIENCE:?}");
        largest = largest.max(relay.folder_size()?);
        sleep(Duration::from_millis(2)).await;
    }
    load.stop().await?;
    flow.settle().await?;
    let claim = format!(
        "five times max_size passed in {:.1?}, with {} refused; the folder reached {:.3} of it",
        start.elapsed(),
        flow.counts().refused,
        largest as f64 / max_size as f64
    );
    verdict(largest <= max_size, &claim);

    relay.configure(&(config + &route("old", old.address)))?;
    relay.restart(bench, Signal::KILL).await?;
    let letters = relay.admin("GET", "/dead-letters", "").await?;
    let id = letters[0]["id"].as_str().context("the old dead letter is gone")?;
    relay.admin("POST", &format!("/dead-letters/{id}/retry"), "").await?;
    old.settle().await?;
    verdict(true, "the old dead letter was redriven whole");
    Ok(())
}
