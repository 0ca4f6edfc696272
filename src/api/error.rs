//! Rejections as responses, and extractors whose failures are rejections too.

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde::de::DeserializeOwned;

use crate::ingest::{Code, Rejection};

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let Code(status, code) = self.code;
        let body = serde_json::json!({ "error": self.message, "code": code });
        let mut response = (status, axum::Json(body)).into_response();
        let hint = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(hint.map(|(name, text)| (name, HeaderValue::from_static(text))));
        response
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Code::MALFORMED.because(error.body_text()))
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
