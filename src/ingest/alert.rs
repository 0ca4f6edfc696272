//! Messages from the source `hookwal`.

use super::Intake;
use super::labelling::Labelled;
use super::message::Message;
use super::routing::route;
use crate::config::ALERTS;
use crate::expr::Headers;
use crate::model::Fingerprint;
use crate::store::{Draft, Head};

const JSON: (&str, &[u8]) = ("content-type", b"application/json");

/// None if no destination takes it, since an alert must not count as unrouted. The same `kind` and
/// `body` are stored only once.
pub fn from_alert(intake: Intake<'_>, kind: &str, key: &str, body: &[u8]) -> Option<Draft> {
    let head = Head { source: ALERTS, kind: Some(kind), key: Some(key), ..Head::default() };
    let headers: Headers<'_> = &|each| each(JSON.0.as_bytes(), JSON.1);
    let routed = route(intake.catalog, &head.subject(headers, body), &Labelled::default());
    let key = intake.digest(&[ALERTS.as_bytes(), kind.as_bytes(), body]);
    let fingerprint = Some(Fingerprint { key, body: 0 });
    let message = Message { head, body, routed, not_before: None, fingerprint };
    (!message.routed.destinations.is_empty()).then(|| intake.draft(message, [JSON].into_iter()))
}
