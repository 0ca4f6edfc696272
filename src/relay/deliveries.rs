//! Reading and steering deliveries. The index has their past, and their lanes their present.

use std::sync::Arc;

use super::Relay;
use super::views::{Attempt, Delivery, ErrorGroup, Listing, Moment};
use crate::ingest::{Code, Rejection};
use crate::model::{Account, DeliveryId, DestinationId, MessageId, Status, Time};
use crate::policy::WaitingFor;
use crate::store::{Desk, Filter, Hit, Page, Search, Steer};

const MOST_ATTEMPTS_SHOWN: usize = 1000;

/// When a pending delivery is due, and why it waits; no reason means that it is out.
type Present = (Time, Option<WaitingFor>);

impl Relay {
    pub(super) async fn search(&self, mut search: Search) -> Result<Page, Rejection> {
        if matches!(search.filter.status, Some(Status::Pending | Status::Delivering)) {
            let out = self.registry.ask_running(|destination, lane| {
                lane.out().map(|message| DeliveryId { message, destination }).collect::<Vec<_>>()
            });
            search.filter.out = out.await.into_iter().flatten().collect();
        }
        self.read(move |operator| operator.history.search(&search)).await
    }

    pub async fn deliveries(&self, search: Search) -> Result<Listing<Delivery>, Rejection> {
        let Page { hits, next, stopped_early } = self.search(search).await?;
        let items = self.show_deliveries(&hits).await;
        Ok(Listing { items, next: next.map(|id| id.to_string()), stopped_early })
    }

    /// As `deliveries`, each with its URL.
    pub async fn dead_letters(
        &self,
        mut search: Search,
        whole_urls: bool,
    ) -> Result<Listing<Delivery>, Rejection> {
        search.filter.status = Some(Status::Failed);
        let Page { hits, next, stopped_early } = self.search(search).await?;
        let mut items = self.show_deliveries(&hits).await;
        let mut urls = foldhash::HashMap::<_, Option<String>>::default();
        for (hit, item) in hits.iter().zip(&mut items) {
            let url = urls.entry((hit.id.destination, &hit.row.tenant)).or_default();
            if url.is_none() {
                *url = self.url_for(hit, whole_urls).await;
            }
            item.url.clone_from(url);
        }
        Ok(Listing { items, next: next.map(|id| id.to_string()), stopped_early })
    }

    pub async fn delivery(&self, id: DeliveryId, whole_url: bool) -> Result<Delivery, Rejection> {
        let hit = self.find(id).await?;
        let mut shown = self.show_deliveries(std::slice::from_ref(&hit)).await;
        let mut delivery = shown.pop().ok_or_else(|| no_such_delivery(id))?;
        delivery.url = self.url_for(&hit, whole_url).await;
        delivery.history = Some(self.history_of(&hit).await);
        Ok(delivery)
    }

    /// None if the destination's name has passed to another tenant since.
    async fn url_for(&self, hit: &Hit, whole: bool) -> Option<String> {
        let id = hit.id.destination;
        if self.catalog().destination(id).is_some_and(|to| to.tenant != hit.row.tenant) {
            return None;
        }
        self.url_of(id, Some((hit.row.id, hit.row.blob)), whole).await
    }

    async fn find(&self, id: DeliveryId) -> Result<Hit, Rejection> {
        let row = self.read(move |operator| operator.history.messages([id.message])).await?.pop();
        let hit = row.filter(|row| row.is_known()).map(|row| Hit { row: Arc::new(row), id });
        hit.filter(|hit| hit.delivery().is_some()).ok_or_else(|| no_such_delivery(id))
    }

    /// Changes a live delivery. It needs no index, so it works during a rebuild too.
    pub async fn steer_delivery(&self, id: DeliveryId, steer: Steer) -> Result<bool, Rejection> {
        Ok(self.operate(move |_, desk| desk.steer(steer, &[id])).await? > 0)
    }

    /// Sends a delivery again that has ended, as a new one. Gives that one's id.
    pub async fn send_again(&self, id: DeliveryId) -> Result<DeliveryId, Rejection> {
        let original = self.find(id).await?.row.original();
        let receipt = self.replay(original, Some(id.destination)).await?;
        Ok(DeliveryId { message: receipt.message, destination: id.destination })
    }

    pub async fn error_groups(&self, filter: Filter) -> Result<Listing<ErrorGroup>, Rejection> {
        let (groups, stopped_early) =
            self.read(move |operator| operator.history.groups(filter)).await?;
        let items = groups.into_iter().map(|group| ErrorGroup {
            destination: self.name_of(group.destination).into(),
            cause: group.cause.name(),
            error: group.cause.to_string(),
            count: group.count,
            first_at: Moment::at(group.first),
            last_at: Moment::at(group.last),
        });
        Ok(Listing { items: items.collect(), next: None, stopped_early })
    }

    /// Every hit must be a delivery.
    pub(super) async fn show_deliveries(&self, hits: &[Hit]) -> Vec<Delivery> {
        let present = self.present(hits).await;
        let reasons = self.reasons(hits).await;
        let show = |hit: &Hit| {
            let (row, delivery) = (&hit.row, hit.delivery()?);
            let present = present.get(&hit.id);
            let status = match present {
                Some((_, None)) => Status::Delivering,
                _ => delivery.status,
            };
            let waiting = present.filter(|(_, reason)| reason.is_some());
            let last_error = delivery.cause.error().map(|error| match reasons.get(&hit.id) {
                Some(reason) => format!("{error} ({reason})"),
                None => error,
            });
            Some(Delivery {
                id: hit.id.to_string(),
                message_id: row.original().to_string(),
                destination: self.name_of(hit.id.destination).into(),
                source: row.source.to_string(),
                kind: row.kind.as_deref().map(Into::into),
                tenant: row.tenant.as_deref().map(Into::into),
                accepted_at: Moment::at(row.accepted_at),
                attempts: delivery.attempt_count(),
                cause: last_error.as_ref().map(|_| delivery.cause.name()),
                next_attempt: waiting.map(|&(due, _)| Moment(self.context.clock.to_wall(due))),
                waiting_for: waiting.and_then(|&(_, reason)| reason),
                updated_at: Moment::at(delivery.changed_at),
                failed_at: (status == Status::Failed).then(|| Moment::at(delivery.changed_at)),
                url: None,
                history: None,
                last_error,
                status,
            })
        };
        hits.iter().filter_map(show).collect()
    }

    async fn present(&self, hits: &[Hit]) -> foldhash::HashMap<DeliveryId, Present> {
        let mut by_lane = foldhash::HashMap::<DestinationId, Vec<MessageId>>::default();
        for hit in
            hits.iter().filter(|hit| hit.delivery().is_some_and(|to| to.status == Status::Pending))
        {
            by_lane.entry(hit.id.destination).or_default().push(hit.id.message);
        }
        let now = self.context.clock.now();
        let looks = by_lane.into_iter().map(|(destination, messages)| {
            let rules = self.context.rules(destination);
            self.registry.look(destination, move |lane| {
                let entries = messages.into_iter().filter_map(|message| lane.pending.get(message));
                let present = entries.map(|entry| {
                    let reason = (!entry.is_leased())
                        .then(|| lane.waiting_for(entry, rules.as_deref(), now));
                    (DeliveryId { message: entry.message, destination }, (entry.due, reason))
                });
                present.collect::<Vec<_>>()
            })
        });
        let mut present = foldhash::HashMap::default();
        for look in looks.collect::<Vec<_>>() {
            present.extend(look.await.into_iter().flatten());
        }
        present
    }

    pub(super) async fn history_of(&self, hit: &Hit) -> Vec<Attempt> {
        let attempts = hit.delivery().map_or(&[][..], |delivery| &delivery.attempts);
        let mut history = Vec::new();
        for attempt in &attempts[attempts.len().saturating_sub(MOST_ATTEMPTS_SHOWN)..] {
            let stored = match attempt.response.len {
                0 => None,
                _ => self.context.blobs.read(hit.row.id, attempt.response).await.ok(),
            };
            let text = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let Account { status, detail, response } =
                Account::read(attempt.cause, text.as_deref());
            let error = attempt.cause.error();
            history.push(Attempt {
                attempt: attempt.number,
                at: Moment::at(attempt.ended_at - i64::from(attempt.duration_ms)),
                duration_ms: attempt.duration_ms,
                outcome: attempt.outcome,
                cause: error.as_ref().map(|_| attempt.cause.name()),
                error: error.map(|error| {
                    detail.map_or(error.clone(), |detail| format!("{error} ({detail})"))
                }),
                status,
                response: response.map(Into::into),
            });
        }
        history
    }
}

fn no_such_delivery(id: DeliveryId) -> Rejection {
    Code::NOT_FOUND.because(format!("there is no delivery {id}; it may be past retention"))
}
