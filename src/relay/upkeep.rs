//! The work that goes on beside deliveries: checkpoints, clean-up, key files and small chores.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::dispatch::{Context, Registry};
use crate::model::{Record, Time};
use crate::observe::spawn_vital;
use crate::store::{self, Host, Janitor, Keys, Progress, Snapshot};

const TICK: Duration = Duration::from_millis(250);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// The handle ends once the relay is stopping and has its last checkpoint.
pub fn start(
    context: &Arc<Context>,
    registry: &Arc<Registry>,
    mut janitor: Janitor,
    keys: Keys,
) -> JoinHandle<()> {
    let chores = context.clone();
    repeat(context, "the upkeep", move |_| {
        chores.metrics.upkeep();
        chores.clock.stamp();
        chores.blobs.tidy();
        Ok(())
    });
    // Each has a loop of its own, so that memory stays capped through a long merge or checkpoint.
    let (clock, merged) = (context.clock.clone(), keys.clone());
    repeat(context, "writing idempotency keys", move |_| {
        if keys.wants_flush() { Ok(keys.flush()?) } else { Ok(()) }
    });
    repeat(context, "merging idempotency keys", move |last| {
        if last { Ok(()) } else { Ok(merged.maintain(clock.now())?) }
    });
    let mut host =
        Live { context: context.clone(), registry: registry.clone(), runtime: Handle::current() };
    repeat(context, "clean-up", move |last| match last {
        true => Ok(janitor.finish(&mut host)?),
        false => Ok(janitor.round(&mut host)?),
    })
}

/// Runs `chore` off the runtime on each tick and each new segment, and a last time on stopping.
fn repeat(
    context: &Arc<Context>,
    what: &'static str,
    mut chore: impl FnMut(bool) -> anyhow::Result<()> + Send + 'static,
) -> JoinHandle<()> {
    let context = context.clone();
    spawn_vital(what, async move {
        let mut segments = context.segment.subscribe();
        let mut quiet_until = Time::default();
        loop {
            let last = tokio::select! {
                biased;
                () = context.stopping.cancelled() => true,
                _ = tokio::time::timeout(TICK, segments.changed()) => false,
            };
            let result;
            (result, chore) = match spawn_blocking(move || (chore(last), chore)).await {
                Ok(done) => done,
                Err(error) if error.is_cancelled() => return Ok(()),
                Err(error) => return Err(error.to_string()),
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

struct Live {
    context: Arc<Context>,
    registry: Arc<Registry>,
    runtime: Handle,
}

impl Host for Live {
    fn now(&self) -> Time {
        self.context.clock.now()
    }

    fn progress(&self) -> Progress {
        self.context.state.read().progress()
    }

    /// The pump holds the state's lock while it mails a commit to the actors. So this request
    /// reaches each of them after all of the state's last batch, and before any of the next.
    fn snapshot(&mut self) -> Snapshot {
        let guard = self.context.state.read();
        let (state, lanes) =
            (guard.clone(), self.registry.survey(|id, lane| (id, Box::new(lane.clone()))));
        drop(guard);
        Snapshot { state, lanes: self.runtime.block_on(lanes).into_iter().collect() }
    }

    fn append(&mut self, records: Vec<(Record, Bytes)>) -> Result<(), store::Error> {
        self.runtime.block_on(async {
            self.context.journal.append(records).await?;
            self.registry.ask_running(|_, _| ()).await;
            Ok(())
        })
    }

    fn roll(&mut self) -> Result<(), store::Error> {
        Ok(self.runtime.block_on(self.context.journal.roll())?)
    }
}
