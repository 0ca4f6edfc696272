use axum::response::Response;

use super::lists::{List, Paging, cursor};
use super::{Authorized, Calling};
use crate::ingest::Rejection;
use crate::relay::AuditEntry;

/// List who changed what
#[utoipa::path(get, path = "/audit", params(Paging), security(("token" = ["admin"])),
    responses((status = 200, description = "Newest first", content((Vec<AuditEntry> = "application/json"), (AuditEntry = "application/x-ndjson")))))]
pub async fn list_audit(
    Authorized(relay): Authorized,
    Calling(caller): Calling,
    list: List,
) -> Result<Response, Rejection> {
    let fetch = move |from, limit| {
        std::future::ready(cursor(from).map(|before| relay.audit_entries(&caller, before, limit)))
    };
    list.only(&[])?.answer(fetch).await
}
