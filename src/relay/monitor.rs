//! The relay's counts and health, for `/stats`, `/ready` and `/metrics`.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::Relay;
use crate::ingest::{Code, Rejection};
use crate::model::Status;
use crate::observe::{Load, Sheet, Timing};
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
    /// This and `storage` are not given to a tenant.
    pub latency: Option<Latency>,
    pub storage: Option<Storage>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Latency {
    /// From a request's headers to the answer that its message is stored.
    pub answer: Timing,
    /// From when a delivery first could be sent until the receiver took it.
    pub delivery: Timing,
}

/// In bytes.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Storage {
    pub used: u64,
    /// On the store's disk. Not known with PostgreSQL.
    pub free: Option<u64>,
    /// `storage.max_size`, if that is set.
    pub max: Option<u64>,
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
            latency: Some(Latency {
                answer: self.context.metrics.answer_seconds.read(),
                delivery: self.context.metrics.delivery_seconds.read(),
            }),
            storage: Some(self.storage()),
        }
    }

    fn storage(&self) -> Storage {
        let space = &self.context.space;
        Storage { used: space.used(), free: space.free(), max: space.max_size }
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
            latency: None,
            storage: None,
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

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> String {
        // A stuck relay shows the figures of the last scrape for its destinations.
        let _ = timeout(PATIENCE, self.refresh_destination_series()).await;
        let (stats, context) = (self.stats().await, &self.context);
        let (sheet, storage) = (Sheet::default(), self.storage());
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
            sheet.counter(name, help, &[]).absolute(value);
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
            ("hookwal_storage_bytes", "What the store takes on disk.", storage.used),
            (
                "hookwal_storage_max_bytes",
                "The limit on the store, or 0.",
                storage.max.unwrap_or(0),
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
            sheet.gauge(name, help, &[]).set(value as f64);
        }
        if let Some(free) = storage.free {
            let help = "What is free on the store's disk.";
            sheet.gauge("hookwal_disk_free_bytes", help, &[]).set(free as f64);
        }
        context.metrics.render(sheet)
    }

    async fn refresh_destination_series(&self) {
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
        let (loads, catalog) = (lanes.await, self.catalog());
        let is_defined = |id| catalog.destination(id).is_some();
        let holding = loads.iter().filter(|(_, load)| load.pending + load.dead > 0);
        let parked: BTreeSet<_> =
            holding.map(|&(id, _)| id).filter(|&id| !id.is_url() && !is_defined(id)).collect();
        let present = catalog.destinations().map(|to| to.id).chain(parked.iter().copied());
        let series = &self.context.metrics.destinations;
        series.relabel(
            |id| is_defined(id) || parked.contains(&id),
            present.map(|id| (id, self.name_of(id))),
        );
        series.set_loads(loads);
    }
}
