//! Every route but the two entrances.

mod dead_letters;
mod demo;
mod destinations;
mod monitoring;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::routing::{delete, get, post};
use http::request::Parts;

use super::{Access, App};
use crate::ingest::{Code, Rejection};
use crate::relay::Relay;

pub fn router(app: Arc<App>) -> Router {
    let demo = match app.access {
        Access::Demo => demo::routes(),
        Access::Token(_) => Router::new(),
    };
    Router::new()
        .route("/health", get(monitoring::health))
        .route("/ready", get(monitoring::ready))
        .route("/stats", get(monitoring::stats))
        .route("/metrics", get(monitoring::metrics))
        .route("/events", get(monitoring::events))
        .route("/dead-letters", get(dead_letters::list))
        .route("/dead-letters/{id}", delete(dead_letters::discard))
        .route("/dead-letters/{id}/retry", post(dead_letters::retry))
        .route("/destinations/{name}", get(destinations::show))
        .route("/destinations/{name}/secret", get(destinations::secret))
        .route("/destinations/{name}/pause", post(destinations::pause))
        .route("/destinations/{name}/resume", post(destinations::resume))
        .route("/destinations/{name}/reset-circuit", post(destinations::reset_circuit))
        .merge(demo)
        .fallback(async || Code::NOT_FOUND.because("there is no such route"))
        .method_not_allowed_fallback(async || {
            Code::METHOD.because("this route takes another method")
        })
        .with_state(app)
}

/// The only way for a handler to reach the relay, so none can forget the token.
pub struct Authorized(Arc<Relay>);

impl FromRequestParts<Arc<App>> for Authorized {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Rejection> {
        app.access.authorize(&parts.headers)?;
        Ok(Self(app.relay()?.clone()))
    }
}
