//! The relay's counts and health, for `/stats`, `/ready` and `/metrics`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::Relay;
use crate::ingest::{Code, Rejection};
use crate::model::{DestinationId, Status};
use crate::store::Refusal;

/// Monitoring matters most when the relay is stuck, so it waits for the relay only this long.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, utoipa::ToSchema)]
pub struct Stats {
    pub pending: u64,
    pub delivering: u64,
    pub dead_letters: u64,
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub accepted: u64,
    /// Not counted by tenant.
    pub duplicates: Option<u64>,
    pub unrouted: u64,
}

/// The gauges under one destination label.
#[derive(Default)]
struct Load {
    pending: usize,
    dead: usize,
    oldest: Duration,
    open: u32,
    paused: u32,
}

impl Relay {
    pub async fn stats(&self) -> Stats {
        // Outcomes linger in the journal for a moment. If it is stuck, the counts are just older.
        let _ = timeout(PATIENCE, self.context.journal.sync()).await;
        let totals = self.context.state.read().totals;
        let delivering = (*self.context.delivering.borrow() as u64).min(totals.open());
        Stats {
            pending: totals.open() - delivering,
            delivering,
            dead_letters: totals.dead_letters,
            completed: totals.completed,
            failed: totals.failed,
            cancelled: totals.cancelled,
            accepted: totals.accepted,
            duplicates: Some(totals.duplicates),
            unrouted: totals.unrouted,
        }
    }

    /// One tenant's counts. What has ended is counted only for as long as it is retained.
    pub async fn tenant_stats(&self, tenant: SmolStr) -> Result<Stats, Rejection> {
        let name = tenant.clone();
        let counts = self.read(move |operator| operator.history.counts(&name)).await?;
        let out = self.registry.ask_running(move |_, lane| {
            if lane.posture.tenant.as_ref() == Some(&tenant) { lane.in_flight() as u64 } else { 0 }
        });
        let of = |status: Status| counts.deliveries[status as usize];
        let delivering = out.await.iter().sum::<u64>().min(of(Status::Pending));
        Ok(Stats {
            pending: of(Status::Pending) - delivering,
            delivering,
            dead_letters: of(Status::Failed),
            completed: of(Status::Completed),
            failed: of(Status::Failed),
            cancelled: of(Status::Cancelled),
            accepted: counts.messages,
            duplicates: None,
            unrouted: counts.unrouted,
        })
    }

    pub fn readiness(&self) -> Result<(), Rejection> {
        if self.context.stopping.is_cancelled() {
            return Err(Refusal::Stopping.into());
        }
        if self.context.journal.is_full() {
            return Err(Refusal::Full.into());
        }
        let stalled =
            |why| Err(Code::UNAVAILABLE.because(format!("deliveries have stalled: {why}")));
        self.watchdog.stall().map_or(Ok(()), stalled)
    }

    /// Brings the metrics that are read rather than counted up to date.
    pub async fn refresh_metrics(&self) {
        let (stats, context) = (self.stats().await, &self.context);
        let metrics = &context.metrics;
        let index_lag =
            context.state.read().mark.sequence.saturating_sub(self.operator.history.sequence());
        for (name, help, value) in [
            ("hookwal_accepted_total", "Messages stored.", stats.accepted),
            (
                "hookwal_duplicates_total",
                "Repeats of a stored message.",
                stats.duplicates.unwrap_or(0),
            ),
            ("hookwal_unrouted_total", "Messages that matched no destination.", stats.unrouted),
            ("hookwal_completed_total", "Deliveries that a receiver took.", stats.completed),
            ("hookwal_failed_total", "Deliveries that became dead letters.", stats.failed),
            ("hookwal_cancelled_total", "Deliveries cancelled or discarded.", stats.cancelled),
        ] {
            metrics.counter(name, help, &[]).absolute(value);
        }
        for (name, help, value) in [
            ("hookwal_pending", "Deliveries waiting to be sent.", stats.pending),
            ("hookwal_delivering", "Attempts that are out.", stats.delivering),
            ("hookwal_dead_letters", "Dead letters waiting for an operator.", stats.dead_letters),
            (
                "hookwal_index_lag_batches",
                "Batches of the log that the history index has yet to read.",
                index_lag,
            ),
            ("hookwal_storage_bytes", "What the store takes on disk.", context.space.used()),
            (
                "hookwal_disk_free_bytes",
                "What is free on the store's disk.",
                context.space.free().unwrap_or(0),
            ),
            (
                "hookwal_stalled",
                "1 while due work does not move through a fault of the relay.",
                self.watchdog.stall().is_some().into(),
            ),
            (
                "hookwal_storage_full",
                "1 while messages find no space.",
                context.journal.is_full().into(),
            ),
        ] {
            metrics.gauge(name, help, &[]).set(value as f64);
        }
        for (label, load) in timeout(PATIENCE, self.loads()).await.unwrap_or_default() {
            for (name, help, value) in [
                ("hookwal_destination_pending", "Deliveries not yet ended.", load.pending as f64),
                ("hookwal_destination_dead_letters", "Dead letters.", load.dead as f64),
                (
                    "hookwal_destination_oldest_pending_seconds",
                    "How long the oldest waiting delivery has been sendable.",
                    load.oldest.as_secs_f64(),
                ),
                ("hookwal_destination_circuit_open", "Circuits not closed.", load.open.into()),
                ("hookwal_destination_paused", "Paused destinations.", load.paused.into()),
            ] {
                metrics.gauge(name, help, &[("destination", &label)]).set(value);
            }
        }
    }

    async fn loads(&self) -> BTreeMap<SmolStr, Load> {
        let now = self.context.clock.now();
        let lanes = self.registry.survey(move |id, lane| {
            let load = Load {
                pending: lane.pending.len(),
                dead: lane.dead.len(),
                oldest: lane.pending.oldest().map_or(Duration::ZERO, |entry| now - entry.since),
                open: lane.posture.circuit.is_open().into(),
                paused: lane.posture.paused.into(),
            };
            (id, load)
        });
        let metrics = &self.context.metrics;
        let label = |id: DestinationId| metrics.destination_label(id, &self.name_of(id));
        // A label whose lanes are gone must go back to zero.
        let mut loads: BTreeMap<_, _> = metrics
            .destination_labels()
            .into_iter()
            .map(|label| (label, Load::default()))
            .collect();
        for (id, load) in lanes.await {
            let sum = loads.entry(label(id)).or_default();
            sum.pending += load.pending;
            sum.dead += load.dead;
            sum.oldest = sum.oldest.max(load.oldest);
            sum.open += load.open;
            sum.paused += load.paused;
        }
        loads
    }
}
