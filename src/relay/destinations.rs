//! Reading and steering one destination.

use serde::Serialize;
use smol_str::SmolStr;

use super::Relay;
use crate::ingest::{Code, Rejection};
use crate::model::{DestinationId, Location, MessageId, Time};
use crate::policy::{Lane, WaitingFor};
use crate::store::Payload;

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Destination)]
pub struct DestinationStatus {
    #[schema(value_type = String)]
    pub name: SmolStr,
    pub url: Option<String>,
    #[schema(value_type = Option<String>)]
    pub tenant: Option<SmolStr>,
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
}

impl Relay {
    pub async fn destination(&self, name: &str) -> Result<DestinationStatus, Rejection> {
        let id = DestinationId::named(name);
        let named = self.context.catalog.destination(id);
        if named.is_none() && !self.registry.knows(id) {
            return Err(no_such_destination(name));
        }
        let (rules, name) = (self.context.rules(id), SmolStr::new(name));
        let look = move |lane: &mut Lane, now: Time| {
            let gate = |rules| lane.gate(rules, now).map(|(reason, _)| reason);
            let status = DestinationStatus {
                name,
                url: None,
                tenant: lane.posture.tenant.clone(),
                circuit: lane.posture.circuit.name(now),
                paused: lane.posture.paused,
                parked: rules.is_none(),
                waiting_for: rules.as_deref().map_or(Some(WaitingFor::Parked), gate),
                pending: lane.pending.len() - lane.in_flight(),
                delivering: lane.in_flight(),
                dead_letters: lane.dead.len(),
                oldest_pending_age: lane
                    .pending
                    .oldest()
                    .map(|entry| (now - entry.since).as_secs_f64()),
            };
            let sample = lane
                .pending
                .iter()
                .chain(lane.dead.iter())
                .next()
                .map(|entry| (entry.message, entry.blob));
            (status, sample, lane.is_blank(now))
        };
        let (mut status, sample, is_blank) = self.registry.visit(id, look).await;
        if named.is_none() && is_blank {
            return Err(no_such_destination(&status.name));
        }
        status.url = self.url_of(id, sample).await;
        status.tenant = named.map_or(status.tenant, |named| named.tenant.clone());
        Ok(status)
    }

    /// The id of a destination that deliveries can be made for.
    pub fn destination_id(&self, name: &str) -> Result<DestinationId, Rejection> {
        let id = DestinationId::named(name);
        self.context.rules(id).map(|_| id).ok_or_else(|| no_such_destination(name))
    }

    /// Changes a destination, and gives its state afterwards.
    pub async fn steer(
        &self,
        name: &str,
        change: fn(&mut Lane, Time),
    ) -> Result<DestinationStatus, Rejection> {
        let before = self.destination(name).await?;
        self.change(DestinationId::named(name), change).await?;
        // A `/relay` URL that was known only for being paused is forgotten once resumed.
        let forgotten =
            DestinationStatus { circuit: "closed", paused: false, waiting_for: None, ..before };
        Ok(self.destination(name).await.unwrap_or(forgotten))
    }

    /// The secret that signs for a destination.
    pub fn secret(&self, name: &str) -> Result<String, Rejection> {
        let named = self.context.catalog.destination_named(name);
        let named = named.ok_or_else(|| no_such_destination(name))?;
        let own = named.signer.as_ref().and_then(|signer| signer.secret());
        own.or_else(|| Some(self.context.registration(named.id)?.secret))
            .ok_or_else(|| no_such_destination(name))
    }

    /// The URL without its user part. A `/relay` URL is read from one of its messages.
    pub(super) async fn url_of(
        &self,
        id: DestinationId,
        sample: Option<(MessageId, Location)>,
    ) -> Option<String> {
        let mut url = if id.is_url() {
            let blob = self.context.blobs.read(sample?.0, sample?.1).await.ok()?;
            url::Url::parse(Payload::decode(&blob)?.head.url?).ok()?
        } else {
            self.context.catalog.destination(id)?.url.clone()
        };
        url.set_username("").and_then(|()| url.set_password(None)).ok()?;
        Some(url.into())
    }
}

fn no_such_destination(name: &str) -> Rejection {
    Code::NOT_FOUND.because(format!("there is no destination named {name:?}"))
}
