//! Very many destinations, each of which has had one message.

use anyhow::Result;
use rustix::process::Signal;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::relay::{Relay, destination};
use crate::report::memory;

const MOST_MEGABYTES: f64 = 256.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let count = bench.options.scaled(100_000);
    println!("\nIdle: {count} destinations in the config file");
    // Each destination makes a secret of its own, which the receiver does not know.
    let flow = Flow::new(bench.bodies.clone(), None)?;
    let names: Vec<_> = (0..count).map(|number| format!("idle-{number}")).collect();
    let config: String = names.iter().map(|name| destination(name, flow.address)).collect();
    let mut relay = Relay::start(bench, &config).await?;
    memory(&format!("first start, in {:.2?}", relay.start_up), &relay.process, MOST_MEGABYTES)?;

    // A thousand at a time, or this would measure destinations that are all busy at once.
    for names in names.chunks(1_000) {
        flow.store(relay.envelopes(names).in_arrays(250), names.len()).await?;
        flow.settle().await?;
    }
    memory("after a message to each", &relay.process, MOST_MEGABYTES)?;
    let time = relay.restart(bench, Signal::TERM).await?;
    memory(&format!("restart, in {time:.2?}"), &relay.process, MOST_MEGABYTES)
}
