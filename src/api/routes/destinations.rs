use axum::Json;
use axum::response::Response;
use http::StatusCode;
use serde_json::json;
use smol_str::SmolStr;

use super::input::{JsonBody, Path};
use super::lists::{List, Paging, cursor};
use super::{Authorized, Calling};
use crate::api::receipt::{self, Acceptance};
use crate::config::Definition;
use crate::ingest::Rejection;
use crate::relay::{DestinationStatus, Edit, Scope};

type Answer = Result<Json<DestinationStatus>, Rejection>;

/// Show a destination
#[utoipa::path(get, path = "/destinations/{name}", params(("name" = String, Path)), security(("token" = ["read"])),
    responses((status = 200, description = "The destination", body = DestinationStatus)))]
pub async fn show_destination(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(name): Path<String>,
) -> Answer {
    relay.destination(&name, caller.has(Scope::Admin)).await.map(Json)
}

/// Stop sending to a destination; its messages are still accepted
#[utoipa::path(post, path = "/destinations/{name}/pause", params(("name" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "The destination", body = DestinationStatus)))]
pub async fn pause_destination(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.set_paused(true, now)).await.map(Json)
}

/// Send to a paused destination again
#[utoipa::path(post, path = "/destinations/{name}/resume", params(("name" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "The destination", body = DestinationStatus)))]
pub async fn resume_destination(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.set_paused(false, now)).await.map(Json)
}

/// Close a destination's circuit, and lift a hold that it asked for
#[utoipa::path(post, path = "/destinations/{name}/reset-circuit", params(("name" = String, Path)), security(("token" = ["operate"])),
    responses((status = 200, description = "The destination", body = DestinationStatus)))]
pub async fn reset_circuit(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.reset_circuit(now)).await.map(Json)
}

/// List destinations
#[utoipa::path(get, path = "/destinations", params(("tenant" = Option<String>, Query), Paging), security(("token" = ["read"])),
    responses((status = 200, description = "By name", content((Vec<DestinationStatus> = "application/json"), (DestinationStatus = "application/x-ndjson")))))]
pub async fn list_destinations(
    Authorized(relay): Authorized,
    list: List,
) -> Result<Response, Rejection> {
    let tenant = list.filters.tenant.as_deref().map(SmolStr::new);
    let fetch = move |from, limit| {
        let (relay, tenant) = (relay.clone(), tenant.clone());
        async move { Ok(relay.destinations(tenant, cursor(from)?, limit).await) }
    };
    list.only(&["tenant"])?.answer(fetch).await
}

/// Define a destination, with the keys of the config file
#[utoipa::path(put, path = "/destinations/{name}", params(("name" = String, Path, pattern = "^(?!url_)[A-Za-z0-9_.-]{1,128}$")),
    request_body(content = ref("#/components/schemas/DestinationDefinition"), example = json!({"url": "https://example.com/hook", "types": ["order.*"]})),
    security(("token" = ["admin"])),
    responses((status = 200, description = "Replaced", body = DestinationStatus), (status = 201, description = "Made", body = DestinationStatus)))]
pub async fn define_destination(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(name): Path<String>,
    JsonBody(definition): JsonBody<Definition>,
) -> Result<(StatusCode, Json<DestinationStatus>), Rejection> {
    let is_new = relay.define_destination(&caller, &name, Edit::Replace(definition)).await?;
    Ok((
        if is_new { StatusCode::CREATED } else { StatusCode::OK },
        Json(relay.destination(&name, false).await?),
    ))
}

/// Change some keys of a destination, by a JSON merge patch
///
/// One that changes `url`, `tls.ca` or `oauth2.token_url` gets 409 unless it also gives, or removes,
/// each hidden value that would go to the new server.
#[utoipa::path(patch, path = "/destinations/{name}", params(("name" = String, Path)),
    request_body(content = ref("#/components/schemas/DestinationPatch"), content_type = "application/merge-patch+json",
        example = json!({"timeout": "30s", "rate": null})),
    security(("token" = ["admin"])),
    responses((status = 200, description = "Changed", body = DestinationStatus)))]
pub async fn patch_destination(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(name): Path<String>,
    JsonBody(patch): JsonBody<Definition>,
) -> Answer {
    relay.define_destination(&caller, &name, Edit::Patch(patch)).await?;
    relay.destination(&name, false).await.map(Json)
}

/// Delete a destination, and cancel its backlog and dead letters
#[utoipa::path(delete, path = "/destinations/{name}", params(("name" = String, Path)), security(("token" = ["admin"])),
    responses((status = 204, description = "Deleted")))]
pub async fn delete_destination(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(name): Path<String>,
) -> Result<StatusCode, Rejection> {
    relay.delete_destination(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Send a destination a message of type `hookwal.test`
#[utoipa::path(post, path = "/destinations/{name}/test", params(("name" = String, Path)), security(("token" = ["operate"])),
    responses((status = 202, description = "Stored", body = Acceptance)))]
pub async fn test_destination(
    Authorized(relay): Authorized,
    Path(name): Path<String>,
) -> Result<Response, Rejection> {
    const TYPE: &str = "hookwal.test";
    let body =
        json!({"type": TYPE, "timestamp": jiff::Timestamp::now(), "data": {"destination": name}});
    let made = relay.send(&json!({"destination": name, "type": TYPE, "body": body})).await?;
    let mut json = Vec::new();
    receipt::write(&mut json, &relay, made.message, &made);
    Ok(receipt::accepted(json))
}
