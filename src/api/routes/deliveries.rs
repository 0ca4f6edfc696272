//! Deliveries, and the dead letters among them.

use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::filters::Filters;
use super::input::Path;
use super::lists::{List, Paging, page_of};
use super::{Authorized, Calling};
use crate::ingest::{Code, Rejection};
use crate::model::{DeliveryId, Status};
use crate::policy::Lane;
use crate::relay::views::{Delivery, ErrorGroup};
use crate::relay::{Listing, Relay, Scope};

/// The delivery that a change has left.
#[derive(Serialize, ToSchema)]
pub struct Changed {
    id: String,
    message_id: String,
    status: Status,
}

async fn changed(relay: &Relay, id: DeliveryId, status: Status) -> Json<Changed> {
    let message_id = relay.original_of(id.message).await.to_string();
    Json(Changed { id: id.to_string(), message_id, status })
}

/// Search deliveries
#[utoipa::path(get, path = "/deliveries", params(Filters, Paging), security(("token" = ["read"])),
    responses((status = 200, description = "Newest first", content((Vec<Delivery> = "application/json"), (Delivery = "application/x-ndjson")))))]
pub async fn list_deliveries(
    Authorized(relay): Authorized,
    list: List,
) -> Result<Response, Rejection> {
    list.search(move |search| {
        let relay = relay.clone();
        async move { relay.deliveries(search).await }
    })
    .await
}

/// Show a delivery with each attempt, and why it waits
#[utoipa::path(get, path = "/deliveries/{id}", params(("id" = String, Path)), security(("token" = ["read"])),
    responses((status = 200, description = "The delivery", body = Delivery)))]
pub async fn show_delivery(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(id): Path<DeliveryId>,
) -> Result<Json<Delivery>, Rejection> {
    relay.delivery(id, caller.has(Scope::Admin)).await.map(Json)
}

/// Cancel a pending delivery or a dead letter
#[utoipa::path(post, path = "/deliveries/{id}/cancel", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "Cancelled", body = Changed)))]
pub async fn cancel_delivery(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<Json<Changed>, Rejection> {
    if !relay.steer_delivery(id, Lane::end_by_hand).await?
        && relay.delivery(id, false).await?.status != Status::Cancelled
    {
        return Err(Code::CONFLICT.because(format!("{id} has been delivered")));
    }
    Ok(changed(&relay, id, Status::Cancelled).await)
}

/// Send a delivery now; one that has ended is sent again as a new delivery
#[utoipa::path(post, path = "/deliveries/{id}/retry", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 202, description = "Due now", body = Changed)))]
pub async fn retry_delivery(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<(StatusCode, Json<Changed>), Rejection> {
    let id = if relay.steer_delivery(id, Lane::retry).await? {
        id
    } else {
        relay.send_again(id).await?
    };
    Ok((StatusCode::ACCEPTED, changed(&relay, id, Status::Pending).await))
}

/// Search dead letters
#[utoipa::path(get, path = "/dead-letters", params(Filters, Paging), security(("token" = ["read"])),
    responses((status = 200, description = "Newest first", content((Vec<Delivery> = "application/json"), (Delivery = "application/x-ndjson")))))]
pub async fn list_dead_letters(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    list: List,
) -> Result<Response, Rejection> {
    if list.filters.status.as_ref().is_some_and(|status| !status.eq_ignore_ascii_case("failed")) {
        return Err(
            Code::MALFORMED.because("`status`: every dead letter is failed; see /deliveries")
        );
    }
    list.search(move |search| {
        let (relay, whole_urls) = (relay.clone(), caller.has(Scope::Admin));
        async move { relay.dead_letters(search, whole_urls).await }
    })
    .await
}

/// Send a dead letter again, with the same ids and a fresh budget
#[utoipa::path(post, path = "/dead-letters/{id}/retry", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 202, description = "Pending again", body = Changed)))]
pub async fn redrive_dead_letter(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<(StatusCode, Json<Changed>), Rejection> {
    relay.steer_delivery(id, Lane::redrive).await?.then_some(()).ok_or_else(|| not_dead(id))?;
    Ok((StatusCode::ACCEPTED, changed(&relay, id, Status::Pending).await))
}

/// Discard a dead letter
#[utoipa::path(delete, path = "/dead-letters/{id}", params(("id" = String, Path)), security(("token" = ["operate"])),
    responses((status = 204, description = "It is cancelled")))]
pub async fn discard_dead_letter(
    Authorized(relay): Authorized,
    Path(id): Path<DeliveryId>,
) -> Result<StatusCode, Rejection> {
    relay
        .steer_delivery(id, Lane::discard)
        .await?
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| not_dead(id))
}

fn not_dead(id: DeliveryId) -> Rejection {
    Code::NOT_FOUND.because(format!("{id} is not a dead letter"))
}

/// Count failures by destination and cause: dead letters, unless `status` says otherwise
#[utoipa::path(get, path = "/error-groups", params(Filters, Paging), security(("token" = ["read"])),
    responses((status = 200, description = "The latest first", content((Vec<ErrorGroup> = "application/json"), (ErrorGroup = "application/x-ndjson")))))]
pub async fn list_error_groups(
    Authorized(relay): Authorized,
    list: List,
) -> Result<Response, Rejection> {
    let mut filter = list.filters.clone().compile()?;
    filter.status.get_or_insert(Status::Failed);
    list.answer(move |from, limit| {
        let (relay, filter) = (relay.clone(), filter.clone());
        async move {
            let Listing { items, stopped_early, .. } = relay.error_groups(filter).await?;
            Ok(Listing { stopped_early, ..page_of(items, from, limit)? })
        }
    })
    .await
}
