//! The compiled, immutable set of sources and destinations, indexed for routing.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Destination, Source};
use crate::model::DestinationId;
use crate::policy::Rules;
use crate::signature::Signer;

#[derive(Debug, Default)]
pub struct Catalog {
    /// The rules of `/relay` URLs, and those that a destination inherits.
    pub defaults: Arc<Rules>,
    pub relay_signer: Signer,
    sources: HashMap<SmolStr, Arc<Source>>,
    by_name: BTreeMap<SmolStr, Arc<Destination>>,
    by_id: HashMap<DestinationId, Arc<Destination>>,
    /// Candidates under a hash of tenant, source and type, so that a look-up builds no key.
    /// A destination with a `*` among its types is filed under no type.
    routes: HashMap<u64, SmallVec<[Arc<Destination>; 1]>>,
}

impl Catalog {
    pub(super) fn new(defaults: Arc<Rules>, relay_signer: Signer) -> Self {
        Self { defaults, relay_signer, ..Self::default() }
    }

    pub(super) fn add_source(&mut self, source: Source) {
        self.sources.insert(source.name.clone(), Arc::new(source));
    }

    pub(super) fn add_destination(&mut self, destination: Destination) {
        let destination = Arc::new(destination);
        let kinds = if destination.types.iter().any(|pattern| pattern.ends_with('*')) {
            vec![None]
        } else {
            destination.types.iter().map(|kind| Some(kind.as_str())).collect()
        };
        for source in &destination.sources {
            for &kind in &kinds {
                let key = self.route_key(source, kind, destination.tenant.as_deref());
                let candidates = self.routes.entry(key).or_default();
                if candidates.last().is_none_or(|last| last.id != destination.id) {
                    candidates.push(destination.clone());
                }
            }
        }
        self.by_id.insert(destination.id, destination.clone());
        self.by_name.insert(destination.name.clone(), destination);
    }

    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.get(name)
    }

    pub(super) fn source_names(&self) -> impl Iterator<Item = &str> {
        self.sources.keys().map(SmolStr::as_str)
    }

    pub fn destination(&self, id: DestinationId) -> Option<&Arc<Destination>> {
        self.by_id.get(&id)
    }

    pub fn destination_named(&self, name: &str) -> Option<&Arc<Destination>> {
        self.by_name.get(name)
    }

    /// In the order of their names.
    pub fn destinations(&self) -> impl Iterator<Item = &Arc<Destination>> {
        self.by_name.values()
    }

    /// The subscribers to a message, each once, in the same order on every call.
    pub fn route(
        &self,
        source: &str,
        kind: Option<&str>,
        tenant: Option<&str>,
    ) -> SmallVec<[DestinationId; 2]> {
        let any = self.route_key(source, None, tenant);
        let exact = Some(self.route_key(source, kind, tenant)).filter(|&key| key != any);
        let candidates = exact.into_iter().chain([any]).filter_map(|key| self.routes.get(&key));
        candidates
            .flatten()
            .filter(|destination| destination.mismatch(source, kind, tenant).is_none())
            .map(|destination| destination.id)
            .collect()
    }

    fn route_key(&self, source: &str, kind: Option<&str>, tenant: Option<&str>) -> u64 {
        self.routes.hasher().hash_one((source, kind, tenant))
    }
}
