//! What requests share, and the fork between the entrances and all other routes.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::response::{IntoResponse, Response};
use http::Request;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::body::BodyReader;
use super::{Access, entrances};
use crate::config::Server;
use crate::ingest::{Code, Rejection};
use crate::observe::Metrics;
use crate::relay::Relay;

pub struct App {
    /// Empty while the log is being replayed.
    pub relay: OnceLock<Arc<Relay>>,
    pub stopping: CancellationToken,
    pub(super) access: Access,
    pub(super) server: Server,
    pub(super) bodies: BodyReader,
    pub(super) metrics: Arc<Metrics>,
    pub(super) started: Instant,
}

impl App {
    pub fn new(server: Server, access: Access, metrics: Arc<Metrics>) -> Arc<Self> {
        for code in Code::ALL {
            metrics.refusals(code.1).increment(0);
        }
        Arc::new(Self {
            relay: OnceLock::new(),
            stopping: CancellationToken::new(),
            bodies: BodyReader::new(&server),
            started: Instant::now(),
            access,
            server,
            metrics,
        })
    }

    pub(super) fn relay(&self) -> Result<&Arc<Relay>, Rejection> {
        let replaying = || Code::UNAVAILABLE.because("the relay is replaying its log; try again");
        self.relay.get().ok_or_else(replaying)
    }

    /// The entrances bypass the router, which costs a microsecond or two for each request.
    pub(super) async fn answer(
        &self,
        router: &axum::Router,
        request: Request<Incoming>,
    ) -> Response {
        if let Err(rejection) = self.access.screen(request.headers()) {
            return rejection.into_response();
        }
        let path = request.uri().path();
        if !(path == "/relay" || path.starts_with("/in/")) {
            let Ok(response) = Box::pin(router.clone().call(request)).await;
            return response;
        }
        let started = Instant::now();
        let (request, body) = request.into_parts();
        let entered = match request.uri.path() {
            "/relay" => entrances::send_message(self, request, body).await,
            _ => entrances::receive_webhook(self, request, body).await,
        };
        match entered {
            Ok(response) => {
                self.metrics.answer_seconds.record(started.elapsed());
                response
            }
            Err(rejection) => {
                self.metrics.refusals(rejection.code.1).increment(1);
                rejection.into_response()
            }
        }
    }
}
