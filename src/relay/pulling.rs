//! What pull workers ask of the relay.

use super::Relay;
use super::destinations::no_such_destination;
use crate::dispatch::{Claim, Outgoing, Pull, Word};
use crate::ingest::{Code, Rejection};
use crate::model::DestinationId;
use crate::policy::Lease;

impl Relay {
    fn pull_destination(&self, name: &str) -> Result<DestinationId, Rejection> {
        match self.catalog().destination_named(name) {
            Some(destination) if destination.rules.pull => Ok(destination.id),
            Some(_) => Err(Code::CONFLICT
                .because(format!("{name:?} is pushed to; workers need `pull = true`"))),
            None => Err(no_such_destination(name)),
        }
    }

    pub async fn pull(&self, name: &str, pull: Pull) -> Result<Vec<(Lease, Outgoing)>, Rejection> {
        Ok(self.registry.pull(self.pull_destination(name)?, pull).await)
    }

    /// Gives for each claim whether it still held, once the changes are synced.
    pub async fn answer(
        &self,
        name: &str,
        claims: Vec<Claim>,
        word: Word,
    ) -> Result<Vec<bool>, Rejection> {
        let held = self.registry.answer(self.pull_destination(name)?, claims, word).await;
        self.context.journal.sync().await?;
        Ok(held)
    }
}
