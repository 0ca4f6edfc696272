//! What it costs to be watched.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use tokio::io::{copy, sink};
use tokio::time::sleep;

use crate::bench::Bench;
use crate::flow::Flow;
use crate::relay::{MAIN, Relay, destination, route};
use crate::spell::Contender;

const PAGES: u32 = 10;
const SECOND: Duration = Duration::from_secs(1);

pub async fn run(bench: &Bench) -> Result<()> {
    let dead = bench.options.scaled(1_000_000);
    println!("\nDashboards: spells of {:?}, beside {dead} dead letters", bench.options.spell());
    let (watched, alone) = (start(bench, dead).await?, start(bench, dead).await?);
    let _stalled = watched.relay.stream("/events").await?;
    let pages = (0..PAGES).map(|number| page(&watched.relay, SECOND * number * 3 / PAGES));
    let what = format!("{PAGES} open pages and a stalled reader of /events, against none");
    tokio::select! {
        result = watched.against(bench, &alone, &what, 0.95) => result,
        Err(error) = try_join_all(pages) => Err(error.context("a page failed")),
    }
}

async fn start(bench: &Bench, dead: usize) -> Result<Contender> {
    // A filter that fails makes a dead letter without an attempt.
    let failing = "types = ['*']\nfilter = '1 / (size(type) - size(type)) > 0'\n";
    let config = |to| route(MAIN, to) + &destination("broken", to) + failing;
    let contender = Contender::start(bench, config, |relay| relay.inbound(MAIN)).await?;
    let relay = &contender.relay;
    let envelopes = relay.envelopes_with([r#""type":"any""#.to_owned()].into_iter());
    Flow::of_size(100)?.store(envelopes.in_arrays(1_000), dead).await?;
    relay.reach("dead_letters", dead).await?;
    relay.indexed().await?;
    Ok(contender)
}

/// Asks for what the live dashboard's overview does, until it is dropped.
async fn page(relay: &Relay, opens_after: Duration) -> Result<()> {
    let mut events = relay.stream("/events?max_rate=20").await?;
    let polling = async {
        let mut client = relay.client().await?;
        sleep(opens_after).await;
        loop {
            for path in ["/destinations", "/error-groups?status=failed"] {
                client.call("GET", path, "", |_| Ok(())).await?;
            }
            for _ in 0..3 {
                client.call("GET", "/stats", "", |_| Ok(())).await?;
                sleep(SECOND).await;
            }
        }
    };
    let mut nowhere = sink();
    tokio::select! {
        failed = polling => failed,
        _ = copy(&mut events, &mut nowhere) => bail!("/events ended"),
    }
}
