use axum::Json;
use axum::response::{AppendHeaders, IntoResponse};
use http::StatusCode;
use http::header::LINK;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Authorized;
use crate::api::error::{Path, Query};
use crate::ingest::{Code, Rejection};
use crate::model::{DeliveryId, DestinationId, Status};

const MAX_LIMIT: usize = 1000;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Page {
    destination: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub async fn list(
    Authorized(relay): Authorized,
    Query(page): Query<Page>,
) -> Result<impl IntoResponse, Rejection> {
    let limit = page.limit.unwrap_or(100);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Code::MALFORMED.because(format!("`limit` must be 1 to {MAX_LIMIT}")));
    }
    let before = page.cursor.as_deref().map(str::parse).transpose();
    let before =
        before.map_err(|_| Code::MALFORMED.because("`cursor` is not one from a Link header"))?;
    let only = page.destination.as_deref().map(DestinationId::named);
    let mut letters = relay.dead_letters(only, before, limit + 1).await;
    let next = (letters.len() > limit).then(|| {
        letters.truncate(limit);
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(page.destination.as_ref().map(|name| ("destination", name)));
        query
            .append_pair("limit", &limit.to_string())
            .append_pair("cursor", &letters[limit - 1].id);
        (LINK, format!("</dead-letters?{}>; rel=\"next\"", query.finish()))
    });
    Ok((AppendHeaders(next), Json(letters)))
}

pub async fn retry(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<impl IntoResponse, Rejection> {
    relay.redrive(id).await?;
    let answer =
        json!({ "id": id.text(), "message_id": id.message.text(), "status": Status::Pending });
    Ok((StatusCode::ACCEPTED, Json(answer)))
}

pub async fn discard(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<StatusCode, Rejection> {
    relay.discard(id).await?;
    Ok(StatusCode::NO_CONTENT)
}
