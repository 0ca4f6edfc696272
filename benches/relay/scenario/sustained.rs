//! Minutes at full speed on one store, with checkpoints and clean-up going on.

use std::time::Duration;

use anyhow::Result;

use super::throughput::LEAST_OF_NGINX;
use crate::bench::Bench;
use crate::compare::Comparison;
use crate::flow::Flow;
use crate::load::Entrance;
use crate::nginx;
use crate::relay::{MAIN, Relay, SECRET, route};
use crate::report::verdict;
use crate::tls::Sides;

const NGINX_SPELL: Duration = Duration::from_secs(2);

pub async fn run(bench: &Bench) -> Result<()> {
    let (total, rounds) = (bench.options.window_or(300), bench.options.rounds());
    let max_size = bench.options.scaled(1 << 30).max(4 << 20) as u64;
    println!("\nSustained: {total:?} in {rounds} legs, with a max_size of {max_size} bytes");
    let flow = Flow::new(bench.bodies.clone(), Some(SECRET))?;
    let config = format!("[storage]\nmax_size = {max_size}\n{}", route(MAIN, flow.address));
    let relay = Relay::start(bench, &config).await?;
    let proxied = Flow::new(bench.bodies.clone(), None)?;
    let proxy = nginx::start(bench, proxied.address, Sides::default()).await?;

    let leg = total / u32::from(rounds);
    let hookwal = async || bench.rate(&flow, relay.inbound(MAIN), leg).await;
    let nginx = async || {
        bench.rate(&proxied, Entrance::bare(proxy.address, "/hook"), NGINX_SPELL.min(leg)).await
    };
    Comparison::of(rounds, hookwal, nginx)
        .await?
        .report("/in/SOURCE against nginx", LEAST_OF_NGINX);

    let counts = flow.counts();
    let passed = (counts.delivered * bench.bodies.mean_length() as u64) as f64 / max_size as f64;
    let claim = format!(
        "{passed:.1} times max_size passed, with {} refused and {:.1} MB at most; \
         the target is over 1, so that clean-up ran",
        counts.refused,
        relay.process.peak_resident_bytes()? as f64 / 1e6
    );
    verdict(passed > 1.0, &claim);
    Ok(())
}
