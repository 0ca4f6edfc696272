//! The work that goes on beside deliveries: checkpoints, clean-up, key files and small chores.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::desk::Live;
use crate::dispatch::Context;
use crate::model::Time;
use crate::observe::spawn_vital;
use crate::store::{Desk, Error, Janitor, Keys};

const TICK: Duration = Duration::from_millis(250);
/// A transaction writes a page for each destination or tenant in it, however few its messages.
/// Readers do not wait for this: they bring the index up to date themselves.
const INDEX_EVERY: Duration = Duration::from_secs(1);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// The handle ends once the relay is stopping and has its last checkpoint.
pub fn start(live: &Live, mut janitor: Janitor, keys: Keys) -> std::io::Result<JoinHandle<()>> {
    let context = &live.context;
    let chores = context.clone();
    repeat(context, "the upkeep", move |_| {
        chores.metrics.upkeep();
        chores.clock.stamp();
        Ok(())
    });
    let desk = live.clone();
    std::thread::Builder::new().name("history".into()).spawn(move || follow(&desk))?;
    // Each has a loop of its own, so that memory stays capped through a long merge or checkpoint.
    let (clock, merged) = (context.clock.clone(), keys.clone());
    repeat(context, "writing idempotency keys", move |_| {
        if keys.wants_flush() { Ok(keys.flush()?) } else { Ok(()) }
    });
    repeat(context, "merging idempotency keys", move |last| {
        if last { Ok(()) } else { Ok(merged.maintain(clock.now())?) }
    });
    let mut desk = live.clone();
    Ok(repeat(context, "clean-up", move |last| {
        let erased = desk.operator.clone().resume_erasure(&mut desk);
        Ok(if last { janitor.finish(&mut desk) } else { janitor.round(&mut desk) }.and(erased)?)
    }))
}

/// Keeps the index close behind the log.
fn follow(desk: &Live) {
    // On Linux this lowers one thread alone, so on a busy core requests go first.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
    let mut was_failing = false;
    while !desk.context.stopping.is_cancelled() {
        let mut indexed = Ok(());
        desk.context.blobs.tidy(|| {
            indexed = desk.operator.history.catch_up(desk.state(|state| state.mark.sequence), TICK);
            indexed.is_ok()
        });
        match &indexed {
            Err(Error::Indexing) => continue,
            Err(error) if !was_failing => {
                tracing::warn!("indexing failed, and will be tried again: {error}")
            }
            _ => {}
        }
        was_failing = indexed.is_err();
        std::thread::sleep(INDEX_EVERY);
    }
}

/// Runs `chore` off the runtime on each tick and each new segment, and a last time on stopping.
///
/// It keeps to one thread. Ticks that went round the runtime's pool would keep alive all the threads
/// that a burst of reads once needed, and each would come to hold the memory of its own checkpoint.
fn repeat(
    context: &Arc<Context>,
    what: &'static str,
    mut chore: impl FnMut(bool) -> anyhow::Result<()> + Send + 'static,
) -> JoinHandle<()> {
    let context = context.clone();
    let ((ask, mut asked), (tell, mut told)) = (mpsc::channel(1), mpsc::channel(1));
    let worker = spawn_blocking(move || {
        while let Some(last) = asked.blocking_recv() {
            let _ = tell.blocking_send(chore(last));
        }
    });
    spawn_vital(what, async move {
        let mut segments = context.segment.subscribe();
        let mut quiet_until = Time::default();
        loop {
            let last = tokio::select! {
                biased;
                () = context.stopping.cancelled() => true,
                _ = tokio::time::timeout(TICK, segments.changed()) => false,
            };
            let _ = ask.send(last).await;
            let Some(result) = told.recv().await else {
                let failure = worker.await.err().filter(|error| !error.is_cancelled());
                return failure.map_or(Ok(()), |error| Err(error.to_string()));
            };
            match result {
                Err(error)
                    if !context.stopping.is_cancelled() && context.clock.now() >= quiet_until =>
                {
                    tracing::warn!("{what} failed, and will be tried again: {error}");
                    quiet_until = context.clock.now() + COMPLAIN_EVERY;
                }
                _ if last => return Ok(()),
                _ => {}
            }
        }
    })
}
