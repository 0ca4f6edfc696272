//! Reading, replaying and erasing messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Relay;
use super::views::{Listing, Message, MessageDetail, Mismatch, Moment};
use crate::expr::Headers;
use crate::ingest::{Code, Rejection};
use crate::model::{DeliveryId, DestinationId, MessageId};
use crate::store::{Hit, MessageRow, Page, Payload, Receipt, Search};

const MOST_DELIVERIES: usize = 1000;
const MOST_HISTORIES: usize = 20;
const MOST_MISMATCHES: usize = 100;
const HIDDEN: &str = "[hidden]";

impl Relay {
    pub async fn messages(&self, search: Search) -> Result<Listing<Message>, Rejection> {
        let Page { hits, next, stopped_early } =
            self.search(Search { messages: true, ..search }).await?;
        let items = hits.iter().map(|hit| summary(&hit.row)).collect();
        Ok(Listing { items, next: next.map(|id| id.to_string()), stopped_early })
    }

    /// The id by which a message is known, which for a replay is not the one in its deliveries' ids.
    pub async fn original_of(&self, id: MessageId) -> MessageId {
        let rows = self.read(move |operator| operator.history.messages([id])).await;
        rows.ok().and_then(|mut rows| rows.pop()).map_or(id, |row| row.original())
    }

    pub async fn tenant_of(&self, id: MessageId) -> Result<Option<String>, Rejection> {
        Ok(self.rows_of(id).await?[0].tenant.as_deref().map(Into::into))
    }

    /// A message's row, then those of its replays. There is at least one.
    async fn rows_of(&self, id: MessageId) -> Result<Vec<Arc<MessageRow>>, Rejection> {
        let rows = self.read(move |operator| operator.history.with_replays(&[id])).await?;
        let known: Vec<_> = rows.into_iter().filter(MessageRow::is_known).map(Arc::new).collect();
        if known.is_empty() {
            let why = format!("there is no message {id}; it may be past retention");
            return Err(Code::NOT_FOUND.because(why));
        }
        Ok(known)
    }

    /// Those rows, and the message's blob unless that is erased.
    async fn stored(
        &self,
        id: MessageId,
    ) -> Result<(Vec<Arc<MessageRow>>, Option<Bytes>), Rejection> {
        let rows = self.rows_of(id).await?;
        self.operate(|operator, _| {
            let blob = operator.payload(rows.iter().map(Arc::as_ref))?;
            Ok((rows, blob))
        })
        .await
    }

    pub async fn message(
        &self,
        id: MessageId,
        caller: &super::Caller,
    ) -> Result<MessageDetail, Rejection> {
        let (rows, blob) = self.stored(id).await?;
        let hits = rows.iter().flat_map(|row| {
            let id = |destination| DeliveryId { message: row.id, destination };
            row.deliveries.iter().map(move |to| Hit { row: row.clone(), id: id(to.destination) })
        });
        let hits: Vec<_> = hits.take(MOST_DELIVERIES).collect();
        let mut deliveries = self.show_deliveries(&hits).await;
        for (hit, delivery) in hits.iter().zip(&mut deliveries).take(MOST_HISTORIES) {
            delivery.history = Some(self.history_of(hit).await);
        }
        let payload = blob.as_deref().and_then(Payload::decode);
        let head = payload.as_ref().map(|payload| payload.head).unwrap_or_default();
        Ok(MessageDetail {
            message: summary(&rows[0]),
            key: head.key.map(Into::into),
            idempotency_key: head.idempotency_key.map(Into::into),
            correlation_id: head.correlation_id.map(Into::into),
            headers: payload.as_ref().map(shown_headers).unwrap_or_default(),
            size: payload.as_ref().map(|payload| payload.body.len()),
            not_matched: self.mismatches(&rows[0], payload.as_ref(), caller),
            deliveries,
        })
    }

    fn mismatches(
        &self,
        row: &MessageRow,
        payload: Option<&Payload<'_>>,
        caller: &super::Caller,
    ) -> Vec<Mismatch> {
        let is_routed = |it: &&Payload<'_>| it.head.url.or(it.head.destination).is_none();
        let Some(payload) = payload.filter(is_routed) else { return Vec::new() };
        let headers: Headers<'_> = &|each| payload.each_header(each);
        let (subject, tenant) = (payload.head.subject(headers, payload.body), payload.head.tenant);
        let catalog = self.catalog();
        let others = || {
            catalog
                .destinations()
                .filter(|to| caller.sees(to.tenant.as_deref()) && row.delivery(to.id).is_none())
        };
        // The near misses come first, as other tenants' destinations can be very many.
        let own = others().filter(|to| to.tenant.as_deref() == tenant);
        let all = own.chain(others().filter(|to| to.tenant.as_deref() != tenant));
        let explained = all.take(MOST_MISMATCHES).map(|to| {
            let reason = super::reasons::mismatch(to, &subject);
            Mismatch { destination: to.name.to_string(), reason: reason.into() }
        });
        explained.collect()
    }

    /// The body, and its content type.
    pub async fn body(&self, id: MessageId) -> Result<(Bytes, Option<Bytes>), Rejection> {
        let blob = self.stored(id).await?.1.ok_or_else(|| unreadable(id))?;
        let payload = Payload::decode(&blob).ok_or_else(|| unreadable(id))?;
        let content_type = payload.headers().find(|(name, _)| name == b"content-type");
        Ok((blob.slice_ref(payload.body), content_type.map(|(_, value)| blob.slice_ref(value))))
    }

    pub async fn replay(
        &self,
        id: MessageId,
        to: Option<DestinationId>,
    ) -> Result<Receipt, Rejection> {
        let (rows, blob) = self.stored(id).await?;
        blob.ok_or_else(|| unreadable(id))?;
        let original = rows[0].original();
        let mut receipts = self
            .operate(move |operator, desk| operator.replay(desk, &[original], to, None))
            .await?;
        receipts.pop().ok_or_else(|| {
            Code::UNROUTABLE.because(match to {
                Some(_) => "that destination is parked, or is not of the message's tenant",
                None => "no destination takes this message today; name one with `to`",
            })
        })
    }

    pub async fn erase(&self, id: MessageId) -> Result<(), Rejection> {
        let original = self.rows_of(id).await?[0].original();
        self.operate(move |operator, desk| operator.erase(desk, &[original])).await
    }
}

fn summary(row: &MessageRow) -> Message {
    let mut statuses = BTreeMap::new();
    for delivery in &row.deliveries {
        *statuses.entry(delivery.status.name().to_owned()).or_default() += 1;
    }
    Message {
        id: row.original().to_string(),
        source: row.source.to_string(),
        kind: row.kind.as_deref().map(Into::into),
        tenant: row.tenant.as_deref().map(Into::into),
        accepted_at: Moment::at(row.accepted_at),
        erased: row.erased,
        statuses,
    }
}

/// A sender may give credentials for the receiver among its headers, and no listing shows those.
fn shown_headers(payload: &Payload<'_>) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in payload.headers() {
        let name = String::from_utf8_lossy(name);
        let is_secret =
            ["auth", "cookie", "token", "secret", "password", "api-key", "apikey", "api_key"]
                .iter()
                .any(|word| name.contains(word));
        let value = if is_secret { HIDDEN.into() } else { String::from_utf8_lossy(value) };
        let joined = headers.entry(name.into()).or_default();
        joined.push_str(if joined.is_empty() { "" } else { ", " });
        joined.push_str(&value);
    }
    headers
}

fn unreadable(id: MessageId) -> Rejection {
    Code::NOT_FOUND.because(format!("the bytes of {id} are erased or damaged"))
}
