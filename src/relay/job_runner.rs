//! Keeps the running jobs moving, each at its own pace.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::desk::Live;
use crate::store::{Desk, Error, Job, JobState};

/// How long a job waits after a step that failed, as for want of space.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// `changed` is notified when a job is made or started.
pub async fn run(live: Live, changed: std::sync::Arc<Notify>) -> Result<(), String> {
    let mut due = std::collections::BTreeMap::<u64, Instant>::new();
    let mut look_again = true;
    while !live.context.stopping.is_cancelled() {
        if std::mem::take(&mut look_again) {
            for job in live.state(Job::all).iter().filter(|job| job.state == JobState::Running) {
                due.entry(job.number).or_insert_with(Instant::now);
            }
        }
        let next = due.iter().min_by_key(|&(_, at)| at).map(|(&number, &at)| (number, at));
        let Some((number, at)) = next else {
            changed.notified().await;
            look_again = true;
            continue;
        };
        if tokio::time::timeout_at(at, changed.notified()).await.is_ok() {
            look_again = true;
            continue;
        }
        let (started, mut desk) = (Instant::now(), live.clone());
        let step = tokio::task::spawn_blocking(move || {
            desk.operator.clone().advance_job(&mut desk, number)
        });
        match step.await {
            Ok(Ok(Some(pause))) => drop(due.insert(number, started + pause)),
            Ok(Ok(None)) => drop(due.remove(&number)),
            Ok(Err(error)) => {
                if !matches!(error, Error::Indexing | Error::Refused(_)) {
                    tracing::warn!("a job's step failed, and will be tried again: {error}");
                }
                due.insert(number, Instant::now() + RETRY_AFTER);
            }
            Err(error) if error.is_cancelled() => break,
            Err(error) => return Err(error.to_string()),
        }
    }
    Ok(())
}
