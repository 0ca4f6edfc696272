//! Stands before every route: checks the scope that the route's description names and the caller's
//! tenant, and puts each change in the audit trail.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::Method;
use http::header::LOCATION;
use http::request::Parts;
use serde::Deserialize;
use serde_json::Value;

use crate::api::App;
use crate::ingest::{Code, Rejection};
use crate::relay::{Caller, Relay, Scope};
use crate::store::Refusal;

pub struct Guard {
    app: Arc<App>,
    /// The id and the scope of each operation that needs a token.
    protected: foldhash::HashMap<(Method, String), (String, Scope)>,
}

impl Guard {
    pub fn new(app: Arc<App>, description: &Value) -> Self {
        let mut protected = foldhash::HashMap::default();
        for (path, item) in description["paths"].as_object().into_iter().flatten() {
            for (method, operation) in item.as_object().into_iter().flatten() {
                let Some(security) = operation.get("security") else { continue };
                let method = method.to_uppercase().parse().expect("a path holds only methods");
                let scope = Scope::deserialize(&security[0]["token"][0]);
                let id = operation["operationId"].as_str().unwrap_or_default().to_owned();
                protected
                    .insert((method, path.clone()), (id, scope.expect("a route names one scope")));
            }
        }
        Self { app, protected }
    }
}

/// The only way for a handler to reach the relay, so none can forget to ask for a token.
#[derive(Clone)]
pub struct Authorized(pub Arc<Relay>);

#[derive(Clone)]
pub struct Calling(pub Arc<Caller>);

impl<S: Sync> FromRequestParts<S> for Authorized {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        granted(parts)
    }
}

impl<S: Sync> FromRequestParts<S> for Calling {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        granted(parts)
    }
}

pub fn granted<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T, Rejection> {
    parts
        .extensions
        .get()
        .cloned()
        .ok_or_else(|| Code::FORBIDDEN.because("this route names no scope"))
}

pub async fn check(
    State(guard): State<Arc<Guard>>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let method =
        if request.method() == Method::HEAD { Method::GET } else { request.method().clone() };
    let Some((action, scope)) =
        guard.protected.get(&(method.clone(), route.as_str().to_owned())).cloned()
    else {
        return Ok(next.run(request).await);
    };
    let caller = guard.app.access.authorize(request.headers(), scope, guard.app.relay())?;
    let relay = guard.app.relay()?.clone();
    super::ownership::check(&relay, &caller, &method, request.uri().path()).await?;
    request.extensions_mut().insert(Authorized(relay.clone()));
    request.extensions_mut().insert(Calling(caller.clone()));
    // A worker's calls are traffic, and a pull must end when its caller goes.
    if method == Method::GET || scope == Scope::Pull {
        return Ok(next.run(request).await);
    }
    // In a task of its own, so that a caller who hangs up cannot keep a change out of the trail.
    let change = tokio::spawn(async move {
        let path = request.uri().path().to_owned();
        let response = next.run(request).await;
        if response.status().is_success() {
            let made = response.headers().get(LOCATION).and_then(|made| made.to_str().ok());
            relay.audit(&caller, &action, made.unwrap_or(&path)).await;
        }
        response
    });
    change.await.map_err(|_| Refusal::Stopping.into())
}
