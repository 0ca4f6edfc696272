//! `POST /relay` and `POST /in/SOURCE`.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use smallvec::smallvec;

use super::App;
use crate::ingest::{self, Code, Enveloped, Intake, Rejection};
use crate::model::DeliveryId;
use crate::relay::Relay;
use crate::store::{Receipt, Refusal};

const MESSAGE_ID: HeaderName = HeaderName::from_static("hookwal-message-id");
/// Work on a larger body would hold up the other requests on its thread.
const LARGEST_INLINE: usize = 1 << 20;

pub async fn enter(app: &App, request: Request<Incoming>) -> Result<Response, Rejection> {
    let (request, body) = request.into_parts();
    let source = request.uri.path().strip_prefix("/in/");
    if source.is_none() {
        app.access.authorize(&request.headers)?;
    }
    if request.method != Method::POST {
        return Err(Code::METHOD.because("send webhooks with POST"));
    }
    let relay = app.relay()?;
    let source = source.map(|name| {
        let known = relay.intake().catalog.source(name.trim_end_matches('/')).cloned();
        known.ok_or_else(|| Code::NOT_FOUND.because("there is no such source"))
    });
    let source = source.transpose()?;
    if let Some(source) = &source {
        ingest::screen(source, &request)?;
    }
    let (body, room) = app.bodies.read(body).await?;

    if let Some(source) = source {
        let draft = prepare(relay, request, body, move |intake, request, body| {
            ingest::from_source(intake, &source, request, body)
        });
        let receipts = relay.accept(smallvec![draft.await?], Some(room)).await?;
        let mut response = Response::default();
        let id = HeaderValue::from_bytes(receipts[0].message.text().as_bytes());
        response.headers_mut().insert(MESSAGE_ID, id.expect("an id is ASCII"));
        return Ok(response);
    }
    let enveloped = prepare(relay, request, body, |intake, request, body| {
        ingest::from_envelopes(intake, &request.headers, body)
    });
    let Enveloped { drafts, is_array } = enveloped.await?;
    let receipts = relay.accept(drafts, Some(room)).await.map_err(|refusal| match refusal {
        Refusal::KeyReused(index) if is_array => Rejection::from(refusal).at(index),
        _ => refusal.into(),
    })?;
    let mut json = Vec::with_capacity(160 * receipts.len());
    match is_array {
        true => {
            write_list(&mut json, &receipts, |json, receipt| write_receipt(json, relay, receipt))
        }
        false => write_receipt(&mut json, relay, &receipts[0]),
    }
    let mut response = Response::new(Body::from(json));
    *response.status_mut() = StatusCode::ACCEPTED;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

/// The request is dropped before the wait for the disk, so that its buffer can be used again.
async fn prepare<T: Send + 'static>(
    relay: &Arc<Relay>,
    request: Parts,
    body: Bytes,
    work: impl FnOnce(Intake<'_>, &Parts, &[u8]) -> Result<T, Rejection> + Send + 'static,
) -> Result<T, Rejection> {
    if body.len() <= LARGEST_INLINE {
        return work(relay.intake(), &request, &body);
    }
    let relay = relay.clone();
    let working = tokio::task::spawn_blocking(move || work(relay.intake(), &request, &body));
    working.await.unwrap_or_else(|_| Err(Refusal::Stopping.into()))
}

/// Ids and names hold nothing that JSON escapes.
fn write_receipt(json: &mut Vec<u8>, relay: &Relay, receipt: &Receipt) {
    let write = |json: &mut Vec<u8>, parts: &[&[u8]]| {
        parts.iter().for_each(|part| json.extend_from_slice(part));
    };
    let (message, id) = (receipt.message, receipt.message.text());
    let duplicate: &[u8] = if receipt.duplicate { b"true" } else { b"false" };
    write(
        json,
        &[b"{\"id\":\"", id.as_bytes(), b"\",\"duplicate\":", duplicate, b",\"deliveries\":"],
    );
    write_list(json, &receipt.destinations, |json, &destination| {
        let (id, name) = (DeliveryId { message, destination }.text(), relay.name_of(destination));
        write(
            json,
            &[b"{\"id\":\"", id.as_bytes(), b"\",\"destination\":\"", name.as_bytes(), b"\"}"],
        );
    });
    json.push(b'}');
}

fn write_list<T>(json: &mut Vec<u8>, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
    json.push(b'[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        write(json, item);
    }
    json.push(b']');
}
