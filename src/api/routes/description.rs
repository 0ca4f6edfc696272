//! `/openapi.json`.

use axum::Extension;
use axum::response::IntoResponse;
use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, PathItem, Ref, ResponseBuilder};

use crate::api::entrances;
use crate::api::error::Problem;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Hookwal", description = "A durable webhook relay."),
    paths(entrances::send_message, entrances::receive_webhook),
    components(schemas(Problem))
)]
struct Base;

pub fn base() -> OpenApi {
    <Base as utoipa::OpenApi>::openapi()
}

/// Adds what all operations share.
pub fn finish(mut description: OpenApi) -> OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    for item in description.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten()
        {
            for (statuses, meaning) in [("4XX", "Refused"), ("503", "Try again after Retry-After")]
            {
                let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(meaning)
                    .content("application/json", problem);
                operation.responses.responses.insert(statuses.into(), response.into());
            }
        }
    }
    description
}

pub fn operations(item: &PathItem) -> impl Iterator<Item = (Method, &Operation)> {
    [
        (Method::GET, &item.get),
        (Method::POST, &item.post),
        (Method::PUT, &item.put),
        (Method::DELETE, &item.delete),
    ]
    .into_iter()
    .filter_map(|(method, operation)| Some((method, operation.as_ref()?)))
}

#[derive(Clone)]
pub struct Json(Bytes);

impl Json {
    pub fn of(description: &OpenApi) -> Self {
        Self(description.to_json().expect("it is plain data").into())
    }
}

/// This description
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn openapi(Extension(Json(json)): Extension<Json>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], json)
}
