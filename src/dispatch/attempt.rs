//! One push attempt: load the message, sign it, post it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue};
use smol_str::SmolStr;

use super::route::Route;
use super::shaping;
use crate::egress::{Reply, Request};
use crate::model::{DeliveryId, MessageId};
use crate::policy::{Lease, Rules, Standing};
use crate::store::{Payload, Unreadable};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("hookwal/", env!("CARGO_PKG_VERSION")));
const REREAD_AFTER: Duration = Duration::from_secs(1);

pub struct Sent {
    /// Those under which it was sent: the destination may have been parked since.
    pub rules: Arc<Rules>,
    pub reply: Reply,
    /// For a replay, the original.
    pub message: MessageId,
    pub correlation_id: Option<SmolStr>,
}

pub enum Ending {
    Sent(Sent),
    Damaged,
    /// Nothing was sent, and the delivery is due again.
    NotSent,
}

/// A delivery as its receiver gets it.
pub struct Outgoing {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For a replay, the original.
    pub message: MessageId,
    correlation_id: Option<SmolStr>,
    /// The stored message, which `success` may look at.
    blob: Bytes,
}

pub async fn attempt(route: Arc<Route>, lease: Lease) -> (Lease, Ending) {
    let room =
        route.context.body_room.enter(&route.large_turn, lease.entry.blob.len, lease.standing);
    let Some(_room) = room.await else { return (lease, Ending::NotSent) };
    let Outgoing { headers, body, message, correlation_id, blob } =
        match compose(&route, &lease).await {
            Ok(outgoing) => outgoing,
            Err(ending) => return (lease, *ending),
        };
    let Some(target) = route.target.get() else { return (lease, Ending::Damaged) };
    let proven = lease.standing == Standing::Answering;
    let mut request = Request { headers, body, timeout: route.rules.timeout, proven };
    let span = route.context.tracer.attempt(&mut request.headers);
    let mut reply = route.egress.post(target, request).await;
    if let Some(success) = &route.success {
        shaping::judge(
            success,
            &Payload::decode(&blob).expect("it was decoded before"),
            &mut reply,
        );
    }
    let delivery = DeliveryId { message: lease.entry.message, destination: route.destination };
    let name = || route.context.name_of(route.destination);
    span.answered(delivery, name, lease.attempt(), reply.cause);
    (lease, Ending::Sent(Sent { rules: route.rules.clone(), reply, message, correlation_id }))
}

/// Loads the message and signs it, for a push or for a worker.
pub async fn compose(route: &Route, lease: &Lease) -> Result<Outgoing, Box<Ending>> {
    let (blobs, entry) = (&route.context.blobs, &lease.entry);
    let blob = match blobs.take(entry.message) {
        Some(blob) => blob,
        None => match blobs.read(entry.message, entry.blob).await {
            Ok(blob) => blob,
            Err(Unreadable::Damaged) => return Err(Ending::Damaged.into()),
            Err(Unreadable::ForNow(why)) => {
                tracing::warn!("could not read {}, and will try again: {why}", entry.message);
                Box::pin(tokio::time::sleep(REREAD_AFTER)).await;
                return Err(Ending::NotSent.into());
            }
        },
    };
    let payload = Payload::decode(&blob).ok_or(Ending::Damaged)?;
    route.learn_target(payload.head.url);
    let message = payload.head.replay_of.unwrap_or(entry.message);
    let correlation_id = payload.head.correlation_id.map(SmolStr::new);
    let body = match route.template.as_ref().map(|template| shaping::render(template, &payload)) {
        None => blob.slice_ref(payload.body),
        Some(Ok(rendered)) => rendered,
        Some(Err(reply)) => {
            let rules = route.rules.clone();
            return Err(Ending::Sent(Sent { rules, reply, message, correlation_id }).into());
        }
    };
    let headers = headers(route, lease, &payload, &blob, &body).ok_or(Ending::Damaged)?;
    Ok(Outgoing { headers, body, message, correlation_id, blob })
}

fn headers(
    route: &Route,
    lease: &Lease,
    payload: &Payload<'_>,
    blob: &Bytes,
    body: &[u8],
) -> Option<HeaderMap> {
    const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");
    const TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
    const SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
    const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
    const ATTEMPT: HeaderName = HeaderName::from_static("hookwal-attempt");

    let stored = |bytes: &[u8]| HeaderValue::from_maybe_shared(blob.slice_ref(bytes)).ok();
    let mut headers = HeaderMap::with_capacity(12);
    for (name, value) in payload.headers() {
        headers.append(HeaderName::from_bytes(name).ok()?, stored(value)?);
    }
    // The receiver holds this against its own wall clock.
    let timestamp =
        HeaderValue::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    match route.context.catalog.read().source(payload.head.source).map(|it| &it.verifier) {
        verifier if route.template.is_some() => shaping::redescribe(&mut headers, verifier),
        Some(verifier) => verifier.renew(&mut headers, body, &timestamp),
        None => {}
    }
    for (name, value) in &route.headers {
        headers.insert(name, value.clone());
    }
    headers.entry(USER_AGENT).or_insert(AGENT);

    let delivery = DeliveryId { message: lease.entry.message, destination: route.destination };
    let id = HeaderValue::from_bytes(
        payload.head.replay_of.unwrap_or(delivery.message).text().as_bytes(),
    )
    .ok()?;
    if let Some(signature) = route.signer.sign(id.as_bytes(), timestamp.as_bytes(), body) {
        headers.insert(SIGNATURE, signature);
    }
    let idempotency_key = match payload.head.idempotency_key {
        Some(key) => stored(key.as_bytes())?,
        None => HeaderValue::from_bytes(delivery.text().as_bytes()).ok()?,
    };
    headers.insert(WEBHOOK_ID, id);
    headers.insert(TIMESTAMP, timestamp);
    headers.insert(IDEMPOTENCY_KEY, idempotency_key);
    headers.insert(ATTEMPT, lease.attempt().into());
    Some(headers)
}
