//! Notices when work is due and none moves through a fault of the relay's own. A receiver that is
//! down, slow or paused is no such fault.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::dispatch::{Context, Registry};

const PATIENCE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(1);

/// What is wrong, and since when. A check is suspect from its start until it has passed, so one
/// that hangs needs nobody to time it.
#[derive(Default)]
pub struct Watchdog(Mutex<Option<(Instant, &'static str)>>);

impl Watchdog {
    pub fn stall(&self) -> Option<&'static str> {
        self.0.lock().filter(|(since, _)| since.elapsed() >= PATIENCE).map(|(_, why)| why)
    }

    fn suspect(&self, why: &'static str) {
        let mut suspicion = self.0.lock();
        *suspicion = Some((suspicion.map_or_else(Instant::now, |(since, _)| since), why));
    }

    pub async fn run(self: Arc<Self>, context: Arc<Context>, registry: Arc<Registry>) {
        let mut reported = false;
        loop {
            let started = Instant::now();
            let mut check = std::pin::pin!(self.check(&context, &registry));
            let has_passed = loop {
                match timeout(PERIOD, &mut check).await {
                    Ok(has_passed) => break has_passed,
                    Err(_) => self.report(&mut reported),
                }
            };
            if has_passed {
                *self.0.lock() = None;
            }
            self.report(&mut reported);
            // With very many busy destinations, asking them all must not become the work.
            tokio::time::sleep((started.elapsed() * 50).clamp(PERIOD, PATIENCE)).await;
        }
    }

    fn report(&self, reported: &mut bool) {
        let stall = self.stall();
        match (stall, std::mem::replace(reported, stall.is_some())) {
            (Some(why), false) => tracing::error!("deliveries have stalled: {why}"),
            (None, true) => tracing::info!("deliveries are moving again"),
            _ => {}
        }
    }

    async fn check(&self, context: &Arc<Context>, registry: &Registry) -> bool {
        self.suspect("the log takes no writes");
        if context.journal.settled().await.is_err() {
            return false;
        }
        self.suspect("stored messages cannot be read");
        if context.blobs.is_stuck() {
            return false;
        }
        self.suspect("a destination's actor does not send what is due");
        let (shared, overdue) = (context.clone(), context.clock.now() - PERIOD);
        let idle = registry.ask_running(move |id, lane| {
            shared
                .rules(id)
                .is_some_and(|rules| lane.could_send(&rules, overdue, shared.clock.now()))
        });
        !idle.await.contains(&true) && !registry.has_overslept(overdue)
    }
}
