//! The usual way to build a durable relay: BullMQ on a Redis that syncs every write.

use std::net::SocketAddr;

use anyhow::Result;

use crate::bench::Bench;
use crate::peer::{Peer, free_address, listening};
use crate::process::Process;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bullmq/relay.js");

pub async fn start(bench: &Bench, receiver: SocketAddr, in_flight: u16) -> Result<Peer> {
    let store = free_address()?;
    let mut redis = Process::command(bench.subject_cores(), "redis-server");
    redis.args(["--bind", "127.0.0.1", "--port", &store.port().to_string(), "--save", ""]);
    redis.args(["--appendonly", "yes", "--appendfsync", "always"]);
    // Hookwal does no clean-up in so short a run, so neither does Redis.
    redis.args(["--auto-aof-rewrite-percentage", "0"]);
    let redis = listening(&mut redis, bench.scratch()?, store).await?;

    let address = free_address()?;
    let mut node = Process::command(bench.subject_cores(), "node");
    node.arg(SCRIPT).args([address.port(), store.port(), in_flight].map(|it| it.to_string()));
    let node = listening(node.arg(format!("http://{receiver}/hook")), bench.scratch()?, address);
    Ok(Peer { processes: vec![node.await?, redis], address })
}
