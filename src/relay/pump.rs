//! Carries committed records to the state, the cache and the actors, and only then answers the
//! senders, so that a read sees every write that was answered before it.

use std::sync::Arc;

use smol_str::SmolStr;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::dispatch::{Context, Registry};
use crate::model::{DestinationId, Record};
use crate::policy::Entry;
use crate::store::Commit;

pub async fn run(
    mut commits: UnboundedReceiver<Commit>,
    context: Arc<Context>,
    registry: Arc<Registry>,
) -> Result<(), String> {
    let mut arrivals = foldhash::HashMap::<DestinationId, (Vec<Entry>, Option<SmolStr>)>::default();
    while let Some(mut commit) = commits.recv().await {
        if !commit.records.is_empty() {
            context.metrics.sync_seconds.record(commit.took);
            context.metrics.batch_records.record(commit.records.len() as f64);
        }
        {
            let mut state = context.state.write();
            for (record, blob) in commit.records.drain(..) {
                state.apply(&record);
                let Record::Accepted(accepted) = record else { continue };
                let uses =
                    if accepted.not_before.is_some() { 0 } else { accepted.destinations.len() };
                context.blobs.keep(accepted.id, blob, uses);
                for &id in &accepted.destinations {
                    let first = || (Vec::new(), accepted.tenant.clone());
                    arrivals.entry(id).or_insert_with(first).0.push(Entry::new(&accepted));
                }
            }
        }
        for (id, (entries, tenant)) in arrivals.drain() {
            registry.admit(id, entries, tenant);
        }
        arrivals.shrink_to(64);
        commit.answer();
    }
    match context.stopping.is_cancelled() {
        true => Ok(()),
        false => Err("the journal has gone".into()),
    }
}
