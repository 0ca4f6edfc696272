//! `Relay`: the one handle through which the API reaches everything else.

mod alerts;
mod audit;
mod boot;
mod catalog;
mod collector;
mod definitions;
mod deliveries;
mod desk;
mod destinations;
mod edit;
mod hidden;
mod job_runner;
mod jobs;
mod messages;
mod monitor;
mod pulling;
mod pump;
mod reasons;
mod schedules;
mod secrets;
mod sources;
mod tokens;
mod troubles;
mod upkeep;
pub mod views;
mod watchdog;

use std::sync::Arc;

use smallvec::SmallVec;
use smol_str::SmolStr;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

pub use audit::AuditEntry;
pub use boot::Setup;
pub use destinations::DestinationStatus;
pub use edit::{Edit, merge_patch};
pub use jobs::JobStatus;
pub use monitor::Stats;
pub use sources::SourceStatus;
pub use tokens::{Caller, Scope};
pub use views::Listing;

use crate::config::Catalog;
use crate::dispatch::{Context, Registry};
use crate::ingest::{Intake, Rejection, from_envelopes};
use crate::model::{DestinationId, Time};
use crate::observe::{Events, Tracer};
use crate::policy::Lane;
use crate::store::{self, Draft, Operator, Receipt, Receipts, Refusal};

pub struct Relay {
    context: Arc<Context>,
    registry: Arc<Registry>,
    operator: Arc<Operator>,
    /// Bounds the threads and descriptors that reading and operating take.
    desks: Arc<Semaphore>,
    /// Held through each change of the catalog or the tokens.
    defining: tokio::sync::Mutex<()>,
    callers: parking_lot::RwLock<tokens::Callers>,
    /// The sockets that deliveries may have open.
    sockets: usize,
    jobs_changed: Arc<Notify>,
    last_audit: parking_lot::Mutex<u64>,
    /// When each source with `expect_every` last took a message.
    heard: parking_lot::Mutex<foldhash::HashMap<SmolStr, Time>>,
    watchdog: Arc<watchdog::Watchdog>,
    /// The clean-up and the pump, which end in that order.
    tasks: parking_lot::Mutex<Option<[tokio::task::JoinHandle<()>; 2]>>,
}

impl Relay {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.context.catalog()
    }

    /// Makes drafts by the catalog of the moment, for a sender that may be bound to a tenant.
    pub fn intake<T>(&self, tenant: Option<&str>, work: impl FnOnce(Intake<'_>) -> T) -> T {
        let (Context { clock, key, .. }, catalog, egress) =
            (&*self.context, self.catalog(), self.context.egress());
        work(Intake { catalog: &catalog, egress: &egress, clock, key, tenant })
    }

    /// Sends an envelope of the relay's own.
    pub async fn send(&self, envelope: &serde_json::Value) -> Result<Receipt, Rejection> {
        let (headers, json) = (http::HeaderMap::new(), envelope.to_string());
        let enveloped =
            self.intake(None, |intake| from_envelopes(intake, &headers, json.as_bytes()))?;
        Ok(self.accept(enveloped.drafts, None).await?.swap_remove(0))
    }

    /// Stores the drafts, all or none, and answers once they are synced.
    pub async fn accept(
        &self,
        drafts: SmallVec<[Draft; 1]>,
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Receipts, Refusal> {
        self.context.journal.accept(drafts, room).await
    }

    pub fn name_of(&self, destination: DestinationId) -> SmolStr {
        self.context.name_of(destination)
    }

    pub fn events(&self) -> &Events {
        &self.context.events
    }

    pub fn tracer(&self) -> &Tracer {
        &self.context.tracer
    }

    fn desk(&self) -> desk::Live {
        let (context, registry) = (self.context.clone(), self.registry.clone());
        let (operator, runtime) = (self.operator.clone(), tokio::runtime::Handle::current());
        desk::Live { context, registry, operator, runtime }
    }

    /// Does blocking work on stored messages. It finishes even if the caller stops waiting.
    async fn operate<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Operator, &mut desk::Live) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, Rejection> {
        let (turn, mut desk) = (self.desks.clone().acquire_owned().await, self.desk());
        let working = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&desk.operator.clone(), &mut desk)
        });
        Ok(working.await.unwrap_or(Err(Refusal::Stopping.into()))?)
    }

    /// As `operate`, once the index holds every write that has been answered.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Operator) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, Rejection> {
        self.operate(|operator, desk| operator.catch_up(desk).and_then(|()| read(operator))).await
    }

    /// Changes a lane, and answers once the change is synced.
    async fn change<T: Send + 'static>(
        &self,
        id: DestinationId,
        change: impl FnOnce(&mut Lane, Time) -> T + Send + 'static,
    ) -> Result<T, Rejection> {
        if self.context.journal.is_blocked() {
            return Err(Refusal::Full.into());
        }
        let result = self.registry.visit(id, change).await;
        self.context.journal.sync().await?;
        Ok(result)
    }
}
