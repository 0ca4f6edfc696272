//! Many senders of the largest bodies, and small messages beside them.

use anyhow::Result;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::load::Rate;
use crate::relay::{MAIN, Relay, route};
use crate::report::{memory, verdict};

const SENDERS: u16 = 200;
const SMALL_SENDERS: u16 = 8;
const MOST_SMALL_MILLIS: f64 = 1_000.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let size = bench.options.scaled(25 << 20).max(1 << 10);
    println!("\nLarge: {SENDERS} senders of {size} bytes, and {SMALL_SENDERS} of 1024");
    let (large, small) = (Flow::of_size(size)?, Flow::of_size(1 << 10)?);
    let config = route("large", large.address) + &route(MAIN, small.address);
    let relay = Relay::start(bench, &(config + "[storage]\nmax_size = '4GiB'")).await?;

    let heavy = large.load(relay.inbound("large"), SENDERS, Rate::Flat).await?;
    let light = small.load(relay.inbound(MAIN), SMALL_SENDERS, Rate::Flat).await?;
    let trial = bench.measure(&small, light, None, bench.options.window()).await?;
    // The uploads that still wait their turn would take longer than all the rest.
    drop(heavy);
    large.settle().await?;
    small.settle().await?;

    let (counts, p99) = (large.counts(), trial.timings.receiver.millis_at(99.0));
    let claim = format!("{} large bodies delivered, {} refused", counts.delivered, counts.refused);
    verdict(counts.delivered > 0, &claim);
    memory("large bodies", &relay.process, 1_000.0)?;
    let claim = format!(
        "small messages: {:.0} a second, {} refused, p99 to the receiver {p99:.0} ms; \
         the target is none refused and under {MOST_SMALL_MILLIS} ms",
        trial.rate, trial.counts.refused
    );
    verdict(trial.counts.refused == 0 && p99 < MOST_SMALL_MILLIS, &claim);
    Ok(())
}
