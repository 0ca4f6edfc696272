//! Health, counts, metrics and the live feed.

use std::convert::Infallible;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use serde::{Deserialize, Serialize};

use super::{Authorized, Calling};
use crate::api::App;
use crate::ingest::{Code, Rejection};
use crate::relay::Stats;

const HEARTBEAT: Duration = Duration::from_secs(15);
const HIGHEST_RATE: u16 = 1000;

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

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Sampling {
    /// Send about this many events a second at most, and leave the rest out.
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    max_rate: Option<NonZeroU16>,
}

/// Follow each change of a delivery
#[utoipa::path(get, path = "/events", params(Sampling),
    security(("token" = ["read"])), 
    responses((status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream")))]
pub async fn events(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    State(app): State<Arc<App>>,
    sampling: Result<Query<Sampling>, QueryRejection>,
) -> Result<impl IntoResponse, Rejection> {
    let max_rate = match sampling.map(|sampling| sampling.max_rate) {
        Ok(rate) if rate.is_none_or(|rate| rate.get() <= HIGHEST_RATE) => rate,
        _ => {
            let why = format!("`max_rate` must be a whole number from 1 to {HIGHEST_RATE}");
            return Err(Code::MALFORMED.because(why));
        }
    };
    let crowded = || Code::OVERLOADED.because("too many clients are reading /events; close one");
    let subscription =
        relay.events().subscribe(caller.tenant.clone(), max_rate).ok_or_else(crowded)?;
    let heartbeat = HEARTBEAT.min(app.server.idle_timeout / 2);
    let comment = || Bytes::from_static(b":\n\n");
    let feed = stream::unfold(subscription, move |mut subscription| async move {
        let next = tokio::time::timeout(heartbeat, subscription.next()).await;
        Some((next.unwrap_or_else(|_| comment()), subscription))
    });
    let feed =
        stream::iter([comment()]).chain(feed).take_until(app.stopping.clone().cancelled_owned());
    let feed = feed.take_until(caller.revoked.clone().cancelled_owned());
    let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-store")];
    Ok((headers, Body::from_stream(feed.map(Ok::<_, Infallible>))))
}
