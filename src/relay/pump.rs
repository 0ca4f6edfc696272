//! Carries committed records to the state, the cache and the actors, and only then answers the
//! senders, so that a read sees every write that was answered before it.

use std::sync::Arc;

use smol_str::SmolStr;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::dispatch::{Context, Registry};
use crate::model::{Accepted, DestinationId, Record};
use crate::policy::Entry;
use crate::store::Commit;

pub async fn run(
    mut commits: UnboundedReceiver<Commit>,
    context: Arc<Context>,
    registry: Arc<Registry>,
) -> Result<(), String> {
    let (mut arrivals, mut copies) = (Sorted::default(), Sorted::default());
    while let Some(mut commit) = commits.recv().await {
        if !commit.records.is_empty() {
            context.metrics.sync_seconds.record(commit.took);
            context.metrics.batch_records.record(commit.records.len() as f64);
            // Held until the actors have their mail, so that a snapshot falls between two commits.
            let mut state = context.state.write();
            for (record, blob) in commit.records.drain(..) {
                state.apply(commit.mark, &record);
                match record {
                    Record::Accepted(accepted) => {
                        let uses = if accepted.not_before.is_some() {
                            0
                        } else {
                            accepted.destinations.len() - accepted.failed.len()
                        };
                        context.blobs.keep(accepted.id, blob, uses);
                        arrivals.add(&accepted);
                    }
                    Record::Moved(moved) => copies.add(&moved),
                    Record::Erasing(erasure) => context.blobs.forget(&erasure.messages),
                    _ => {}
                }
            }
            arrivals.drain(|id, entries, tenant| registry.admit(id, entries, tenant));
            copies.drain(|id, copies, _| {
                drop(
                    registry
                        .look(id, move |lane| copies.iter().for_each(|copy| lane.relocate(copy))),
                );
            });
            context.space.set_live_deliveries(state.totals.live());
            let segment = commit.mark.segment;
            context.segment.send_if_modified(|last| std::mem::replace(last, segment) != segment);
        }
        commit.answer();
    }
    match context.stopping.is_cancelled() {
        true => Ok(()),
        false => Err("the journal has gone".into()),
    }
}

/// One commit's entries by destination, so that each actor gets one message.
#[derive(Default)]
struct Sorted(foldhash::HashMap<DestinationId, (Vec<Entry>, Option<SmolStr>)>);

impl Sorted {
    fn add(&mut self, accepted: &Accepted) {
        for &id in &accepted.destinations {
            let first = || (Vec::new(), accepted.tenant.clone());
            self.0.entry(id).or_insert_with(first).0.push(Entry::to(id, accepted));
        }
    }

    fn drain(&mut self, mut send: impl FnMut(DestinationId, Vec<Entry>, Option<SmolStr>)) {
        self.0.drain().for_each(|(id, (entries, tenant))| send(id, entries, tenant));
        self.0.shrink_to(64);
    }
}
