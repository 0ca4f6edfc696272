use axum::response::Response;

use super::Authorized;
use super::lists::{List, Paging, cursor};
use crate::ingest::Rejection;
use crate::relay::AuditEntry;

/// List who changed what
#[utoipa::path(get, path = "/audit", params(Paging), security(("token" = ["admin"])),
    responses((status = 200, description = "Newest first", content((Vec<AuditEntry> = "application/json"), (AuditEntry = "application/x-ndjson")))))]
pub async fn list_audit(Authorized(relay): Authorized, list: List) -> Result<Response, Rejection> {
    let fetch = move |from, limit| {
        std::future::ready(cursor(from).map(|before| relay.audit_entries(before, limit)))
    };
    list.unfiltered()?.answer(fetch).await
}
