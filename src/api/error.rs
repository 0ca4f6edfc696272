//! Rejections as responses, and extractors whose failures are rejections too.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde::de::DeserializeOwned;

use super::App;
use crate::ingest::{Code, Rejection, parse_json};

const LARGEST_JSON: usize = 1 << 20;

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Problem {
    /// What is wrong, and how to mend it.
    error: String,
    code: &'static str,
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Code(status, code) = self.code;
        let body = Problem { error: self.message, code };
        let mut response = (status, axum::Json(body)).into_response();
        let hint = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(hint.map(|(name, text)| (name, HeaderValue::from_static(text))));
        if let Some(wait) = self.retry_after {
            response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
        }
        response
    }
}

/// A JSON body. An empty one stands for `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for JsonBody<T> {
    type Rejection = Rejection;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Rejection> {
        let (body, _room) = app.bodies.read(request.into_body()).await?;
        if body.len() > LARGEST_JSON {
            return Err(
                Code::TOO_LARGE.because(format!("this route takes at most {LARGEST_JSON} bytes"))
            );
        }
        parse_json(if body.trim_ascii().is_empty() { b"{}" } else { &body }).map(Self)
    }
}

/// The one variable part of a route's path.
pub struct Path<T>(pub T);

impl<T, S> FromRequestParts<S> for Path<T>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
    S: Send + Sync,
{
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Rejection> {
        let text = axum::extract::Path::<String>::from_request_parts(parts, state).await;
        let text = text.map_err(|error| Code::MALFORMED.because(error.body_text()))?.0;
        text.parse().map(Self).map_err(|why| Code::NOT_FOUND.because(format!("{text:?} is {why}")))
    }
}
