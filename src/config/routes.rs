//! The index from a message's source, tenant and type to the destinations that subscribe to it.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Destination;

#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Under a hash of source, tenant and pattern, so that a look-up builds no key.
    filed: HashMap<u64, SmallVec<[Arc<Destination>; 1]>>,
    /// Only a type's prefixes of these lengths are worth looking up.
    prefix_lengths: BTreeSet<usize>,
}

#[derive(Clone, Copy, Hash)]
enum Pattern<'a> {
    Whole(&'a str),
    Prefix(&'a str),
}

impl Routes {
    pub fn insert(&mut self, destination: &Arc<Destination>) {
        let prefixes = destination.types.iter().filter_map(|kind| kind.strip_suffix('*'));
        self.prefix_lengths.extend(prefixes.map(str::len));
        for key in self.keys(destination) {
            self.filed.entry(key).or_default().push(destination.clone());
        }
    }

    pub fn remove(&mut self, destination: &Destination) {
        for key in self.keys(destination) {
            let filed = self.filed.entry(key).or_default();
            filed.retain(|other| other.id != destination.id);
            if filed.is_empty() {
                self.filed.remove(&key);
            }
        }
    }

    /// Leaves out a pattern that another covers, so that no message finds a destination twice.
    fn keys(&self, destination: &Destination) -> BTreeSet<u64> {
        let types = &destination.types;
        let prefixes: BTreeSet<_> =
            types.iter().filter_map(|kind| kind.strip_suffix('*')).collect();
        let mut keys = BTreeSet::new();
        for kind in types {
            let mut shorter = (0..kind.len()).filter_map(|length| kind.get(..length));
            let (pattern, own) = match kind.strip_suffix('*') {
                Some(prefix) => (Pattern::Prefix(prefix), Some(prefix)),
                None if prefixes.contains(kind.as_str()) => continue,
                None => (Pattern::Whole(kind), None),
            };
            if !shorter.any(|prefix| Some(prefix) != own && prefixes.contains(prefix)) {
                let key = |source: &str| self.key(source, destination.tenant.as_deref(), pattern);
                keys.extend(destination.sources.iter().map(|source| key(source)));
            }
        }
        keys
    }

    /// Each once, the most specific pattern first.
    pub fn subscribers<'a>(
        &'a self,
        source: &'a str,
        kind: Option<&'a str>,
        tenant: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Destination>> {
        let text = kind.unwrap_or("");
        let lengths = self.prefix_lengths.range(..=text.len()).rev();
        let prefixes = lengths.filter_map(|&length| text.get(..length)).map(Pattern::Prefix);
        let patterns = kind.map(Pattern::Whole).into_iter().chain(prefixes);
        let filed = patterns.filter_map(move |it| self.filed.get(&self.key(source, tenant, it)));
        // Hashes can collide.
        filed.flatten().filter(move |to| to.mismatch(source, kind, tenant).is_none())
    }

    fn key(&self, source: &str, tenant: Option<&str>, pattern: Pattern<'_>) -> u64 {
        self.filed.hasher().hash_one((source, tenant, pattern))
    }
}
