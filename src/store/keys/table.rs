//! The keys that are not in a file yet.

use std::io;

use super::format::{self, Header};
use super::run::Run;
use super::{FLUSH_DRAFT, Key, Original, writer};
use crate::model::MessageId;

/// This many destinations take as much memory as an entry does.
const DESTINATIONS_PER_KEY: usize = 8;

#[derive(Default)]
pub struct Table {
    entries: foldhash::HashMap<Key, Original>,
    /// The memory in use, counted in keys.
    pub weight: usize,
    first: MessageId,
    last: MessageId,
}

impl Table {
    pub fn get(&self, key: &Key) -> Option<&Original> {
        self.entries.get(key)
    }

    pub fn insert(&mut self, key: Key, original: Original) {
        if self.entries.is_empty() {
            self.first = original.message;
        }
        self.last = original.message;
        self.weight += 1 + original.destinations.len() / DESTINATIONS_PER_KEY;
        self.entries.insert(key, original);
    }

    pub fn write(&self, disk: &dyn wal::Disk) -> io::Result<Run> {
        let mut sorted: Vec<_> = self.entries.iter().collect();
        sorted.sort_unstable_by_key(|(key, _)| u128::from_be_bytes(**key));
        let lists = self.entries.values().map(|entry| format::list_size(entry.destinations.len()));
        let plan = Header::plan(self.first, self.last, sorted.len() as u64, lists.sum());
        let entries = sorted.into_iter().map(|(key, original)| Ok((*key, original.clone())));
        writer::publish(disk, FLUSH_DRAFT, plan, entries)
    }
}
