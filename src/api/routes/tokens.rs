use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::LOCATION;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{JsonBody, Path};
use super::lists::{List, Paging, page_of};
use super::{Authorized, Calling};
use crate::ingest::Rejection;
use crate::relay::{Caller, Scope};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    name: String,
    #[schema(min_items = 1)]
    scopes: Vec<Scope>,
    /// Binds the token to that tenant's things.
    tenant: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct NewToken<'a> {
    /// It is shown this once.
    token: String,
    #[serde(flatten)]
    holder: &'a Caller,
}

/// Make a token
#[utoipa::path(post, path = "/tokens", request_body = TokenRequest, security(("token" = ["admin"])),
    responses((status = 201, description = "Made", body = NewToken)))]
pub async fn create_token(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    JsonBody(TokenRequest { name, scopes, tenant }): JsonBody<TokenRequest>,
) -> Result<Response, Rejection> {
    let (token, holder) = relay.create_token(&caller, &name, scopes, tenant.as_deref()).await?;
    let location = [(LOCATION, format!("/tokens/{}", holder.name))];
    Ok((StatusCode::CREATED, location, Json(NewToken { token, holder: &holder })).into_response())
}

/// List tokens
#[utoipa::path(get, path = "/tokens", params(Paging), security(("token" = ["admin"])),
    responses((status = 200, description = "Newest first", content((Vec<Caller> = "application/json"), (Caller = "application/x-ndjson")))))]
pub async fn list_tokens(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    list: List,
) -> Result<Response, Rejection> {
    list.only(&[])?
        .answer(move |from, limit| std::future::ready(page_of(relay.tokens(&caller), from, limit)))
        .await
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", params(("name" = String, Path)), security(("token" = ["admin"])),
    responses((status = 204, description = "Revoked")))]
pub async fn delete_token(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    Path(name): Path<String>,
) -> Result<StatusCode, Rejection> {
    relay.delete_token(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Show the caller's own name, scopes and tenant
#[utoipa::path(get, path = "/whoami", security(("token" = ["read"])),
    responses((status = 200, description = "The caller", body = Caller)))]
pub async fn whoami(Calling(caller): Calling) -> Response {
    Json(&*caller).into_response()
}
