//! Reading and steering destinations.

use std::sync::Arc;

use serde::Serialize;
use smol_str::SmolStr;

use super::views::Listing;
use super::{Relay, hidden};
use crate::config::{Definition, Destination, Origin};
use crate::ingest::{Code, Rejection};
use crate::model::{DestinationId, Location, MessageId, Time};
use crate::policy::{Lane, Rules, WaitingFor};
use crate::store::Payload;

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Destination)]
pub struct DestinationStatus {
    pub name: String,
    /// Its path and query are shown only to the `admin` scope, and not in lists.
    pub url: Option<String>,
    pub tenant: Option<String>,
    /// Empty while it is parked.
    pub origin: Option<Origin>,
    pub sources: Vec<String>,
    pub types: Vec<String>,
    /// As given through the API, less all that can hold a secret.
    #[schema(value_type = Option<Object>)]
    pub definition: Option<Definition>,
    pub pull: bool,
    pub circuit: &'static str,
    pub paused: bool,
    /// It has left the config file, and its backlog waits for it to return.
    pub parked: bool,
    /// What holds all its deliveries back, if anything does.
    pub waiting_for: Option<WaitingFor>,
    pub pending: usize,
    pub delivering: usize,
    pub dead_letters: usize,
    /// In seconds.
    pub oldest_pending_age: Option<f64>,
    #[serde(skip)]
    sample: Option<(MessageId, Location)>,
}

impl DestinationStatus {
    fn of(lane: &mut Lane, rules: Option<&Rules>, now: Time) -> Self {
        let oldest_pending_age =
            lane.pending.oldest().map(|entry| (now - entry.since).as_secs_f64());
        let gate = |rules| lane.gate(rules, now).map(|(reason, _)| reason);
        Self {
            name: String::new(),
            url: None,
            tenant: lane.posture.tenant.as_deref().map(Into::into),
            origin: None,
            sources: Vec::new(),
            types: Vec::new(),
            definition: None,
            pull: rules.is_some_and(|rules| rules.pull),
            circuit: lane.posture.circuit.name(now),
            paused: lane.posture.paused,
            parked: rules.is_none(),
            waiting_for: rules.map_or(Some(WaitingFor::Parked), gate),
            pending: lane.pending.len() - lane.in_flight(),
            delivering: lane.in_flight(),
            dead_letters: lane.dead.len(),
            sample: lane
                .pending
                .iter()
                .chain(lane.dead.iter())
                .next()
                .map(|entry| (entry.message, entry.blob)),
            oldest_pending_age,
        }
    }
}

impl Relay {
    pub async fn destination(
        &self,
        name: &str,
        whole_url: bool,
    ) -> Result<DestinationStatus, Rejection> {
        let id = DestinationId::named(name);
        let named = self.catalog().destination(id).cloned();
        let (rules, now) = (self.context.rules(id), self.context.clock.now());
        let look = self.registry.look(id, move |lane| {
            (!lane.is_blank(now)).then(|| DestinationStatus::of(lane, rules.as_deref(), now))
        });
        let blank = |named: &Arc<Destination>| {
            DestinationStatus::of(&mut Lane::default(), Some(&named.rules), now)
        };
        let mut status = look
            .await
            .flatten()
            .or(named.as_ref().map(blank))
            .ok_or_else(|| no_such_destination(name))?;
        status.name = name.into();
        status.url = self.url_of(id, status.sample, whole_url).await;
        status.origin = id.is_url().then_some(Origin::Url);
        if let Some(named) = named {
            let texts = |list: &[SmolStr]| list.iter().map(ToString::to_string).collect();
            (status.origin, status.tenant) =
                (Some(named.origin), named.tenant.as_deref().map(Into::into));
            (status.sources, status.types) = (texts(&named.sources), texts(&named.types));
            let known =
                (named.origin == Origin::Api).then(|| self.context.registration(id)?.definition);
            status.definition = known.flatten().map(|mut definition| {
                definition.retain(|key, _| !hidden::KEYS.contains(&key.as_str()));
                definition
            });
        }
        Ok(status)
    }

    /// By name, from after `cursor`: all that are defined, and all others that hold something.
    pub async fn destinations(
        &self,
        tenant: Option<SmolStr>,
        cursor: Option<String>,
        limit: usize,
    ) -> Listing<DestinationStatus> {
        let (catalog, now) = (self.catalog(), self.context.clock.now());
        let is_wanted = move |of: &Option<SmolStr>| tenant.is_none() || *of == tenant;
        let is_later =
            |name: &SmolStr| cursor.as_deref().is_none_or(|cursor| name.as_str() > cursor);
        let defined =
            catalog.destinations().filter(|to| is_wanted(&to.tenant)).map(|to| to.name.clone());
        let mut names: Vec<_> = defined.filter(is_later).take(limit + 1).collect();
        let others = self.registry.survey(move |id, lane| {
            let is_other = catalog.destination(id).is_none() && !lane.is_blank(now);
            (is_other && is_wanted(&lane.posture.tenant)).then_some(id)
        });
        names
            .extend(others.await.into_iter().flatten().map(|id| self.name_of(id)).filter(is_later));
        names.sort_unstable();
        let next = (names.len() > limit).then(|| names[limit - 1].to_string());
        let mut items = Vec::new();
        for name in names.iter().take(limit) {
            items.extend(self.destination(name, false).await);
        }
        Listing { items, next, stopped_early: false }
    }

    /// The id of a destination that deliveries of this tenant, if one is given, can be made for.
    pub fn destination_id(
        &self,
        name: &str,
        tenant: Option<&str>,
    ) -> Result<DestinationId, Rejection> {
        let id = DestinationId::named(name);
        let is_known = self
            .catalog()
            .destination(id)
            .is_some_and(|to| tenant.is_none() || to.tenant.as_deref() == tenant);
        (is_known || id.is_url()).then_some(id).ok_or_else(|| no_such_destination(name))
    }

    /// Changes a destination, and gives its state afterwards.
    pub async fn steer(
        &self,
        name: &str,
        change: fn(&mut Lane, Time),
    ) -> Result<DestinationStatus, Rejection> {
        let before = self.destination(name, false).await?;
        self.change(DestinationId::named(name), change).await?;
        // A `/relay` URL that was known only for being paused is forgotten once resumed.
        let forgotten =
            DestinationStatus { circuit: "closed", paused: false, waiting_for: None, ..before };
        Ok(self.destination(name, false).await.unwrap_or(forgotten))
    }

    /// The URL without its user part, or only its origin. A `/relay` URL is read from a message.
    pub(super) async fn url_of(
        &self,
        id: DestinationId,
        sample: Option<(MessageId, Location)>,
        whole: bool,
    ) -> Option<String> {
        let mut url = if id.is_url() {
            let blob = self.context.blobs.read(sample?.0, sample?.1).await.ok()?;
            url::Url::parse(Payload::decode(&blob)?.head.url?).ok()?
        } else {
            self.catalog().destination(id)?.url.clone()?
        };
        url.set_username("").and_then(|()| url.set_password(None)).ok()?;
        Some(if whole { url.into() } else { url.origin().ascii_serialization() })
    }
}

pub(super) fn no_such_destination(name: &str) -> Rejection {
    Code::NOT_FOUND.because(format!("there is no destination named {name:?}"))
}
