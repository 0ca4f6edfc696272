//! The log on PostgreSQL against the log in files, with the database on the relay's own core.

use anyhow::Result;

use crate::bench::Bench;
use crate::cluster::Cluster;
use crate::compare::Comparison;
use crate::cores;
use crate::flow::Flow;
use crate::relay::{MAIN, Relay, SECRET, route};

const LEAST_OF_FILES: f64 = 0.25;

pub async fn run(bench: &Bench) -> Result<()> {
    println!("\nThe log on PostgreSQL, which shares the relay's core");
    let (mut peak, mut peak_on_files) = (0, 0);
    let on_postgres = async || {
        // The server's processes inherit the core of the thread that starts them.
        cores::pin(bench.cores.subject)?;
        let cluster = Cluster::create();
        cores::pin(bench.cores.load)?;
        let storage = format!("[storage]\npostgres = '{}'\n", cluster.url("postgres"));
        rate(bench, &storage, &mut peak).await
    };
    let on_files = async || rate(bench, "", &mut peak_on_files).await;
    let comparison = Comparison::of(bench.options.rounds(), on_postgres, on_files).await?;
    comparison.report("PostgreSQL against files", LEAST_OF_FILES);
    let [peak, on_files] = [peak, peak_on_files].map(|bytes| bytes as f64 / 1e6);
    println!("The relay held {peak:.1} MB at most, against {on_files:.1} MB on files.");
    Ok(())
}

async fn rate(bench: &Bench, storage: &str, peak: &mut u64) -> Result<f64> {
    let flow = Flow::new(bench.bodies.clone(), Some(SECRET))?;
    let relay = Relay::start(bench, &(route(MAIN, flow.address) + storage)).await?;
    let rate = bench.rate(&flow, relay.inbound(MAIN), bench.options.window()).await?;
    *peak = relay.process.peak_resident_bytes()?.max(*peak);
    Ok(rate)
}
