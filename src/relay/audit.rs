//! Who changed what. Entries are settings, so they outlast retention and the index.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Relay;
use super::views::{Listing, Moment};

const PREFIX: &str = "audit/";
const KEPT: u64 = 20_000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: u64,
    pub at: Moment,
    /// The token's name.
    pub actor: String,
    /// The token's tenant.
    pub tenant: Option<String>,
    /// The operation's id in this description.
    pub action: String,
    /// The path that was called, or that of what the call made.
    pub target: String,
}

fn key(id: u64) -> String {
    format!("{PREFIX}{id:020}")
}

pub(super) fn last_id(state: &crate::store::State) -> u64 {
    let last = state.settings_under(PREFIX).next_back();
    last.and_then(|(key, _)| key[PREFIX.len()..].parse().ok()).unwrap_or(0)
}

impl Relay {
    pub async fn audit(&self, caller: &super::Caller, action: &str, target: &str) {
        let journal = &self.context.journal;
        {
            let mut last = self.last_audit.lock();
            *last += 1;
            let (actor, action, target) = (caller.name.to_string(), action.into(), target.into());
            let entry = AuditEntry {
                id: *last,
                at: Moment(jiff::Timestamp::now()),
                actor,
                tenant: caller.tenant.as_deref().map(Into::into),
                action,
                target,
            };
            journal.set(key(*last), Some(serde_json::to_string(&entry).expect("it is plain data")));
            if let Some(oldest) = last.checked_sub(KEPT) {
                journal.set(key(oldest), None);
            }
        }
        // The change is made whatever comes of this, and the entry waits for space if it must.
        let _ = journal.sync().await;
    }

    /// Newest first, from below the id `before`.
    pub fn audit_entries(
        &self,
        caller: &super::Caller,
        before: Option<u64>,
        limit: usize,
    ) -> Listing<AuditEntry> {
        let state = self.context.state.read();
        let range = key(0)..key(before.unwrap_or(u64::MAX));
        let mut entries = state
            .settings
            .range(range)
            .rev()
            .filter_map(|(_, json)| serde_json::from_str(json).ok())
            .filter(|entry: &AuditEntry| caller.sees(entry.tenant.as_deref()));
        let items: Vec<AuditEntry> = entries.by_ref().take(limit).collect();
        let next = entries.next().and(items.last()).map(|last| last.id.to_string());
        Listing { items, next, stopped_early: false }
    }
}
