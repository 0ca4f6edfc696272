//! The running relay as the janitor and the operator see it, from a thread that may block.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;

use crate::dispatch::{Context, Registry};
use crate::ingest::{Intake, from_stored};
use crate::model::{DeliveryId, DestinationId, MessageId, Record, Time};
use crate::store::{
    Desk, Draft, Error, Host, Operator, Payload, Progress, Receipts, Snapshot, State, Steer,
};

/// How long clean-up waits for the index. An index that is left behind is rebuilt.
const INDEX_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Live {
    pub context: Arc<Context>,
    pub registry: Arc<Registry>,
    pub operator: Arc<Operator>,
    pub runtime: Handle,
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
        let _ =
            self.operator.history.catch_up(self.state(|state| state.mark.sequence), INDEX_PATIENCE);
        let guard = self.context.state.read();
        let (state, lanes) =
            (guard.clone(), self.registry.survey(|id, lane| (id, Box::new(lane.snapshot()))));
        drop(guard);
        Snapshot { state, lanes: self.runtime.block_on(lanes).into_iter().collect() }
    }

    fn append(&mut self, records: Vec<(Record, Bytes)>) -> Result<(), Error> {
        let concerns_lanes = records
            .iter()
            .any(|(record, _)| matches!(record, Record::Moved(_) | Record::Released { .. }));
        self.runtime.block_on(async {
            self.context.journal.append(records).await?;
            if concerns_lanes {
                self.registry.ask_running(|_, _| ()).await;
            }
            Ok(())
        })
    }

    fn roll(&mut self) -> Result<(), Error> {
        Ok(self.runtime.block_on(self.context.journal.roll())?)
    }
}

impl Desk for Live {
    fn state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.context.state.read())
    }

    fn steer(&mut self, steer: Steer, deliveries: &[DeliveryId]) -> Result<usize, Error> {
        let mut by_lane = foldhash::HashMap::<DestinationId, Vec<MessageId>>::default();
        for id in deliveries.iter().filter(|id| self.registry.knows(id.destination)) {
            by_lane.entry(id.destination).or_default().push(id.message);
        }
        let visits = by_lane.into_iter().map(|(id, messages)| {
            self.registry.visit(id, move |lane, now| {
                messages.into_iter().filter(|&message| steer(lane, message, now)).count()
            })
        });
        self.runtime.block_on(async {
            let mut changed = 0;
            for visit in visits {
                changed += visit.await;
            }
            self.context.journal.sync().await?;
            Ok(changed)
        })
    }

    fn accept(&mut self, drafts: Vec<Draft>) -> Result<Receipts, Error> {
        Ok(self.runtime.block_on(self.context.journal.accept(drafts.into(), None))?)
    }

    fn route(&self, payload: &Payload<'_>, to: Option<DestinationId>) -> Option<Draft> {
        let (Context { clock, key, .. }, catalog, egress) =
            (&*self.context, self.context.catalog(), self.context.egress());
        from_stored(
            Intake { catalog: &catalog, egress: &egress, clock, key, tenant: None },
            payload,
            to,
        )
    }
}
