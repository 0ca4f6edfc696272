use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::Authorized;
use crate::api::error::Path;
use crate::ingest::Rejection;
use crate::relay::DestinationStatus;

type Answer = Result<Json<DestinationStatus>, Rejection>;

/// Show a destination
#[utoipa::path(get, path = "/destinations/{name}", params(("name" = String, Path)), security(("token" = ["read"])),
    responses((status = 200, description = "The destination", body = DestinationStatus)))]
pub async fn show_destination(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.destination(&name).await.map(Json)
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

#[derive(Serialize, ToSchema)]
pub struct Secret {
    secret: String,
}

/// Get the secret that signs a destination's deliveries
#[utoipa::path(get, path = "/destinations/{name}/secret", params(("name" = String, Path)), security(("token" = ["admin"])),
    responses((status = 200, description = "The secret", body = Secret)))]
pub async fn show_secret(
    Authorized(relay): Authorized,
    Path(name): Path<String>,
) -> Result<Json<Secret>, Rejection> {
    Ok(Json(Secret { secret: relay.secret(&name)? }))
}
