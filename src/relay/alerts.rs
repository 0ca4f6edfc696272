//! Turns troubles into one alert and one all-clear each, as messages from the source `hookwal`.
//!
//! An alert is stored as a setting before its message is, and that message has an idempotency key.
//! So a crash between the two steps neither loses nor repeats it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::Relay;
use super::troubles::{Kind, Lookout, Trouble};
use crate::config::ALERTS;
use crate::ingest::{Rejection, from_alert};
use crate::observe::spawn_vital;

const PREFIX: &str = "alert/";
const PERIOD: Duration = Duration::from_millis(500);
/// Past this many open alerts of a kind, one more stands for all the rest.
const MOST_OPEN: usize = 10;
const OTHERS: SmolStr = SmolStr::new_static("(other)");
/// What comes and goes raises at most this many alerts of a kind in this long.
const MOST_RAISED: (usize, Duration) = (30, Duration::from_mins(10));

#[derive(Clone, Serialize, Deserialize)]
struct Alert {
    kind: Kind,
    subject: Option<SmolStr>,
    since: Timestamp,
    stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// The alert, with this text, is still to be sent.
    Raising(String),
    Open,
    /// The all-clear is still to be sent.
    Clearing,
}

impl Alert {
    fn key(&self) -> String {
        format!("{PREFIX}{}/{}", self.kind.types()[0], self.subject.as_deref().unwrap_or(""))
    }

    fn at(&self, stage: Stage) -> (String, Option<String>) {
        let json = serde_json::to_string(&Self { stage, ..self.clone() });
        (self.key(), Some(json.expect("it is plain data")))
    }

    /// The type and body of the message that is still to be sent.
    fn message(&self) -> Option<(&'static str, String)> {
        let (Self { kind, subject, since, .. }, [raised, cleared]) = (self, self.kind.types());
        let (name, status, text) = match &self.stage {
            Stage::Raising(text) => (raised, "firing", text.clone()),
            Stage::Clearing => (cleared, "resolved", kind.all_clear(subject.as_deref())),
            Stage::Open => return None,
        };
        let body = json!({
            "type": name, "status": status, "subject": subject, "since": since, "text": text,
        });
        Some((name, body.to_string()))
    }
}

impl Relay {
    /// Call before any message can come in, so that none goes unnoticed.
    pub fn start_alerts(self: &Arc<Self>) {
        spawn_vital("raising alerts", self.clone().raise_alerts(Lookout::new(&self.context)));
    }

    async fn raise_alerts(self: Arc<Self>, mut lookout: Lookout) -> Result<(), String> {
        let mut raised = BTreeMap::new();
        while !self.context.stopping.is_cancelled() {
            let mut looking = Duration::ZERO;
            let catalog = self.catalog();
            let mut types = Kind::ALL.into_iter().flat_map(Kind::types);
            if types.any(|kind| catalog.subscribers(ALERTS, Some(kind), None).next().is_some()) {
                // Only a full store or the relay's end refuses this, and the next round makes up.
                looking = self.review_alerts(&mut lookout, &mut raised).await.unwrap_or_default();
            } else {
                lookout = Lookout::new(&self.context);
            }
            drop(catalog);
            // With very many destinations, looking at them all must not become the work.
            tokio::time::sleep((looking * 50).clamp(PERIOD, 20 * PERIOD)).await;
        }
        Ok(())
    }

    fn alerts(&self) -> Vec<Alert> {
        let state = self.context.state.read();
        let stored = state.settings_under(PREFIX);
        stored.filter_map(|(_, json)| serde_json::from_str(json).ok()).collect()
    }

    /// Gives the time that looking took.
    async fn review_alerts(
        &self,
        lookout: &mut Lookout,
        raised: &mut BTreeMap<Kind, VecDeque<Instant>>,
    ) -> Result<Duration, Rejection> {
        self.send_alerts().await?;
        let started = Instant::now();
        let (alerts, troubles) = (self.alerts(), lookout.look(self).await);
        let looking = started.elapsed();
        let since = self.context.clock.to_wall(self.context.clock.now());
        let mut changes = Vec::new();
        for kind in Kind::ALL {
            let open: Vec<_> = alerts.iter().filter(|alert| alert.kind == kind).collect();
            let troubles: Vec<_> = troubles.iter().filter(|it| it.kind == kind).collect();
            let (over, mut new) = compare(&open, &troubles);
            changes.extend(over.into_iter().map(|alert| alert.at(Stage::Clearing)));

            let raised = raised.entry(kind).or_default();
            raised.retain(|at| at.elapsed() < MOST_RAISED.1);
            new.truncate(MOST_RAISED.0 - raised.len());
            for (subject, text) in new {
                raised.push_back(Instant::now());
                let alert = Alert { kind, subject, since, stage: Stage::Open };
                changes.push(alert.at(Stage::Raising(text)));
            }
        }
        if !changes.is_empty() {
            self.store(changes).await?;
        }
        self.send_alerts().await.map(|()| looking)
    }

    async fn send_alerts(&self) -> Result<(), Rejection> {
        for alert in self.alerts() {
            let Some((kind, body)) = alert.message() else { continue };
            let key = alert.key();
            let draft = self.intake(None, |intake| from_alert(intake, kind, &key, body.as_bytes()));
            if let Some(draft) = draft {
                self.accept([draft].into(), None).await?;
            }
            let next =
                if alert.stage == Stage::Clearing { (key, None) } else { alert.at(Stage::Open) };
            self.store(vec![next]).await?;
        }
        Ok(())
    }
}

/// For one kind: the alerts that are over, and the subjects and texts of those to raise.
fn compare<'a>(
    open: &[&'a Alert],
    troubles: &[&Trouble],
) -> (Vec<&'a Alert>, Vec<(Option<SmolStr>, String)>) {
    let is_told = |subject: &Option<SmolStr>| open.iter().any(|alert| alert.subject == *subject);
    let untold = || troubles.iter().filter(|trouble| !is_told(&trouble.subject));
    let lasts = |alert: &Alert| match alert.subject == Some(OTHERS) {
        true => untold().next().is_some(),
        false => troubles.iter().any(|trouble| trouble.subject == alert.subject),
    };
    let over: Vec<_> = open.iter().copied().filter(|alert| !lasts(alert)).collect();
    if is_told(&Some(OTHERS)) {
        return (over, Vec::new());
    }
    let mut acute = untold().filter_map(|it| Some((&it.subject, it.text.as_ref()?, it.kind)));
    let named = acute.by_ref().take(MOST_OPEN.saturating_sub(open.len() - over.len()));
    let mut new: Vec<_> = named.map(|(subject, text, _)| (subject.clone(), text.clone())).collect();
    if let Some((_, _, kind)) = acute.next() {
        new.push((Some(OTHERS), kind.summary(1 + acute.count())));
    }
    (over, new)
}
