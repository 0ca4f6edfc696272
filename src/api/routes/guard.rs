//! Stands before every route: checks the token if the route's description asks for one, and puts
//! each change in the audit trail.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::Method;
use http::header::LOCATION;
use http::request::Parts;
use utoipa::openapi::OpenApi;

use super::description::operations;
use crate::api::App;
use crate::ingest::{Code, Rejection};
use crate::relay::Relay;
use crate::store::Refusal;

pub struct Guard {
    app: Arc<App>,
    /// The id of each operation that needs a token.
    protected: foldhash::HashMap<(Method, String), String>,
}

impl Guard {
    pub fn new(app: Arc<App>, description: &OpenApi) -> Self {
        let mut protected = foldhash::HashMap::default();
        for (path, item) in &description.paths.paths {
            for (method, operation) in
                operations(item).filter(|(_, operation)| operation.security.is_some())
            {
                protected.insert(
                    (method, path.clone()),
                    operation.operation_id.clone().unwrap_or_default(),
                );
            }
        }
        Self { app, protected }
    }
}

/// The only way for a handler to reach the relay, so none can forget to ask for a token.
#[derive(Clone)]
pub struct Authorized(pub Arc<Relay>);

impl<S: Sync> FromRequestParts<S> for Authorized {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        parts
            .extensions
            .remove()
            .ok_or_else(|| Code::FORBIDDEN.because("this route names no scope"))
    }
}

pub async fn check(
    State(guard): State<Arc<Guard>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let method =
        if request.method() == Method::HEAD { Method::GET } else { request.method().clone() };
    let Some(action) = guard.protected.get(&(method.clone(), route.as_str().to_owned())).cloned()
    else {
        return Ok(next.run(request).await);
    };
    let actor = guard.app.access.authorize(request.headers())?;
    let relay = guard.app.relay()?.clone();
    request.extensions_mut().insert(Authorized(relay.clone()));
    if method == Method::GET {
        return Ok(next.run(request).await);
    }
    // In a task of its own, so that a caller who hangs up cannot keep a change out of the trail.
    let change = tokio::spawn(async move {
        let path = request.uri().path().to_owned();
        let response = next.run(request).await;
        if response.status().is_success() {
            let made = response.headers().get(LOCATION).and_then(|made| made.to_str().ok());
            relay.audit(actor, &action, made.unwrap_or(&path)).await;
        }
        response
    });
    change.await.map_err(|_| Refusal::Stopping.into())
}
