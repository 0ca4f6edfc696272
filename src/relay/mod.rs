//! `Relay`: the one handle through which the API reaches everything else.

mod boot;
mod dead_letters;
mod destinations;
mod monitor;
mod pump;
mod upkeep;
mod watchdog;

use std::sync::Arc;

use aws_lc_rs::hmac;
use smallvec::SmallVec;
use smol_str::SmolStr;
use tokio::sync::OwnedSemaphorePermit;

pub use boot::Setup;
pub use destinations::DestinationStatus;
pub use monitor::Stats;

use crate::dispatch::{Context, Registry};
use crate::ingest::{Intake, Rejection};
use crate::model::{DestinationId, Time};
use crate::observe::Events;
use crate::policy::Lane;
use crate::store::{Draft, Receipts, Refusal};

pub struct Relay {
    context: Arc<Context>,
    registry: Arc<Registry>,
    key: hmac::Key,
    watchdog: Arc<watchdog::Watchdog>,
    /// The clean-up and the pump, which end in that order.
    tasks: parking_lot::Mutex<Option<[tokio::task::JoinHandle<()>; 2]>>,
}

impl Relay {
    pub fn intake(&self) -> Intake<'_> {
        let Context { catalog, egress, clock, .. } = &*self.context;
        Intake { catalog, egress, clock, key: &self.key }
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
