//! Listing, redriving and discarding dead letters.

use jiff::Timestamp;
use serde::Serialize;
use smol_str::SmolStr;

use super::Relay;
use crate::ingest::{Code, Rejection};
use crate::model::{DeliveryId, DestinationId, MessageId, Status, Time};
use crate::policy::Lane;

#[derive(Serialize)]
pub struct DeadLetter {
    pub id: String,
    pub message_id: String,
    pub destination: SmolStr,
    pub status: Status,
    pub attempts: u16,
    pub last_error: String,
    pub cause: String,
    pub url: Option<String>,
    pub failed_at: Timestamp,
}

impl Relay {
    /// Up to `limit` dead letters with ids below `before`, newest first.
    pub async fn dead_letters(
        &self,
        only: Option<DestinationId>,
        before: Option<DeliveryId>,
        limit: usize,
    ) -> Vec<DeadLetter> {
        let newest = self.registry.survey(move |destination, lane| {
            let entries = lane.dead.up_to(before.map_or(MessageId::MAX, |id| id.message)).rev();
            entries
                .map(|entry| (DeliveryId { message: entry.message, destination }, *entry))
                .filter(|(id, _)| before.is_none_or(|before| *id < before))
                .take(if only.is_none_or(|only| only == destination) { limit } else { 0 })
                .collect::<Vec<_>>()
        });
        let mut found = newest.await.concat();
        found.sort_unstable_by_key(|(id, _)| std::cmp::Reverse(*id));
        found.truncate(limit);
        let mut urls = foldhash::HashMap::default();
        let mut letters = Vec::with_capacity(found.len());
        for (id, entry) in found {
            if let std::collections::hash_map::Entry::Vacant(slot) = urls.entry(id.destination) {
                slot.insert(self.url_of(id.destination, Some(entry)).await);
            }
            letters.push(DeadLetter {
                id: id.to_string(),
                message_id: id.message.to_string(),
                destination: self.name_of(id.destination),
                status: Status::Failed,
                attempts: entry.attempts,
                last_error: entry.cause.to_string(),
                cause: entry.cause.name(),
                url: urls[&id.destination].clone(),
                failed_at: self.context.clock.to_wall(entry.due),
            });
        }
        letters
    }

    pub async fn redrive(&self, id: DeliveryId) -> Result<(), Rejection> {
        self.change_dead_letter(id, Lane::redrive).await
    }

    pub async fn discard(&self, id: DeliveryId) -> Result<(), Rejection> {
        self.change_dead_letter(id, Lane::discard).await
    }

    async fn change_dead_letter(
        &self,
        id: DeliveryId,
        change: fn(&mut Lane, MessageId, Time) -> bool,
    ) -> Result<(), Rejection> {
        let change = move |lane: &mut Lane, now| change(lane, id.message, now);
        match self.registry.knows(id.destination) && self.change(id.destination, change).await? {
            true => Ok(()),
            false => Err(Code::NOT_FOUND.because(format!("{id} is not a dead letter"))),
        }
    }
}
