//! Against the usual way to build a durable relay: BullMQ on a Redis that syncs every write.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

use crate::flow::Flow;
use crate::load::Entrance;
use crate::process::Process;
use crate::relay::MAIN;
use crate::spell::Contender;
use crate::trial::Bench;
use crate::wire::Connection;

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bullmq/relay.js");

pub async fn run(bench: &Bench) -> Result<()> {
    let flow = Flow::new(bench.bodies.clone(), None)?;
    let (redis, store) = start(bench, "redis-server", |port| {
        format!("--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --save")
            .split(' ')
            .chain([""])
            .map(Into::into)
            .collect()
    })
    .await?;
    let receiver = format!("http://{}/hook", flow.address);
    let (node, front) = start(bench, "node", |port| {
        vec![PEER.into(), port.to_string(), store.port().to_string(), receiver]
    })
    .await?;

    let relay = Contender::plain(bench, |relay| relay.inbound(MAIN)).await?;
    let least = if bench.options.payloads.is_some() { 10.0 } else { 8.0 };
    relay
        .against_peer(bench, &flow, || Entrance::bare(front, "/hook"), "against BullMQ", least)
        .await?;
    let megabytes = (redis.peak_resident_bytes()? + node.peak_resident_bytes()?) / 1_000_000;
    println!("Node and Redis took {megabytes} MB at most.");
    Ok(())
}

/// Runs a program on the subject's core, and waits until it listens on the port that it is given.
async fn start(
    bench: &Bench,
    program: &str,
    arguments: impl FnOnce(u16) -> Vec<String>,
) -> Result<(Process, SocketAddr)> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let mut command = Process::command(bench.cores.subject, program);
    let mut process = Process::spawn(command.args(arguments(address.port())), bench.scratch()?)?;
    let listening = process.wait_for("listener", async |_| Connection::open(address).await.ok());
    listening
        .await
        .with_context(|| format!("{program} did not start; benches/run installs what it needs"))?;
    Ok((process, address))
}
