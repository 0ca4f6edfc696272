//! Health, counts and metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Serialize;

use super::{Authorized, Calling};
use crate::api::App;
use crate::ingest::{Code, Rejection};
use crate::relay::Stats;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    status: &'static str,
    uptime: u64,
}

/// Whether the process runs
#[utoipa::path(get, path = "/health", responses((status = 200, description = "It does", body = Health)))]
pub async fn health(State(app): State<Arc<App>>) -> Json<Health> {
    Json(Health { status: "running", uptime: app.started.elapsed().as_secs() })
}

/// Whether the relay takes and delivers messages
#[utoipa::path(get, path = "/ready", responses((status = 200, description = "It does", body = Health)))]
pub async fn ready(app: State<Arc<App>>) -> Result<Json<Health>, Rejection> {
    app.relay()?.readiness()?;
    Ok(health(app).await)
}

/// Count deliveries and messages
#[utoipa::path(get, path = "/stats", security(("token" = ["read"])),
    responses((status = 200, description = "The counts", body = Stats)))]
pub async fn stats(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
) -> Result<Json<Stats>, Rejection> {
    match caller.tenant.clone() {
        Some(tenant) => relay.tenant_stats(tenant).await.map(Json),
        None => Ok(Json(relay.stats().await)),
    }
}

/// Get metrics for Prometheus
#[utoipa::path(get, path = "/metrics", security(("token" = ["read"])),
    responses((status = 200, description = "The metrics", body = String, content_type = "text/plain")))]
pub async fn metrics(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
) -> Result<impl IntoResponse, Rejection> {
    if caller.tenant.is_some() {
        return Err(Code::FORBIDDEN.because("metrics cover all tenants; see /stats"));
    }
    Ok(App::render_metrics(&relay).await)
}
