//! Sends the schedules' messages. A tick is sent first and noted afterwards, and its idempotency
//! key covers a crash in between.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::Relay;
use crate::config::Schedule;
use crate::ingest::Code;

const SCHEDULES: &str = "schedule/";
/// No timer tells of a reload or of a step of the wall clock.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A clock that goes back further than this was wrong, and is not waited for.
const CORRECTION: SignedDuration = SignedDuration::from_hours(3);

/// How far a schedule has come: its last tick, or the time when it began.
#[derive(Serialize, Deserialize)]
struct Progress {
    timetable: String,
    last: Timestamp,
}

impl Relay {
    pub async fn run_schedules(self: Arc<Self>) -> Result<(), String> {
        let mut known = self.stored_progress();
        while !self.context.stopping.is_cancelled() {
            self.fire_due(&mut known).await;
            // Ticks fall on whole seconds.
            let into_second = Timestamp::now().subsec_nanosecond().unsigned_abs();
            tokio::time::sleep(LOOK_EVERY - Duration::from_nanos(into_second.into())).await;
        }
        Ok(())
    }

    fn stored_progress(&self) -> HashMap<SmolStr, Progress> {
        let read = |(key, json): (&String, &String)| {
            Some((key[SCHEDULES.len()..].into(), serde_json::from_str(json).ok()?))
        };
        self.context.state.read().settings_under(SCHEDULES).filter_map(read).collect()
    }

    async fn fire_due(&self, known: &mut HashMap<SmolStr, Progress>) {
        let (schedules, now) = (self.catalog().schedules.clone(), Timestamp::now());
        let advancing = schedules.iter().map(async |(name, schedule)| {
            Some((name.clone(), Some(self.advance(schedule, known.get(name), now).await?)))
        });
        let mut changes: Vec<_> = join_all(advancing).await.into_iter().flatten().collect();
        let removed = known.keys().filter(|name| !schedules.contains_key(*name));
        changes.extend(removed.map(|name| (name.clone(), None)));
        if changes.is_empty() {
            return;
        }
        let settings = changes.iter().map(|(name, progress)| {
            let json = |progress| serde_json::to_string(progress).expect("it is plain data");
            (format!("{SCHEDULES}{name}"), progress.as_ref().map(json))
        });
        // What could not be stored comes up again on the next look.
        if self.store(settings.collect()).await.is_ok() {
            for (name, progress) in changes {
                match progress {
                    Some(progress) => known.insert(name, progress),
                    None => known.remove(&name),
                };
            }
        }
    }

    /// Sends the tick that is due, if one is. Gives the progress to store, if it has changed.
    async fn advance(
        &self,
        schedule: &Schedule,
        progress: Option<&Progress>,
        now: Timestamp,
    ) -> Option<Progress> {
        let timetable = schedule.timetable.text();
        let goes_on = |it: &&Progress| it.timetable == timetable && it.last <= now + CORRECTION;
        let Some(progress) = progress.filter(goes_on) else {
            return Some(Progress { timetable, last: now });
        };
        let (name, tick) = (&schedule.name, schedule.timetable.due(progress.last, now)?);
        let mut envelope = schedule.message.clone();
        envelope.insert("idempotency_key".into(), format!("{SCHEDULES}{name}/{tick}").into());
        match self.send(&envelope.into()).await {
            // Storage is full or busy, so the tick stays due.
            Err(rejection) if rejection.code.0.is_server_error() => return None,
            // A reused key means that the tick was sent, and the message has been edited since.
            Err(rejection) if rejection.code != Code::KEY_REUSED => {
                tracing::warn!("the schedule {name} skips {tick}: {}", rejection.message);
            }
            _ => {}
        }
        Some(Progress { timetable, last: tick })
    }
}
