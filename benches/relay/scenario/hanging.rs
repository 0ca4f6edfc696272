//! A healthy receiver beside a thousand that never answer.

use anyhow::Result;

use crate::bench::Bench;
use crate::compare::Comparison;
use crate::flow::Flow;
use crate::process::Process;
use crate::relay::{MAIN, Relay, SECRET, destination, route};
use crate::tarpit::Tarpit;

const WAITING_FOR_EACH: usize = 20;

pub async fn run(bench: &Bench) -> Result<()> {
    let count = bench.options.scaled(1_000);
    println!("\nHanging: {count} receivers, with {WAITING_FOR_EACH} messages waiting for each");
    let (beside, alone) = (async || rate(bench, count).await, async || rate(bench, 0).await);
    let comparison = Comparison::of(bench.options.rounds(), beside, alone).await?;
    comparison.report("a healthy receiver beside them, against one alone", 0.9);
    Ok(())
}

async fn rate(bench: &Bench, hanging: usize) -> Result<f64> {
    let (flow, tarpit) = (Flow::new(bench.bodies.clone(), Some(SECRET))?, Tarpit::start()?);
    let names: Vec<_> = (0..hanging).map(|number| format!("hanging-{number}")).collect();
    let config: String = names.iter().map(|name| destination(name, tarpit.address)).collect();
    let mut relay = Relay::start(bench, &(config + &route(MAIN, flow.address))).await?;

    let stuck = Flow::new(bench.bodies.clone(), None)?;
    stuck.store(relay.envelopes(&names).in_arrays(100), hanging * WAITING_FOR_EACH).await?;
    let all_hang = async |_: &Process| (tarpit.connections() >= hanging).then_some(());
    relay.process.wait_for("connection for each hanging receiver", all_hang).await?;
    bench.rate(&flow, relay.inbound(MAIN), bench.options.window_or(2)).await
}
