use axum::Json;
use serde_json::{Value, json};

use super::Authorized;
use crate::api::error::Path;
use crate::ingest::Rejection;
use crate::relay::DestinationStatus;

type Answer = Result<Json<DestinationStatus>, Rejection>;

pub async fn show(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.destination(&name).await.map(Json)
}

pub async fn pause(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.set_paused(true, now)).await.map(Json)
}

pub async fn resume(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.set_paused(false, now)).await.map(Json)
}

pub async fn reset_circuit(Authorized(relay): Authorized, Path(name): Path<String>) -> Answer {
    relay.steer(&name, |lane, now| lane.reset_circuit(now)).await.map(Json)
}

pub async fn secret(
    Authorized(relay): Authorized,
    Path(name): Path<String>,
) -> Result<Json<Value>, Rejection> {
    Ok(Json(json!({ "secret": relay.secret(&name)? })))
}
