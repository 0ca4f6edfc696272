//! What all actors share.

use std::sync::Arc;

use parking_lot::RwLock;
use smol_str::SmolStr;
use tokio::sync::watch;

use super::Registration;
use super::body_room::BodyRoom;
use crate::config::Catalog;
use crate::egress::Egress;
use crate::model::DestinationId;
use crate::observe::{AttemptLogger, Events, Metrics, Tracer};
use crate::policy::Rules;
use crate::store::{Blobs, Clock, Journal, Space, State};

pub struct Context {
    pub catalog: RwLock<Arc<Catalog>>,
    /// The store's own key, for digests.
    pub key: aws_lc_rs::hmac::Key,
    pub clock: Clock,
    pub journal: Journal,
    pub blobs: Blobs,
    pub space: Arc<Space>,
    /// The segment of the last commit.
    pub segment: watch::Sender<u32>,
    /// As of the last commit.
    pub state: RwLock<State>,
    pub egress: RwLock<Arc<Egress>>,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    pub tracer: Tracer,
    pub attempt_log: AttemptLogger,
    pub body_room: BodyRoom,
    /// How many attempts are out.
    pub delivering: watch::Sender<usize>,
    pub stopping: tokio_util::sync::CancellationToken,
}

impl Context {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub fn egress(&self) -> Arc<Egress> {
        self.egress.read().clone()
    }

    pub fn registration(&self, id: DestinationId) -> Option<Registration> {
        Registration::get(&self.state.read(), id)
    }

    /// None for a parked destination.
    pub fn rules(&self, id: DestinationId) -> Option<Arc<Rules>> {
        let catalog = self.catalog.read();
        let named = catalog.destination(id).map(|named| &named.rules);
        named.or(id.is_url().then_some(&catalog.defaults)).cloned()
    }

    pub fn name_of(&self, id: DestinationId) -> SmolStr {
        if let Some(destination) = self.catalog.read().destination(id) {
            return destination.name.clone();
        }
        if id == DestinationId::NOWHERE {
            return DestinationId::NOWHERE_NAME.into();
        }
        let registered = if id.is_url() { None } else { self.registration(id) };
        registered.map_or_else(|| id.opaque_name().as_str().into(), |known| known.name)
    }
}
