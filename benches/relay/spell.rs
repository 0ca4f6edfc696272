//! Short bursts through subjects that stay up, so that two can take turns faster than the machine
//! drifts. A spell is timed until all of it is delivered and indexed: work put off earns nothing,
//! and does not fall into the other's turn. Work that comes once in many seconds may be missed.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::bench::Bench;
use crate::compare::Comparison;
use crate::flow::Flow;
use crate::load::{Entrance, Rate};
use crate::nginx;
use crate::relay::{MAIN, Relay, SECRET, route};
use crate::tls::Sides;

/// Deliveries a second. With a count, the spell lasts until that many are sent.
pub async fn spell(
    bench: &Bench,
    flow: &Flow,
    entrance: Entrance,
    rate: Rate,
    relay: Option<&Relay>,
) -> Result<f64> {
    let load = flow.load(entrance, bench.options.senders, rate).await?;
    let (start, before) = (Instant::now(), flow.counts());
    if let Rate::Count(_) = rate {
        load.finish().await?;
    } else {
        sleep(bench.options.spell()).await;
        load.stop().await?;
    }
    flow.settle().await?;
    if let Some(relay) = relay {
        relay.indexed().await?;
    }
    let (elapsed, after) = (start.elapsed(), flow.counts());
    ensure!(after.refused == 0, "{} messages were refused", after.refused);
    Ok((after.delivered - before.delivered) as f64 / elapsed.as_secs_f64())
}

/// A relay, and the traffic that it gets in each spell.
pub struct Contender {
    pub flow: Flow,
    pub relay: Relay,
    entrance: Box<dyn Fn(&Relay) -> Entrance>,
}

impl Contender {
    /// `config` is given the receiver's address. Its destinations sign with `SECRET`.
    pub async fn start(
        bench: &Bench,
        config: impl FnOnce(SocketAddr) -> String,
        entrance: impl Fn(&Relay) -> Entrance + 'static,
    ) -> Result<Self> {
        let flow = Flow::new(bench.bodies.clone(), Some(SECRET))?;
        let relay = Relay::start(bench, &config(flow.address)).await?;
        Ok(Self::of(flow, relay, entrance))
    }

    pub fn of(flow: Flow, relay: Relay, entrance: impl Fn(&Relay) -> Entrance + 'static) -> Self {
        Self { flow, relay, entrance: Box::new(entrance) }
    }

    /// One source and one destination.
    pub async fn plain(
        bench: &Bench,
        entrance: impl Fn(&Relay) -> Entrance + 'static,
    ) -> Result<Self> {
        Self::start(bench, |receiver| route(MAIN, receiver), entrance).await
    }

    pub async fn spell(&self, bench: &Bench) -> Result<f64> {
        spell(bench, &self.flow, (self.entrance)(&self.relay), Rate::Flat, Some(&self.relay)).await
    }

    pub async fn against(&self, bench: &Bench, other: &Self, what: &str, least: f64) -> Result<()> {
        self.judge(bench, async || other.spell(bench).await, what, least).await
    }

    pub async fn against_nginx(&self, bench: &Bench, what: &str, least: f64) -> Result<()> {
        let flow = Flow::new(bench.bodies.clone(), None)?;
        let nginx = nginx::start(bench, flow.address, Sides::default()).await?;
        let entrance = || Entrance::bare(nginx.address, "/hook");
        let baseline = async || spell(bench, &flow, entrance(), Rate::Flat, None).await;
        self.judge(bench, baseline, what, least).await
    }

    async fn judge(
        &self,
        bench: &Bench,
        baseline: impl AsyncFn() -> Result<f64>,
        what: &str,
        least: f64,
    ) -> Result<()> {
        if !bench.options.wants(what) {
            return Ok(());
        }
        let subject = async || self.spell(bench).await;
        let comparison = async {
            // The first spells open connections and raise concurrency, and do not count.
            subject().await?;
            baseline().await?;
            Comparison::of(bench.options.rounds(), &subject, &baseline).await
        };
        comparison.await.with_context(|| format!("cannot measure {what}"))?.report(what, least);
        Ok(())
    }
}
