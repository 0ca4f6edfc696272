//! The compiled, immutable set of sources and destinations, indexed for routing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::routes::Routes;
use super::{Destination, Schedule, Source};
use crate::model::DestinationId;
use crate::policy::Rules;
use crate::signature::Signer;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The rules of `/relay` URLs, and those that a destination inherits.
    pub defaults: Arc<Rules>,
    pub relay_signer: Signer,
    pub schedules: Arc<BTreeMap<SmolStr, Schedule>>,
    pub alerts: super::alerts::Thresholds,
    sources: HashMap<SmolStr, Arc<Source>>,
    in_order: BTreeMap<SmolStr, Arc<Destination>>,
    by_name: HashMap<SmolStr, Arc<Destination>>,
    by_id: HashMap<DestinationId, Arc<Destination>>,
    routes: Routes,
    pub(super) has_public_url: bool,
    /// Where the file's relative paths start.
    pub(super) directory: PathBuf,
}

impl Catalog {
    pub(super) fn new(defaults: Arc<Rules>, relay_signer: Signer) -> Self {
        Self { defaults, relay_signer, ..Self::default() }
    }

    pub fn add_source(&mut self, source: Source) {
        self.sources.insert(source.name.clone(), Arc::new(source));
    }

    pub fn remove_source(&mut self, name: &str) {
        self.sources.remove(name);
    }

    pub fn remove_destination(&mut self, id: DestinationId) {
        if let Some(destination) = self.by_id.remove(&id) {
            self.by_name.remove(&destination.name);
            self.in_order.remove(&destination.name);
            self.routes.remove(&destination);
        }
    }

    /// In place of any of the same name.
    pub fn add_destination(&mut self, destination: Destination) {
        self.remove_destination(destination.id);
        let destination = Arc::new(destination);
        self.routes.insert(&destination);
        self.by_id.insert(destination.id, destination.clone());
        self.by_name.insert(destination.name.clone(), destination.clone());
        self.in_order.insert(destination.name.clone(), destination);
    }

    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.get(name)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.sources.values()
    }

    pub fn destination(&self, id: DestinationId) -> Option<&Arc<Destination>> {
        self.by_id.get(&id)
    }

    pub fn destination_named(&self, name: &str) -> Option<&Arc<Destination>> {
        self.by_name.get(name)
    }

    /// In the order of their names.
    pub fn destinations(&self) -> impl Iterator<Item = &Arc<Destination>> {
        self.in_order.values()
    }

    /// The subscribers to a message, filters aside: each once, in the same order on every call.
    pub fn subscribers<'a>(
        &'a self,
        source: &'a str,
        kind: Option<&'a str>,
        tenant: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Destination>> {
        self.routes.subscribers(source, kind, tenant)
    }
}
