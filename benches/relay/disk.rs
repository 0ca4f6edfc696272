//! What one sync costs: the floor under any relay that answers only after a write is durable.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::oneshot;

use crate::bench::Bench;
use crate::cores;
use crate::ledger::Latencies;
use crate::pace::Pace;

/// Times appends of 1 KB, each with its `fdatasync`, on the subject's core and disk. A disk that
/// is slower than the pace syncs back to back.
pub async fn time_syncs(bench: &Bench, per_second: u32) -> Result<Latencies> {
    let scratch = bench.scratch()?;
    let mut file = File::create(scratch.path().join("appends"))?;
    let (core, end) = (bench.cores.subject, Instant::now() + bench.options.window());
    let mut measure = move || {
        cores::pin(core)?;
        let mut syncs = Latencies::default();
        Pace::starting_now(per_second).run(|| {
            let start = Instant::now();
            file.write_all(&[b'x'; 1024])?;
            file.sync_data()?;
            syncs.record(start.elapsed());
            Ok(Instant::now() < end)
        })?;
        Ok(syncs)
    };
    let (done, result) = oneshot::channel();
    thread::spawn(move || done.send(measure()).is_ok());
    result.await?
}
