//! The last bytes written, so that the index can follow the log without asking the database for
//! all of it back.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

const BYTES: usize = 24 << 20;
const OVERHEAD: usize = 128;

#[derive(Default)]
pub struct Recent {
    /// By file and offset.
    extents: BTreeMap<(i64, u64), Bytes>,
    by_age: VecDeque<((i64, u64), usize)>,
    bytes: usize,
}

impl Recent {
    pub fn add(&mut self, file: i64, start: u64, bytes: Bytes) {
        self.bytes += bytes.len() + OVERHEAD;
        self.by_age.push_back(((file, start), bytes.len() + OVERHEAD));
        self.extents.insert((file, start), bytes);
        while let Some((oldest, size)) = self.by_age.pop_front_if(|_| self.bytes > BYTES) {
            self.extents.remove(&oldest);
            self.bytes -= size;
        }
    }

    /// Forgets every extent that reaches into the range.
    pub fn forget(&mut self, file: i64, start: u64, stop: u64) {
        while let Some((&key, bytes)) = self.extents.range((file, 0)..(file, stop)).next_back()
            && key.1 + bytes.len() as u64 > start
        {
            self.extents.remove(&key);
        }
    }

    /// False unless all of the range is here.
    pub fn read(&self, file: i64, mut offset: u64, mut buffer: &mut [u8]) -> bool {
        while !buffer.is_empty() {
            let extent = self.extents.range((file, 0)..=(file, offset)).next_back();
            let rest =
                extent.and_then(|(&(_, start), bytes)| bytes.get((offset - start) as usize..));
            let Some(rest) = rest.filter(|rest| !rest.is_empty()) else { return false };
            let filled;
            (filled, buffer) = buffer.split_at_mut(rest.len().min(buffer.len()));
            filled.copy_from_slice(&rest[..filled.len()]);
            offset += filled.len() as u64;
        }
        true
    }
}
