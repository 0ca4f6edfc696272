//! One simulated file: what the page cache shows, and what has reached the medium.

use std::collections::BTreeSet;

use fastrand::Rng;

const SECTOR: usize = 512;

#[derive(Default)]
pub(super) struct CachedFile {
    pub bytes: Vec<u8>,
    durable: Vec<u8>,
    dirty: BTreeSet<usize>,
}

impl CachedFile {
    pub fn durable(bytes: Vec<u8>) -> Self {
        Self { durable: bytes.clone(), bytes, dirty: BTreeSet::new() }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if end > self.bytes.len() {
            self.resize(end);
        }
        self.bytes[offset..end].copy_from_slice(bytes);
        self.dirty.extend(offset / SECTOR..end.div_ceil(SECTOR));
    }

    pub fn resize(&mut self, size: usize) {
        let old = self.bytes.len();
        if size != old {
            self.dirty.extend(old.min(size) / SECTOR..old.max(size).div_ceil(SECTOR));
            self.bytes.resize(size, 0);
        }
    }

    /// What is cut may have reached the medium first, so a crash before a sync can bring it back.
    pub fn truncate(&mut self, size: usize, rng: &mut Rng) {
        let dirty = self.dirty.clone();
        self.sync_partly(rng);
        self.dirty = dirty;
        self.resize(size);
    }

    pub fn sync(&mut self) {
        self.flush(self.bytes.len(), || true);
    }

    /// Flushes any part of what is dirty, and counts all of it clean, as Linux does on an error.
    pub fn sync_partly(&mut self, rng: &mut Rng) {
        let (old, new) = (self.durable.len(), self.bytes.len());
        let size = [old, new, new, rng.usize(old.min(new)..=old.max(new))][rng.usize(..4)];
        let share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        self.flush(size, || rng.f64() < share);
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        self.sync_partly(rng);
        self.bytes.clone_from(&self.durable);
    }

    fn flush(&mut self, size: usize, mut arrives: impl FnMut() -> bool) {
        self.durable.resize(size, 0);
        for sector in std::mem::take(&mut self.dirty) {
            let range = sector * SECTOR..((sector + 1) * SECTOR).min(size).min(self.bytes.len());
            if !range.is_empty() && arrives() {
                self.durable[range.clone()].copy_from_slice(&self.bytes[range]);
            }
        }
    }
}
